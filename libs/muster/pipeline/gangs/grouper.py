"""The grouper: it tracks which pod is in which gang, and rebuilds only the gangs that a change touches."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from muster.pipeline.gangs.adapter import Workload
from muster.pipeline.gangs.builder import GangBuilder
from muster.pipeline.gangs.members import Member
from muster.pipeline.gangs.membership import GangKey, GangName, key_of
from muster.pipeline.gangs.options import Priority
from muster.pipeline.gangs.ownership import Link, Owner, OwnerChain, OwnerGraph, owner_of
from muster.pipeline.gangs.pod_groups import PodGroupAdapter, pod_group_owner
from muster.pipeline.gangs.registry import Registry
from muster.pipeline.gangs.state_annotations import state_from_annotations
from muster.proto.gangs import Gang, GangState, WorkloadRef
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PriorityClass
from muster.proto.labels import GENERATED_FOR
from muster.proto.resources import PodGroup

T = TypeVar("T")
GrouperInput = Pod | Workload | PodGroup | PriorityClass

_NO_STATE = GangState()


class AwaitedOwner(NamedTuple):
    namespace: str
    owner: WorkloadRef


@dataclass(slots=True)
class _GangEntry:
    members: dict[str, Member] = field(default_factory=dict)
    oldest: Member | None = None
    published: Gang | None = None


class Grouper:
    """Give it every change with `put` and `remove`, then ask for `changes`.

    `now_ms` is the creation time of objects that have none. With `await_owners`, a pod with an owner that has not been
    seen is in no gang until that is put or `mark_missing` is called, since watches do not keep order across kinds.
    """

    def __init__(
        self, scheduler_names: Iterable[str], registry: Registry, *, now_ms: int = 0, await_owners: bool = False
    ) -> None:
        self.referenced_group_kinds: set[type[Workload]] = set()
        """The kinds of group that pods have named. The caller should watch them, and `put` their objects."""
        self.on_error: Callable[[str], object] | None = None
        """Called with a pod or gang that is skipped, while its exception is handled. Without it, that is raised."""
        self._scheduler_names, self._registry = frozenset(scheduler_names), registry
        self._now_ms, self._await_owners = now_ms, await_owners
        self._graph = OwnerGraph()
        self._named: dict[GangName, Owner] = {}
        self._classes: dict[str, Priority] = {}
        self._states: dict[tuple[str, str], GangState] = {}  # By namespace and gang id.
        self._state_holders: dict[str, str] = {}  # The gang whose state a PodGroup holds, by the PodGroup's key.
        self._awaited: dict[str, AwaitedOwner] = {}
        self._pods: dict[str, GangKey | None] = {}
        self._entries: dict[str | GangName, dict[str, _GangEntry]] = {}  # By the two halves of a key.
        self._keys: dict[str, GangKey] = {}  # By the id of the published gang.
        self._changed_links: dict[str, None] = {}
        self._dirty: dict[GangKey, None] = {}

    def put(self, obj: GrouperInput, problem: str = "") -> None:
        """`problem` says why an owner could not be read in full."""
        if isinstance(obj, Pod):
            if obj.spec.scheduler_name in self._scheduler_names and obj.status.phase != "Failed":
                self._pods.setdefault(obj.metadata.uid, None)
                self._put_in_owner_graph(self._registry.member_of(obj, self._now_ms))
            else:
                self.remove(obj)
        elif isinstance(obj, PodGroup):
            self._set_pod_group(obj, exists=True)
        elif isinstance(obj, PriorityClass):
            # Muster's own say Never only for kube-scheduler's sake.
            is_shipped = obj.metadata.labels.get("app.kubernetes.io/name") == "muster"
            self._set_class(obj.metadata.name, Priority(obj.value, obj.preemption_policy == "Never" and not is_shipped))
        elif type(obj) in self._registry.group_kinds:
            self._set_named(type(obj), obj.metadata, owner_of(obj, self._now_ms, problem))
        else:
            self._put_in_owner_graph(owner_of(obj, self._now_ms, problem))

    def remove(self, obj: GrouperInput) -> None:
        """Only the object's type, namespace, name and UID are read."""
        uid = obj.metadata.uid
        if isinstance(obj, Pod):
            if uid in self._pods:
                self._move(uid, None)
                del self._pods[uid]
                self.mark_missing(uid)
        elif isinstance(obj, PodGroup):
            self._set_pod_group(obj, exists=False)
        elif isinstance(obj, PriorityClass):
            self._set_class(obj.metadata.name, None)
        elif type(obj) in self._registry.group_kinds:
            self._set_named(type(obj), obj.metadata, None)
        else:
            self.mark_missing(uid)

    def awaited(self) -> list[AwaitedOwner]:
        """The owners that pods were being held for at the last `changes`."""
        return list(self._awaited.values())

    def mark_missing(self, uid: str) -> None:
        self._changed_links |= dict.fromkeys([uid, *self._graph.remove(uid)])

    def changes(self) -> dict[str, Gang | None]:
        """The gangs that differ from when this was last called, by id. None means gone."""
        self._settle_links()
        changed: dict[str, Gang | None] = {}
        dirty, self._dirty = self._dirty, {}
        for key in dirty:
            source = self._entry(key)
            old, new = source.published, self._guarded(key, self._gang, key, source)
            if old and not (new and new.id == old.id):
                changed.setdefault(old.id, None)
                self._keys.pop(old.id, None)
            if new and new != old:
                changed[new.id] = new
                self._keys[new.id] = key
            source.published = new
            if not new and not source.members:
                del self._entries[key.anchor][key.part]
                if not self._entries[key.anchor]:
                    del self._entries[key.anchor]
        return changed

    def _guarded(self, name: object, step: Callable[..., T], *arguments: object) -> T | None:
        try:
            return step(*arguments)
        except Exception:
            if not self.on_error:
                raise
            self.on_error(str(name))
            return None

    def _put_in_owner_graph(self, link: Link) -> None:
        if self._graph.links.get(link.uid) != link or link.uid in self._graph.gone:
            self._changed_links |= dict.fromkeys([link.uid, *self._graph.put(link)])

    def _settle_links(self) -> None:
        """Find the gang of every pod at or below what has changed."""
        ownership, changed, self._changed_links = self._graph, self._changed_links, {}
        for uid in changed:
            self._awaited.pop(uid, None)
        for uid in ownership.with_descendants(changed):
            link = ownership.links.get(uid)
            if isinstance(link, Member) and uid in self._pods:
                self._move(uid, link)
                continue
            self._touch(uid)
            if link and link.controller:
                self._touch(link.controller.uid)
            elif isinstance(link, Owner) and self._guarded(uid, self._template_member, link) is not None:
                self._dirty[GangKey(uid)] = None
        self._awaited = {uid: awaited for uid, awaited in self._awaited.items() if ownership.is_named(uid)}

    def _move(self, uid: str, member: Member | None) -> None:
        if old := self._pods[uid]:
            del self._entry(old).members[uid]
            self._dirty[old] = None
        key = self._pods[uid] = member and self._guarded(member.name, self._key_of, member)
        if member and key:
            self._entry(key).members[uid] = member
            self._dirty[key] = None

    def _key_of(self, member: Member) -> GangKey | None:
        """A pod's gang key. While an owner is unknown, a new pod has none, and a grouped pod stays in a gang."""
        chain = self._graph.chain(member.namespace, member.controller)
        owner, ownership = chain.unknown, self._graph
        if self._await_owners and owner and owner.uid not in ownership.gone and owner.uid not in ownership.links:
            self._awaited[owner.uid] = AwaitedOwner(member.namespace, owner)
            if not self._pods[member.uid]:
                return None
        key = key_of(member, chain, self._registry)
        if isinstance(key.anchor, GangName) and key.anchor.kind in self._registry.group_kinds:
            self.referenced_group_kinds.add(key.anchor.kind)
        return key

    def _entry(self, key: GangKey) -> _GangEntry:
        parts = self._entries.setdefault(key.anchor, {})
        return parts.get(key.part) or parts.setdefault(key.part, _GangEntry())

    def _touch(self, anchor: str | GangName) -> None:
        self._dirty |= {GangKey(anchor, part): None for part in self._entries.get(anchor, ())}

    def _set_class(self, name: str, value: Priority | None) -> None:
        if self._classes.pop(name, None) != value:
            for anchor in self._entries:
                self._touch(anchor)
        if value is not None:
            self._classes[name] = value

    def _set_named(self, kind: type[Workload], meta: ObjectMeta, owner: Owner | None) -> None:
        name = GangName(kind, meta.namespace, meta.name)
        if self._named.pop(name, None) != owner:
            self._dirty[GangKey(name)] = None
        if owner:
            self._named[name] = owner

    def _set_pod_group(self, pod_group: PodGroup, *, exists: bool) -> None:
        """A PodGroup that Muster generated supplies a gang's state and nothing else."""
        meta = pod_group.metadata
        generated_for = meta.labels.get(GENERATED_FOR)
        describes = exists and not generated_for
        self._set_named(PodGroupAdapter, meta, pod_group_owner(pod_group, self._now_ms) if describes else None)
        state = state_from_annotations(meta.annotations) if exists else _NO_STATE
        self._set_state(meta, generated_for or meta.uid, state)

    def _set_state(self, meta: ObjectMeta, gang_id: str, state: GangState) -> None:
        earlier_id = self._state_holders.pop(meta.key, "")
        self._states.pop((meta.namespace, earlier_id), None)
        if state != _NO_STATE:
            self._states[meta.namespace, gang_id] = state
            self._state_holders[meta.key] = gang_id
        for each in (earlier_id, gang_id):
            key = self._keys.get(each)
            gang = self._entry(key).published if key else None
            if key and gang and gang.state != self._states.get((gang.namespace, each), _NO_STATE):
                self._dirty[key] = None

    def _template_member(self, owner: Owner) -> Member | None:
        """A placeholder pod for a top owner that has none yet, if its adapter has a template for Muster."""
        if owner.controller or not (expected := owner.adapter.placeholder_template):
            return None
        meta, spec = expected.metadata, expected.spec
        template = self._registry.template_info(owner.namespace, meta, spec)._replace(controller=owner.reference)
        pod = Member(owner.created_ms, "spec.template", "", False, False, template)
        elsewhere = isinstance(key_of(pod, OwnerChain(), self._registry).anchor, GangName)
        return pod if spec.scheduler_name in self._scheduler_names and not elsewhere else None

    def _gang(self, key: GangKey, source: _GangEntry) -> Gang | None:
        found = self._named.get(key.anchor) if isinstance(key.anchor, GangName) else self._graph.links.get(key.anchor)
        anchor = found if isinstance(found, Owner) else None
        oldest = source.oldest = min(source.members.values(), default=source.oldest)
        oldest = oldest or (anchor and self._template_member(anchor))
        if not source.members and not (anchor and (oldest or isinstance(anchor.adapter, PodGroupAdapter))):
            return None
        gang = GangBuilder(key, anchor, source.members, oldest, self._graph, self._registry).gang(self._classes)
        state = gang and self._states.get((gang.namespace, gang.id))
        return replace(gang, state=state) if gang and state else gang
