"""Claims, volumes and storage classes: what ties a pod's data to nodes."""

import msgspec

from muster.proto.k8s.meta import Fields, Kind, LabelSelector, Object, ObjectMeta, OwnerReference, Quantity
from muster.proto.k8s.nodes import NodeSelector


class VolumeResources(Fields, kw_only=True):
    requests: dict[str, Quantity] = {}


class ClaimSpec(Fields, kw_only=True):
    storage_class_name: str | None = None
    volume_name: str = ""
    volume_mode: str = "Filesystem"
    access_modes: list[str] = []
    selector: LabelSelector | None = None
    resources: VolumeResources = msgspec.field(default_factory=VolumeResources)


class ClaimTemplate(Fields, kw_only=True):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)


class PersistentVolumeClaim(Object, kw_only=True):
    KIND = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)


class VolumeNodeAffinity(Fields, kw_only=True):
    required: NodeSelector | None = None


class ClaimReference(OwnerReference, kw_only=True):
    namespace: str = ""


class VolumeSpec(Fields, kw_only=True):
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    access_modes: list[str] = []
    capacity: dict[str, Quantity] = {}
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeNodeAffinity | None = None


class PersistentVolume(Object, kw_only=True):
    KIND = Kind("v1", "PersistentVolume", "persistentvolumes")
    spec: VolumeSpec = msgspec.field(default_factory=VolumeSpec)


class TopologyLabel(Fields, kw_only=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Fields, kw_only=True):
    match_label_expressions: list[TopologyLabel] = []


class StorageClass(Object, kw_only=True):
    KIND = Kind("storage.k8s.io/v1", "StorageClass", "storageclasses")
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: list[TopologyTerm] = []
