"""The pods that the DaemonSet controller would make, and their binding by kube-scheduler."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from muster.engine import NodeFacts
from muster.engine.inputs.rules import node_rules
from muster.engine.selectors import has_affinity, tolerates_node
from muster.pipeline.accounting.requests import node_allocatable, pod_requests
from muster.proto.k8s.nodes import Node, only_node
from muster.proto.k8s.pods import Affinity, NodeAffinity, Pod, PodSpec, Toleration
from muster.proto.units import InvalidFieldError
from muster.tools.manifests.objects import DaemonSet
from muster.workloads.kinds.expansion import pod_of

_TOLERATED = {
    "NoExecute": ("not-ready", "unreachable"),
    "NoSchedule": ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"),
}
_TOLERATIONS = tuple(
    Toleration(key=f"node.kubernetes.io/{name}", operator="Exists", effect=effect)
    for effect, names in _TOLERATED.items()
    for name in names
)
_NO_NETWORK = Toleration(key="node.kubernetes.io/network-unavailable", operator="Exists", effect="NoSchedule")


def daemon_pods(daemon_set: DaemonSet, nodes: Iterable[Node], existing: Iterable[Pod]) -> Iterator[Pod]:
    """One for each node that suits the template and has none. Raises `InvalidFieldError`."""
    template = daemon_set.spec.template
    tolerations = template.spec.tolerations + _TOLERATIONS + (_NO_NETWORK,) * template.spec.host_network
    spec = replace(template.spec, tolerations=tolerations)
    rules, covered = node_rules(spec), {_node_of(pod) for pod in existing}
    for node in nodes:
        name = node.metadata.name
        labels = {"kubernetes.io/hostname": name} | node.metadata.labels
        facts = NodeFacts(name=name, allocatable={}, labels=labels, taints=tuple(node.spec.taints))
        wanted = spec.node_name in ("", name) and has_affinity(rules, facts) and tolerates_node(rules, facts)
        if wanted and name not in covered:
            yield pod_of(daemon_set, f"{daemon_set.metadata.name}-{name}", replace(template, spec=_pinned(spec, name)))


def bind_daemon_pods(pods: Sequence[Pod], nodes: Iterable[Node], scheduler_names: Collection[str]) -> None:
    """Bind other schedulers' pending daemon pods where their node has room."""
    pending = [
        pod
        for pod in pods
        if not pod.spec.node_name
        and pod.spec.scheduler_name not in scheduler_names
        and (owner := pod.metadata.controller)
        and owner.kind == DaemonSet.KIND.name
    ]
    if not pending:
        return
    free: dict[str, Counter[str]] = {}
    for node in nodes:
        with suppress(InvalidFieldError):  # The feed names the bad value.
            free[node.metadata.name] = Counter(node_allocatable(node))
    for pod in pods:
        if pod.spec.node_name in free and not pod.finished and not pod.metadata.deletion_timestamp:
            with suppress(InvalidFieldError):
                free[pod.spec.node_name].subtract(pod_requests(pod))
    for pod in pending:
        with suppress(InvalidFieldError):
            asked, room = pod_requests(pod), free.get(name := _node_of(pod), Counter())
            if all(amount <= room[resource] for resource, amount in asked.items() if amount):
                room.subtract(asked)
                pod.spec = replace(pod.spec, node_name=name)


def _pinned(spec: PodSpec, node: str) -> PodSpec:
    """Its containers are a list of its own, since pods that share that list are admitted as one."""
    affinity = replace(spec.affinity or Affinity(), node_affinity=NodeAffinity(required=only_node(node)))
    return replace(spec, affinity=affinity, containers=list(spec.containers))


def _node_of(pod: Pod) -> str:
    affinity = pod.spec.affinity and pod.spec.affinity.node_affinity
    terms = affinity.required.node_selector_terms if affinity and affinity.required else ()
    named = (name for term in terms for field in term.match_fields for name in field.values)
    return pod.spec.node_name or next(named, "")
