"""Other schedulers' pending pods that have been nominated to a node, usually after preempting there."""

from __future__ import annotations

from muster.engine.facts import PodFacts, State
from muster.engine.state.nodes import Node, Room


class Nominations:
    def __init__(self) -> None:
        self.by_node: dict[str, dict[str, PodFacts]] = {}
        self._by_uid: dict[str, PodFacts] = {}

    def put(self, uid: str, facts: PodFacts | None) -> bool:
        """Take note of another scheduler's pod, or of its going. True if its nomination has changed."""
        after = facts if facts and facts.state is State.PENDING and facts.nominated_node else None
        if before := self._by_uid.pop(uid, None):
            del self.by_node[before.nominated_node][uid]
            if not self.by_node[before.nominated_node]:
                del self.by_node[before.nominated_node]
        if after:
            self._by_uid[uid] = self.by_node.setdefault(after.nominated_node, {})[uid] = after
        return before != after

    def ahead_of(self, priority: int, node: Node) -> list[PodFacts]:
        """Those that a pod must leave room for: as in Kubernetes, the ones of its priority or higher."""
        return [facts for facts in self.by_node.get(node.name, {}).values() if facts.shape.priority >= priority]


def room_beside(nominees: list[PodFacts], room: Room) -> Room:
    """What would be left of a node's room if these pods came."""
    room = room.copy() if nominees else room
    for nominee in nominees:
        room.change(nominee.shape, (), -1)
    return room
