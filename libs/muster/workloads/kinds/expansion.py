"""Building blocks for an adapter's `expand`: the objects that a controller would create, for `muster plan`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from muster.pipeline.gangs.adapter import Stages
from muster.proto.gangs import MAX_GANG_PODS
from muster.proto.k8s.meta import Fields, Object, ObjectMeta, OwnerReference
from muster.proto.k8s.pods import Affinity, Pod, PodTemplate, Toleration
from muster.proto.uids import derived_uid
from muster.proto.units import InvalidFieldError

T = TypeVar("T", bound=Object)
Tags = Mapping[str, str] | None


class Placement(Fields, kw_only=True):
    """The pod fields that an operator without pod templates takes in its own spec."""

    scheduler_name: str = ""
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    affinity: Affinity | None = None


def child_of(owner: Object, kind: type[T], name: str, labels: Tags = None, annotations: Tags = None, **body: Any) -> T:
    """An object that `owner` controls, with a UID that is the same in every run."""
    meta, owner_kind = owner.metadata, owner.KIND
    reference = OwnerReference(
        api_version=owner_kind.api_version, kind=owner_kind.name, name=meta.name, uid=meta.uid, controller=True
    )
    metadata = ObjectMeta(
        name=name,
        namespace=meta.namespace,
        uid=derived_uid(f"{kind.KIND.name} of {meta.uid}", meta.namespace, name),
        creation_timestamp=meta.creation_timestamp,
        labels=dict(labels or {}),
        annotations=dict(annotations or {}),
        owner_references=[reference],
    )
    return kind(metadata=metadata, **body)


def pod_of(owner: Object, name: str, template: PodTemplate, labels: Tags = None, annotations: Tags = None) -> Pod:
    meta = with_metadata(template, labels, annotations).metadata
    return child_of(owner, Pod, name, meta.labels, meta.annotations, spec=replace(template.spec))


def with_metadata(template: PodTemplate, labels: Tags = None, annotations: Tags = None) -> PodTemplate:
    meta = template.metadata
    meta = ObjectMeta(labels={**meta.labels, **(labels or {})}, annotations={**meta.annotations, **(annotations or {})})
    return PodTemplate(metadata=meta, spec=template.spec)


def checked_count(count: int, field: str) -> int:
    if not 0 <= count <= MAX_GANG_PODS:
        raise InvalidFieldError(f"{field}: {count} is not from 0 to {MAX_GANG_PODS}")
    return count


def checked_minimum(minimum: int, pods: int, field: str) -> int:
    if not 0 <= minimum <= pods:
        raise InvalidFieldError(f"{field}: {minimum} is not from 0 to its {pods} replicas")
    return minimum


def stages_by(pods: Iterable[Pod], stage_of: Callable[[Pod], int]) -> Stages:
    stages: dict[int, list[Pod]] = {}
    for pod in pods:
        stages.setdefault(stage_of(pod), []).append(pod)
    return [stages[each] for each in sorted(stages)]
