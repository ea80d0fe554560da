"""Adapters made from an administrator's description of a kind: an entry of the chart's `extraWorkloadKinds`."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec import Meta, field

from muster.pipeline.gangs.adapter import GangInput, ObjectLookup, Role, Workload
from muster.pipeline.gangs.members import Member, leaf
from muster.proto.gangs import ROOT, Group, WorkloadType
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import PodTemplate
from muster.proto.manifests import ManifestMap, typed
from muster.proto.units import InvalidFieldError
from muster.proto.workload_types import TYPES
from muster.workloads.kinds.expansion import checked_count, checked_minimum, pod_of
from muster.workloads.kinds.suspend import Scalable, Suspendable

_KEYS = r"(\.[A-Za-z][A-Za-z0-9_]*)"
Path = Annotated[str, Meta(pattern=rf"^spec{_KEYS}+\Z", max_length=200)]
PathOfEach = Annotated[str, Meta(pattern=rf"^spec{_KEYS}+(\.\*{_KEYS}*)?\Z", max_length=200)]
"""A path in which one `*` may stand for each item of a list or map."""

_UNUSABLE_KEYS = {
    *("as", "break", "const", "continue", "else", "false", "for", "function", "if", "import", "in", "let", "loop"),
    *("namespace", "null", "package", "podSpec", "return", "true", "var", "void", "while"),
}
"""The webhook's conditions are written in CEL, which reserves these words. A `podSpec` is no template."""


class TemplateDescription(Fields, kw_only=True, forbid_unknown_fields=True):
    path: PathOfEach
    replicas: PathOfEach | None = None


class Description(Fields, kw_only=True, forbid_unknown_fields=True):
    """Without `kind`, it only gives the services their rights."""

    group: str
    resource: Annotated[str, Meta(min_length=1)]
    kind: Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9]*\Z")] | None = None
    version: Annotated[str, Meta(pattern=r"^[a-z][a-z0-9]*\Z")] | None = None
    type: WorkloadType | None = None
    pod_templates: Annotated[list[TemplateDescription], Meta(max_length=8)] = []
    gang: bool = False
    minimum: Path | None = None
    suspend: Path | None = None
    master: Annotated[str, Meta(pattern=r"^[a-z]+\Z")] | None = None
    role_label: str | None = None


class _Replicated(NamedTuple):
    replicas: int
    template: PodTemplate


class Described(Workload, kw_only=True):
    """Its `spec` is a struct of the described fields alone, so it keeps as little as any other adapter."""

    DESCRIPTION: ClassVar[Description]

    @property
    def has_multi_pod_gang(self) -> bool:
        return self.DESCRIPTION.gang and sum(role.replicas for role in self._templates()) > 1

    @property
    def survives_eviction(self) -> bool:
        return not self.DESCRIPTION.gang

    def gang_part(self, member: Member) -> str | None:
        return "" if self.DESCRIPTION.gang else None

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        if all(member.succeeded for member in gang.members) and (gang.members or self.suspended):
            return None
        pods = sum(checked_count(role.replicas, "replicas") for role in self._templates())
        where = self.DESCRIPTION.minimum
        if where and (minimum := next(_values(self, where), None)) is not None:
            pods = checked_minimum(minimum, pods, where) if self.TEMPLATE_PATHS and not self.suspended else minimum
        elif self.TEMPLATE_PATHS:
            pods = gang.requested_minimum(pods, f"its {pods} replicas") or pods
        else:
            raise InvalidFieldError(f"{where} is missing")
        return (leaf(ROOT, 0 if self.suspended else max(checked_count(pods, where or "replicas"), 1), gang.members),)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        if not (roles := self._templates()):
            raise InvalidFieldError("it has no pod template where extraWorkloadKinds says")
        templates = (role.template for role in roles for _ in range(checked_count(role.replicas, "replicas")))
        for index, template in enumerate(templates):
            yield pod_of(self, f"{self.metadata.name}-{index}", template)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        workload, roles = typed(manifest, cls), []
        for each in cls.DESCRIPTION.pod_templates:
            pods = sum(role.replicas for role in workload._of(each))
            if each.replicas or "*" in each.path:
                roles.append(Role(each.path, pods if each.replicas else len(list(manifest.find(each.path)))))
            if "*" not in each.path and cls.is_master_name(each.path) and pods in (0, 1):
                roles.append(Role(each.path, 1, each.path))
        return roles

    def _templates(self) -> list[_Replicated]:
        return [role for each in self.DESCRIPTION.pod_templates for role in self._of(each)]

    def _of(self, described: TemplateDescription) -> list[_Replicated]:
        templates = list(_values(self, described.path))
        counts = list(_values(self, described.replicas)) if described.replicas else [1]
        if "*" not in (described.replicas or ""):
            counts *= len(templates)
        return [_Replicated(*pair) for pair in zip(counts, templates, strict=True) if pair[1].spec.containers]


