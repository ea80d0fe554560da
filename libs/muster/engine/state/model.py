"""The engine's objects: pods, nodes, gangs, queues and pools.

They are in one module because they point at each other: a pod has a gang, a node and a queue, and each of those lists
its pods or gangs. `accounting` keeps both directions in step.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from muster.engine.amounts import INFINITE, ZERO, Floats, Vector, minus, most
from muster.engine.facts import AffinityTerm, AssignedDevices, NodeFacts, PodFacts, Shape, State
from muster.engine.state.layout import Layout
from muster.engine.state.node_resources import NO_DEVICES, DeviceUsage, NodeResources, shared_gpus_in
from muster.engine.state.quota import QuotaAccount
from muster.engine.state.row_table import RowTable
from muster.engine.throttle import ThrottleKey
from muster.pipeline.accounting.sharing import device_memory_mib
from muster.proto.gangs import ROOT, AdmittedGang, GangState, Group
from muster.proto.labels import GPU, MIG_PREFIX, NODE_MIG_STRATEGY
from muster.proto.queues import PoolConfig, QueueConfig
from muster.proto.reasons import Reason

NO_TERMS: frozenset[AffinityTerm] = frozenset()


PodKey = tuple[int, Shape, frozenset[AffinityTerm]]
"""Pods with one key are interchangeable: the same order, the same shape, and selected by the same terms."""


class Place(NamedTuple):
    state: State
    node: Node | None = None
    devices: AssignedDevices = ()


class Backoff(NamedTuple):
    """Kubernetes refused to bind or evict the pod, so it is left alone for a while."""

    until_ms: int
    message: str


@dataclass(eq=False, slots=True)
class Pod:
    """`facts` is what Kubernetes last said. `state` runs ahead of it while a plan is on its way."""

    facts: PodFacts
    shape: Shape
    started_ms: int
    state: State = State.GONE
    node: Node | None = None
    devices: AssignedDevices = ()
    gang: GangInfo | None = None
    group: GroupInfo | None = None
    queue: Queue | None = None
    charge: Vector = ZERO
    matched_terms: frozenset[AffinityTerm] = NO_TERMS
    """The affinity and spread terms, anyone's, that select this pod."""
    is_replacement: bool = False
    backoff: Backoff | None = None
    refusals: int = 0

    @property
    def place(self) -> Place:
        return Place(self.state, self.node, self.devices)

    @property
    def placed(self) -> bool:
        return self.state is State.BOUND or self.state is State.ASSUMED

    def as_replacement(self) -> Pod:
        """A placeholder that keeps a new place for this pod until its controller has recreated it."""
        replacement = Pod(self.facts, self.facts.shape, self.facts.started_ms, is_replacement=True)
        replacement.gang, replacement.group, replacement.matched_terms = self.gang, self.group, self.matched_terms
        return replacement

    def __repr__(self) -> str:
        return f"<Pod {self.facts.name} {self.state.name} {self.node.name if self.node else ''}>"


def by_age(pod: Pod) -> tuple[int, int, str, str]:
    """Oldest first. Length comes before the name so that `worker-2` precedes `worker-10`."""
    facts = pod.facts
    return facts.created_ms, len(facts.name), facts.name, facts.uid


class Node:
    """Exists while Kubernetes has the node (`known`), or a pod names it."""

    __slots__ = (
        "allocatable",
        "available",
        "facts",
        "index",
        "known",
        "name",
        "pods",
        "pool",
        "terminating",
        "unshareable",
    )

    def __init__(self, name: str) -> None:
        self.name = name
        self.pool: Pool | None = None
        self.index = -1
        """Its row in its pool's arrays."""
        self.pods: dict[Pod, None] = {}
        self.terminating: dict[Pod, None] = {}
        self.describe(None)

    def describe(self, facts: NodeFacts | None) -> None:
        """Set what the node offers. Its pods must be out of the accounting meanwhile."""
        self.known = facts is not None
        self.facts = facts or NodeFacts(name=self.name, allocatable={}, ready=False)
        self.allocatable = NodeResources(
            self.facts.allocatable, device_memory_mib(self.facts.labels), self.facts.replicas
        )
        self.allocatable.claim_devices = DeviceUsage(self.facts.devices) if self.facts.devices else NO_DEVICES
        self.available = self.allocatable.copy()
        """What is free once the terminating pods have gone and the assumed ones have come."""
        slices = any(name.startswith(MIG_PREFIX) and count for name, count in self.allocatable.extended.items())
        mig = slices or _single_strategy_slices(self.facts.labels)
        self.unshareable = "MIG" if mig else "time-slicing" if GPU in dict(self.facts.replicas) else ""
        """Why no fraction runs here. A reservation pod would get a replica, and with it no GPU to itself."""

    def available_now(self) -> NodeResources:
        """What a new pod can have at once, without waiting for terminating pods or displacing assumed ones."""
        if not self.terminating:
            return self.available
        available = self.available.copy()
        for pod in self.terminating:
            available.change(pod.shape, pod.devices, -1)
        return available

    def available_to_kubelet(self) -> NodeResources:
        """What is free this instant as the kubelet sees it, which knows nothing of assumed pods."""
        available = self.available_now().copy()
        for pod in self.pods:
            if pod.state is State.ASSUMED:
                available.change(pod.shape, pod.devices, +1)
        return available

    def overcommitted(self, assumed: Pod) -> bool:
        """Whether the node has too little of something that an assumed pod requests."""
        if self.available.gpus < 0 and assumed.shape.share:
            # Only a bound pod proves that a shared GPU is really there. Assumed fractions do not.
            in_use = {device for pod in self.pods if pod.state is State.BOUND for device in pod.devices}
            if not in_use.issuperset(shared_gpus_in(assumed.devices)):
                return True
        available = self.available.copy()
        available.change(assumed.shape, assumed.devices, +1)
        return not available.fits(assumed.shape, assumed.devices)

    def __repr__(self) -> str:
        return f"<Node {self.name}>"


