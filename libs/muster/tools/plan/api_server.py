"""What the API server's default admission plugins do to a new pod, before any webhook or scheduler sees it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from muster.pipeline.gangs.options import SHIPPED_PRIORITIES
from muster.proto.k8s.meta import Object, ObjectMeta
from muster.proto.k8s.pod_defaults import LimitRange, RuntimeClass
from muster.proto.k8s.pods import Pod, PodSpec, Toleration
from muster.proto.k8s.policy import PriorityClass
from muster.proto.labels import PREEMPTION_POLICY
from muster.proto.units import InvalidFieldError
from muster.tools.plan import limit_ranges

KINDS: tuple[type[Object], ...] = (PriorityClass, RuntimeClass, LimitRange)
"""What the plugins read."""

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_PRESENT_CLASSES = {
    name: PriorityClass(metadata=ObjectMeta(name=name), value=value, preemption_policy=policy)
    for policy, values in (("Never", SHIPPED_PRIORITIES), ("PreemptLowerPriority", _SYSTEM_PRIORITIES))
    for name, value in values.items()
}
_DEFAULT_TOLERATIONS = tuple(
    Toleration(key=f"node.kubernetes.io/{name}", operator="Exists", effect="NoExecute")
    for name in ("not-ready", "unreachable")
)


class ApiServer:
    def __init__(self, objects: Sequence[Object]) -> None:
        """`objects` are of `KINDS`. Kubernetes' own priority classes and the chart's need not be among them."""
        classes = {each.metadata.name: each for each in objects if isinstance(each, PriorityClass)}
        self._priority_classes = _PRESENT_CLASSES | classes
        self._runtime_classes = {each.metadata.name: each for each in objects if isinstance(each, RuntimeClass)}
        self._limit_ranges: dict[str, list[LimitRange]] = defaultdict(list)
        for each in objects:
            if isinstance(each, LimitRange):
                self._limit_ranges[each.metadata.namespace].append(each)
        defaults = (each for each in self._priority_classes.values() if each.global_default)
        self._default_class = min(defaults, key=lambda each: each.value, default=None)

    def complete(self, pod: Pod) -> tuple[Pod, str]:
        """The pod with as many of its defaults as can be given, and why it would be refused, if it would."""
        spec, refusal, ranges = pod.spec, "", self._limit_ranges.get(pod.metadata.namespace, [])
        if ranges:
            spec = limit_ranges.with_defaults(spec, ranges)
        within_ranges = partial(limit_ranges.checked, ranges=ranges)
        for plugin in (self._with_priority, _with_tolerations, self._with_runtime_class, within_ranges):
            try:
                spec = plugin(spec)
            except InvalidFieldError as error:
                refusal = refusal or str(error)
        meta = pod.metadata
        if pod.spec.preemption_policy == "Never":  # Admission tells this from a class's by the pod's managed fields.
            meta = replace(meta, annotations=meta.annotations | {PREEMPTION_POLICY: "Never"})
        return replace(pod, metadata=meta, spec=spec), refusal

    def _with_priority(self, spec: PodSpec) -> PodSpec:
        """A pod that states its priority has been through an API server, whose classes may not be here."""
        if spec.priority is not None:
            return spec
        name = spec.priority_class_name
        chosen = self._priority_classes.get(name) if name else self._default_class
        if name and not chosen:
            raise InvalidFieldError(f"spec.priorityClassName: there is no PriorityClass {name[:253]!r}")
        if not chosen:
            return replace(spec, priority=0)
        policy = spec.preemption_policy or chosen.preemption_policy
        return replace(spec, priority_class_name=chosen.metadata.name, priority=chosen.value, preemption_policy=policy)

    def _with_runtime_class(self, spec: PodSpec) -> PodSpec:
        if not (name := spec.runtime_class_name):
            return spec
        if not (runtime := self._runtime_classes.get(name)):
            raise InvalidFieldError(f"spec.runtimeClassName: there is no RuntimeClass {name[:253]!r}")
        scheduling = runtime.scheduling
        for key, value in scheduling.node_selector.items():
            if spec.node_selector.get(key, value) != value:
                raise InvalidFieldError(f"spec.nodeSelector[{key}]: RuntimeClass {name} needs it to be {value!r}")
        return replace(
            spec,
            node_selector=spec.node_selector | scheduling.node_selector,
            tolerations=tuple(dict.fromkeys(spec.tolerations + scheduling.tolerations)),
            overhead=runtime.overhead.pod_fixed or spec.overhead,
        )


def _with_tolerations(spec: PodSpec) -> PodSpec:
    added = tuple(
        default
        for default in _DEFAULT_TOLERATIONS
        if not any(own.key in ("", default.key) and own.effect in ("", default.effect) for own in spec.tolerations)
    )
    return replace(spec, tolerations=spec.tolerations + added)
