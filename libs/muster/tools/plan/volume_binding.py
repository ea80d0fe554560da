"""What Kubernetes' volume controller and the provisioners do for claims that do not wait for a consumer."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from muster.engine.inputs.disks import MIGRATED_PROVISIONERS
from muster.engine.inputs.storage import Storage
from muster.engine.inputs.volume_topology import NOWHERE, allowed_nodes
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.storage import (
    ClaimReference,
    ClaimStatus,
    CsiSource,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeNodeAffinity,
    VolumeSpec,
)
from muster.proto.units import InvalidFieldError
from muster.tools.manifests import Manifests


class VolumeBinding:
    """`claims` and `volumes` are as they would be once nothing more can be bound."""

    def __init__(self, manifests: Manifests, claims: Iterable[PersistentVolumeClaim]) -> None:
        self._manifests, self._storage = manifests, Storage()
        self._volumes = {each.metadata.name: each for each in manifests.of(PersistentVolume)}
        for obj in (*manifests.of(StorageClass), *self._volumes.values()):
            self._storage.put(type(obj), obj.metadata.name, obj)
        # A claim that names its volume goes first, so that no other takes it.
        self.claims = list(map(self._settled, sorted(claims, key=lambda each: not each.spec.volume_name)))
        self.volumes = list(self._volumes.values())

    def _settled(self, claim: PersistentVolumeClaim) -> PersistentVolumeClaim:
        with suppress(InvalidFieldError):  # Its pods will say what is wrong with it.
            if volume := self._volume_for(claim):
                return self._bound(claim, volume)
        return claim

    def _volume_for(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        if claim.spec.volume_name:
            named = self._volumes.get(claim.spec.volume_name)
            return named if named and not named.spec.claim_ref and claim.is_bound else None
        class_name = self._storage.class_name(claim)
        storage_class = self._manifests.get(StorageClass, class_name)
        if storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer":
            return None
        offers = self._storage.offers(claim, class_name).volumes
        if offers := [volume for volume in offers if self._volumes[volume.metadata.name] is volume]:  # Not yet bound.
            return min(offers, key=lambda volume: len(volume.spec.access_modes))
        return self._provisioned(claim, storage_class) if storage_class else None

    def _provisioned(self, claim: PersistentVolumeClaim, storage_class: StorageClass) -> PersistentVolume | None:
        """A claim that a cluster has left unbound shows that its provisioner cannot serve it."""
        given = self._manifests.get(PersistentVolumeClaim, claim.metadata.key)
        is_stuck = given and (given.metadata.creation_timestamp or given.status.phase)
        if is_stuck or (nodes := allowed_nodes(storage_class)) == NOWHERE:
            return None
        name, provisioner = f"pvc-{claim.metadata.uid}", storage_class.provisioner
        csi = CsiSource(driver=MIGRATED_PROVISIONERS.get(provisioner, provisioner), volume_handle=name)
        spec = VolumeSpec(csi=csi, node_affinity=VolumeNodeAffinity(required=nodes))
        return PersistentVolume(metadata=ObjectMeta(name=name), spec=spec)

    def _bound(self, claim: PersistentVolumeClaim, volume: PersistentVolume) -> PersistentVolumeClaim:
        meta, name = claim.metadata, volume.metadata.name
        reference = ClaimReference(namespace=meta.namespace, name=meta.name, uid=meta.uid)
        self._volumes[name] = replace(volume, spec=replace(volume.spec, claim_ref=reference))
        status = claim.status if claim.is_bound else ClaimStatus(phase="Bound")
        return replace(claim, spec=replace(claim.spec, volume_name=name), status=status)