class GroupInfo:
    """A gang, or one of its sub-groups, with its pods by state."""

    __slots__ = ("children", "name", "needed", "parent", "pending", "placed", "stuck", "succeeded", "topology")

    def __init__(self, group: Group, parent: GroupInfo | None) -> None:
        self.name = group.name
        self.parent = parent
        self.topology = group.topology if group.topology and _has_level(group) else None
        self.children: list[GroupInfo] = []
        self.needed = group.min_pods
        """Pods for a leaf, children for a parent."""
        self.pending: dict[PodKey, list[Pod]] = {}
        self.stuck: dict[Pod, None] = {}
        """Pending pods that cannot be tried: malformed, gated, or backing off."""
        self.placed: dict[Pod, None] = {}
        self.succeeded = 0

    @property
    def surplus(self) -> int:
        """Members beyond the minimum; negative while some are missing."""
        if self.children:
            return sum(child.surplus >= 0 for child in self.children) - self.needed
        return len(self.placed) + self.succeeded - self.needed

    def lineage(self) -> Iterator[GroupInfo]:
        group: GroupInfo | None = self
        while group:
            yield group
            group = group.parent

    def placed_pods(self) -> list[Pod]:
        if not self.children:
            return list(self.placed)
        return [pod for child in self.children for pod in child.placed_pods()]

    def add_pending(self, pod: Pod) -> None:
        if pod.facts.problem or pod.backoff:
            self.stuck[pod] = None
        else:
            insort(self.pending.setdefault((pod.facts.order, pod.shape, pod.matched_terms), []), pod, key=by_age)

    def remove_pending(self, pod: Pod) -> None:
        if pod in self.stuck:
            del self.stuck[pod]
            return
        kind = pod.facts.order, pod.shape, pod.matched_terms
        pods = self.pending[kind]
        del pods[0 if pods[0] is pod else bisect_left(pods, by_age(pod), key=by_age)]
        if not pods:
            del self.pending[kind]


