"""The objects in a set of files, completed as the API server would have completed them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from muster.proto.k8s.csi import CSI_KINDS
from muster.proto.k8s.devices import DEVICE_KINDS, ResourceClaimTemplate
from muster.proto.k8s.meta import Fields, Kind, Namespace, Object, ObjectMeta, OwnerReference
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pod_defaults import LimitRange, RuntimeClass
from muster.proto.k8s.pods import Pod, PodTemplate
from muster.proto.k8s.policy import PodDisruptionBudget, PriorityClass
from muster.proto.k8s.resource_quotas import ResourceQuota
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from muster.proto.resources import RESOURCES
from muster.proto.uids import derived_uid
from muster.proto.validation import field_problem
from muster.tools.manifests.conversion import as_text, convert
from muster.tools.manifests.documents import ManifestError, mappings_in, read_documents
from muster.tools.manifests.gpu_requests import asks_for_gpus, note_gpu_limits
from muster.tools.text import some
from muster.workloads.kinds import ADAPTERS, Workload, adapter_for_version, owner_adapter
from muster.workloads.kinds.apps import Deployment

T = TypeVar("T", bound=Object)


class DaemonSetSpec(Fields, kw_only=True):
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)


class DaemonSet(Workload, kw_only=True):
    """Its pods are usually kube-scheduler's, so only `muster plan` reads it, for the room that they take."""

    KIND = Kind("apps/v1", "DaemonSet", "daemonsets", namespaced=True)
    spec: DaemonSetSpec = msgspec.field(default_factory=DaemonSetSpec)


_BUILT_IN: tuple[type[Object], ...] = (
    *(Namespace, Node, Pod, PriorityClass, PodDisruptionBudget),
    *(PersistentVolume, PersistentVolumeClaim, StorageClass),
    *(LimitRange, ResourceQuota, RuntimeClass, DaemonSet),
    *CSI_KINDS,
    *DEVICE_KINDS,
    ResourceClaimTemplate,
)
_KINDS = {(kind.KIND.group, kind.KIND.name): kind for kind in _BUILT_IN + RESOURCES + ADAPTERS}
_UNVERSIONED = {name: kind for (_, name), kind in reversed(_KINDS.items()) if name != "Service"}
"""What a kind means where apiVersion is left out."""
_NAME = re.compile(r"[A-Za-z0-9_.-]{0,253}")
_LOOKALIKES = {name.lower().removesuffix("s") for name in _UNVERSIONED}
_OWN_GROUPS = {resource.KIND.group for resource in RESOURCES}
_NEVER_ASK = ("ConfigMap", "Secret", "CustomResourceDefinition", "ControllerRevision", "Event")
"""They may quote a pod, and never make one."""


class _Other(NamedTuple):
    """An object of an unknown kind."""

    file: str
    api_version: str
    kind: str
    metadata: Any
    asks_for_gpus: bool


