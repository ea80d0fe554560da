"""Claims, volumes and storage classes: what ties a pod's data to nodes."""

import msgspec

from muster.proto.k8s.disks import DiskSources
from muster.proto.k8s.meta import Fields, Kind, LabelSelector, Object, ObjectMeta, OwnerReference, Quantity
from muster.proto.k8s.nodes import NodeSelector
from muster.proto.labels import SELECTED_NODE

_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_DEFAULT_CLASS = tuple(f"storageclass.{age}kubernetes.io/is-default-class" for age in ("", "beta."))
STORAGE_ANNOTATIONS = (SELECTED_NODE, _OLD_CLASS, _BIND_COMPLETED, *_DEFAULT_CLASS)
"""Those that bear on where a pod fits."""


class VolumeResources(Fields, kw_only=True):
    requests: dict[str, Quantity] = {}


class ClaimSpec(Fields, kw_only=True):
    storage_class_name: str | None = None
    volume_name: str = ""
    volume_attributes_class_name: str | None = None
    volume_mode: str = "Filesystem"
    access_modes: list[str] = []
    selector: LabelSelector | None = None
    resources: VolumeResources = msgspec.field(default_factory=VolumeResources)


class ClaimTemplate(Fields, kw_only=True):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)


class ClaimStatus(Fields, kw_only=True):
    phase: str = ""


class PersistentVolumeClaim(Object, kw_only=True):
    KIND = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", namespaced=True)
    spec: ClaimSpec = msgspec.field(default_factory=ClaimSpec)
    status: ClaimStatus = msgspec.field(default_factory=ClaimStatus)

    @property
    def class_name(self) -> str | None:
        return self.metadata.annotations.get(_OLD_CLASS, self.spec.storage_class_name)

    @property
    def is_bound(self) -> bool:
        """Naming a volume is only a wish until Kubernetes grants it. A hand-written claim is taken at its word."""
        granted = _BIND_COMPLETED in self.metadata.annotations or self.status.phase != "Pending"
        return bool(self.spec.volume_name) and granted

    @property
    def is_shareable(self) -> bool:
        """Whether its volume can be mounted on several nodes at once."""
        return not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(self.spec.access_modes)

    @property
    def selected_node(self) -> str:
        """The node that its volume is being made for."""
        return self.metadata.annotations.get(SELECTED_NODE, "")


class VolumeNodeAffinity(Fields, kw_only=True):
    required: NodeSelector | None = None


class ClaimReference(OwnerReference, kw_only=True):
    namespace: str = ""


class CsiSource(Fields, kw_only=True):
    driver: str = ""
    volume_handle: str = ""


class VolumeSpec(DiskSources, kw_only=True):
    csi: CsiSource | None = None
    volume_attributes_class_name: str | None = None
    storage_class_name: str = ""
    volume_mode: str = "Filesystem"
    access_modes: list[str] = []
    capacity: dict[str, Quantity] = {}
    claim_ref: ClaimReference | None = None
    node_affinity: VolumeNodeAffinity | None = None


class VolumeStatus(Fields, kw_only=True):
    phase: str = "Available"


class PersistentVolume(Object, kw_only=True):
    KIND = Kind("v1", "PersistentVolume", "persistentvolumes")
    spec: VolumeSpec = msgspec.field(default_factory=VolumeSpec)
    status: VolumeStatus = msgspec.field(default_factory=VolumeStatus)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_OLD_CLASS, self.spec.storage_class_name)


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

    @property
    def is_default(self) -> bool:
        return any(self.metadata.annotations.get(key) == "true" for key in _DEFAULT_CLASS)
