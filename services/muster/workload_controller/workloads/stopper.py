"""Stops a workload at a limit without deleting it: by suspending it, or else by ending its pods."""

from typing import NamedTuple

from muster.infra.kube import ApiError
from muster.infra.kube.events import timestamp, warning
from muster.proto import labels
from muster.proto.gangs import WorkloadRef
from muster.proto.reports import GangReport
from muster.tools.suspend import suspend_dependents
from muster.workload_controller.status.write_queue import Urgency
from muster.workload_controller.status.writer import Writer
from muster.workload_controller.workloads.index import Entry, Stop, WorkloadIndex
from muster.workload_controller.workloads.pods import BarePod, WorkloadPod
from muster.workloads.kinds import Workload

MAX_POD_STOPS = 3
"""How often a workload's pods are ended before its controller is taken to replace them for ever."""


class _StopRequest(NamedTuple):
    target: Workload
    about: WorkloadRef
    reason: str
    message: str
    cause: str
    """Requests with one cause make one Event."""


class Stopper:
    def __init__(self, writer: Writer, index: WorkloadIndex) -> None:
        self._writer, self._objects = writer, index.objects
        self._requests: dict[str, _StopRequest] = {}  # By the UID of the target.

    def stop(self, entry: Entry, reason: str, why: str, gang: GangReport | None = None) -> None:
        """Stop a workload, or only the object that one `gang` of it was made from. Asking again does no harm.

        `reason` is the Event's, such as `RunTimeLimit`, and `why` is a clause that gives the rule and the figures.
        """
        assert entry.parts
        assert entry.record
        parts, cause = entry.parts, f"{gang and gang.id} {entry.record.running_since_ms}"
        target = self._objects.get(gang.made_from.uid) if gang and gang.made_from else None if gang else parts.owner
        if target and target.metadata.namespace == parts.namespace and target.suspend_patch(timestamp()) is not None:
            what = f" {target.KIND.name} {target.metadata.name}" if gang else ""
            if not target.suspended:
                entry.stopping, entry.record = True, entry.record.with_run_at_limit(target.metadata.uid)
                how = _resume_command(target, entry.report.project if entry.report and not gang else "")
                self._request(
                    _StopRequest(target, parts.ref, reason, f"Stopped{what}: {why}. To resume it: {how}", cause)
                )
            uids = {pod.meta.uid for pod in parts.pods if pod.devices and target.pod_survives_suspend(pod.meta)}
            obstacle = f"A suspended {parts.ref.kind} keeps some of its GPUs until it is deleted"
        else:
            uids = set(gang.pod_uids if gang else entry.pods)
            obstacle = f"Muster cannot suspend a {parts.ref.kind}, whose pods would be replaced"
        pods = [pod for pod in parts.pods if pod.live and pod.node and pod.meta.uid in uids and not pod.stop_reason]
        if not pods or any(pod.meta.uid in self._requests for pod in pods):
            return
        if not any(pod.serves for pod in pods) and (gang or entry.pod_stops < MAX_POD_STOPS):
            entry.pod_stops += any(pod.meta.controller for pod in pods)
            for pod in pods:
                self._request(_StopRequest(BarePod(metadata=pod.meta), parts.ref, reason, f"Stopped: {why}", cause))
        elif reason not in entry.warned:
            entry.warned.add(reason)
            message = f"Should be stopped: {why}. {obstacle}"
            self._writer.events.add(warning(parts.namespace, parts.ref, reason, message, cause="cannot"))

    def end_pod(self, entry: Entry, pod: WorkloadPod, reason: str, why: str) -> None:
        """Its controller may replace it, and the new pod then waits its turn."""
        assert entry.parts
        if pod.meta.uid not in self._requests:
            message = f"Stopped pod {pod.meta.name}: {why}"
            self._request(_StopRequest(BarePod(metadata=pod.meta), entry.parts.ref, reason, message, "pod"))

    def keep_stopped(self, entry: Entry) -> None:
        """Stop a workload again if it was started without a resume. Admission prevents that where it is asked."""
        entry.stopping = False
        if not entry.parts or not (owner := entry.parts.owner):
            return
        annotations = owner.metadata.annotations
        value = annotations.get(labels.RESUME, "")
        if owner.suspended:
            if not entry.stop and labels.STOP_REASON in annotations:
                entry.stop = Stop(annotations[labels.STOP_REASON], value)
        elif entry.stop and owner.STAYS_STOPPED_AT_LIMIT and value in ("", entry.stop.resume_value):
            stop = entry.stop
            self._request(
                _StopRequest(owner, entry.parts.ref, "StoppedAgain", stop.message, stop.resume_value or "first")
            )
        else:
            entry.stop = None

    def _request(self, request: _StopRequest) -> None:
        self._requests[request.target.metadata.uid] = request
        self._writer.enqueue(self, request.target.metadata.uid)

    def urgency(self, uid: str) -> Urgency | None:
        return Urgency.IMMEDIATE if uid in self._requests else None

    def namespace(self, uid: str) -> str:
        return self._requests[uid].target.metadata.namespace

    async def write(self, uid: str) -> None:
        request = self._requests[uid]
        try:
            stopped = await (self._end_pod if isinstance(request.target, BarePod) else self._suspend)(request)
        except ApiError as error:
            if error.status == 409 and not isinstance(request.target, BarePod):  # It changed since we read it.
                self._writer.enqueue(self, uid)
            elif not error.transient and error.status != 403:
                del self._requests[uid]
            raise
        del self._requests[uid]
        if stopped:
            namespace = request.target.metadata.namespace
            self._writer.events.add(warning(namespace, request.about, request.reason, request.message, request.cause))

    async def _suspend(self, request: _StopRequest) -> bool:
        """It is read afresh, since its size is about to be remembered, and it may have ended or been resumed."""
        kube, meta = self._writer.kube, request.target.metadata
        found = await self._writer.rate_limited(kube.get(type(request.target), meta.key))
        if found.metadata.uid != meta.uid or found.suspended or found.outcome:
            return False
        if found.metadata.annotations.get(labels.RESUME) != meta.annotations.get(labels.RESUME):
            return False
        await self._writer.rate_limited(suspend_dependents(kube, found, suspend=True))
        patch = found.suspend_patch(timestamp()) or {}
        annotations = patch.get("metadata", {}).get("annotations", {}) | {labels.STOP_REASON: request.message}
        patch["metadata"] = {"resourceVersion": found.metadata.resource_version, "annotations": annotations}
        await self._writer.rate_limited(kube.merge_patch(found.KIND, meta.key, patch))
        return True

    async def _end_pod(self, request: _StopRequest) -> bool:
        """Its kubelet ends a pod that is past its deadline, and its logs stay."""
        meta = request.target.metadata
        patch = {
            "metadata": {"uid": meta.uid, "annotations": {labels.STOP_REASON: request.message}},
            "spec": {"activeDeadlineSeconds": 1},
        }
        await self._writer.rate_limited(self._writer.kube.merge_patch(BarePod, meta.key, patch))
        return True


def _resume_command(workload: Workload, project: str) -> str:
    """The CLI knows only the top owners in projects."""
    kind, meta = workload.KIND, workload.metadata
    if project:
        return f"muster resume {meta.name} -p {project}"
    where = f"-n {meta.namespace} {kind.plural}.{kind.group}/{meta.name}"
    return f'kubectl annotate --overwrite {where} {labels.RESUME}="$(date)"'