class Manifests:
    """What `read_manifests` found."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.replaced: set[str] = set()
        """The UIDs of the objects that a later one replaced."""
        self.written: dict[str, dict[str, Any]] = {}
        """By UID, the whole of each new pod and workload, since policies see more than the structs keep."""
        self.gpu_workloads: set[str] = set()
        """The UIDs of the workloads that ask for GPUs anywhere in their manifests."""
        self._objects: dict[type[Object], dict[str, Object]] = defaultdict(dict)
        self._others: dict[tuple[str, str, str], _Other] = {}
        self._uids: set[str] = set()
        self._derived_uids: set[str] = set()
        self._skipped: dict[int, _Other] = {}  # Those that deserve a warning, by identity.

    def of(self, kind: type[T]) -> list[T]:
        """The objects of one kind, in the order in which they first appeared."""
        return cast("list[T]", list(self._objects.get(kind, {}).values()))

    def get(self, kind: type[T], key: str) -> T | None:
        return cast("T | None", self._objects.get(kind, {}).get(key))

    def workloads(self) -> list[Workload]:
        """Of every kind that has an adapter, and of any other that something names as its owner."""
        return [obj for objects in self._objects.values() for obj in objects.values() if isinstance(obj, Workload)]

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
        group, meta = version.rpartition("/")[0], data.get("metadata")
        if kind := _kind_called(group, name):
            self._read_as(kind, file, data)
            return
        other = _Other(file, version, name, meta, name not in _NEVER_ASK and asks_for_gpus(data))
        if isinstance(meta, dict):
            key = name, str(as_text(meta.get("namespace") or "default")), str(as_text(meta.get("name")))
            self._others[key] = other
        is_near = name.lower().removesuffix("s") in _LOOKALIKES or group in _OWN_GROUPS
        makes_pods = any(isinstance(part.get("containers"), list) for part in mappings_in(data.get("spec")))
        if is_near or other.asks_for_gpus or makes_pods:
            self._skipped[id(other)] = other

    def _read_as(self, kind: type[Object], file: str, data: dict[str, Any]) -> None:
        name = kind.KIND.name
        if issubclass(kind, Pod | Workload):
            note_gpu_limits(data)
        try:
            obj, ignored = convert(data, kind)
        except msgspec.ValidationError as error:
            raise ManifestError(f"{file}: {_describe(name, data)}: {field_problem(error)}") from None
        if not obj.metadata.name:
            if not (prefix := (data.get("metadata") or {}).get("generateName")):
                raise ManifestError(f"{file}: {name}: metadata.name is missing")
            obj.metadata.name = f"{as_text(prefix)}{len(self._objects[kind]):05}"
        for field, text in (("name", obj.metadata.name), ("namespace", obj.metadata.namespace)):
            if not _NAME.fullmatch(text):
                raise ManifestError(f"{file}: {name}: metadata.{field}: {text[:60]!r} is not a valid Kubernetes name")
        is_new = isinstance(obj, Pod | Workload) and not obj.metadata.creation_timestamp
        self._add(obj)
        self.gpu_workloads.discard(obj.metadata.uid)
        if isinstance(obj, Workload) and asks_for_gpus(data):
            self.gpu_workloads.add(obj.metadata.uid)
        if is_new:
            self.written[obj.metadata.uid] = data
        self.warnings += [f"{file}: {name} {obj.metadata.key}: {path} is not supported; ignored" for path in ignored]

    def _add(self, obj: Object) -> None:
        meta, kind = obj.metadata, obj.KIND
        meta.namespace = (meta.namespace or "default") if kind.namespaced else ""
        if earlier := self._objects[type(obj)].get(meta.key):
            meta.uid = earlier.metadata.uid
            self.replaced.add(meta.uid)
            meta.creation_timestamp = earlier.metadata.creation_timestamp or meta.creation_timestamp
        elif not meta.uid or meta.uid in self._uids:  # An object that was copied and renamed still has the old UID.
            meta.uid = derived_uid(_uid_kind(type(obj)), meta.namespace, meta.name)
            self._derived_uids.add(meta.uid)
        self._uids.add(meta.uid)
        self._objects[type(obj)][meta.key] = obj

    def _finish(self) -> None:
        metas = [obj.metadata for objects in self._objects.values() for obj in objects.values()]
        for meta in metas:
            for reference in meta.owner_references:
                owner = self._owner(meta.namespace, reference, metas) or self._deployment_above(meta, reference)
                if owner and (not reference.uid or owner.metadata.uid in self._derived_uids):
                    reference.uid = owner.metadata.uid
                reference.uid = reference.uid or derived_uid(reference.kind, meta.namespace, reference.name)
        idle: dict[tuple[str, str], list[str]] = defaultdict(list)
        for other in self._skipped.values():
            kind, name = f"{other.kind} ({other.api_version})", _describe(other.kind, {"metadata": other.metadata})
            if other.asks_for_gpus:
                self.warnings.append(f"{other.file}: kind {kind} is not supported; ignored {name}, which asks for GPUs")
            else:
                idle[other.file, kind].append(name)
        for (file, kind), names in idle.items():
            self.warnings.append(f"{file}: kind {kind} is not supported; ignored {some(names, 1)}")

    def _owner(self, namespace: str, reference: OwnerReference, metas: list[ObjectMeta]) -> Object | None:
        """An owner of an unknown kind is read now, and added to `metas`."""
        group, name = reference.api_version.rpartition("/")[0], reference.kind
        kind = _kind_called(group, name) or adapter_for_version(Kind(reference.api_version, name, "", True))
        key = f"{namespace}/{reference.name}"
        if other := self._others.pop((name, namespace, reference.name), None):
            self._read_as(kind, other.file, {"metadata": other.metadata})
            metas.append(self._objects[kind][key].metadata)
            self.gpu_workloads.update([metas[-1].uid] * other.asks_for_gpus)
            self._skipped.pop(id(other), None)
        return self.get(kind, key)

    def _deployment_above(self, meta: ObjectMeta, reference: OwnerReference) -> Object | None:
        """`kubectl get deployments,pods` leaves out the ReplicaSet between them, so the pod is given its Deployment."""
        name = reference.name.removesuffix(f"-{meta.labels.get('pod-template-hash')}")
        if deployment := reference.kind == "ReplicaSet" and self.get(Deployment, f"{meta.namespace}/{name}"):
            reference.kind, reference.name, reference.uid = Deployment.KIND.name, name, deployment.metadata.uid
        return deployment or None


def read_manifests(paths: Iterable[str | Path]) -> Manifests:
    """Read files, folders and `-`. A later object replaces an earlier one of its name, but keeps its UID and age."""
    return manifests_of(read_documents(paths))


def manifests_of(documents: Iterable[tuple[str, Any]]) -> Manifests:
    """Each document comes with the name that errors give it."""
    manifests = Manifests()
    for file, document in documents:
        manifests._read(file, document)
    manifests._finish()
    return manifests


def _kind_called(group: str, name: str) -> type[Object] | None:
    return (_KINDS.get((group, name)) or owner_adapter(group, name)) if group else _UNVERSIONED.get(name)


def _uid_kind(kind: type[Object]) -> str:
    """Three groups have a PodGroup."""
    return kind.KIND.name if _UNVERSIONED.get(kind.KIND.name, kind) is kind else kind.KIND.api_version


def _describe(kind: str, data: dict[str, Any]) -> str:
    meta = data.get("metadata")
    parts = [as_text(meta.get(key)) for key in ("namespace", "name")] if isinstance(meta, dict) else []
    return f"{kind} {'/'.join(part for part in parts if isinstance(part, str)) or 'without a name'}"