def adapter_from(description: Description) -> type[Described]:
    """Raises `InvalidFieldError`, naming the field of the description."""
    _check(description)
    assert description.kind
    counts = {each.replicas for each in description.pod_templates if each.replicas}
    leaves: dict[str, _Leaf] = {}
    for each in description.pod_templates:
        _add(leaves, each.path, _Leaf(PodTemplate, None))
    for path in counts:
        _add(leaves, path, _Leaf(int, 1))
    if description.minimum and description.minimum not in counts:
        _add(leaves, description.minimum, _Leaf(int | None, None))
    bases: tuple[type, ...] = (Described,)
    namespace: dict[str, Any] = {
        "KIND": Kind(f"{description.group}/{description.version}", description.kind, description.resource, True),
        "DESCRIPTION": description,
        "USES_DISTRIBUTED_POLICIES": description.gang,
        "TEMPLATE_PATHS": tuple(each.path for each in description.pod_templates),
        "MASTER_NAMES": (description.master,) if description.master else Workload.MASTER_NAMES,
        "MAX_MASTERS": len(description.pod_templates),
        "ROLE_LABELS": (description.role_label,) if description.role_label else (),
    }
    if suspend := description.suspend:
        switch, setting = (Scalable, "SCALE_PATH") if suspend in counts else (Suspendable, "SUSPEND_PATH")
        bases, namespace[setting] = (switch, Described), suspend
        if suspend not in counts:
            _add(leaves, suspend, _Leaf(bool, False))
    if description.type:
        namespace |= {"TYPE": description.type, "PRIORITY_CLASS": TYPES[description.type].priority_class}
    spec = [_field("spec", "spec", leaves)] if leaves else []
    made = msgspec.defstruct(description.kind, spec, bases=bases, namespace=namespace, kw_only=True)
    assert issubclass(made, Described)
    return made


def _check(description: Description) -> None:
    if not description.kind or not description.version:
        raise InvalidFieldError("kind and version are needed for anything but group and resource")
    if "." not in description.group or "*" in description.group + description.resource:
        raise InvalidFieldError("group and resource must be those of one custom resource, such as example.com and jobs")
    if description.minimum and not description.gang:
        raise InvalidFieldError("minimum needs gang: true")
    if description.gang and not description.minimum and not description.pod_templates:
        raise InvalidFieldError("gang needs podTemplates or minimum, to tell how many pods it has")
    for each in description.pod_templates:
        items, star, _ = (each.replicas or "").partition("*")
        if star and not each.path.startswith(items + star):
            raise InvalidFieldError(f"replicas: the * in {each.replicas} must be the one in {each.path}")


class _Leaf(NamedTuple):
    type: Any
    default: Any


def _add(leaves: dict[str, _Leaf], path: str, new: _Leaf) -> None:
    if unusable := _UNUSABLE_KEYS.intersection(path.split(".")):
        raise InvalidFieldError(f"{path}: a path cannot go through a field called {min(unusable)}")
    if path in leaves:
        raise InvalidFieldError(f"{path} is given twice")
    leaves[path] = new


def _field(key: str, path: str, leaves: dict[str, _Leaf]) -> tuple[str, Any, Any]:
    """The field of a struct that leads to the leaves at and below `path`."""
    if any(each.startswith(f"{path}.*") for each in leaves):
        if path in leaves or _keys_below(path, leaves) != ["*"]:
            raise InvalidFieldError(f"{path} is a list or map in one path, and not in another")
        item = _shape(f"{path}.*", leaves)
        return key, list[item] | dict[str, item], field(default_factory=list, name=key)  # type: ignore[valid-type]
    shape = _shape(path, leaves)
    if path in leaves and leaves[path].type is not PodTemplate:
        return key, shape, field(default=leaves[path].default, name=key)
    return key, shape, field(default_factory=shape, name=key)


def _shape(path: str, leaves: dict[str, _Leaf]) -> Any:
    """A template may have fields of its own beside `metadata` and `spec`."""
    own, keys = leaves.get(path), _keys_below(path, leaves)
    if own and not keys:
        return own.type
    if own and (own.type is not PodTemplate or {"metadata", "spec"}.intersection(keys)):
        raise InvalidFieldError(f"another path goes into {path}")
    fields = [_field(key, f"{path}.{key}", leaves) for key in keys]
    return msgspec.defstruct("Part", fields, bases=(PodTemplate if own else Fields,), kw_only=True)


def _keys_below(path: str, leaves: Iterable[str]) -> list[str]:
    return sorted({each[len(path) + 1 :].partition(".")[0] for each in leaves if each.startswith(f"{path}.")})


def _values(holder: Any, path: str) -> Iterator[Any]:
    key, _, rest = path.partition(".")
    items = (holder.values() if isinstance(holder, dict) else holder) if key == "*" else [getattr(holder, key)]
    for item in items:
        yield from _values(item, rest) if rest else [item]
