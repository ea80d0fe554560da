"""The free PersistentVolumes that suit a claim. Claims that ask for much the same share one answer."""

from bisect import bisect_left
from functools import cached_property, lru_cache

from muster.engine.facts import Selector
from muster.engine.inputs.rules import selector_of
from muster.engine.inputs.volume_topology import reach, union
from muster.engine.selectors import matches
from muster.engine.state.label_index import LabelIndex
from muster.engine.volume_facts import FreeVolumes
from muster.proto.k8s.meta import Quantity
from muster.proto.k8s.nodes import NodeSelector
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim
from muster.proto.units import InvalidFieldError, parse_quantity

_MAX_CACHED = 256
_Wish = tuple[tuple[str, str], frozenset[str], Selector]
"""A claim's modes, access modes and selector."""


class Offers:
    """Some volumes, smallest first."""

    def __init__(self, volumes: list[PersistentVolume]) -> None:
        self.volumes = volumes

    @cached_property
    def facts(self) -> FreeVolumes:
        return FreeVolumes({volume.metadata.name: reach(volume) for volume in self.volumes})

    @cached_property
    def nodes(self) -> NodeSelector | None:
        """The nodes that reach any of them."""
        return union(self.facts.reach.values())


class ClassVolumes:
    """The free volumes of one StorageClass. Make a new one when any of them changes."""

    def __init__(self, volumes: list[PersistentVolume]) -> None:
        self._volumes, self._index = sorted(volumes, key=by_size), LabelIndex[int]()
        for position, volume in enumerate(self._volumes):
            self._index.add(position, volume.metadata.labels)
        self._suitable = lru_cache(_MAX_CACHED)(self._find_suitable)
        self._from = lru_cache(_MAX_CACHED)(lambda wish, first: Offers(self._suitable(wish)[first:]))

    def offers(self, claim: PersistentVolumeClaim) -> Offers:
        spec = claim.spec
        wish = _modes(claim), frozenset(spec.access_modes), selector_of(spec.selector) if spec.selector else ()
        suitable = self._suitable(wish)
        return self._from(wish, bisect_left(suitable, (requested_bytes(claim), ""), key=by_size) if suitable else 0)

    def _find_suitable(self, wish: _Wish) -> list[PersistentVolume]:
        modes, access_modes, selector = wish
        return [
            volume
            for volume in map(self._volumes.__getitem__, sorted(self._index.candidates(selector)))
            if _serves(volume, modes)
            and access_modes.issubset(volume.spec.access_modes)
            and matches(selector, volume.metadata.labels)
        ]


def reserved_offer(volumes: list[PersistentVolume], claim: PersistentVolumeClaim) -> Offers | None:
    """The smallest that would do, of the volumes whose `claimRef` has the claim's name."""
    for volume in sorted(volumes, key=by_size):
        is_ours = volume.spec.claim_ref and volume.spec.claim_ref.uid in ("", claim.metadata.uid)
        if is_ours and _serves(volume, _modes(claim)) and by_size(volume)[0] >= requested_bytes(claim):
            return Offers([volume])
    return None


def requested_bytes(claim: PersistentVolumeClaim) -> int:
    try:
        return parse_quantity(claim.spec.resources.requests.get("storage", 0))
    except InvalidFieldError as error:
        raise InvalidFieldError(f"PersistentVolumeClaim {claim.metadata.name}: {error}") from None


def offered_bytes(offered: Quantity | None) -> int:
    try:
        return parse_quantity(offered or 0)
    except InvalidFieldError:
        return -1


def by_size(volume: PersistentVolume) -> tuple[int, str]:
    return offered_bytes(volume.spec.capacity.get("storage")), volume.metadata.name


def _modes(obj: PersistentVolume | PersistentVolumeClaim) -> tuple[str, str]:
    return obj.spec.volume_mode, obj.spec.volume_attributes_class_name or ""


def _serves(volume: PersistentVolume, modes: tuple[str, str]) -> bool:
    return not volume.metadata.deletion_timestamp and _modes(volume) == modes
