"""Label selectors, node selectors and taints, with Kubernetes' meaning."""

import re
from collections.abc import Iterable, Mapping

from muster.engine.facts import NodeFacts, NodeRules
from muster.proto.k8s.meta import Requirement
from muster.proto.k8s.nodes import NodeSelector, NodeSelectorTerm, Taint

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
VOLUME_AFFINITY = "volume affinity"

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_SOFT_TAINT_WEIGHT = 100
"""As much as the strongest preferred affinity."""


def matches(selector: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(_holds(requirement, labels.get(requirement.key)) for requirement in selector)


def selects(selector: NodeSelector | None, node: NodeFacts) -> bool:
    return selector is None or any(_term_selects(term, node) for term in selector.node_selector_terms)


def has_affinity(rules: NodeRules, node: NodeFacts) -> bool:
    return matches(rules.selector, node.labels) and selects(rules.affinity, node)


def tolerates_node(rules: NodeRules, node: NodeFacts) -> bool:
    return all(taint.effect == "PreferNoSchedule" or _tolerates(rules, taint) for taint in node.taints)


def ruled_out_by(rules: NodeRules, node: NodeFacts) -> str:
    """The first filter that keeps a pod with these rules off the node, or nothing."""
    if not node.ready:
        return "not being ready"
    if node.cordoned and not _tolerates(rules, _CORDON):
        return "a cordon"
    if node.taints and not tolerates_node(rules, node):
        return "taints"
    if rules.selector and not matches(rules.selector, node.labels):
        return "the node selector"
    if rules.gpu_sizes and not matches(rules.gpu_sizes, node.labels):
        return "a GPU memory limit below the request"
    if not selects(rules.affinity, node):
        return "node affinity"
    if rules.volume_affinities and not all(selects(selector, node) for selector in rules.volume_affinities):
        return VOLUME_AFFINITY
    return ""


def liking(rules: NodeRules, node: NodeFacts) -> int:
    """Preferred node affinity less untolerated soft taints. Higher is better."""
    if not rules.preferences and not node.taints:
        return 0
    soft_taints = sum(taint.effect == "PreferNoSchedule" and not _tolerates(rules, taint) for taint in node.taints)
    wishes = sum(term.weight for term in rules.preferences if _term_selects(term.preference, node))
    return wishes - _SOFT_TAINT_WEIGHT * soft_taints


def _holds(requirement: Requirement, value: str | None) -> bool:
    match requirement.operator, requirement.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case "Exists", _:
            return value is not None
        case "DoesNotExist", _:
            return value is None
        case "Gt" | "Lt" as operator, [bound] if value and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
            return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    return False


def _term_selects(term: NodeSelectorTerm, node: NodeFacts) -> bool:
    if not term.match_expressions and not term.match_fields:
        return False
    return matches(term.match_expressions, node.labels) and matches(term.match_fields, {"metadata.name": node.name})


def _tolerates(rules: NodeRules, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in rules.tolerations)