class GangInfo:
    """A gang with its tree of groups. `spec` is what was admitted, and `state` what the scheduler records on it."""

    __slots__ = (
        "admitted",
        "age",
        "assumed",
        "batch",
        "bound",
        "classes",
        "counted",
        "demands",
        "groups",
        "queues",
        "root",
        "spec",
        "state",
        "throttle_key",
    )

    def __init__(self, admitted: AdmittedGang, state: GangState) -> None:
        self.admitted = admitted
        self.spec = spec = admitted.gang
        self.state = state
        self.throttle_key = ThrottleKey(spec.id, spec.namespace, spec.name)
        self.age = spec.created_ms, spec.namespace, len(spec.name), spec.name, spec.id
        self.groups: dict[str, GroupInfo] = {}
        for group in spec.groups:
            parent = None if group.name == ROOT else self.groups[group.parent]
            self.groups[group.name] = GroupInfo(group, parent)
            if parent:
                parent.children.append(self.groups[group.name])
        for group in spec.groups:
            if children := self.groups[group.name].children:
                self.groups[group.name].needed = len(children) if group.min_groups is None else group.min_groups
        self.root = self.groups[ROOT]
        self.queues: list[Queue] = []
        self.assumed: dict[Pod, None] = {}
        self.bound = 0
        # What `waiting.refresh` last worked out.
        self.batch: list[Pod] = []
        self.classes: list[EquivalenceClass] = []
        self.demands: list[tuple[Queue, Vector]] = []
        self.counted = False

    @property
    def title(self) -> str:
        return f"{self.spec.namespace}/{self.spec.name}"

    def started_ms(self) -> int:
        """When its present run began. The pods correct a start time that was not recorded in time."""
        return max(self.state.started_ms or 0, min((pod.started_ms for pod in self.root.placed_pods()), default=0))

    def update_state(self, **changes: object) -> None:
        self.state = replace(self.state, **changes)

    @property
    def pool(self) -> Pool | None:
        """Where its pods are. The rest must follow them."""
        for group in self.groups.values():
            for pod in group.placed:
                if pod.node and pod.node.pool:
                    return pod.node.pool
        return None

    @property
    def asked_milli(self) -> int:
        """The GPUs of its next batch."""
        return self.classes[0].asked[0] if self.classes else 0

    def queue_in(self, pool: Pool | None) -> Queue | None:
        for queue in self.queues:
            if queue.pool is pool:
                return queue
        return None

    def has_pending(self) -> bool:
        return any(group.pending for group in self.groups.values()) if self.root.children else bool(self.root.pending)

    def waiting_pods(self) -> Iterator[Pod]:
        for group in self.groups.values():
            yield from group.stuck
            for pods in group.pending.values():
                yield from pods
        yield from (pod for pod in self.assumed if not pod.is_replacement)

    def broken_pods(self) -> list[Pod]:
        """The bound pods of every group that is below its minimum."""
        found, groups = [], [self.root]
        for group in groups:
            if group.surplus < 0:
                found += [pod for pod in group.placed_pods() if pod.state is State.BOUND]
            else:
                groups += group.children
        return found

    def has_met_minimum(self) -> bool:
        """False for pods that another scheduler started one by one, and that have never been a whole gang."""
        if self.state.started_ms is not None or not (broken := self.broken_pods()):
            return True
        return any(pod.facts.bound_queue for pod in broken)

    def __repr__(self) -> str:
        return f"<Gang {self.title}>"


class Stage(IntEnum):
    """What a gang's next batch is for, most urgent first."""

    REPAIR = 0
    START = 1
    GROW = 2


class ClassKey(NamedTuple):
    priority: int
    stage: Stage
    preemptible: bool
    choice: int
    """The pool's position in the gangs' list of pools, from 0."""
    signature: Hashable
    """Equal for gangs that fit in exactly the same places."""


@dataclass(eq=False, repr=False, slots=True)
class EquivalenceClass:
    """Identical waiting gangs of one queue, oldest first. When the first cannot start, none can."""

    queue: Queue
    key: ClassKey
    asked: Vector
    """What the preferred batch costs."""
    flexible: bool
    """Whether there are other batches, which may cost less."""
    possible: bool
    """False if there is no other batch, and its first pod would fit on no node even if that were empty."""
    gangs: list[GangInfo] = field(default_factory=list)
    failed_at: Hashable = None
    """The pool's version and shares when no room could be made. They must change before another search."""
    retry_ms: int = INFINITE
    notes: list[Reason] = field(default_factory=list)
    """The obstacles that this search met."""
    cut_short: Reason | None = None
    """Set if the search for free resources ran out of steps."""
    unreservable_at: Hashable = None
    """Like `failed_at`, for when no nodes could be reserved."""

    def sort_key(self) -> tuple[int, Stage, tuple[int, str, int, str, str]]:
        """Sorts the classes of a queue."""
        return -self.key.priority, self.key.stage, self.gangs[0].age


class Queue(QuotaAccount):
    def __init__(self, pool: Pool, config: QueueConfig, parent: Queue | None, index: int) -> None:
        super().__init__(config, parent)
        self.pool = pool
        self.index = index
        self.classes: dict[ClassKey, EquivalenceClass] = {}
        """Its waiting gangs."""

    def __repr__(self) -> str:
        return f"<Queue {self.pool.name}/{self.name}>"


class Reservation(NamedTuple):
    ready_ms: int
    """When the declared run times in the gang's way are up."""
    review_ms: int


