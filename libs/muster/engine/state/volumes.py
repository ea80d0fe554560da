"""Volumes in use: attach limits, `ReadWriteOncePod` claims, and in-tree disks that cannot be shared."""

from collections import Counter
from collections.abc import Iterable, Iterator

from muster.engine.amounts import add_nested_count
from muster.engine.facts import Shape, State
from muster.engine.state.model import Node, Pod
from muster.engine.volume_facts import Attachment, NodeVolumes, VolumeUse

_NO_USE = VolumeUse()


class Volumes:
    def __init__(self) -> None:
        self.of_node: dict[str, NodeVolumes] = {}
        self._with_unbound_claims: dict[Pod, None] = {}
        self._holders: dict[str, dict[Pod, None]] = {}
        self._users: dict[Attachment, Counter[Node]] = {}
        self._staying: dict[tuple[str, str], Counter[Attachment]] = {}  # By driver and node, without terminating pods.
        self._at_limit: dict[str, dict[Node, int]] = {}  # By driver, with their limits.

    def put_node(self, node: Node | None, name: str, volumes: NodeVolumes | None) -> bool:
        """Returns whether that changes anything."""
        before = self.of_node.pop(name, None)
        self.of_node |= {name: volumes} if volumes else {}
        if node:
            for driver in {*self._at_limit, *(volumes.limits if volumes else ())}:
                self._check_limit(driver, node)
        return before != volumes

    def at_attach_limit(self, pod: Pod) -> dict[str, list[Node]]:
        """Some of the nodes that cannot attach one of the pod's volumes, by the limit that they have reached."""
        found: dict[str, list[Node]] = {}
        for attachment in sorted(_use(pod.shape).attachments):
            full = self._at_limit.get(attachment.driver, {}).copy()
            for node in self._users.get(attachment, ()):
                full.pop(node, None)
            for limit in sorted(set(full.values())):
                nodes = found.setdefault(_attach_limit(attachment.driver, limit), [])
                nodes += [node for node, own in full.items() if own == limit]
        return found

    def count(self, pod: Pod, node: Node, sign: int) -> None:
        """Count a placed or terminating pod in or out."""
        for attachment in _use(pod.shape).attachments:
            add_nested_count(self._users, attachment, node, sign)
            if pod.state is not State.TERMINATING:
                add_nested_count(self._staying, (attachment.driver, node.name), attachment, sign)
                self._check_limit(attachment.driver, node)
        if sign < 0:
            self._with_unbound_claims.pop(pod, None)
        elif pod.shape.pod_rules and pod.shape.pod_rules.claims:
            self._with_unbound_claims[pod] = None
        for claim in _use(pod.shape).exclusive_claims:
            if sign > 0:
                self._holders.setdefault(claim, {})[pod] = None
            else:
                del self._holders[claim][pod]
                if not self._holders[claim]:
                    del self._holders[claim]

    def awaited(self) -> Iterator[tuple[Pod, str]]:
        """The pods whose bind has been planned but waits for volumes, each with the name of one such claim."""
        for pod in self._with_unbound_claims:
            if pod.state is State.BOUND and pod.facts.state is State.PENDING and pod.shape.pod_rules:
                yield pod, pod.shape.pod_rules.claims[0].name

    def holders(self, pod: Pod) -> Iterator[tuple[str, Pod]]:
        """The other pods, on any node, that have one of the pod's `ReadWriteOncePod` claims."""
        for claim in _use(pod.shape).exclusive_claims:
            yield from ((claim, holder) for holder in self._holders.get(claim, ()) if holder is not pod)

    def conflict(self, pod: Pod, node: Node, *, terminating: bool, nominated: Iterable[Shape] = ()) -> str:
        """What keeps the pod's volumes off the node, or nothing. `terminating` also counts terminating pods."""
        use = _use(pod.shape)
        for claim, holder in self.holders(pod):
            if terminating or holder.state is not State.TERMINATING:
                return _exclusive_claim_in_use(claim)
        present = [*node.pods, *node.terminating] if terminating else node.pods
        others = [*(_use(other.shape) for other in present if other is not pod), *map(_use, nominated)]
        for other in others:
            if shared := next((c for c in use.exclusive_claims if c in other.exclusive_claims), None):
                return _exclusive_claim_in_use(shared)
            for disk in use.disks:
                if any(disk.name == taken.name and not (disk.read_only and taken.read_only) for taken in other.disks):
                    return f"another pod's use of {disk.name}"
        # An assumed pod keeps its node while its victims' volumes detach, or more victims would be sought.
        return self._over_limit(use, node, others, lingering=terminating or pod.state is not State.ASSUMED)

    def _check_limit(self, driver: str, node: Node) -> None:
        limit = volumes.limits.get(driver) if (volumes := self.of_node.get(node.name)) else None
        if limit and len(self._staying.get((driver, node.name), ())) >= limit:
            self._at_limit.setdefault(driver, {})[node] = limit
        elif driver in self._at_limit:
            self._at_limit[driver].pop(node, None)

    def _over_limit(self, use: VolumeUse, node: Node, others: list[VolumeUse], *, lingering: bool) -> str:
        if not use.attachments or not (volumes := self.of_node.get(node.name)):
            return ""
        in_use = frozenset[Attachment]().union(*(other.attachments for other in others))
        new = use.attachments - in_use
        counts = Counter(attachment.driver for attachment in (*in_use, *new))
        if lingering and volumes.attached:
            podless = volumes.attached.difference(in_use, *(_use(pod.shape).attachments for pod in node.terminating))
            counts.update(attachment.driver for attachment in podless)
        for driver in sorted({attachment.driver for attachment in new} & volumes.limits.keys()):
            if counts[driver] > volumes.limits[driver]:
                return _attach_limit(driver, volumes.limits[driver])
        return ""


def _use(shape: Shape) -> VolumeUse:
    return (shape.pod_rules and shape.pod_rules.volumes) or _NO_USE


def _attach_limit(driver: str, limit: int) -> str:
    return f"the attach limit of {driver} ({limit})"


def _exclusive_claim_in_use(claim: str) -> str:
    return f"another pod's use of ReadWriteOncePod claim {claim.partition('/')[2]}"
