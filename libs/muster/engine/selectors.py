"""Label selectors, node selectors and taints, with Kubernetes' meaning."""

import re
from collections.abc import Iterable, Mapping

from muster.engine.facts import NodeFacts, NodeRules
from muster.proto.k8s.meta import Requirement
from muster.proto.k8s.nodes import NodeSelector, NodeSelectorTerm, Taint

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def matches(selector: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(_holds(requirement, labels.get(requirement.key)) for requirement in selector)


def selects(selector: NodeSelector | None, node: NodeFacts) -> bool:
    return selector is None or any(_term_selects(term, node) for term in selector.node_selector_terms)


def has_affinity(rules: NodeRules, node: NodeFacts) -> bool:
    return matches(rules.selector, node.labels) and selects(rules.affinity, node)


def tolerates_node(rules: NodeRules, node: NodeFacts) -> bool:
    return all(taint.effect == "PreferNoSchedule" or tolerates(rules, taint) for taint in node.taints)


def tolerates(rules: NodeRules, taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in rules.tolerations)


def as_integer(value: str) -> int | None:
    return int(value) if _INTEGER.fullmatch(value) else None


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
