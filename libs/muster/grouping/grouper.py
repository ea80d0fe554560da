"""Keeps track of which pod is in which gang, and rebuilds only the gangs that a change touches."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from muster.grouping import asks as fields
from muster.grouping.jobs import JobFacts, draft_job, job_facts
from muster.grouping.marks import marks_from_annotations
from muster.grouping.members import Draft, Member, member_of
from muster.grouping.pod_groups import PodGroupFacts, draft_missing_pod_group, draft_pod_group, pod_group_facts
from muster.grouping.pods import draft_pod
from muster.proto.gangs import MAX_GANG_PODS, Gang, Group, Marks
from muster.proto.k8s.jobs import Job
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PriorityClass
from muster.proto.labels import GENERATED_FOR
from muster.proto.resources import PodGroup
from muster.proto.units import parse_duration_ms

Grouped = Pod | Job | PodGroup | PriorityClass
_Key = tuple[Literal["Pod", "Job", "PodGroup"], str]
"""What a gang is made from: a pod's or Job's UID, or a PodGroup's `namespace/name`."""

_NO_MARKS = Marks()


class JobRef(NamedTuple):
    namespace: str
    name: str
    uid: str


@dataclass(slots=True)
class _Source:
    members: dict[str, Member] = field(default_factory=dict)
    eldest: Member | None = None
    """Outlasts the members, so that a gang keeps its queue and priority while its pods are recreated."""
    published: Gang | None = None


