"""What runs where, from the binder's own watch and the binds that it has under way. Nothing here is the engine's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from muster.accounting.devices import claim_names
from muster.accounting.requests import Requests, node_allocatable, pod_requests
from muster.accounting.sharing import GpuShare, device_memory_mib, device_slivers, devices_in_use, gpu_share
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.labels import DO_NOT_DISRUPT, GPU
from muster.proto.plans import Bind, Eviction, Plan
from muster.proto.units import InvalidFieldError

DEFAULT_POD_SLOTS = 110
"""The kubelet's default, for a hand-written node that does not say."""


class MisfitError(Exception):
    """A plan does not agree with the books."""


@dataclass(slots=True)
class PodEntry:
    requests: Requests
    share: GpuShare | None = None
    controller: WorkloadRef | None = None
    terminating: bool = False
    resource_claims: tuple[str, ...] = ()
    says_if_disruptable: bool = False
    """Whether it has an autoscaler's mark of its own, which stands."""
    problem: str = ""
    """Why it cannot be bound."""
    node: str = ""
    devices: tuple[str, ...] = ()
    reserved: bool = False
    """Whether `node` is our own doing, which the watch has yet to confirm."""


@dataclass(slots=True)
class NodeEntry:
    allocatable: Requests
    device_mib: int
    problem: str = ""


@dataclass(slots=True)
class Load:
    """What is on one node. It outlasts the Node, whose pods may run on while it is deleted and registered again."""

    requests: Counter[str] = field(default_factory=Counter)
    shares: dict[str, list[GpuShare]] = field(default_factory=dict)


class Books:
    def __init__(self) -> None:
        self.pods: dict[str, PodEntry] = {}
        """Unfinished pods, by UID. A terminating pod keeps its room until it is gone."""
        self._nodes: dict[str, NodeEntry] = {}
        self._loads: dict[str, Load] = {}

    def put_node(self, node: Node) -> None:
        entry = NodeEntry({}, device_memory_mib(node.metadata.labels), "" if node.ready else "is not ready")
        try:
            entry.allocatable = {"pods": DEFAULT_POD_SLOTS} | node_allocatable(node)
        except InvalidFieldError as error:
            entry.problem = f"is invalid: {error}"
        self._nodes[node.metadata.name] = entry

    def drop_node(self, name: str) -> None:
        self._nodes.pop(name, None)

    def put_pod(self, pod: Pod) -> None:
        meta = pod.metadata
        entry = PodEntry(
            {"pods": 1}, controller=WorkloadRef.to_controller(meta), terminating=meta.deletion_timestamp is not None
        )
        entry.says_if_disruptable = not meta.annotations.keys().isdisjoint(DO_NOT_DISRUPT)
        entry.resource_claims = claim_names(pod) if pod.spec.resource_claims else ()
        try:
            entry.requests = pod_requests(pod)
            entry.share = gpu_share(meta.annotations)
            entry.problem = "has scheduling gates" if pod.spec.scheduling_gates else ""
        except InvalidFieldError as error:
            entry.problem = f"is invalid: {error}"
        before = self.drop_pod(meta.uid)
        self.pods[meta.uid] = entry
        entry.terminating |= bool(before and before.terminating)
        if pod.spec.node_name:
            self._place(entry, pod.spec.node_name, devices_in_use(meta, entry.share) if entry.share else ())
        elif before and before.reserved:
            entry.share, entry.reserved = before.share, True
            self._place(entry, before.node, before.devices)

    def drop_pod(self, uid: str) -> PodEntry | None:
        entry = self.pods.pop(uid, None)
        if entry and entry.node:
            self._lift(entry)
        return entry

    def is_unbound(self, uid: str) -> bool:
        return uid in self.pods and not self.pods[uid].node

    def outstanding(self, plan: Plan) -> tuple[list[Bind], list[Eviction]]:
        """The parts of a plan that are not done or under way. Of a victim unknown here, only Kubernetes can say."""
        pods = self.pods
        return (
            [bind for bind in plan.binds if not (pod := pods.get(bind.pod.uid)) or pod.node != bind.node],
            [victim for victim in plan.evictions if not (pod := pods.get(victim.pod.uid)) or not pod.terminating],
        )

    def reserve(self, binds: list[Bind], evictions: list[Eviction]) -> None:
        """Take the room for all of the binds, or raise `MisfitError` and take none."""
        for victim in evictions:
            if (pod := self.pods.get(victim.pod.uid)) and pod.node != victim.node:
                raise MisfitError(f"pod {victim.pod.namespace}/{victim.pod.name} is not on node {victim.node}")
        for count, bind in enumerate(binds):
            if problem := self._pod_problem(bind) or self._node_problem(bind):
                self.release(binds[:count])
                raise MisfitError(f"pod {bind.pod.namespace}/{bind.pod.name} cannot go to node {bind.node}: {problem}")
            pod = self.pods[bind.pod.uid]
            pod.reserved = True
            self._place(pod, bind.node, bind.devices)

    def release(self, binds: Iterable[Bind]) -> None:
        """Give back the room of binds that did not happen."""
        for bind in binds:
            if (pod := self.pods.get(bind.pod.uid)) and pod.reserved:
                self._lift(pod)
                pod.node, pod.devices, pod.reserved = "", (), False

    def _pod_problem(self, bind: Bind) -> str:
        pod = self.pods.get(bind.pod.uid)
        if not pod or pod.terminating:
            return "the pod has ended or been deleted"
        if pod.node:
            return f"the pod is already on node {pod.node}"
        needed = pod.share.devices if pod.share else 0
        if not needed == len(bind.devices) == len(set(bind.devices)):
            return f"the pod shares {needed} GPUs, but the plan names {list(bind.devices)}"
        if "" in pod.resource_claims:
            return "one of the pod's ResourceClaims has not been made yet"
        return pod.problem and f"the pod {pod.problem}"

    def _node_problem(self, bind: Bind) -> str:
        pod, node, load = self.pods[bind.pod.uid], self._nodes.get(bind.node), self._loads.get(bind.node) or Load()
        if not node or node.problem:
            return f"the node {node.problem if node else 'does not exist'}"
        # A device is a whole GPU to the node, from when its first user arrives until its last one leaves.
        opened = sum(device not in load.shares for device in bind.devices)
        for resource, asked in (pod.requests | {GPU: pod.requests.get(GPU, 0) + opened}).items():
            used = load.requests[resource] + (len(load.shares) if resource == GPU else 0)
            if asked > (free := max(node.allocatable.get(resource, 0) - used, 0)):
                unit = "m" if resource == "cpu" else ""
                return f"it needs {asked}{unit} of {resource}, with {free}{unit} free"
        for device in bind.devices:
            users = [*load.shares.get(device, ()), pod.share]
            if sum(share.slivers(node.device_mib) for share in users if share) > device_slivers(node.device_mib):
                return f"it would overfill shared GPU {device}"
        return ""

    def _place(self, pod: PodEntry, node: str, devices: tuple[str, ...]) -> None:
        pod.node, pod.devices = node, devices
        load = self._loads[node] = self._loads.get(node) or Load()
        load.requests.update(pod.requests)
        if pod.share:
            for device in devices:
                load.shares.setdefault(device, []).append(pod.share)

    def _lift(self, pod: PodEntry) -> None:
        load = self._loads[pod.node]
        load.requests.subtract(pod.requests)
        if pod.share:
            for device in pod.devices:
                load.shares[device].remove(pod.share)
                if not load.shares[device]:
                    del load.shares[device]
        if not load.requests["pods"]:
            del self._loads[pod.node]
