"""Nodes, and the selectors that pick them."""

import msgspec

from muster.proto.k8s.meta import Condition, Fields, FrozenFields, Kind, Object, Quantity, Requirement


class Taint(FrozenFields, kw_only=True, frozen=True):
    key: str
    value: str = ""
    effect: str = ""


class NodeSpec(Fields, kw_only=True):
    unschedulable: bool = False
    taints: list[Taint] = []


class NodeStatus(Fields, kw_only=True):
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}
    conditions: list[Condition] = []


class Node(Object, kw_only=True):
    KIND = Kind("v1", "Node", "nodes")
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)

    @property
    def ready(self) -> bool:
        """False if the node says it is not ready. A hand-written node without conditions is ready."""
        return all(condition.status == "True" for condition in self.status.conditions if condition.type == "Ready")


class NodeMetadata(Object, kw_only=True):
    """A node, for those who read only its labels."""

    KIND = Node.KIND


class NodeSelectorTerm(FrozenFields, kw_only=True, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(FrozenFields, kw_only=True, frozen=True, cache_hash=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


def only_node(name: str) -> NodeSelector:
    term = NodeSelectorTerm(match_fields=(Requirement(key="metadata.name", operator="In", values=(name,)),))
    return NodeSelector(node_selector_terms=(term,))
