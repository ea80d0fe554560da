"""The volumes promised to claims that Kubernetes has not bound yet, so that none is promised twice."""

from __future__ import annotations

from dataclasses import dataclass

from muster.engine.facts import OpenClaim
from muster.engine.selectors import selects
from muster.engine.state.nodes import Node


@dataclass(slots=True)
class _Promise:
    node: Node
    volume: str
    users: int = 0


class Claims:
    def __init__(self) -> None:
        self._promises: dict[tuple[str, str], _Promise] = {}
        self._taken: set[str] = set()

    def choose(self, claims: tuple[OpenClaim, ...], node: Node) -> list[str] | None:
        """A volume for each claim, or "" to provision one. None if the node cannot serve them all."""
        chosen: list[str] = []
        for claim in claims:
            if (volume := self._choose(claim, node, chosen)) is None:
                return None
            chosen.append(volume)
        return chosen

    def count(self, claims: tuple[OpenClaim, ...], node: Node, sign: int) -> None:
        for claim in claims:
            key = claim.namespace, claim.name
            if key not in self._promises:
                self._promises[key] = _Promise(node, self._choose(claim, node, []) or "")
                self._taken.add(self._promises[key].volume)
            self._promises[key].users += sign
            if not self._promises[key].users:
                self._taken.discard(self._promises.pop(key).volume)

    def volume_for(self, claim: OpenClaim) -> str:
        return self._promises[claim.namespace, claim.name].volume

    def _choose(self, claim: OpenClaim, node: Node, avoid: list[str]) -> str | None:
        if promise := self._promises.get((claim.namespace, claim.name)):
            # Nobody knows yet which nodes will reach a volume that is still to be made.
            reach = promise.volume and selects(dict(claim.volumes).get(promise.volume), node.facts)
            return promise.volume if reach or promise.node is node else None
        for volume, nodes in claim.volumes:
            if volume not in self._taken and volume not in avoid and selects(nodes, node.facts):
                return volume
        return "" if claim.provisionable and selects(claim.provisionable_on, node.facts) else None
