"""The adapters that this process knows: those in this folder, and those described in `extraWorkloadKinds`."""

import pkgutil
import re
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from pathlib import Path

import msgspec

from muster.pipeline.gangs.adapter import Workload
from muster.pipeline.gangs.registry import Registry
from muster.proto.k8s.meta import Kind, ObjectMeta
from muster.proto.units import InvalidFieldError, errors_at
from muster.proto.validation import convert_field
from muster.workloads.kinds.extra_kinds import Description, adapter_from
from muster.workloads.kinds.pod_types import TYPES_BY_KIND, pod_defaults

_NAMES = [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if not each.name.startswith("_")]
_MODULES = [import_module(f"{__package__}.{name}") for name in _NAMES]
_FOUND = [
    each
    for module in _MODULES
    for each in list(vars(module).values())
    if isinstance(each, type(Workload)) and each.__module__ == module.__name__
    if issubclass(each, Workload) and hasattr(each, "KIND")
]
_SCHEMES = [each for module in _MODULES for each in getattr(module, "GANG_LABEL_SCHEMES", ())]
"""A module lists under this name the labels by which pods name a gang. Earlier modules take precedence."""

ADAPTERS: tuple[type[Workload], ...] = tuple(sorted(_FOUND, key=lambda each: "." in each.KIND.group))
"""Kubernetes' own kinds come first, so that a bare `Job` means theirs and not Volcano's."""
REGISTRY = Registry(ADAPTERS, _SCHEMES, pod_defaults)
POD_GROUP_KINDS = REGISTRY.group_kinds
"""The kinds that describe a gang which pods name."""
POD_OWNER_KINDS = tuple(each for each in ADAPTERS if each.OWNS_PODS)
ROLE_LABELS = tuple(dict.fromkeys(key for each in POD_OWNER_KINDS for key in each.ROLE_LABELS))
INDEX_LABELS = tuple(dict.fromkeys(key for each in reversed(POD_OWNER_KINDS) for key in each.INDEX_LABELS))
"""An operator's come before those of the Job or StatefulSet that it makes its pods with."""

_built_in = {(adapter.KIND.group, adapter.KIND.name): adapter for adapter in ADAPTERS}
_extra: dict[tuple[str, str], type[Workload]] = {}


def is_master_pod(labels: Mapping[str, str], owner: type[Workload] | None = None) -> bool:
    """Only its owner's role labels count, since a user can add any other. A Job's pod may have any operator's."""
    owners = (owner,) if owner and owner.ROLE_LABELS else (*POD_OWNER_KINDS, *_extra.values())
    return any(each.is_master_name(labels[key]) for each in owners for key in each.ROLE_LABELS if key in labels)


def check_paths(adapter: type[Workload]) -> None:
    """Raises `TypeError` for a malformed path, which would match nothing and so let pods escape their policies."""
    for name in ("TEMPLATE_PATHS", "READMIT_ON_CHANGE", "JOB_PATH", "SCALE_PATH", "SUSPEND_PATH"):
        value = getattr(adapter, name, "") or ()
        for path in [value] if value and name.endswith("_PATH") else value:
            if not re.fullmatch(r"spec(\.(\w+|\*))*", str(path)):
                raise TypeError(f"{adapter.__name__}.{name}: {path!r} is not a path like 'spec.teams.*.template'")
    _ = adapter(metadata=ObjectMeta()).suspended  # Raises if its spec lacks the field that suspends it.


def set_extra_kinds(entries: object) -> None:
    """Replace this process's described kinds with those of `extraWorkloadKinds`. Raises `InvalidFieldError`."""
    descriptions = convert_field(entries, list[Description], "extraWorkloadKinds")
    made: dict[tuple[str, str], type[Workload]] = {}
    for index, each in enumerate(descriptions):
        if each == Description(group=each.group, resource=each.resource):
            continue
        with errors_at(f"extraWorkloadKinds[{index}]"):
            adapter = adapter_from(each)
            if (name := (adapter.KIND.group, adapter.KIND.name)) in _built_in | made:
                raise InvalidFieldError(f"{each.kind} in {each.group} is known already; remove this entry")
        made[name] = adapter
    _extra.clear()
    _extra.update(made)
    TYPES_BY_KIND.clear()
    TYPES_BY_KIND.update(
        {each.KIND.name: each.TYPE for each in (*POD_OWNER_KINDS, *made.values()) if not each.OWNS_PODS_INDIRECTLY}
    )


def extra_owners() -> tuple[type[Workload], ...]:
    """The described kinds, which own pods just as `POD_OWNER_KINDS` do."""
    return tuple(_extra.values())


def owner_adapter(group: str, kind: str) -> type[Workload] | None:
    """The adapter of a built-in or described kind that owns pods."""
    adapter = _built_in.get((group, kind)) or _extra.get((group, kind))
    return adapter if adapter and adapter.OWNS_PODS else None


def adapter_for(api_version: str, kind: str) -> type[Workload] | None:
    """The adapter of a known kind, which reads and writes the version given."""
    name = api_version.rpartition("/")[0], kind
    adapter = _built_in.get(name) or _extra.get(name)
    return adapter and adapter_for_version(adapter.KIND._replace(api_version=api_version), adapter)


@lru_cache(maxsize=1024)
def adapter_for_version(kind: Kind, adapter: type[Workload] = Workload) -> type[Workload]:
    """An adapter for a kind as the API server serves it. Without `adapter`, it reads only the metadata."""
    if getattr(adapter, "KIND", None) == kind:
        return adapter
    made = msgspec.defstruct(adapter.__name__, [], bases=(adapter,), namespace={"KIND": kind}, kw_only=True)
    assert issubclass(made, Workload)
    return made


for _adapter in ADAPTERS:
    check_paths(_adapter)
set_extra_kinds([])
