"""What a `Grouper` is told about the kinds of workload. `muster.workloads.kinds.REGISTRY` is the real one."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from muster.pipeline.gangs.adapter import Workload
from muster.pipeline.gangs.members import Member, TemplateInfo, created_ms
from muster.pipeline.gangs.options import SHIPPED_PRIORITIES, pod_option_fields
from muster.proto import labels
from muster.proto.gangs import WorkloadRef, WorkloadType
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod, PodSpec


class GangLabelScheme(NamedTuple):
    """A way for pods to name their gang in a label or annotation, as they do for Volcano or Kueue."""

    name_tag: str
    kind: type[Workload] | None = None
    """The kind of the object of that name, which describes the gang."""
    minimum_tag: str = ""
    """Holds the gang's minimum where there is no such object."""
    infer_minimum: Callable[[Sequence[Member]], int] | None = None
    """Works out the minimum from the pods, where nothing states it."""
    spec_tags: Callable[[PodSpec], tuple[tuple[str, str], ...]] | None = None
    """What `infer_minimum` needs from a pod's spec, as further tags."""
    outranks_owners: bool = False
    """Whether it holds even where the pod's owner would put the pod in a gang."""


class Registry:
    def __init__(
        self,
        adapters: Sequence[type[Workload]],
        schemes: Sequence[GangLabelScheme],
        pod_defaults: Callable[[ObjectMeta], tuple[WorkloadType, str]],
    ) -> None:
        """`schemes` are in order of precedence. `pod_defaults` gives a type and a class where no owner does."""
        self.schemes, self._pod_defaults = schemes, pod_defaults
        self.group_kinds = tuple(dict.fromkeys(each.kind for each in schemes if each.kind))
        self._spec_tags = {each.spec_tags for each in schemes if each.spec_tags}
        self._bind_tags = {tag for each in adapters for tag in each.TRACK_BINDING_TAGS}
        of_schemes = (tag for each in schemes for tag in (each.name_tag, each.minimum_tag) if tag)
        of_adapters = (tag for each in adapters for tag in (*each.TAGS, *each.ROLE_LABELS))
        self.tags = frozenset({labels.POD_GROUP, labels.SUB_GROUP, *of_schemes, *of_adapters})
        """The labels and annotations that are kept of each pod."""

    def schemes_of(self, pod: Member) -> list[GangLabelScheme]:
        return [each for each in self.schemes if pod.tag(each.name_tag)]

    def member_of(self, pod: Pod, now_ms: int) -> Member:
        meta = pod.metadata
        template = self.template_info(meta.namespace, meta, pod.spec)
        # For other pods a bind leaves the record equal, so their gang is not rebuilt.
        bound = bool(pod.spec.node_name) and any(key in self._bind_tags for key, _ in template.tags)
        return Member(created_ms(meta, now_ms), meta.name, meta.uid, pod.status.phase == "Succeeded", bound, template)

    def template_info(self, namespace: str, meta: ObjectMeta, spec: PodSpec) -> TemplateInfo:
        tags = tuple(pair for pair in (*meta.labels.items(), *meta.annotations.items()) if pair[0] in self.tags)
        for spec_tags in self._spec_tags if tags else ():
            tags += spec_tags(spec)
        return _shared(
            TemplateInfo(
                namespace,
                WorkloadRef.to_controller(meta),
                tags,
                self.tags,
                pod_option_fields(meta, spec),
                # The API server gives priority 0 to every pod that names no class, which is not a choice of the user's.
                spec.priority if spec.priority or spec.priority_class_name else None,
                # Only the class itself shows whether one with a shipped name is the chart's.
                spec.preemption_policy == "Never" and spec.priority_class_name not in SHIPPED_PRIORITIES,
                *self._pod_defaults(meta),
                spec.active_deadline_seconds,
                bool(spec.resource_claims)
                or any(labels.GPU in c.resources.limits or labels.GPU in c.resources.requests for c in spec.containers),
            )
        )


@lru_cache(maxsize=4096)
def _shared(template: TemplateInfo) -> TemplateInfo:
    return template
