"""What a pod's volumes add to its shape, and what nodes can attach."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from muster.engine.facts import PodRules, Shape
from muster.engine.inputs.disks import MIGRATED_PROVISIONERS, migrated, unshareable
from muster.engine.inputs.rules import selector_of
from muster.engine.inputs.storage_index import DEFAULTS, FREE_IN_CLASS, OF_CLASS, ON_NODE, RESERVED_FOR, StorageIndex
from muster.engine.inputs.volume_failures import VolumeFailures
from muster.engine.inputs.volume_offers import ClassVolumes, Offers, offered_bytes, requested_bytes, reserved_offer
from muster.engine.inputs.volume_topology import NOWHERE, allowed_nodes, intersection, labelled, reach, union, zones
from muster.engine.volume_facts import Attachment, NodeVolumes, UnboundClaim, VolumeUse
from muster.proto.k8s.csi import CSIDriver, CSINode, CSIStorageCapacity, VolumeAttachment
from muster.proto.k8s.meta import Object
from muster.proto.k8s.nodes import NodeSelector, only_node
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from muster.proto.units import LARGEST, InvalidFieldError, to_ms

_NO_OFFERS = Offers([])

_Affinities = list[tuple[NodeSelector | None, str]]
"""Each with what to blame when it rules a node out."""


class _NodeReader(NamedTuple):
    """A pod reads the index under its UID, and a node under this."""

    name: str


class _Capacities:
    """One StorageClass's reports of capacity."""

    def __init__(self, reports: list[CSIStorageCapacity]) -> None:
        self._reports = sorted(reports, key=_largest_volume)
        self._from = lru_cache(256)(self._nodes_from)

    def nodes(self, size_bytes: int) -> NodeSelector | None:
        """The nodes that have room for a volume."""
        return self._from(bisect_left(self._reports, size_bytes, key=_largest_volume))

    def _nodes_from(self, first: int) -> NodeSelector | None:
        roomy = (report.node_topology for report in self._reports[first:])
        return union(labelled(selector_of(nodes)) for nodes in roomy if nodes is not None)


