"""The little that is kept of each pod, and what an adapter makes of a gang's pods."""

from functools import lru_cache
from typing import NamedTuple

from muster.grouping.asks import Asks, Written, written_on_pod
from muster.proto import labels
from muster.proto.gangs import Group, WorkloadRef
from muster.proto.k8s.meta import Object, ObjectMeta
from muster.proto.k8s.pods import Pod, PodSpec
from muster.proto.units import to_ms


class Traits(NamedTuple):
    """What the pods of one template have in common. They share one instance."""

    namespace: str
    owner: WorkloadRef | None
    pod_group: str
    sub_group: str
    written: Written
    priority: int | None
    default_class: str
    deadline_seconds: int | None

    @property
    def job_uid(self) -> str:
        owner = self.owner
        return owner.uid if owner and owner.kind == "Job" and owner.api_version in ("batch/v1", "") else ""


class Member(NamedTuple):
    """A pod. The least one is the oldest, and speaks for its gang."""

    created_ms: int
    name: str
    uid: str
    succeeded: bool
    traits: Traits

    @property
    def source(self) -> tuple[str, Written]:
        return f"Pod {self.traits.namespace}/{self.name}", self.traits.written

    @property
    def workload(self) -> WorkloadRef:
        return self.traits.owner or WorkloadRef(api_version="v1", kind="Pod", name=self.name, uid=self.uid)


class Draft(NamedTuple):
    """An adapter's answer: the parts of a gang that depend on the kind of workload."""

    id: str
    namespace: str
    name: str
    workload: WorkloadRef
    created_ms: int
    groups: tuple[Group, ...]
    asks: Asks
    traits: Traits | None
    deadline_seconds: int | None = None
    movable: bool = True
    pod_group: str = ""


def member_of(pod: Pod, now_ms: int) -> Member:
    meta = pod.metadata
    traits = traits_of(meta.namespace, meta, pod.spec)
    return Member(created_ms(meta, now_ms), meta.name, meta.uid, pod.status.phase == "Succeeded", traits)


def traits_of(namespace: str, meta: ObjectMeta, spec: PodSpec) -> Traits:
    owner = meta.controller
    return _shared(
        Traits(
            namespace,
            WorkloadRef(api_version=owner.api_version, kind=owner.kind, name=owner.name, uid=owner.uid)
            if owner
            else None,
            meta.annotations.get(labels.POD_GROUP, ""),
            meta.labels.get(labels.SUB_GROUP, ""),
            written_on_pod(meta, spec),
            # The API server gives priority 0 to every pod that names no class, which is not a choice of the user's.
            spec.priority if spec.priority or spec.priority_class_name else None,
            _default_class(owner.kind if owner else "", meta),
            spec.active_deadline_seconds,
        )
    )


def created_ms(meta: ObjectMeta, now_ms: int) -> int:
    return to_ms(meta.creation_timestamp) if meta.creation_timestamp else now_ms


def reference_to(obj: Object) -> WorkloadRef:
    kind, meta = obj.KIND, obj.metadata
    return WorkloadRef(api_version=kind.api_version, kind=kind.name, name=meta.name, uid=meta.uid)


def _default_class(owner_kind: str, meta: ObjectMeta) -> str:
    if owner_kind == "ReplicaSet" and "pod-template-hash" in meta.labels:  # A Deployment's, which includes Knative.
        return "inference"
    if owner_kind == "StatefulSet" and "notebook-name" in meta.labels:
        return "build"
    return "train"


@lru_cache(maxsize=4096)
def _shared(traits: Traits) -> Traits:
    return traits
