"""Warning Events."""

import time
from hashlib import sha256

from muster.kube import ApiError, Manifest
from muster.proto.gangs import WorkloadRef
from muster.proto.units import format_time
from muster.workload_controller.backlog import Urgency
from muster.workload_controller.writer import Writer

MAX_MESSAGE = 1024
MAX_WAITING = 50_000


def timestamp() -> str:
    return format_time(int(time.time()) * 1000)


def warning(namespace: str, about: WorkloadRef, reason: str, message: str, cause: str = "") -> Manifest:
    """Events of one `cause` have one name, so the API server refuses a repeat, even from after a restart."""
    now = timestamp()
    digest = sha256(f"{about.uid} {reason} {cause or time.time_ns()}".encode()).hexdigest()[:16]
    involved = {"apiVersion": about.api_version, "kind": about.kind, "name": about.name, "uid": about.uid}
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": f"{about.name[:200].rstrip('.-')}.{digest}", "namespace": namespace},
        "involvedObject": involved | {"namespace": namespace},
        "type": "Warning",
        "reason": reason,
        "message": message[:MAX_MESSAGE],
        "source": {"component": "muster"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }


class Events:
    """Those that wait for their turn. One that is refused is dropped."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._waiting: dict[str, Manifest] = {}

    def add(self, event: Manifest) -> None:
        if len(self._waiting) < MAX_WAITING:
            self._waiting[event["metadata"]["name"]] = event
            self._writer.review(self, event["metadata"]["name"])

    def urgency(self, name: str) -> Urgency | None:
        return Urgency.GANG if name in self._waiting else None

    async def write(self, name: str) -> None:
        event = self._waiting.pop(name)
        try:
            await self._writer.paced(self._writer.kube.create(event))
        except ApiError as error:
            if error.transient:
                self._waiting[name] = event
            raise
