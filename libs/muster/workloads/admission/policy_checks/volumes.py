"""Converts a pod's volumes, and the init containers that fill them, to the API's `storage` field.

Each mount is an item, whichever container has it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from muster.proto import labels
from muster.proto.api.submission_parts import Storage
from muster.proto.manifests import Manifest, ManifestMap
from muster.workloads.admission.fractions import MPS_VOLUME
from muster.workloads.admission.templates import Template
from muster.workloads.specs.fields import compact
from muster.workloads.specs.pods import HOME

STORAGE = tuple(f"storage.{kind}" for kind in Storage.__struct_encode_fields__)
KNOWN_KEYS = frozenset(
    {"name", "persistentVolumeClaim", "ephemeral", "emptyDir", "hostPath", "nfs", "configMap", "secret"}
    | {"projected", "downwardAPI", "image"}
)
"""The volume types that policies can check, or that expose only the pod's own data."""
_ROOT_CERTIFICATE = "kube-root-ca.crt"
_DEFAULT_MODE = 0o644
_ACCESS_MODES = ("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany")
_INIT_CONTAINER_NAME = re.compile(r"(s3-copy|git-fetch)-[0-9]+$")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


def storage_of(template: Template) -> Manifest:
    flat: Manifest = defaultdict(list)
    mounts, seen = _mounts(template), set[str]()
    has_home = {"name": "HOME", "value": HOME} in [each.data for each in template.containers[0].list_of_maps("env")]
    for volume in template.spec.list_of_maps("volumes"):
        name, empty = volume.text("name"), volume.data.get("emptyDir")
        own = mounts.get(name) or [ManifestMap({})]
        if empty == {"medium": "Memory"} and own[0].text("mountPath") == "/dev/shm":
            flat["compute.largeShmRequest"] = True
        elif empty == {} and has_home and own[0].text("mountPath") == HOME:
            flat["createHomeDir"] = True
        elif not (name == MPS_VOLUME and volume["hostPath"].text("path") == labels.MPS_FOLDER):
            for mount in own[:1] if empty is not None else own:
                for kind, fields in _items(volume, mount):
                    if (key := repr((kind, item := compact(name=name, **fields)))) not in seen:
                        seen.add(key)
                        flat[f"storage.{kind}"].append(item)
    return dict(flat)


def claim_of_stateful_set(claim: ManifestMap, template: Template) -> Manifest:
    """One of its `volumeClaimTemplates`, as an item of `storage.pvc`."""
    name = claim["metadata"].text("name")
    volume = ManifestMap({"ephemeral": {"volumeClaimTemplate": claim.data}}, claim.path)
    found = dict(_items(volume, (_mounts(template).get(name) or [ManifestMap({})])[0]))
    return compact(name=name, **found.get("pvc", {}) | {"ephemeral": False})


def _mounts(template: Template) -> dict[str, list[ManifestMap]]:
    by_volume = defaultdict(list)
    for container in template.containers:
        for mount in container.list_of_maps("volumeMounts"):
            by_volume[mount.text("name")].append(mount)
    return by_volume


def _items(volume: ManifestMap, mount: ManifestMap) -> Iterator[tuple[str, Manifest]]:
    path, read_only = mount.text("mountPath"), bool(mount.data.get("readOnly"))
    if claim := volume["persistentVolumeClaim"].data:
        read_only = read_only or bool(claim.get("readOnly"))
        yield "pvc", {"path": path, "existingPvc": True, "claimName": claim.get("claimName"), "readOnly": read_only}
    if (spec := volume["ephemeral"]["volumeClaimTemplate"]["spec"]).data:
        info = compact(
            size=str(spec["resources"]["requests"].data.get("storage") or ""),
            storageClass=spec.text("storageClassName"),
            accessModes={f"r{mode[1:]}": mode in str(spec.data.get("accessModes")) for mode in _ACCESS_MODES},
        )
        yield "pvc", {"path": path, "existingPvc": False, "ephemeral": True, "claimInfo": info, "readOnly": read_only}
    if volume.data.get("emptyDir") is not None:
        limit = str(volume["emptyDir"].data.get("sizeLimit") or "")
        yield "emptyDirVolume", {"path": path, "medium": volume["emptyDir"].text("medium"), "sizeLimit": limit}
    if host := volume["hostPath"].data:
        options = {"readOnly": read_only, "mountPropagation": mount.text("mountPropagation")}
        yield "hostPath", {"path": host.get("path"), "mountPath": path, **options}
    if nfs := volume["nfs"].data:
        read_only = read_only or bool(nfs.get("readOnly"))
        yield "nfs", {"server": nfs.get("server"), "path": nfs.get("path"), "mountPath": path, "readOnly": read_only}
    for source in (volume, *volume["projected"].list_of_maps("sources")):
        files, secret = source["configMap"], source["secret"]
        if files.data and (source is volume or files.text("name") != _ROOT_CERTIFICATE):
            options = {"subPath": mount.text("subPath"), "defaultMode": _mode(files)}
            yield "configMapVolume", {"configMap": files.text("name"), "mountPath": path, **options}
        if secret.data:
            name = secret.text("secretName") or secret.text("name")
            yield "secretVolume", {"secret": name, "mountPath": path, "defaultMode": _mode(secret)}


def _mode(source: ManifestMap) -> str | None:
    mode = source.data.get("defaultMode")
    return f"{mode:04o}" if isinstance(mode, int) and mode != _DEFAULT_MODE else None


def storage_fetched_by(container: ManifestMap, template: Template) -> tuple[str, Manifest] | None:
    """The field of `storage` and the item that this init container seems to come from.

    It is a guess from names, so the caller must render it and compare.
    """
    container_name, command = _INIT_CONTAINER_NAME.search(container.text("name")), container.data.get("command")
    volumes = [mount.text("name") for mount in container.list_of_maps("volumeMounts")]
    mount = next(
        (each for each in template.containers[0].list_of_maps("volumeMounts") if [each.text("name")] == volumes), None
    )
    if not (container_name and mount and isinstance(command, list) and len(command) > 2):
        return None
    *options, source, last = (str(word).replace("$$", "$") for word in command)
    item = {"name": mount.text("name"), "path": mount.text("mountPath")}
    keys = {each.text("name"): each["valueFrom"]["secretKeyRef"] for each in container.list_of_maps("env")}
    if container_name[1] == "s3-copy":
        return "storage.s3", item | _bucket(options, source, keys)
    return "storage.git", item | _repository(source, last, keys)


def _bucket(options: list[str], source: str, keys: dict[str, ManifestMap]) -> Manifest:
    key_id, key = (keys.get(name, ManifestMap({})) for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    return compact(
        bucket=source.removeprefix("s3://"),
        url=next((each.partition("=")[2] for each in options if each.startswith("--endpoint-url=")), None),
        accessKeySecret=key_id.text("name"),
        secretKeyOfAccessKeyId=key_id.text("key"),
        secretKeyOfSecretKey=key.text("key"),
    )


def _repository(url: str, ref: str, keys: dict[str, ManifestMap]) -> Manifest:
    user, password = (keys.get(name, ManifestMap({})) for name in ("GIT_USER", "GIT_PASSWORD"))
    return compact(
        repository=url,
        **{"revision" if _COMMIT.fullmatch(ref) else "branch": None if ref == "HEAD" else ref},
        passwordSecret=user.text("name"),
        secretKeyOfUser=user.text("key"),
        secretKeyOfPassword=password.text("key"),
    )
