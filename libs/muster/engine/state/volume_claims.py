"""The volumes chosen for claims that Kubernetes has not bound yet, so that none is chosen twice."""

from dataclasses import dataclass
from itertools import filterfalse
from weakref import WeakKeyDictionary

from muster.engine.amounts import Mask
from muster.engine.selectors import selects
from muster.engine.state.model import Node
from muster.engine.state.node_index import NodeIndex
from muster.engine.volume_facts import FreeVolumes, UnboundClaim
from muster.proto.plans import VolumeChoice


@dataclass(slots=True)
class _AssumedVolume:
    node: Node
    volume: str
    users: int = 0


def lack_of_volume(claim: UnboundClaim) -> str:
    return f"the lack of a volume for claim {claim.name}"


class AssumedVolumes:
    def __init__(self) -> None:
        self._assumed: dict[tuple[str, str], _AssumedVolume] = {}
        self._taken: set[str] = set()
        self._used_up: WeakKeyDictionary[FreeVolumes, dict[str, int]] = WeakKeyDictionary()
        """The values of their `key`, such as host names, for which all the volumes were found to be taken."""

    def candidates(self, claim: UnboundClaim, index: NodeIndex) -> Mask:
        """At least the nodes that can have a volume for the claim."""
        used_up, key = self._used_up.get(claim.volumes), claim.volumes.key
        if not (used_up and key) or claim.provisionable_on is None or (claim.namespace, claim.name) in self._assumed:
            return index.selected(None)
        has_volumes: Mask = index.lookup(key, used_up) == 0
        return has_volumes | index.selected(claim.provisionable_on)

    def failed_filter(self, claims: tuple[UnboundClaim, ...], node: Node) -> str:
        """Why the node cannot have a volume for each of the claims, or nothing."""
        chosen: list[str] = []
        for claim in claims:
            if (volume := self._choose(claim, node, chosen)) is not None:
                chosen.append(volume)
            elif (claim.namespace, claim.name) in self._assumed:
                return f"another pod's use of new claim {claim.name} on another node"
            elif node.name in claim.failed_on:
                return f"a failure to make the volume of claim {claim.name}"
            else:
                return lack_of_volume(claim)
        return ""

    def count(self, claims: tuple[UnboundClaim, ...], node: Node, sign: int) -> None:
        for claim in claims:
            key = claim.namespace, claim.name
            if key not in self._assumed:
                self._assumed[key] = _AssumedVolume(node, self._choose(claim, node, []) or "")
                self._taken.add(self._assumed[key].volume)
            self._assumed[key].users += sign
            if not self._assumed[key].users:
                self._release(self._assumed.pop(key).volume)

    def choice(self, claim: UnboundClaim) -> VolumeChoice:
        assumed = self._assumed[claim.namespace, claim.name]
        return VolumeChoice(claim=claim.name, volume=assumed.volume, node="" if assumed.volume else assumed.node.name)

    def _release(self, volume: str) -> None:
        self._taken.discard(volume)
        for volumes, used_up in self._used_up.items():
            if volume in volumes.reach and (needed := volumes.needed_label(volume)):
                for value in needed.values:
                    used_up.pop(value, None)

    def _choose(self, claim: UnboundClaim, node: Node, avoid: list[str]) -> str | None:
        """A volume, or "" to provision one."""
        if assumed := self._assumed.get((claim.namespace, claim.name)):
            reach = claim.volumes.reach.get(assumed.volume) if assumed.volume else claim.shareable_on
            return assumed.volume if assumed.node is node or selects(reach, node.facts) else None
        volumes, labels, any_free = claim.volumes, node.facts.labels, False
        for volume in filterfalse(self._taken.__contains__, volumes.near(labels)):
            if volume not in avoid and selects(volumes.reach[volume], node.facts):
                return volume
            any_free = True
        if volumes.key in labels and not any_free:
            self._used_up.setdefault(volumes, {})[labels[volumes.key]] = 1
        return "" if node.name not in claim.failed_on and selects(claim.provisionable_on, node.facts) else None
