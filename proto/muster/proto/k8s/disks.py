"""The disks of Kubernetes' built-in ("in-tree") volume plugins, which a pod or a PersistentVolume can name."""

import msgspec

from muster.proto.k8s.meta import Fields


class DiskById(Fields, kw_only=True):
    volume_id: str = msgspec.field(default="", name="volumeID")


class GceDisk(Fields, kw_only=True):
    pd_name: str = ""
    read_only: bool = False


class AzureDisk(Fields, kw_only=True):
    disk_uri: str = msgspec.field(default="", name="diskURI")


class IscsiDisk(Fields, kw_only=True):
    iqn: str = ""
    read_only: bool = False


class RbdDisk(Fields, kw_only=True):
    monitors: list[str] = []
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class DiskSources(Fields, kw_only=True):
    """At most one is set."""

    aws_elastic_block_store: DiskById | None = None
    azure_disk: AzureDisk | None = None
    cinder: DiskById | None = None
    gce_persistent_disk: GceDisk | None = None
    iscsi: IscsiDisk | None = None
    portworx_volume: DiskById | None = None
    rbd: RbdDisk | None = None

    @property
    def is_disk(self) -> bool:
        cloud = self.aws_elastic_block_store or self.azure_disk or self.gce_persistent_disk
        return bool(cloud or self.cinder or self.iscsi or self.portworx_volume or self.rbd)
