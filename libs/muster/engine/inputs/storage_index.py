"""The cluster's storage objects, indexed, and who has read which: a change makes only its readers stale."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from muster.proto.k8s.csi import CSI_KINDS, CSINode, CSIStorageCapacity, VolumeAttachment
from muster.proto.k8s.meta import Object
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim, StorageClass

T = TypeVar("T", bound=Object)
S = TypeVar("S")

STORAGE_KINDS: tuple[type[Object], ...] = (*CSI_KINDS, StorageClass, PersistentVolume, PersistentVolumeClaim)

FREE_IN_CLASS, RESERVED_FOR, OF_CLASS, ON_NODE, DEFAULTS = "free in", "reserved for", "of class", "on node", "defaults"
"""The groups that objects are indexed under, each followed by the name of a class, claim or node."""


class StorageIndex:
    """Set `reader` to a pod or node before looking things up for it."""

    def __init__(self) -> None:
        self.reader: Hashable = None
        self.stale: set[Any] = set()
        """The readers of what has changed."""
        self._objects: dict[Hashable, Any] = {}
        self._groups: dict[Hashable, dict[str, Any]] = {}
        self._summaries: dict[Hashable, Any] = {}
        self._limiting: Counter[str] = Counter()  # How many nodes have an attach limit for each driver.
        self._readers: dict[Hashable, set[Hashable]] = {}
        self._read: dict[Hashable, set[Hashable]] = {}

    def put(self, kind: type[Object], key: str, obj: Object | None) -> None:
        """Add, replace or remove an object."""
        before: Object | None = self._objects.pop((kind, key), None)
        for group in _groups_of(before):
            del self._groups[group][key]
            if not self._groups[group]:
                del self._groups[group]
        for group in _groups_of(obj):
            self._groups.setdefault(group, {})[key] = obj
        if obj:
            self._objects[kind, key] = obj
        if kind is CSINode:
            self._count_limits(before, obj)
        for topic in ((kind, key), *_groups_of(before), *_groups_of(obj)):
            self.outdate(topic)

    def get(self, kind: type[T], key: str) -> T | None:
        self._note((kind, key))
        found: T | None = self._objects.get((kind, key))
        return found

    def group(self, kind: type[T], group: str, name: str = "") -> list[T]:
        self._note((kind, group, name))
        return list(self._groups.get((kind, group, name), {}).values())

    def summary(self, make: Callable[[list[T]], S], kind: type[T], group: str, name: str) -> S:
        """What `make` makes of a group's objects. That is kept until one of them changes."""
        self._note(topic := (kind, group, name))
        if topic not in self._groups:
            return make([])
        if topic not in self._summaries:
            self._summaries[topic] = make(self.group(kind, group, name))
        made: S = self._summaries[topic]
        return made

    def is_limited(self, driver: str) -> bool:
        """Whether any node has an attach limit for the driver."""
        self._note(("limit", driver))
        return driver in self._limiting

    def outdate(self, topic: Hashable) -> None:
        self._summaries.pop(topic, None)
        self.stale.update(self._readers.get(topic, ()))

    def forget(self, reader: Hashable) -> None:
        for topic in self._read.pop(reader, ()):
            self._readers[topic].remove(reader)
            if not self._readers[topic]:
                del self._readers[topic]

    def _note(self, topic: Hashable) -> None:
        if self.reader is not None:
            self._readers.setdefault(topic, set()).add(self.reader)
            self._read.setdefault(self.reader, set()).add(topic)

    def _count_limits(self, before: Object | None, after: Object | None) -> None:
        was = set(self._limiting)
        self._limiting += Counter(after.limits.keys() if isinstance(after, CSINode) else ())
        self._limiting -= Counter(before.limits.keys() if isinstance(before, CSINode) else ())
        for driver in was ^ self._limiting.keys():
            self.outdate(("limit", driver))


def _groups_of(obj: Object | None) -> Iterator[Hashable]:
    match obj:
        case PersistentVolume() if claim := obj.spec.claim_ref:
            yield PersistentVolume, RESERVED_FOR, f"{claim.namespace}/{claim.name}"
        case PersistentVolume() if obj.status.phase == "Available":
            yield PersistentVolume, FREE_IN_CLASS, obj.class_name
        case CSIStorageCapacity():
            yield CSIStorageCapacity, OF_CLASS, obj.storage_class_name
        case VolumeAttachment():
            yield VolumeAttachment, ON_NODE, obj.spec.node_name
        case StorageClass() if obj.is_default:
            yield StorageClass, DEFAULTS, ""
