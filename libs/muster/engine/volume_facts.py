"""The engine's inputs about volumes: immutable, already parsed values."""

from collections.abc import Iterator, Mapping
from heapq import merge
from typing import NamedTuple

import msgspec

from muster.proto.k8s.meta import Requirement
from muster.proto.k8s.nodes import NodeSelector


class Attachment(NamedTuple):
    """A volume that counts towards a node's attach limit for its CSI driver."""

    driver: str
    handle: str


class Disk(NamedTuple):
    """An in-tree disk that pods on one node can share only if all of them just read it."""

    name: str
    read_only: bool = False


class VolumeUse(msgspec.Struct, frozen=True, kw_only=True):
    """The volumes with which a pod can be in other pods' way."""

    attachments: frozenset[Attachment] = frozenset()
    exclusive_claims: tuple[str, ...] = ()
    """Its `ReadWriteOncePod` claims, as `namespace/name`."""
    disks: tuple[Disk, ...] = ()


class NodeVolumes(msgspec.Struct, frozen=True, kw_only=True):
    limits: dict[str, int]
    """The most attachments, by driver."""
    attached: frozenset[Attachment] = frozenset()
    """From VolumeAttachments, which outlast their pods for a while."""


class FreeVolumes:
    """The volumes that would do for a claim. Claims that ask for the same share one."""

    def __init__(self, reach: dict[str, NodeSelector | None]) -> None:
        self.reach = reach
        """The nodes that reach each volume, smallest volume first."""
        self._names = tuple(reach)
        self._hash = hash(self._names)
        self._by_label: dict[str, dict[str, list[int]]] = {}  # Local and zonal volumes, by a label that they need.
        self._others: list[int] = []
        for position, name in enumerate(reach):
            if (needed := self.needed_label(name)) is None:
                self._others.append(position)
                continue
            for value in dict.fromkeys(needed.values):
                self._by_label.setdefault(needed.key, {}).setdefault(value, []).append(position)
        self.key = next(iter(self._by_label)) if len(self._by_label) == 1 and not self._others else None
        """The node label that all the volumes go by, if there is one."""

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, FreeVolumes) and self._hash == other._hash and self.reach == other.reach
        )

    def __hash__(self) -> int:
        return self._hash

    def __bool__(self) -> bool:
        return bool(self.reach)

    def near(self, labels: Mapping[str, str]) -> Iterator[str]:
        """At least the volumes that a node with these labels reaches, smallest first."""
        lists = (by_value.get(labels[key], []) for key, by_value in self._by_label.items() if key in labels)
        return map(self._names.__getitem__, merge(self._others, *lists))

    def needed_label(self, volume: str) -> Requirement | None:
        """A requirement for some values of one label, that every node which reaches the volume meets."""
        if (nodes := self.reach[volume]) is None or len(nodes.node_selector_terms) != 1:
            return None
        return next((each for each in nodes.node_selector_terms[0].match_expressions if each.operator == "In"), None)


class UnboundClaim(msgspec.Struct, frozen=True, kw_only=True):
    """A `WaitForFirstConsumer` claim that has no volume yet."""

    namespace: str
    name: str
    volumes: FreeVolumes = FreeVolumes({})
    provisionable_on: NodeSelector | None = None
    """The nodes for which a volume can be made. As everywhere, None is every node."""
    shareable_on: NodeSelector | None = NodeSelector()
    """The nodes that can be expected to reach a volume that is made for another node."""
    failed_on: frozenset[str] = frozenset()
    """The nodes for which that was lately tried in vain."""
