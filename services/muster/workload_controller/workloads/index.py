"""An index from each workload to its top owner, gangs and pods, which also tracks the workloads that changed.

A change costs next to nothing when it arrives, since that is while binds flow. `take_changed` does the sorting.
Deletions wait for `take_deleted`, so that what came and went between two reconciles is still seen once.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgspec

from muster.infra.isolation import isolated
from muster.proto import labels
from muster.proto.gangs import EvictionRecord, WorkloadRef
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import ManifestMap
from muster.proto.reasons import Explanation
from muster.proto.reports import GangReport
from muster.proto.workloads import PodExit, WorkloadReport
from muster.workload_controller.slim_pod import PodWithExits, SlimPod
from muster.workload_controller.workloads.idleness import IdlePeriod
from muster.workload_controller.workloads.pods import BarePod, WorkloadPod
from muster.workload_controller.workloads.record import Record
from muster.workload_controller.workloads.status import WorkloadObjects
from muster.workloads.admission import routing
from muster.workloads.kinds import Workload, adapter_for
from muster.workloads.kinds.dask import DaskWorkerGroup
from muster.workloads.kinds.suspend import waits_for_quota


class Stop(NamedTuple):
    """A stop at a limit."""

    message: str
    resume_value: str
    """What the resume annotation held at the time. Only another value ends the stop."""


@dataclass(slots=True)
class Entry:
    """What is known of one UID. It is a workload only while it has `parts`: its owner, gangs and pods."""

    gangs: dict[str, GangReport] = field(default_factory=dict)
    pods: dict[str, WorkloadPod] = field(default_factory=dict)
    deleted: bool = False
    seen_stopped: bool = False
    """Since the last reconcile, which a quick stop and resume could otherwise slip between."""
    evictions: tuple[EvictionRecord, ...] = ()
    """Those that were reported since the last reconcile."""
    parts: WorkloadObjects | None = None
    record: Record | None = None
    record_loaded: bool = False
    """Whether its owner has been asked for a record."""
    report: WorkloadReport | None = None
    warned: set[str] = field(default_factory=set)
    """The causes that it has been warned of."""
    stop: Stop | None = None
    stopping: bool = False
    """Whether a stop has been asked for, and has yet to show."""
    pod_stops: int = 0
    copies_annotations: bool = False
    idle_periods: dict[str, IdlePeriod] = field(default_factory=dict)
    """Under the empty name for the whole workload, or by gang for one that recurs."""


class WorkloadIndex:
    def __init__(self, scheduler_names: Collection[str], is_enforced: Callable[[ObjectMeta], bool]) -> None:
        """`is_enforced` tells whether an object's pods come to Muster without naming it."""
        self.entries: dict[str, Entry] = {}
        self.objects: dict[str, Workload] = {}
        """Every object of the kinds that are watched, by UID."""
        self.exits: dict[str, PodExit] = {}
        """How each ended pod ended, by UID."""
        self.on_change: Callable[[], object] = lambda: None
        self._scheduler_names, self._is_enforced = scheduler_names, is_enforced
        self._quota_waits: dict[str, Explanation] = {}
        self._changed: dict[str, None] = {}
        self._new_pods: dict[str, SlimPod | None] = {}
        self._new_reports: dict[str, tuple[GangReport | None, GangReport | None]] = {}  # As indexed, and as it is now.
        self._entry_of_pod: dict[str, str] = {}
        self._reported_in: dict[str, str] = {}  # The workload of each pod that a report names, seen yet or not.
        self._deletions: list[Callable[[], object]] = []
        self._due: list[Callable[[], object]] = []  # The deletions whose last state `take_changed` has seen.
        self._withdrawn: dict[str, GangReport] = {}  # Reports whose deletion waits, by gang.

    def has_pod(self, uid: str) -> bool:
        return uid in self._entry_of_pod

    def mark_changed(self, uid: str) -> None:
        self._changed[uid] = None
        self.on_change()

    def mark_unlisted_changed(self) -> None:
        """Look again at the objects that were not Muster's, whose namespace may have become a project's."""
        for uid, found in self.objects.items():
            if uid not in self.entries and not found.metadata.controller and self._is_enforced(found.metadata):
                self.mark_changed(uid)

    def mark_pods_changed(self, uids: Iterable[str]) -> None:
        for entry_uid in filter(None, map(self._entry_of_pod.get, uids)):
            self.mark_changed(entry_uid)

    def put_pod(self, pod: SlimPod) -> None:
        self._new_pods[pod.metadata.uid] = pod
        self.on_change()

    def delete_pod(self, uid: str) -> None:
        self._after_next_reconcile(partial(self._drop_pod, uid))

    def put_exit(self, pod: PodWithExits) -> None:
        if pod.spec.scheduler_name in self._scheduler_names:
            self.exits[pod.metadata.uid] = pod.exit
            self.mark_pods_changed([pod.metadata.uid])

    def delete_exit(self, _key: str, uid: str) -> None:
        if uid in self.exits:
            self._after_next_reconcile(partial(self.exits.pop, uid, None))

    def change_report(self, before: GangReport | None, report: GangReport | None) -> None:
        if report:
            before = before or self._withdrawn.pop(report.id, None)
            eviction, entry = report.state.eviction, self.entries.get(report.workload.uid)
            if eviction and entry and before and eviction != before.state.eviction:
                entry.evictions += (eviction,)
            self._note_report(report.id, before, report)
        elif before:
            self._withdrawn[before.id] = before
            self._after_next_reconcile(partial(self._drop_report, before))

    def put_object(self, found: Workload) -> None:
        uid = found.metadata.uid
        self.objects[uid] = found
        if found.suspended and not (found.IS_RECURRING or waits_for_quota(found)) and uid in self.entries:
            self.entries[uid].seen_stopped = True
        if uid in self.entries or not found.metadata.controller:
            self.mark_changed(uid)

    def put_quota_waits(self, waits: dict[str, Explanation]) -> None:
        """Why workloads have no pods at all, by UID."""
        for uid, _ in waits.items() ^ self._quota_waits.items():
            self.mark_changed(uid)
        self._quota_waits = waits

    def delete_object(self, uid: str) -> None:
        self._after_next_reconcile(partial(self._drop_object, uid))

    def _after_next_reconcile(self, apply_deletion: Callable[[], object]) -> None:
        self._deletions.append(apply_deletion)
        self.on_change()

    def take_deleted(self) -> list[str]:
        """The workloads that change by the deletions from before the last `take_changed`."""
        due, self._due = self._due, []
        for apply_deletion in due:
            apply_deletion()
        changed = self.take_changed() if due else []
        if self._due:
            self.on_change()
        return changed

    def take_changed(self) -> list[str]:
        self._due += self._deletions
        self._deletions = []
        claims = self._index_reports()
        new_pods, self._new_pods = self._new_pods, {}
        for uid, pod in new_pods.items():
            entry_uid = self._entry_of_pod.get(uid)
            if pod:
                with isolated("workloads", pod.metadata.key):
                    workload_pod = WorkloadPod.of(pod)
                    known = claims.pop(uid, "") or self._bound_to(workload_pod) or entry_uid
                    self._move(uid, workload_pod, known or self._default_entry(workload_pod))
            elif entry_uid:
                del self._entry_of_pod[uid], self._entry(entry_uid).pods[uid]
        for uid, claimed in claims.items():
            if (entry_uid := self._entry_of_pod.get(uid)) and entry_uid != claimed:
                self._move(uid, self.entries[entry_uid].pods[uid], claimed)
        changed, self._changed = self._changed, {}
        return list(changed)

    def assemble(self, uid: str) -> Entry | None:
        """Bring an entry's parts up to date. None if it is no workload of Muster's, or not any more."""
        entry = self.entries.get(uid) or Entry()
        entry.parts = self._parts(uid, entry)
        if entry.parts or entry.pods or entry.gangs:
            self.entries[uid] = entry
        else:
            self.entries.pop(uid, None)
        return entry if entry.parts else None

    def _note_report(self, gang_id: str, before: GangReport | None, report: GangReport | None) -> None:
        self._new_reports[gang_id] = self._new_reports.get(gang_id, (before,))[0], report
        self.on_change()

    def _drop_report(self, report: GangReport) -> None:
        if self._withdrawn.get(report.id) is report:
            self._note_report(report.id, self._withdrawn.pop(report.id), None)

    def _drop_pod(self, uid: str) -> None:
        self._new_pods[uid] = None

    def _drop_object(self, uid: str) -> None:
        self.objects.pop(uid, None)
        if uid in self.entries:
            self.entries[uid].deleted = True
            self.mark_changed(uid)

    def _index_reports(self) -> dict[str, str]:
        """Returns the workload of each pod that the new reports name."""
        claims: dict[str, str] = {}
        new_reports, self._new_reports = self._new_reports, {}
        for gang_id, (before, report) in new_reports.items():
            if before:
                del self._entry(before.workload.uid).gangs[gang_id]
                for uid in before.pod_uids:
                    self._reported_in.pop(uid, None)
            if report:
                self._entry(report.workload.uid).gangs[gang_id] = report
                claims |= dict.fromkeys(report.pod_uids, report.workload.uid)
        self._reported_in |= claims
        return claims

    def _bound_to(self, pod: WorkloadPod) -> str:
        """The PodGroup of a pod that no report names, from its Binding. The pod may be gone before one does."""
        meta = pod.meta
        if meta.controller or meta.uid in self._reported_in or self._entry_of_pod.get(meta.uid, meta.uid) != meta.uid:
            return ""
        group = self.objects.get(meta.annotations.get(labels.BOUND_GANG, ""))
        is_top = group and not group.metadata.controller and group.metadata.namespace == meta.namespace
        return group.metadata.uid if group and is_top else ""

    def _default_entry(self, pod: WorkloadPod) -> str:
        """A finished pod may be in no gang, and is then known only by its controller."""
        return self._reported_in.get(pod.meta.uid) or (pod.meta.controller or pod.meta).uid

    def _entry(self, uid: str) -> Entry:
        self._changed[uid] = None
        return self.entries.get(uid) or self.entries.setdefault(uid, Entry())

    def _move(self, uid: str, workload_pod: WorkloadPod, entry_uid: str) -> None:
        if (before := self._entry_of_pod.get(uid, entry_uid)) != entry_uid:
            del self._entry(before).pods[uid]
        self._entry_of_pod[uid] = entry_uid
        self._entry(entry_uid).pods[uid] = workload_pod

    def _parts(self, uid: str, entry: Entry) -> WorkloadObjects | None:
        owner = BarePod(metadata=entry.pods[uid].meta) if uid in entry.pods else self.objects.get(uid)
        gangs = sorted(entry.gangs.values(), key=lambda gang: (gang.created_ms, gang.id))
        if owner and owner.metadata.namespace:
            ref, namespace = WorkloadRef.to(owner), owner.metadata.namespace
        elif gangs and gangs[0].workload.kind != "Pod":
            owner, ref, namespace = None, gangs[0].workload, gangs[0].namespace
        else:
            return None
        # Anyone can name any UID as an owner, so nothing from another namespace counts.
        gangs = [gang for gang in gangs if gang.namespace == namespace]
        pods = [pod for pod in entry.pods.values() if pod.meta.namespace == namespace]
        if gangs or (owner and self._is_ours(owner, entry)):
            return WorkloadObjects(ref, namespace, owner, gangs, pods, entry.deleted, self._quota_waits.get(uid))
        return None

    def _is_ours(self, owner: Workload, entry: Entry) -> bool:
        """Whether an object that has no gang just now is a workload of Muster's."""
        meta = owner.metadata
        if meta.controller or isinstance(owner, DaskWorkerGroup):  # A group's cluster is about to adopt it.
            return False
        if entry.parts or Record.of(meta):
            return True
        if any(not pod.live and pod.meta.annotations.get(labels.BOUND_GANG) == meta.uid for pod in entry.pods.values()):
            return True
        if isinstance(owner, BarePod):
            return entry.pods[meta.uid].finished and meta.annotations.get(labels.BOUND_GANG, meta.uid) == meta.uid
        specs = list(_pod_specs(owner))
        if inherited := owner.scheduler_name:
            specs = [{"schedulerName": inherited} | spec for spec in specs or [{}]]
        if not specs and not adapter_for(owner.KIND.api_version, owner.KIND.name):
            return False
        if not specs and meta.labels.get(labels.QUEUE_LABELS[0]):
            return True
        return routing.is_routed(type(owner), meta, specs, self._scheduler_names, enforced=self._is_enforced(meta))


def _pod_specs(owner: Workload) -> Iterator[dict[str, Any]]:
    body = ManifestMap(msgspec.to_builtins(owner) if owner.TEMPLATE_PATHS else {})
    for path in owner.TEMPLATE_PATHS:
        yield from (spec.data for spec in body.find(path if path.endswith("podSpec") else f"{path}.spec") if spec.data)
