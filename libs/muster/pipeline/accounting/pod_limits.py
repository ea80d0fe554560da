"""Limits on the lists in a pod. Kubernetes limits only its bytes, and every entry costs the scheduler time."""

from collections.abc import Iterator

from muster.proto.k8s.meta import LabelSelector, ObjectMeta, Requirement
from muster.proto.k8s.pods import Affinity, PodAffinityTerm, PodSpec
from muster.proto.units import InvalidFieldError

_Count = tuple[str, str, int, int]
"""The field, what is counted in it, how many there are, and the limit."""


def check_pod_limits(meta: ObjectMeta, spec: PodSpec) -> None:
    """Raises `InvalidFieldError` for the first list that is too long, or an owner that cannot exist."""
    if not all(owner.is_possible for owner in meta.owner_references):
        limits = "a uid has at most 128 printable characters, a name 253 and a kind 63"
        raise InvalidFieldError(f"metadata.ownerReferences: one names no possible object; {limits}")
    for field, what, count, limit in _counts(meta, spec):
        if count > limit:
            raise InvalidFieldError(f"{field}: {count:,} {what} are more than the limit of {limit:,} for one pod")


def pod_affinity_terms(affinity: Affinity) -> list[PodAffinityTerm]:
    """Required and preferred, of affinity and anti-affinity."""
    both = filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity))
    return [term for each in both for term in (*each.required, *(w.pod_affinity_term for w in each.preferred))]


def reaches_other_namespaces(term: PodAffinityTerm, namespace: str) -> bool:
    return term.namespace_selector is not None or any(name != namespace for name in term.namespaces)


def _counts(meta: ObjectMeta, spec: PodSpec) -> Iterator[_Count]:
    containers = (*spec.containers, *spec.init_containers)
    yield "metadata.labels", "labels", len(meta.labels), 256
    yield "metadata.ownerReferences", "owners", len(meta.owner_references), 64
    yield "spec.containers", "containers and init containers", len(containers), 256
    yield "spec.containers[].ports", "ports", sum(len(each.ports) for each in containers), 1024
    resources = [each.resources for each in containers] + ([spec.resources] if spec.resources else [])
    names = {name for each in resources for name in (*each.requests, *each.limits)} | spec.overhead.keys()
    yield "spec.containers[].resources", "different resources", len(names), 32
    yield "spec.nodeSelector", "labels", len(spec.node_selector), 64
    yield "spec.tolerations", "tolerations", len(spec.tolerations), 128
    yield "spec.volumes", "volumes", len(spec.volumes), 512
    yield "spec.resourceClaims", "claims", len(spec.resource_claims), 32
    yield "spec.schedulingGates", "gates", len(spec.scheduling_gates), 64
    if spec.affinity:
        yield from _node_affinity_counts(spec.affinity)
        yield from _pod_affinity_counts(pod_affinity_terms(spec.affinity), meta.namespace)
    if constraints := spec.topology_spread_constraints:
        field = "spec.topologySpreadConstraints"
        yield field, "constraints", len(constraints), 16
        keys = sum(len(each.match_label_keys) for each in constraints)
        yield from _selector_counts(field, [each.label_selector for each in constraints], keys)


def _node_affinity_counts(affinity: Affinity) -> Iterator[_Count]:
    if not (nodes := affinity.node_affinity):
        return
    required = nodes.required.node_selector_terms if nodes.required else ()
    terms = (*required, *(each.preference for each in nodes.preferred))
    requirements = [each for term in terms for each in (*term.match_expressions, *term.match_fields)]
    field = "spec.affinity.nodeAffinity"
    yield field, "terms", len(terms), 256
    yield field, "expressions", len(requirements), 512
    yield field, "values", _values(requirements), 5000


def _pod_affinity_counts(terms: list[PodAffinityTerm], namespace: str) -> Iterator[_Count]:
    field = "spec.affinity"
    yield field, "pod affinity and anti-affinity terms", len(terms), 32
    yield field, "terms that reach other namespaces", sum(reaches_other_namespaces(t, namespace) for t in terms), 8
    yield field, "namespaces", sum(len(term.namespaces) for term in terms), 256
    keys = sum(len(term.match_label_keys) + len(term.mismatch_label_keys) for term in terms)
    yield from _selector_counts(field, [s for t in terms for s in (t.label_selector, t.namespace_selector)], keys)


def _selector_counts(field: str, selectors: list[LabelSelector | None], label_keys: int) -> Iterator[_Count]:
    present = list(filter(None, selectors))
    expressions = [each for selector in present for each in selector.match_expressions]
    labels = label_keys + sum(len(selector.match_labels) for selector in present)
    yield field, "labels and expressions in selectors", labels + len(expressions), 128
    yield field, "values in selectors", _values(expressions), 512


def _values(requirements: list[Requirement]) -> int:
    return sum(len(each.values) for each in requirements)
