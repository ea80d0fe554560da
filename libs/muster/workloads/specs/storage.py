"""Converts a spec's `storage` field to a pod's volumes, and to the claims that must be created for them."""

import re
from dataclasses import dataclass, field
from zlib import crc32

from muster.proto.api.submission_parts import AccessModes, ClaimInfo, PvcMount, Storage
from muster.proto.resources.assets import DATA_VOLUME_CLAIM_PREFIX, claim_name
from muster.workloads.specs.context import SubmitContext
from muster.workloads.specs.fields import Manifest, absolute_path, compact, included, quantity, refuse_if, required
from muster.workloads.specs.nfs import Export


@dataclass(frozen=True)
class Claim:
    name: str
    where: str
    spec: Manifest | None = None
    """None for one that must exist already."""
    owned: bool = False
    """Whether it is deleted with the workload. A claim that the user named may be shared, so it stays."""


@dataclass
class Volumes:
    volumes: list[Manifest] = field(default_factory=list)
    mounts: list[Manifest] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)

    def has(self, path: str) -> bool:
        return any(mount["mountPath"].rstrip("/") == path.rstrip("/") for mount in self.mounts)

    def add(self, source: Manifest, path: str | None, where: str, **options: object) -> str:
        """Returns the volume's name."""
        path, name = absolute_path(path, where), f"volume-{len(self.volumes)}"
        refuse_if(self.has(path), where, "something else is mounted there")
        self.volumes.append({"name": name, **source})
        self.mounts.append(compact(name=name, mountPath=path, **options))
        return name


def volumes_of(storage: Storage, where: str, context: SubmitContext) -> Volumes:
    """Every volume except those for Git repositories and buckets, which come with their init containers."""
    made = Volumes()
    for shared, at in included(storage.data_volume, f"{where}.dataVolume"):
        name = context.check_asset_copy(claim_name(required(shared.id, f"{at}.id")), f"{at}.id")
        volume = {"persistentVolumeClaim": {"claimName": name, "readOnly": True}}
        made.add(volume, shared.mount_path, f"{at}.mountPath", readOnly=True)
    for pvc, at in included(storage.pvc, f"{where}.pvc"):
        # Named after the path, so that a master and its workers share what they mount in the same place.
        made.claims.append(claim := _claim(pvc, at, f"{context.name}-{crc32((pvc.path or '').encode()):08x}"))
        made.add({"persistentVolumeClaim": {"claimName": claim.name}}, pvc.path, f"{at}.path", readOnly=pvc.read_only)
    for empty, at in included(storage.empty_dir_volume, f"{where}.emptyDirVolume"):
        source = compact(medium=empty.medium, sizeLimit=quantity(empty.size_limit, f"{at}.sizeLimit"))
        made.add({"emptyDir": source}, empty.path, f"{at}.path")
    for host, at in included(storage.host_path, f"{where}.hostPath"):
        context.check_host_path(host, at)
        options = {"readOnly": host.read_only is not False, "mountPropagation": host.mount_propagation}
        source = {"path": absolute_path(host.path, f"{at}.path")}
        made.add({"hostPath": source}, host.mount_path, f"{at}.mountPath", **options)
    for nfs, at in included(storage.nfs, f"{where}.nfs"):
        server = required(nfs.server, f"{at}.server")
        refuse_if(
            not re.fullmatch(r"[\w:][-\w.:]*", server, re.ASCII), f"{at}.server", "it is not a host or an address"
        )
        source = {"server": server, "path": absolute_path(nfs.path, f"{at}.path")}
        context.check_nfs(Export(server, source["path"], nfs.read_only is not False), f"{at}.path")
        made.add({"nfs": source}, nfs.mount_path, f"{at}.mountPath", readOnly=nfs.read_only is not False)
    for files, at in included(storage.config_map_volume, f"{where}.configMapVolume"):
        source = compact(name=required(files.config_map, f"{at}.configMap"), defaultMode=_mode(files.default_mode, at))
        made.add({"configMap": source}, files.mount_path, f"{at}.mountPath", subPath=files.sub_path)
    for secret, at in included(storage.secret_volume, f"{where}.secretVolume"):
        name = context.check_secret(secret.secret, f"{at}.secret")
        source = compact(secretName=name, defaultMode=_mode(secret.default_mode, at))
        made.add({"secret": source}, secret.mount_path, f"{at}.mountPath", readOnly=True)
    return made


def _claim(pvc: PvcMount, at: str, default_name: str) -> Claim:
    refuse_if(pvc.data_sharing, f"{at}.dataSharing")
    name, is_name = pvc.claim_name or default_name, r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?"
    refuse_if(not re.fullmatch(is_name, name), f"{at}.claimName", "use lower-case letters, digits, hyphens and dots")
    is_reserved = name.startswith(DATA_VOLUME_CLAIM_PREFIX)
    refuse_if(is_reserved, f"{at}.claimName", "such names are for data volumes; use storage.dataVolume")
    if pvc.existing_pvc:
        refuse_if(pvc.ephemeral, f"{at}.ephemeral", "a claim that exists already is never deleted")
        return Claim(required(pvc.claim_name, f"{at}.claimName"), at)
    info, info_at = pvc.claim_info or ClaimInfo(), f"{at}.claimInfo"
    refuse_if(info.volume_mode == "Block", f"{info_at}.volumeMode", "only Filesystem is supported")
    refuse_if(info.added_attr_values, f"{info_at}.addedAttrValues")
    access = info.access_modes or AccessModes()
    modes = {
        "ReadWriteOnce": access.read_write_once,
        "ReadOnlyMany": access.read_only_many,
        "ReadWriteMany": access.read_write_many,
    }
    spec = compact(
        accessModes=[mode for mode, wanted in modes.items() if wanted] or ["ReadWriteOnce"],
        storageClassName=info.storage_class,
        resources={"requests": {"storage": required(quantity(info.size, f"{info_at}.size"), f"{info_at}.size")}},
    )
    return Claim(name, at, spec, owned=bool(pvc.ephemeral or not pvc.claim_name))


def _mode(text: str | None, at: str) -> int | None:
    refuse_if(text and not re.fullmatch("0[0-7]{3}", text), f"{at}.defaultMode", "write it in octal, such as 0644")
    return int(text, 8) if text else None
