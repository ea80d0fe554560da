"""The tools that a workload exposes, who may open them, and at which URLs."""

import hashlib
from typing import Annotated
from urllib.parse import quote

import msgspec

from muster.api.history import Workload
from muster.api.web import Api, Caller, ProblemError
from muster.kube import ApiError
from muster.proto.api.submission import EXPOSED_URLS
from muster.proto.k8s.meta import Fields

MAX_TOOLS = 32


class Tool(Fields, kw_only=True):
    container: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    name: str | None = None
    tool_type: str | None = None
    tool_name: str | None = None
    authorization_type: str | None = None
    authorized_users: list[str] | None = None
    authorized_groups: list[str] | None = None

    def admits(self, caller: Caller) -> bool:
        users, groups = self.authorized_users or (), self.authorized_groups or ()
        if not users and not groups:
            return self.authorization_type in (None, "authenticatedUsers")
        # An application must not get in by taking a person's name.
        named = caller.type == "user" and caller.name.lower() in (user.lower() for user in users)
        return named or any(group in groups for group in caller.groups)


_Tools = Annotated[list[Tool], msgspec.Meta(max_length=MAX_TOOLS)]


async def tools_of(api: Api, workload: Workload) -> list[Tool]:
    """From the top owner as it is now. Jupyter comes first, since the first tool gets the path that it expects."""
    kube, ref = api.runtime.kube, workload.ref
    try:
        owner = await kube.get(await kube.discover(ref.api_version, ref.kind), f"{workload.namespace}/{ref.name}")
    except ApiError as error:
        if error.status != 404:
            raise
        return []
    if owner["metadata"]["uid"] != workload.id:
        return []
    try:
        tools = msgspec.json.decode(owner["metadata"].get("annotations", {}).get(EXPOSED_URLS, "[]"), type=_Tools)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ProblemError(409, f"workload {workload.name}: annotation {EXPOSED_URLS}: {error}") from None
    return sorted(tools, key=lambda tool: tool.tool_type != "jupyter-notebook")


class Addresses:
    """`origin` is where browsers reach the gateway. With `*.` before its host, each tool gets a host of its own."""

    def __init__(self, origin: str) -> None:
        self._origin = origin.removesuffix("/")
        self.shared = "*" not in origin

    def url(self, workload: Workload, project: str, index: int, port: int) -> str:
        # From the UID, so that a new workload of the same name inherits nothing that a browser stored for the old.
        label = hashlib.sha256(f"{workload.id}:{port}".encode()).hexdigest()[:20]
        below = f"port-{port}/" if index and self.shared else ""
        return f"{self._origin.replace('*', f'w{label}')}/{quote(project)}/{quote(workload.name, safe='')}/{below}"