class Pool:
    """A node pool: its nodes, its queue tree, and what is remembered about failed placements in it."""

    def __init__(self, config: PoolConfig) -> None:
        self.name = config.name
        self.config = config
        self.queues: dict[str, Queue] = {}
        self.roots: list[Queue] = []
        for index, queue_config in enumerate(config.queues):
            parent = self.queues.get(queue_config.parent)
            queue = self.queues[queue_config.name] = Queue(self, queue_config, parent, index)
            (parent.children if parent else self.roots).append(queue)
        self.nodes: dict[Node, None] = {}
        self.unmanaged = ZERO
        """What other schedulers' pods take of the working nodes."""
        self.reserved: dict[str, GangInfo] = {}
        """The gang that each reserved node is kept for."""
        self.reservations: dict[GangInfo, Reservation] = {}
        self.shares_stale = True
        self.shares_hash: Hashable = None
        """Equal as long as the queues' entitlements are, and the same queues have work waiting."""
        self.version = 0
        """Rises whenever the answer to "could room be made?" may have changed."""
        self.unschedulable: set[Hashable] = set()
        """The signatures of the classes that are known not to fit. Emptied when resources are freed."""
        self.unconsolidatable: set[Hashable] = set()
        """The signatures for which moving pods is known not to help. Emptied likewise."""
        self.freed_nodes: dict[Node, None] = {}
        """The nodes where resources were freed since the last cycle."""
        self.forget_layout()

    def forget_layout(self) -> None:
        self._layout: Layout[Node] | None = None
        self.victim_index = RowTable[Pod](columns=13)
        """Read it through `victim_index.victim_rows`."""
        self.budgets_version = 0
        """That of the budgets whose numbers are in the victim index."""
        self.changes: list[int] = []
        """A log of the nodes whose free resources changed, by index. Read it through a `ChangeReader`."""
        self._unsynced: dict[Node, None] = {}
        self.shares_stale = True
        self.retry_unschedulable()

    @property
    def layout(self) -> Layout[Node]:
        if self._layout is None:
            self._layout = layout = Layout(self.nodes)
            self._free: Floats = np.array([node.available.row() for node in layout.nodes], float).reshape(-1, 4)
            self._gpu_room: Floats = np.zeros((len(layout.nodes), 2))
            self._gpu_room_changes = ChangeReader(self)
            self.victim_index.changed = {pod: None for node in layout.nodes for pod in node.pods}
        return self._layout

    @property
    def offered(self) -> Vector:
        return most(minus(self.layout.offered, self.unmanaged), ZERO)

    def free(self) -> Floats:
        """Each node's `available.row()`. Valid until the next change; do not write to it."""
        self.layout  # noqa: B018
        for node in self._unsynced:
            self._free[node.index] = node.available.row()
        self._unsynced.clear()
        return self._free

    def gpu_room(self) -> Floats:
        """Likewise each node's `available.gpu_room()`."""
        nodes = self.layout.nodes
        for index in self._gpu_room_changes.read():
            self._gpu_room[index] = nodes[index].available.gpu_room()
        return self._gpu_room

    def touch(self, node: Node) -> None:
        """Note that a node's free resources have changed."""
        if self._layout:
            self._unsynced[node] = None
            self.changes.append(node.index)
            if len(self.changes) > 64 * len(self.nodes) + 65_536:
                self.changes = []

    def retry_unschedulable(self, node: Node | None = None) -> None:
        """Forget which gangs did not fit, since something has changed that may help."""
        self.version += 1
        self.unschedulable.clear()
        self.unconsolidatable.clear()
        if node and self.reservations:
            self.freed_nodes[node] = None

    def unreserve(self, gang: GangInfo) -> None:
        if self.reservations.pop(gang, None) is not None:
            self.reserved = {name: owner for name, owner in self.reserved.items() if owner is not gang}
            self.retry_unschedulable()

    def classes(self) -> Iterator[EquivalenceClass]:
        for queue in self.queues.values():
            yield from queue.classes.values()

    def __repr__(self) -> str:
        return f"<Pool {self.name}>"


class ChangeReader:
    """Reads a pool's log of changed nodes from where it left off."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._log: list[int] | None = None
        self._read = 0

    def read(self) -> Collection[int]:
        """The indexes of the nodes that have changed. At first, and after a long time, that is all of them."""
        log, nodes = self._pool.changes, len(self._pool.nodes)
        is_current = log is self._log and len(log) - self._read <= 4 * nodes
        changed = set(log[self._read :]) if is_current else range(nodes)
        self._log, self._read = log, len(log)
        return changed


def _single_strategy_slices(labels: Mapping[str, str]) -> bool:
    # The GPU operator puts the strategy label on every node, also where MIG is off or unsupported.
    if labels.get(NODE_MIG_STRATEGY) != "single":
        return False
    product = labels.get("nvidia.com/gpu.product")
    return product is None or "-MIG-" in product


def _has_level(group: Group) -> bool:
    rule = group.topology
    return bool(rule and (rule.required or rule.preferred or rule.pool_topology or rule.clique != "None"))