class Storage:
    def __init__(self) -> None:
        self._index = StorageIndex()
        self.failures = VolumeFailures()

    def put(self, kind: type[Object], key: str, obj: Object | None) -> None:
        self._index.put(kind, key, obj)
        if isinstance(obj, CSINode):
            self._index.stale.add(_NodeReader(key))

    def forget(self, pod_uid: str) -> None:
        self._index.forget(pod_uid)

    def changes(self) -> tuple[set[str], dict[str, NodeVolumes | None]]:
        """Since the last call: the UIDs of the pods to read again, and the nodes' limits and attachments."""
        stale, self._index.stale = self._index.stale, set()
        nodes = {reader for reader in stale if isinstance(reader, _NodeReader)}
        return stale - nodes, {node.name: self._node_volumes(node) for node in sorted(nodes)}

    def note_failure(self, claim: str, node: str, now_ms: int) -> None:
        self.failures.add(claim, node, now_ms)
        self._index.outdate((PersistentVolumeClaim, claim))

    def expire_failures(self, now_ms: int) -> None:
        def is_being_made(key: str) -> bool:
            claim = self._index.get(PersistentVolumeClaim, key)
            return bool(claim and claim.selected_node and not claim.is_bound)

        self._index.reader = None
        for claim in self.failures.expire(now_ms, is_being_made):
            self._index.outdate((PersistentVolumeClaim, claim))

    def with_use(self, shape: Shape, pod: Pod) -> Shape:
        """Add the volumes that can be in others' way. They count for any scheduler's pod, whatever is wrong with it."""
        self._index.reader = pod.metadata.uid
        claims = [(claim, ephemeral) for _, claim, ephemeral in self._claims(pod) if claim]
        attachments = [*(self._attachment(claim) for claim, _ in claims), *map(migrated, pod.spec.volumes)]
        use = VolumeUse(
            attachments=frozenset(each for each in attachments if each and self._index.is_limited(each.driver)),
            exclusive_claims=tuple(
                claim.metadata.key
                for claim, ephemeral in claims
                if "ReadWriteOncePod" in claim.spec.access_modes and not ephemeral
            ),
            disks=tuple(disk for volume in pod.spec.volumes for disk in unshareable(volume)),
        )
        if use == VolumeUse():
            return shape
        return replace(shape, pod_rules=replace(shape.pod_rules or PodRules(), volumes=use))

    def with_needs(self, shape: Shape, pod: Pod) -> Shape:
        """Add what its claims ask of its node. Raises `InvalidFieldError` if a claim cannot be used yet."""
        self._index.reader = pod.metadata.uid
        affinities: _Affinities = []
        unbound = []
        for name, found, ephemeral in self._claims(pod):
            claim = _usable(name, found, pod if ephemeral else None)
            if not claim.is_bound:
                unbound.append(claim)
            elif volume := self._index.get(PersistentVolume, claim.spec.volume_name):
                affinities.append((reach(volume), f"the volume affinity of claim {name}"))
                if not ephemeral:
                    affinities += ((zone, f"the volume zone of claim {name}") for zone in zones(volume))
            else:
                raise InvalidFieldError(f"PersistentVolume {claim.spec.volume_name} of claim {name} does not exist")
        # The smallest claim chooses its volume first.
        if claims := tuple(self._open(claim, affinities) for claim in sorted(unbound, key=requested_bytes)):
            shape = replace(shape, pod_rules=replace(shape.pod_rules or PodRules(), claims=claims))
        causes = {nodes: cause for nodes, cause in affinities[::-1] if nodes is not None}
        selectors = tuple(dict.fromkeys(nodes for nodes, _ in affinities if nodes is not None))
        return replace(
            shape,
            node_rules=replace(shape.node_rules, volume_affinities=selectors),
            volume_causes=tuple(causes[nodes] for nodes in selectors),
        )

    def _claims(self, pod: Pod) -> Iterator[tuple[str, PersistentVolumeClaim | None, bool]]:
        """The name of each of the pod's claims, the claim, and whether it is an ephemeral volume's."""
        names = {}
        for volume in pod.spec.volumes:
            if volume.persistent_volume_claim:
                names[volume.persistent_volume_claim.claim_name] = False
            elif volume.ephemeral is not None:
                names[f"{pod.metadata.name}-{volume.name}"] = True
        for name, ephemeral in names.items():
            yield name, self._index.get(PersistentVolumeClaim, f"{pod.metadata.namespace}/{name}"), ephemeral

    def class_name(self, claim: PersistentVolumeClaim) -> str:
        """Kubernetes gives a claim that names no class the newest default."""
        if claim.class_name is not None:
            return claim.class_name
        defaults = (each.metadata for each in self._index.group(StorageClass, DEFAULTS))
        ages = ((-to_ms(m.creation_timestamp) if m.creation_timestamp else -LARGEST, m.name) for m in defaults)
        return min(ages, default=(0, ""))[1]

    def _attachment(self, claim: PersistentVolumeClaim) -> Attachment | None:
        if claim.spec.volume_name and (volume := self._index.get(PersistentVolume, claim.spec.volume_name)):
            csi = volume.spec.csi
            return Attachment(csi.driver, csi.volume_handle) if csi else migrated(volume.spec)
        if not (storage_class := self._index.get(StorageClass, self.class_name(claim))):
            return None
        driver = MIGRATED_PROVISIONERS.get(storage_class.provisioner, storage_class.provisioner)
        return Attachment(driver, f"claim {claim.metadata.key}")

    def _open(self, claim: PersistentVolumeClaim, affinities: _Affinities) -> UnboundClaim:
        """It also adds the nodes that could ever serve the claim to `affinities`, so that searches skip the rest."""
        meta, class_name = claim.metadata, self.class_name(claim)
        storage_class = self._index.get(StorageClass, class_name)
        if not storage_class or storage_class.volume_binding_mode != "WaitForFirstConsumer" or claim.spec.volume_name:
            missing = f", and StorageClass {class_name} does not exist" if class_name and not storage_class else " yet"
            raise InvalidFieldError(f"PersistentVolumeClaim {meta.name} is not bound{missing}")
        offers = _NO_OFFERS if claim.selected_node else self.offers(claim, class_name)
        allowed = NOWHERE if offers.volumes and offers.volumes[0].spec.claim_ref else allowed_nodes(storage_class)
        roomy = intersection(allowed, self._with_capacity(storage_class, claim))
        selected = only_node(claim.selected_node) if claim.selected_node else None
        affinities.append((_either(offers.nodes, allowed), f"the lack of a volume for claim {meta.name}"))
        if not claim.is_shareable or roomy == NOWHERE:
            affinities.append((_either(offers.nodes, roomy), f"the storage capacity for claim {meta.name}"))
        if not claim.is_shareable:
            affinities.append((selected, f"the node selected for claim {meta.name}"))
        return UnboundClaim(
            namespace=meta.namespace,
            name=meta.name,
            volumes=offers.facts,
            provisionable_on=intersection(roomy, selected),
            shareable_on=allowed if claim.is_shareable else NOWHERE,
            failed_on=self.failures.nodes(meta.key),
        )

    def offers(self, claim: PersistentVolumeClaim, class_name: str) -> Offers:
        """The volume that is reserved for the claim, or else the free ones that suit it."""
        if reserved := reserved_offer(self._index.group(PersistentVolume, RESERVED_FOR, claim.metadata.key), claim):
            return reserved
        return self._index.summary(ClassVolumes, PersistentVolume, FREE_IN_CLASS, class_name).offers(claim)

    def _with_capacity(self, storage_class: StorageClass, claim: PersistentVolumeClaim) -> NodeSelector | None:
        driver = self._index.get(CSIDriver, storage_class.provisioner)
        if not (driver and driver.spec.storage_capacity and (asked := requested_bytes(claim))):
            return None
        return self._index.summary(_Capacities, CSIStorageCapacity, OF_CLASS, storage_class.metadata.name).nodes(asked)

    def _node_volumes(self, node: _NodeReader) -> NodeVolumes | None:
        index = self._index
        index.forget(node)
        index.reader = node
        if not (csi_node := index.get(CSINode, node.name)) or not csi_node.limits:
            index.forget(node)
            return None
        attached = set()
        for attachment in index.group(VolumeAttachment, ON_NODE, node.name):
            volume = index.get(PersistentVolume, attachment.spec.source.persistent_volume_name)
            if volume and volume.spec.csi:
                attached.add(Attachment(attachment.spec.attacher, volume.spec.csi.volume_handle))
        return NodeVolumes(limits=csi_node.limits, attached=frozenset(attached))


def has_storage(pod: Pod) -> bool:
    """Whether any of its volumes has a say in where it runs."""
    return any(v.persistent_volume_claim or v.ephemeral is not None or v.is_disk for v in pod.spec.volumes)


def _usable(name: str, claim: PersistentVolumeClaim | None, owner: Pod | None) -> PersistentVolumeClaim:
    if claim is None:
        problem = "does not exist"
    elif claim.metadata.deletion_timestamp:
        problem = "is being deleted"
    elif claim.status.phase == "Lost":
        problem = f"has lost its volume {claim.spec.volume_name}"
    elif owner and not ((controller := claim.metadata.controller) and controller.uid == owner.metadata.uid):
        problem = "has the name of its ephemeral volume's claim, but was not made for this pod"
    else:
        return claim
    raise InvalidFieldError(f"PersistentVolumeClaim {name} {problem}")


@lru_cache(256)
def _either(first: NodeSelector | None, second: NodeSelector | None) -> NodeSelector | None:
    return union([first, second])


def _largest_volume(report: CSIStorageCapacity) -> int:
    return offered_bytes(report.capacity if report.maximum_volume_size is None else report.maximum_volume_size)
