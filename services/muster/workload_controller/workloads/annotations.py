"""Writes Run:ai's status annotations, and Muster's record, on a workload's top owner."""

import msgspec
from msgspec.structs import replace

from muster.proto import labels
from muster.proto.units import format_milli
from muster.proto.workloads import WorkloadReport
from muster.workload_controller.status.write_queue import Urgency
from muster.workload_controller.status.writer import Writer
from muster.workload_controller.workloads.index import Entry, WorkloadIndex
from muster.workload_controller.workloads.pods import BarePod

MAX_NODES_CHARACTERS = 64_000
"""All of an object's annotations must fit in 256 KiB."""
ROLLS_ON_ANY_CHANGE = ("serving.kserve.io",)
"""The API groups whose controllers are known to put their objects' annotations in a pod template."""


def status_annotations(report: WorkloadReport) -> dict[str, str]:
    requested, nodes = format_milli(report.requested.gpu_milli), ", ".join(report.nodes)
    if len(nodes) > MAX_NODES_CHARACTERS:
        nodes = nodes[:MAX_NODES_CHARACTERS].rpartition(", ")[0]
    return {
        labels.STATUS: report.phase,
        "runai-pending-pods": str(report.pending_pods),
        "runai-running-pods": str(report.running_pods),
        "runai-current-allocated-gpus": format_milli(report.allocated.gpu_milli),
        "runai-current-allocated-gpus-memory": _megabytes(report.allocated_gpu_memory_mib),
        "runai-current-requested-gpus": requested,
        "runai-total-requested-gpus": requested,
        "runai-podgroup-requested-gpus": requested,
        "runai-podgroup-requested-gpus-memory": _megabytes(report.requested_gpu_memory_mib),
        "runai-used-nodes": nodes,
    }


def _megabytes(mib: int) -> str:
    return str(mib * 2**20 // 10**6)


def _changes(entry: Entry) -> dict[str, str | None]:
    parts, report = entry.parts, entry.report
    if not (parts and report and (owner := parts.owner)) or report.phase == "Deleting":
        return {}
    present, bare = owner.metadata.annotations, isinstance(owner, BarePod)
    # If its controller hands them on to its pods, each write could replace the pods and so call for another.
    records = () if bare else (pod.meta.annotations.get(labels.RECORD, "") for pod in parts.pods)
    entry.copies_annotations |= any(parts.ref.uid in record for record in records)
    if entry.copies_annotations or owner.KIND.group in ROLLS_ON_ANY_CHANGE:
        return {}
    if report.phase == "Creating" and not parts.gangs and labels.STATUS not in present:
        return {}  # Its controller may be about to copy it, once, as a Notebook's does.
    wanted: dict[str, str | None] = {**status_annotations(report)}
    record = entry.record
    if record and record.last_eviction:
        record = replace(record, last_eviction=record.last_eviction.redacted(parts.namespace))
    wanted[labels.RECORD] = msgspec.json.encode(record).decode()
    if not (bare or owner.suspended or entry.stop or entry.stopping):
        wanted[labels.STOP_REASON] = None
    return {key: text for key, text in wanted.items() if present.get(key) != text}


class Annotations:
    def __init__(self, writer: Writer, index: WorkloadIndex) -> None:
        self._writer, self._entries = writer, index.entries

    def urgency(self, uid: str) -> Urgency | None:
        if not (entry := self._entries.get(uid)) or not _changes(entry):
            return None
        return Urgency.BARE_POD if uid in entry.pods else Urgency.OWNER

    def namespace(self, uid: str) -> str:
        return parts.namespace if (parts := self._entries[uid].parts) else ""

    async def write(self, uid: str) -> None:
        entry = self._entries[uid]
        owner = entry.parts.owner if entry.parts else None
        assert owner
        changes = _changes(entry)
        patch = {"metadata": {"uid": uid, "annotations": changes}}
        await self._writer.rate_limited(self._writer.kube.merge_patch(owner.KIND, owner.metadata.key, patch))
        merged = owner.metadata.annotations | changes  # The watch may be a moment behind.
        owner.metadata.annotations = {key: text for key, text in merged.items() if text is not None}
