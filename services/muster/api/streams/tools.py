"""Tools, such as Jupyter, that a workload exposes on a port: who may open them, and at which URLs."""

import hashlib
import shlex
from itertools import count
from typing import Annotated
from urllib.parse import quote

import msgspec

from muster.api.cluster import Cluster
from muster.api.history.lookup import Workload
from muster.api.web import Caller, ProblemError
from muster.api.web.access import ADMINISTER
from muster.infra.kube import ApiError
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

    def allows(self, caller: Caller) -> bool:
        users, groups = self.authorized_users or (), self.authorized_groups or ()
        if not users and not groups:
            return self.authorization_type in (None, "authenticatedUsers")
        # An application must not get in by taking a person's name.
        named = caller.type == "user" and caller.name.lower() in (user.lower() for user in users)
        return named or any(group in groups for group in caller.groups)


_Tools = Annotated[list[Tool], msgspec.Meta(max_length=MAX_TOOLS)]


async def tools_of(cluster: Cluster, workload: Workload) -> list[Tool]:
    """Reads the top owner's annotation. Jupyter comes first, as the one that `muster connect --open` opens."""
    kube, ref = cluster.kube, workload.ref
    try:
        owner = await kube.get(await kube.discover(ref.api_version, ref.kind), f"{workload.namespace}/{ref.name}")
    except ApiError as error:
        if error.status not in (403, 404):  # An owner may be of a kind that Muster may not read.
            raise
        return []
    if owner["metadata"]["uid"] != workload.id:
        return []
    try:
        tools = msgspec.json.decode(owner["metadata"].get("annotations", {}).get(EXPOSED_URLS, "[]"), type=_Tools)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ProblemError(409, f"workload {workload.name}: annotation {EXPOSED_URLS}: {error}") from None
    return sorted(tools, key=lambda tool: tool.tool_type != "jupyter-notebook")


async def check_private_tools(cluster: Cluster, caller: Caller, workload: Workload, port: int | None = None) -> None:
    """Refuses a port whose tool is restricted to other people. A shell, with no `port`, can reach every tool."""
    if caller.name == workload.submitted_by or caller.may(ADMINISTER, cluster.scope):
        return
    tools = await tools_of(cluster, workload)
    closed = {tool.container for tool in tools} - {tool.container for tool in tools if tool.allows(caller)}
    if reached := [each for each in closed if port in (None, each)]:
        raise ProblemError(
            403,
            f"workload {workload.name} has a tool on port {min(reached)} that is only for its authorizedUsers and"
            " authorizedGroups; they, its submitter or a cluster administrator can connect",
        )


def host_label(workload_id: str, port: int) -> str:
    """The first label of a tool's host. It comes from the UID, so a new workload inherits no browser storage."""
    return "w" + hashlib.sha256(f"{workload_id}:{port}".encode()).hexdigest()[:20]


def tool_url(wildcard: str, workload: Workload, project: str, port: int) -> str:
    """`wildcard` is an origin such as https://*.tools.example.net."""
    return f"{wildcard.replace('*', host_label(workload.id, port))}/{quote(project)}/{quote(workload.name, safe='')}/"


def how_to_forward(workload: Workload, project: str, tools: list[Tool]) -> str:
    """A sentence, the command, and a line for each tool. Cookies ignore ports, so each has its own host here too."""
    ports = dict.fromkeys(tool.container for tool in tools)
    free = (port for port in count(8080) if port not in ports)
    local = {port: port if port >= 1024 else next(free) for port in ports}
    pairs = [str(port) if local[port] == port else f"{local[port]}:{port}" for port in ports]
    command = ["muster", "port-forward", workload.name, *(["-p", project] if project else []), *pairs]
    addresses = [
        tool_url(f"http://*.localhost:{local[port]}", workload, project or workload.namespace, port) for port in ports
    ]
    why = (
        "tools have no URL here: each needs a host of its own, and api.toolsUrl (MUSTER_TOOLS_URL) is not a wildcard."
        " Run this command, and open an address below it"
    )
    return "\n".join([why, shlex.join(command), *addresses])
