"""The binder's record of what is allocated on each node and shared GPU: bound pods, and binds in flight.

It is kept apart from the engine's on purpose. The binder is the last check before a Binding, which cannot be undone, so
it uses its own watch and none of the engine's code: one bug cannot both make an overfull plan and approve it.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from muster.binder.entries import Fraction, NodeEntry, PodEntry, ReservationPod, SharedGpu
from muster.pipeline.accounting.bind_claims import BIND_CLAIM, BindClaim
from muster.pipeline.accounting.claims import claim_names
from muster.pipeline.accounting.footprint import footprint
from muster.pipeline.accounting.requests import node_allocatable
from muster.pipeline.accounting.sharing import device_memory_mib, device_slivers, devices_in_use, gpu_limit
from muster.proto import labels
from muster.proto.allocations import EXTENDED
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.labels import DO_NOT_DISRUPT, GPU
from muster.proto.plans import Bind, Eviction, Plan, PodRef
from muster.proto.units import InvalidFieldError

DEFAULT_POD_SLOTS = 110
"""The kubelet's default, for a hand-written node that does not say."""


class DoesNotFitError(Exception):
    """A plan does not fit what the binder knows of the nodes and pods."""


class ReservationPendingError(DoesNotFitError):
    """A plan does not fit yet, but will once a reservation pod has ended or been created."""