class Grouper:
    """Give it every change with `put` and `remove`, then ask for `changes`.

    `now_ms` is the creation time of objects that have none. With `await_jobs`, a pod whose Job has not been seen
    is in no gang until the Job is put or `job_is_missing` is called, since watches do not keep order across kinds.
    """

    def __init__(self, scheduler_names: Iterable[str], *, now_ms: int = 0, await_jobs: bool = False) -> None:
        self._scheduler_names = frozenset(scheduler_names)
        self._now_ms = now_ms
        self._await_jobs = await_jobs
        self._pods: dict[str, tuple[Member, _Key | None]] = {}
        self._jobs: dict[str, JobFacts] = {}
        self._job_pods: dict[str, set[str]] = {}
        self._gone_jobs: set[str] = set()  # Deleted or never found, but still named by pods.
        self._awaited: dict[str, JobRef] = {}
        self._pod_groups: dict[str, PodGroupFacts] = {}
        self._marks: dict[tuple[str, str], Marks] = {}  # By namespace and gang id.
        self._marked: dict[str, str] = {}  # The gang whose marks a PodGroup holds, by the PodGroup's key.
        self._classes: dict[str, int] = {}
        self._sources: dict[_Key, _Source] = {}
        self._keys: dict[str, _Key] = {}  # By the id of the published gang.
        self._dirty: dict[_Key, None] = {}

    def put(self, obj: Grouped) -> None:
        if isinstance(obj, Pod):
            ours = obj.spec.scheduler_name in self._scheduler_names and obj.status.phase != "Failed"
            self._set_pod(obj.metadata.uid, member_of(obj, self._now_ms) if ours else None)
        elif isinstance(obj, Job):
            self._set_job(obj.metadata.uid, job_facts(obj, self._now_ms))
        elif isinstance(obj, PodGroup):
            self._set_pod_group(obj, exists=True)
        elif self._classes.get(obj.metadata.name) != obj.value:
            self._classes[obj.metadata.name] = obj.value
            self._dirty |= dict.fromkeys(self._sources)

    def remove(self, obj: Grouped) -> None:
        """Only the object's type, namespace, name and UID are read."""
        if isinstance(obj, Pod):
            self._set_pod(obj.metadata.uid, None)
        elif isinstance(obj, Job):
            self.job_is_missing(obj.metadata.uid)
        elif isinstance(obj, PodGroup):
            self._set_pod_group(obj, exists=False)
        elif self._classes.pop(obj.metadata.name, None) is not None:
            self._dirty |= dict.fromkeys(self._sources)

    def awaited_jobs(self) -> list[JobRef]:
        """The Jobs that pods are being held for."""
        return list(self._awaited.values())

    def job_is_missing(self, uid: str) -> None:
        """What is known of a Job is kept until its last pod goes, lest a deleted gang start one pod at a time."""
        self._gone_jobs.add(uid)
        self._settle_job(uid)
        self._forget_job_if_unused(uid)

    def changes(self) -> dict[str, Gang | None]:
        """The gangs that differ from when this was last called, by id. None means gone."""
        changed: dict[str, Gang | None] = {}
        dirty, self._dirty = self._dirty, {}
        for key in dirty:
            source = self._sources.setdefault(key, _Source())
            draft = self._draft(key, source)
            old, new = source.published, draft and self._gang(draft, source)
            if old and not (new and new.id == old.id):
                changed.setdefault(old.id, None)
                self._keys.pop(old.id, None)
            if new and new != old:
                changed[new.id] = new
                self._keys[new.id] = key
            source.published = new
            if not new and not source.members:
                del self._sources[key]
        return changed

    def _set_pod(self, uid: str, member: Member | None) -> None:
        old, key = self._pods.get(uid, (None, None))
        if member == old:
            return
        if member and (job_uid := member.traits.job_uid):
            self._job_pods.setdefault(job_uid, set()).add(uid)
        self._move(uid, key, member)
        if old and (job_uid := old.traits.job_uid) and not (member and member.traits.job_uid == job_uid):
            self._job_pods[job_uid].remove(uid)
            self._forget_job_if_unused(job_uid)

    def _move(self, uid: str, old_key: _Key | None, member: Member | None) -> None:
        if old_key:
            del self._sources[old_key].members[uid]
            self._dirty[old_key] = None
        if member is None:
            del self._pods[uid]
            return
        key = self._key_of(member)
        self._pods[uid] = member, key
        if key:
            self._sources.setdefault(key, _Source()).members[uid] = member
            self._dirty[key] = None

    def _key_of(self, member: Member) -> _Key | None:
        traits, job_uid = member.traits, member.traits.job_uid
        if self._await_jobs and job_uid and job_uid not in self._jobs and job_uid not in self._gone_jobs:
            self._awaited[job_uid] = JobRef(traits.namespace, member.workload.name, job_uid)
            return None
        if traits.pod_group:
            return "PodGroup", f"{traits.namespace}/{traits.pod_group}"
        job = self._jobs.get(job_uid)  # An owner reference cannot reach into another namespace.
        return ("Job", job_uid) if job and job.template.namespace == traits.namespace else ("Pod", member.uid)

    def _set_job(self, uid: str, job: JobFacts) -> None:
        if self._jobs.get(uid) != job or uid in self._gone_jobs:
            self._jobs[uid] = job
            self._gone_jobs.discard(uid)
            self._settle_job(uid)

    def _settle_job(self, uid: str) -> None:
        self._awaited.pop(uid, None)
        self._dirty["Job", uid] = None
        for pod_uid in self._job_pods.get(uid, ()):
            member, key = self._pods[pod_uid]
            if key != ("Job", uid):
                self._move(pod_uid, key, member)

    def _forget_job_if_unused(self, uid: str) -> None:
        if not self._job_pods.get(uid):
            self._job_pods.pop(uid, None)
            self._awaited.pop(uid, None)
            if uid in self._gone_jobs:
                self._gone_jobs.remove(uid)
                self._jobs.pop(uid, None)
                self._dirty["Job", uid] = None

    def _set_pod_group(self, pod_group: PodGroup, *, exists: bool) -> None:
        """A PodGroup that Muster generated supplies a gang's marks and nothing else."""
        meta = pod_group.metadata
        generated_for = meta.labels.get(GENERATED_FOR)
        facts = pod_group_facts(pod_group, self._now_ms) if exists and not generated_for else None
        if facts != self._pod_groups.pop(meta.key, None):
            self._dirty["PodGroup", meta.key] = None
        if facts:
            self._pod_groups[meta.key] = facts
        self._set_marks(
            meta, generated_for or meta.uid, marks_from_annotations(meta.annotations) if exists else _NO_MARKS
        )

    def _set_marks(self, meta: ObjectMeta, gang_id: str, marks: Marks) -> None:
        marked_before = self._marked.pop(meta.key, "")
        self._marks.pop((meta.namespace, marked_before), None)
        if marks != _NO_MARKS:
            self._marks[meta.namespace, gang_id] = marks
            self._marked[meta.key] = gang_id
        for each in (marked_before, gang_id):
            key = self._keys.get(each)
            gang = self._sources[key].published if key else None
            if key and gang and gang.marks != self._marks.get((gang.namespace, each), _NO_MARKS):
                self._dirty[key] = None

    def _draft(self, key: _Key, source: _Source) -> Draft | None:
        kind, name = key
        members = source.members
        eldest = source.eldest = min(members.values(), default=source.eldest)
        if kind == "PodGroup" and name in self._pod_groups:
            return draft_pod_group(self._pod_groups[name], members, eldest, self._jobs)
        if kind == "Job":
            job = self._jobs.get(name)
            expected = job and job.scheduler_name in self._scheduler_names and not job.template.pod_group
            return draft_job(job, members, eldest) if job and (eldest or expected) else None
        if not members or not eldest:
            return None
        return draft_pod(eldest) if kind == "Pod" else draft_missing_pod_group(eldest, self._jobs)

    def _gang(self, draft: Draft, source: _Source) -> Gang:
        asks, traits = draft.asks, draft.traits
        if len(source.members) > MAX_GANG_PODS:
            asks.note(f"{draft.workload.kind} {draft.namespace}/{draft.name}: a gang has at most {MAX_GANG_PODS} pods")
        priority = asks.priority(
            self._classes, *((traits.priority, traits.default_class) if traits else (None, "train"))
        )
        return Gang(
            id=draft.id,
            namespace=draft.namespace,
            name=draft.name,
            workload=draft.workload,
            created_ms=draft.created_ms,
            pod_group=draft.pod_group,
            queue=asks.get(fields.QUEUE, str) or "",
            pools=asks.get(fields.POOLS, fields.pool_names) or (),
            priority=priority,
            preemptible=asks.preemptible(priority),
            movable=draft.movable,
            max_runtime_ms=asks.max_runtime_ms(draft.deadline_seconds),
            broken_grace_ms=asks.get(fields.GRACE, parse_duration_ms),
            marks=self._marks.get((draft.namespace, draft.id), _NO_MARKS),
            # Last, since reading the fields above is what finds the problems.
            groups=(Group(pod_uids=tuple(sorted(source.members))),) if asks.problem else draft.groups,
            problem=asks.problem,
        )
