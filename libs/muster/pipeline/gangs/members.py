"""The compact record that the grouper keeps of each pod, and that adapters read."""

from typing import NamedTuple

from muster.pipeline.gangs.options import OptionFields
from muster.proto.gangs import WorkloadRef, WorkloadType
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.units import to_ms


class TemplateInfo(NamedTuple):
    """What the pods of one template have in common. They share one instance."""

    namespace: str
    controller: WorkloadRef | None
    tags: tuple[tuple[str, str], ...]
    options: OptionFields
    priority: int | None
    never_preempts: bool
    workload_type: WorkloadType
    default_class: str
    deadline_seconds: int | None
    uses_gpus: bool


class Member(NamedTuple):
    """A pod. They sort by age, and a gang takes its settings from the oldest."""

    created_ms: int
    name: str
    uid: str
    succeeded: bool
    bound: bool
    """Kept only for pods with a tag in an adapter's `TRACK_BINDING_TAGS`."""
    template: TemplateInfo

    @property
    def namespace(self) -> str:
        return self.template.namespace

    @property
    def controller(self) -> WorkloadRef | None:
        """Its owner reference with `controller: true`."""
        return self.template.controller

    @property
    def reference(self) -> WorkloadRef:
        return WorkloadRef(api_version="v1", kind="Pod", name=self.name, uid=self.uid)

    @property
    def source(self) -> tuple[str, OptionFields]:
        return f"Pod {self.namespace}/{self.name}", self.template.options

    def tag(self, key: str) -> str:
        """A label or annotation in an adapter's `TAGS` or `ROLE_LABELS`; empty if the pod has none."""
        for each, text in self.template.tags:
            if each == key:
                return text
        return ""


def created_ms(meta: ObjectMeta, now_ms: int) -> int:
    return to_ms(meta.creation_timestamp) if meta.creation_timestamp else now_ms