class Accounting:
    """Pods, nodes and shared GPUs by the binder's own watch. `reserve` checks a plan and assumes its binds."""

    def __init__(self, scheduler_names: Collection[str] = labels.SCHEDULER_NAMES) -> None:
        self._scheduler_names = scheduler_names
        self.pods: dict[str, PodEntry] = {}
        """Unfinished pods, by UID. A terminating pod keeps its room until it is gone."""
        self.orphaned_claims: dict[str, ObjectMeta] = {}
        """Pods with a bind claim that no plan is using. A late Binding may still land, so they count as allocated."""
        self.on_orphaned_claim: Callable[[], object] = lambda: None
        self.on_shared_gpu: Callable[[SharedGpu], object] = lambda _: None
        self._nodes: dict[str, NodeEntry] = {}
        # By node. These outlast the Node, whose pods may run on while it is deleted and registered again.
        self._loads: dict[str, Counter[str]] = {}
        self._shared: dict[str, dict[str, SharedGpu]] = {}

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
        meta, taken = pod.metadata, footprint(pod, pod.spec.scheduler_name in self._scheduler_names)
        entry = PodEntry(
            taken.requests, controller=WorkloadRef.to_controller(meta), terminating=meta.deletion_timestamp is not None
        )
        entry.grace_seconds = pod.spec.termination_grace_period_seconds
        entry.has_disruption_annotation = not meta.annotations.keys().isdisjoint(DO_NOT_DISRUPT)
        entry.resource_claims = claim_names(pod) if pod.spec.resource_claims else None
        if taken.share:
            entry.fraction = Fraction(_pod_ref(meta), taken.share, gpu_limit(meta.annotations))
        if taken.problem or pod.spec.scheduling_gates:
            entry.problem = f"is invalid: {taken.problem}" if taken.problem else "has scheduling gates"
        before = self.drop_pod(meta.uid)
        self.pods[meta.uid] = entry
        entry.terminating |= bool(before and before.terminating)
        if pod.spec.node_name:
            self._place_bound(entry, pod, taken.reserves)
            return
        if entry.fraction and BindClaim.parse(meta.annotations.get(BIND_CLAIM, "")):
            entry.fraction.claimed = meta
        if before and before.reserved:
            if before.fraction:
                before.fraction.claimed = entry.fraction.claimed if entry.fraction else None
            entry.fraction, entry.reserved = before.fraction, True
            self._place(entry, before.node, before.devices)
        elif entry.fraction:
            self._place_claimed(entry)

    def drop_pod(self, uid: str) -> PodEntry | None:
        entry = self.pods.pop(uid, None)
        if entry and entry.node:
            self.orphaned_claims.pop(uid, None)
            self._unplace(entry)
        return entry

    def forget(self, shared: SharedGpu) -> None:
        """Remove a shared GPU that is no longer `taken`."""
        del self._shared[shared.node][shared.device]
        if not self._shared[shared.node]:
            del self._shared[shared.node]

    def is_unbound(self, uid: str) -> bool:
        return uid in self.pods and not self.pods[uid].is_bound

    def is_ready(self, node: str) -> bool:
        return node in self._nodes and not self._nodes[node].problem

    def device_mib(self, node: str) -> int:
        return self._nodes[node].device_mib

    def may_wait(self, plan: Plan) -> bool:
        """Whether a plan could have to wait for a reservation pod to come or go."""
        return any(bind.devices or bind.node in self._shared for bind in plan.binds)

    def outstanding(self, plan: Plan) -> tuple[list[Bind], list[Eviction]]:
        """The parts of a plan that are not done or under way. A victim that is unknown here still counts."""
        pods, orphaned = self.pods, self.orphaned_claims
        return (
            [b for b in plan.binds if not (pod := pods.get(b.pod.uid)) or pod.node != b.node or b.pod.uid in orphaned],
            [victim for victim in plan.evictions if not (pod := pods.get(victim.pod.uid)) or not pod.terminating],
        )

    def reserve(self, binds: list[Bind], evictions: list[Eviction]) -> None:
        """Allocate resources for all of the binds, or raise `DoesNotFitError` and allocate none."""
        for victim in evictions:
            if (pod := self.pods.get(victim.pod.uid)) and pod.node != victim.node:
                raise DoesNotFitError(f"a pod to evict is not on node {victim.node}")
        for count, bind in enumerate(binds):
            lasting = self._pod_problem(bind) or self._node_problem(bind)
            if problem := lasting or self._reservation_problem(bind):
                self.release(binds[:count])
                error = DoesNotFitError if lasting else ReservationPendingError
                raise error(f"pod {bind.pod.key} cannot go to node {bind.node}: {problem}")
            pod = self.pods[bind.pod.uid]
            pod.reserved = True
            self._place(pod, bind.node, bind.devices)

    def release(self, binds: Iterable[Bind]) -> None:
        """Free the resources of binds that did not happen."""
        for bind in binds:
            if (pod := self.pods.get(bind.pod.uid)) and pod.reserved:
                self._unplace(pod)
                pod.node, pod.devices, pod.reserved = "", (), False
                self._place_claimed(pod)

    def _pod_problem(self, bind: Bind) -> str:
        pod = self.pods.get(bind.pod.uid)
        if not pod or pod.terminating:
            return "the pod has ended or been deleted"
        if bind.pod.uid in self.orphaned_claims:
            return "an earlier claim on the pod has not been voided yet"
        if pod.node:
            return f"the pod is already on node {pod.node}"
        needed = pod.fraction.share.devices if pod.fraction else 0
        if not needed == len(bind.devices) == len(set(bind.devices)):
            return f"the pod shares {needed} GPUs, but the plan names {list(bind.devices)}"
        if pod.resource_claims and "" in pod.resource_claims.values():
            return "one of the pod's ResourceClaims has not been made yet"
        return pod.problem and f"the pod {pod.problem}"

    def _node_problem(self, bind: Bind) -> str:
        pod, node, load = self.pods[bind.pod.uid], self._nodes.get(bind.node), self._loads.get(bind.node) or Counter()
        if not node or node.problem:
            return f"the node {node.problem if node else 'does not exist'}"
        requests, in_use = pod.requests, {}
        if bind.devices or bind.node in self._shared:
            # A device is a whole GPU to the node, from when its first user arrives until its last one leaves.
            shared = self._shared.get(bind.node, {})
            in_use = {device: each.users for device, each in shared.items() if each.users}
            held = {device for device, each in shared.items() if each.reservations}
            requests = requests | {GPU: requests.get(GPU, 0) + len(bind.devices - in_use.keys())}
            requests["pods"] += len({*bind.devices, *in_use} - held)  # Reservation pods that are still to come.
        claimed = {device.request for each in bind.allocations if each.claim == EXTENDED for device in each.devices}
        for resource, requested in requests.items():
            if resource in claimed and not node.allocatable.get(resource):
                continue  # Its devices are checked when its claim is written.
            used = load[resource] + (len(in_use) if resource == GPU else 0)
            if requested > (free := max(node.allocatable.get(resource, 0) - used, 0)):
                unit = "m" if resource == "cpu" else ""
                return f"it needs {requested}{unit} of {resource}, with {free}{unit} free"
        for device in bind.devices:
            shares = [user.fraction.share for user in (*in_use.get(device, ()), pod) if user.fraction]
            if sum(share.slivers(node.device_mib) for share in shares) > device_slivers(node.device_mib):
                return f"it would overfill shared GPU {device}"
        return ""

    def _reservation_problem(self, bind: Bind) -> str:
        if not (shared := self._shared.get(bind.node)):
            return ""
        taken = {device for device, each in shared.items() if each.taken}
        if not (requested := self.pods[bind.pod.uid].requests.get(GPU, 0) + len(set(bind.devices) - taken)):
            return ""
        if any(each.exposed for each in shared.values()):
            return "a shared GPU there has lost its reservation, and the kubelet could give it away"
        whole = self._loads[bind.node][GPU] if bind.node in self._loads else 0
        if whole + len(taken) + requested > self._nodes[bind.node].allocatable.get(GPU, 0):
            return "the reservation pod of a GPU that is no longer shared has not ended"
        return ""

    def _place_bound(self, entry: PodEntry, pod: Pod, reserves: str) -> None:
        meta, devices = pod.metadata, tuple[str, ...]()
        if entry.fraction:
            devices = devices_in_use(meta, entry.fraction.share)
            gpus = meta.annotations.get(labels.BOUND_GPU_UUIDS, "").split(",")
            entry.fraction.gpus = dict(zip(devices, gpus, strict=False))
        elif reserves:
            gpu = meta.annotations.get(labels.RESERVED_GPU, "")
            entry.reservation = ReservationPod(
                _pod_ref(meta), reserves, gpu, pod.status.phase == "Running", entry.terminating
            )
        self._place(entry, pod.spec.node_name, devices)

    def _place_claimed(self, pod: PodEntry) -> None:
        meta = pod.fraction.claimed if pod.fraction else None
        if meta and (claim := BindClaim.parse(meta.annotations[BIND_CLAIM])):
            self._place(pod, claim.node, claim.devices)
            self.orphaned_claims[meta.uid] = meta
            self.on_orphaned_claim()

    def _place(self, pod: PodEntry, node: str, devices: tuple[str, ...]) -> None:
        pod.node, pod.devices = node, devices
        load = self._loads[node] = self._loads.get(node) or Counter()
        load.update(pod.requests)
        for device in devices:
            self._touch(node, device).users.append(pod)
        if pod.reservation:
            self._touch(node, pod.reservation.device).reservations[pod.reservation.pod.uid] = pod.reservation

    def _unplace(self, pod: PodEntry) -> None:
        load = self._loads[pod.node]
        load.subtract(pod.requests)
        for device in pod.devices:
            self._touch(pod.node, device).users.remove(pod)
        if pod.reservation:
            del self._touch(pod.node, pod.reservation.device).reservations[pod.reservation.pod.uid]
        if not load["pods"]:
            del self._loads[pod.node]

    def _touch(self, node: str, device: str) -> SharedGpu:
        shared = self._shared.setdefault(node, {}).setdefault(device, SharedGpu(node, device))
        self.on_shared_gpu(shared)
        return shared


def _pod_ref(meta: ObjectMeta) -> PodRef:
    return PodRef(namespace=meta.namespace, name=meta.name, uid=meta.uid)
