"""The objects in a set of files, completed as the API server would have completed them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec

from muster.manifests.documents import ManifestError, read_documents
from muster.manifests.fields import as_text, convert
from muster.proto.k8s.jobs import Job
from muster.proto.k8s.meta import Namespace, Object
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PodDisruptionBudget, PriorityClass
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from muster.proto.resources import RESOURCES
from muster.proto.uids import derived_uid

T = TypeVar("T", bound=Object)

_BUILT_IN: tuple[type[Object], ...] = (
    *(Namespace, Node, Pod, Job, PriorityClass, PodDisruptionBudget),
    *(PersistentVolume, PersistentVolumeClaim, StorageClass),
)
_KINDS = {kind.KIND.name: kind for kind in (*_BUILT_IN, *RESOURCES)}
_NAME = re.compile(r"[A-Za-z0-9_.-]{0,253}")
_LOOKALIKES = {name.lower().removesuffix("s") for name in _KINDS}
_OWN_GROUPS = {resource.KIND.api_version.rpartition("/")[0] for resource in RESOURCES}


class Manifests:
    """What `read_manifests` found."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.replaced: set[str] = set()
        """The UIDs of the objects that a later one replaced."""
        self._objects: dict[str, dict[str, Object]] = defaultdict(dict)
        self._uids: set[str] = set()
        self._derived_uids: set[str] = set()
        self._skipped: dict[tuple[str, str], list[str]] = defaultdict(list)

    def of(self, kind: type[T]) -> list[T]:
        """The objects of one kind, in the order in which they first appeared."""
        return cast("list[T]", list(self._objects[kind.KIND.name].values()))

    def _read(self, file: str, document: Any) -> None:
        pending = [(document, "", "")]
        while pending:
            data, version, name = pending.pop()
            if isinstance(data, list):
                pending += [(item, version, name) for item in reversed(data) if item is not None]
                continue
            if not isinstance(data, dict):
                raise ManifestError(f"{file}: expected a Kubernetes object, found {str(as_text(data))[:40]!r}")
            version, name = str(data.get("apiVersion") or version), data.get("kind") or name
            if not name or not isinstance(name, str):
                raise ManifestError(f"{file}: {_describe('object', data)}: kind is missing")
            if not name.isalnum() or not name.isascii():
                raise ManifestError(
                    f"{file}: {_describe('object', data)}: kind {name[:40]!r} is not the name of a kind"
                )
            if name.lower().endswith("list") and "items" in data:  # The items of a PodList do not repeat their kind.
                item_name = name[: -len("List")]
                pending.append((data["items"] or [], version if item_name else "", item_name))
            else:
                self._read_object(file, data, version, name)

    def _read_object(self, file: str, data: dict[str, Any], version: str, name: str) -> None:
        kind, group = _KINDS.get(name), version.rpartition("/")[0]
        if kind is None or group not in ("", kind.KIND.api_version.rpartition("/")[0]):
            if name.lower().removesuffix("s") in _LOOKALIKES or group in _OWN_GROUPS or _has_pod_template(data):
                self._skipped[file, f"{name} ({version})"].append(_describe(name, data))
            return
        try:
            obj, ignored = convert(data, kind)
        except msgspec.ValidationError as error:
            problem, _, path = str(error).replace("`", "").rpartition(" - at $.")
            detail = f"{path}: {problem[:1].lower()}{problem[1:]}" if problem else path
            raise ManifestError(f"{file}: {_describe(name, data)}: {detail}") from None
        if not obj.metadata.name:
            if not (prefix := (data.get("metadata") or {}).get("generateName")):
                raise ManifestError(f"{file}: {name}: metadata.name is missing")
            obj.metadata.name = f"{as_text(prefix)}{len(self._objects[name]):05}"
        for field, text in (("name", obj.metadata.name), ("namespace", obj.metadata.namespace)):
            if not _NAME.fullmatch(text):
                raise ManifestError(f"{file}: {name}: metadata.{field}: {text[:60]!r} is not a valid Kubernetes name")
        self._add(obj)
        self.warnings += [f"{file}: {name} {obj.metadata.key}: {path} is not supported; ignored" for path in ignored]

    def _add(self, obj: Object) -> None:
        meta, kind = obj.metadata, obj.KIND
        meta.namespace = (meta.namespace or "default") if kind.namespaced else ""
        if earlier := self._objects[kind.name].get(meta.key):
            meta.uid = earlier.metadata.uid
            self.replaced.add(meta.uid)
            meta.creation_timestamp = earlier.metadata.creation_timestamp or meta.creation_timestamp
        elif not meta.uid or meta.uid in self._uids:  # An object that was copied and renamed still has the old UID.
            meta.uid = derived_uid(kind.name, meta.namespace, meta.name)
            self._derived_uids.add(meta.uid)
        self._uids.add(meta.uid)
        self._objects[kind.name][meta.key] = obj

    def _finish(self) -> None:
        for meta in (obj.metadata for objects in self._objects.values() for obj in objects.values()):
            for reference in meta.owner_references:
                owner = self._objects.get(reference.kind, {}).get(f"{meta.namespace}/{reference.name}")
                if owner and (not reference.uid or owner.metadata.uid in self._derived_uids):
                    reference.uid = owner.metadata.uid
                reference.uid = reference.uid or derived_uid(reference.kind, meta.namespace, reference.name)
        for (file, kind), names in self._skipped.items():
            more = f" and {len(names) - 1} more" if names[1:] else ""
            self.warnings.append(f"{file}: kind {kind} is not supported; ignored {names[0]}{more}")


def read_manifests(paths: Iterable[str | Path]) -> Manifests:
    """Read files, folders and `-`. A later object replaces an earlier one of its name, but keeps its UID and age."""
    manifests = Manifests()
    for file, document in read_documents(paths):
        manifests._read(file, document)
    manifests._finish()
    return manifests


def _describe(kind: str, data: dict[str, Any]) -> str:
    meta = data.get("metadata")
    parts = [as_text(meta.get(key)) for key in ("namespace", "name")] if isinstance(meta, dict) else []
    return f"{kind} {'/'.join(part for part in parts if isinstance(part, str)) or 'without a name'}"


def _has_pod_template(data: dict[str, Any]) -> bool:
    pending = [data.get("spec")]
    while pending:
        value = pending.pop()
        if isinstance(value, dict) and isinstance(value.get("containers"), list):
            return True
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return False
