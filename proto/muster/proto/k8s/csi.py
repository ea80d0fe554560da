"""What CSI drivers report: attach limits, attached volumes, and room for new volumes."""

import msgspec

from muster.proto.k8s.meta import Fields, Kind, LabelSelector, Object, Quantity


class CSIDriverSpec(Fields, kw_only=True):
    storage_capacity: bool = False


class CSIDriver(Object, kw_only=True):
    KIND = Kind("storage.k8s.io/v1", "CSIDriver", "csidrivers")
    spec: CSIDriverSpec = msgspec.field(default_factory=CSIDriverSpec)


class AttachLimit(Fields, kw_only=True):
    count: int | None = None


class NodeDriver(Fields, kw_only=True):
    name: str = ""
    allocatable: AttachLimit | None = None


class CSINodeSpec(Fields, kw_only=True):
    drivers: list[NodeDriver] | None = None


class CSINode(Object, kw_only=True):
    KIND = Kind("storage.k8s.io/v1", "CSINode", "csinodes")
    spec: CSINodeSpec = msgspec.field(default_factory=CSINodeSpec)

    @property
    def limits(self) -> dict[str, int]:
        """The most volumes that the node can attach, for each driver that says."""
        drivers = self.spec.drivers or ()
        return {d.name: d.allocatable.count for d in drivers if d.allocatable and d.allocatable.count is not None}


class CSIStorageCapacity(Object, kw_only=True):
    KIND = Kind("storage.k8s.io/v1", "CSIStorageCapacity", "csistoragecapacities", namespaced=True)
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None


class AttachmentSource(Fields, kw_only=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Fields, kw_only=True):
    attacher: str = ""
    node_name: str = ""
    source: AttachmentSource = msgspec.field(default_factory=AttachmentSource)


class VolumeAttachment(Object, kw_only=True):
    KIND = Kind("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments")
    spec: AttachmentSpec = msgspec.field(default_factory=AttachmentSpec)


CSI_KINDS: tuple[type[Object], ...] = (CSIDriver, CSINode, CSIStorageCapacity, VolumeAttachment)
