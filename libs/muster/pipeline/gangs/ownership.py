"""Pods' owners, and the graph of their controller references. They arrive in any order, and a pod can own pods."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from muster.pipeline.gangs import options
from muster.pipeline.gangs.adapter import Workload
from muster.pipeline.gangs.members import Member, created_ms
from muster.pipeline.gangs.options import OptionFields, option_fields
from muster.proto.gangs import WorkloadRef

MAX_DEPTH = 16
_LONGEST_ANNOTATION = 1024


class Owner(NamedTuple):
    """An object that owns pods or describes their gang."""

    created_ms: int
    uid: str
    namespace: str
    controller: WorkloadRef | None
    reference: WorkloadRef
    source: tuple[str, OptionFields]
    adapter: Workload
    problem: str


def owner_of(obj: Workload, now_ms: int, problem: str = "", *fields: tuple[str, str]) -> Owner:
    """The result stays equal when only the object's version or status annotations change."""
    kind, meta, scheduling = obj.KIND, obj.metadata, obj.scheduling
    fields += (
        (options.FOREIGN_QUEUE[0], scheduling.foreign_queue),
        (options.PRIORITY_CLASS[1], scheduling.priority_class),
    )
    kept = {k: v for k, v in meta.annotations.items() if len(v) <= _LONGEST_ANNOTATION and not k.startswith("runai-")}
    return Owner(
        created_ms(meta, now_ms),
        meta.uid,
        meta.namespace,
        WorkloadRef.to_controller(meta),
        WorkloadRef.to(obj),
        (f"{kind.name} {meta.key}", option_fields(meta, *fields)),
        replace(obj, metadata=replace(meta, resource_version="", annotations=kept)),
        problem,
    )


Link = Member | Owner


class OwnerChain(NamedTuple):
    """The controllers above a pod, the nearest first."""

    links: tuple[Link, ...] = ()
    unknown: WorkloadRef | None = None
    """What the last link names, if that has not been seen."""
    problem: str = ""

    @property
    def owners(self) -> list[Owner]:
        return [link for link in self.links if isinstance(link, Owner)]

    @property
    def top(self) -> WorkloadRef | None:
        return self.unknown or (self.links[-1].reference if self.links else None)


_NO_CHAIN = OwnerChain()


class OwnerGraph:
    """A deleted object is kept while anything names it. Otherwise its pods would each start as a gang of one."""

    def __init__(self) -> None:
        self.links: dict[str, Link] = {}
        self.gone: set[str] = set()
        """Deleted or never found, but still named."""
        self._children: dict[str, set[str]] = {}

    def put(self, link: Link) -> list[str]:
        """Returns the UIDs that are now forgotten."""
        old = self.links.get(link.uid)
        self.links[link.uid] = link
        self.gone.discard(link.uid)
        if link.controller:
            self._children.setdefault(link.controller.uid, set()).add(link.uid)
        if old and old.controller and old.controller.uid != (link.controller and link.controller.uid):
            self._disown(old.controller.uid, link.uid)
            return self._prune(old.controller.uid)
        return []

    def remove(self, uid: str) -> list[str]:
        """Returns the UIDs that are now forgotten."""
        self.gone.add(uid)
        return self._prune(uid)

    def chain(self, namespace: str, controller: WorkloadRef | None) -> OwnerChain:
        if not controller:
            return _NO_CHAIN
        links: list[Link] = []
        while controller:
            link = self.links.get(controller.uid)
            if not link or link.namespace not in (namespace, ""):  # A reference cannot reach into another namespace.
                return OwnerChain(tuple(links), controller)
            if link in links or len(links) == MAX_DEPTH:
                fault = "form a cycle" if link in links else f"nest more than {MAX_DEPTH} deep"
                return OwnerChain(tuple(links), None, f"{link.source[0]}: metadata.ownerReferences: its owners {fault}")
            links.append(link)
            controller = link.controller
        return OwnerChain(tuple(links))

    def children(self, uid: str) -> Iterator[Link]:
        """Anyone can name any UID as an owner, so those of another namespace do not count."""
        namespace = self.links[uid].namespace if uid in self.links else ""
        named = (self.links[child] for child in self._children.get(uid, ()))
        return (child for child in named if namespace in ("", child.namespace))

    def is_named(self, uid: str) -> bool:
        return uid in self._children

    def with_descendants(self, uids: Iterable[str]) -> list[str]:
        found = list(uids)
        seen = set(found)
        for uid in found:
            if children := self._children.get(uid):
                found += children - seen
                seen |= children
        return found

    def _disown(self, controller: str, child: str) -> None:
        self._children[controller].remove(child)
        if not self._children[controller]:
            del self._children[controller]

    def _prune(self, uid: str) -> list[str]:
        forgotten = []
        while uid in self.gone and self._children.get(uid, set()) <= {uid}:
            self.gone.remove(uid)
            forgotten.append(uid)
            if not (link := self.links.pop(uid, None)) or not link.controller:
                break
            self._disown(link.controller.uid, uid)
            uid = link.controller.uid
        return forgotten
