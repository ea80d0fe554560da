"""CEL expressions, with which the API server decides for itself whether a request concerns Muster."""

import json
from collections.abc import Callable, Iterable, Sequence

from muster.pipeline.accounting import container_memory
from muster.proto import labels
from muster.workloads.admission.applied_fields import HELM
from muster.workloads.admission.context import KUBE_CONTROLLER_MANAGER


def any_of(*expressions: str) -> str:
    return " || ".join(f"({each})" for each in dict.fromkeys(expressions))


def new_or(*changes: str) -> str:
    return any_of('request.operation != "UPDATE"', *changes)


def changed(path: str) -> str:
    """Up to a `*`, the whole list or map is compared."""
    steps = _steps(path.partition(".*")[0])
    return f"object{steps} != oldObject{steps}"


def grew(path: str) -> str:
    return f"object{_steps(path)}.orValue(0) > oldObject{_steps(path)}.orValue(0)"


def tags_changed(part: str, keys: Sequence[str]) -> str:
    return f"{json.dumps(keys)}.exists(k, object.metadata.?{part}[?k] != oldObject.metadata.?{part}[?k])"


def has_tag(part: str, keys: Sequence[str]) -> str:
    return f"{json.dumps(keys)}.exists(k, object.metadata.?{part}[?k].hasValue())"


def prefixed_tags_changed(part: str, prefix: str) -> str:
    differs = f'k.startsWith("{prefix}") && object.metadata.?{part}[?k] != oldObject.metadata.?{part}[?k]'
    sides = ("object", "oldObject")
    return any_of(*(f"has({side}.metadata.{part}) && {side}.metadata.{part}.exists(k, {differs})" for side in sides))


def has_fractional_gpu() -> str:
    amounts = (f'c.?resources.?{part}[?"{labels.GPU}"].orValue("").endsWith("m")' for part in ("limits", "requests"))
    found = any_of(*amounts)
    return any_of(*(f"object.spec.?{part}.orValue([]).exists(c, {found})" for part in ("containers", "initContainers")))


def injected_fields_changed() -> str:
    shares = json.dumps([labels.GPU_FRACTION, labels.GPU_MEMORY])
    parts = (changed(f"spec.{part}") for part in ("containers", "initContainers", "volumes", "runtimeClassName"))
    found = f'oldObject.metadata.annotations.exists(k, k in {shares} || k.startsWith("{container_memory.PREFIX}"))'
    return f"has(oldObject.metadata.annotations) && {found} && ({any_of(*parts)})"


def applied_to_fraction(template_paths: Iterable[str]) -> str:
    """An apply that drops a request for part of a GPU changes no template, since admission had rewritten it."""

    def has_fraction(holder: str) -> str:
        return f'{holder}[?"{labels.GPU_FRACTION}"].hasValue()'

    holders = (
        path.removesuffix(".spec.podSpec") if path.endswith("podSpec") else f"{path}.metadata"
        for path in template_paths
    )
    fractions = any_of(*(_somewhere("object", f"{holder}.annotations", has_fraction) for holder in holders))
    manager = 'dyn(request.options).?fieldManager.orValue("")'
    is_applier = f'm.?operation.orValue("") == "Apply" && m.?manager.orValue("") == {manager}'
    is_apply = any_of(f'{manager} == "{HELM}"', f"object.metadata.?managedFields.orValue([]).exists(m, {is_applier})")
    by_manager = f"has(request.options) && ({is_apply})"
    return f"({any_of(tags_changed('annotations', [labels.LAST_APPLIED]), by_manager)}) && ({fractions or 'false'})"


def names_scheduler(names: Sequence[str], root: str, spec_paths: Iterable[str]) -> str:
    def is_ours(spec: str) -> str:
        return f'{spec}.?schedulerName.orValue("") in {json.dumps(names)}'

    return any_of(*(_somewhere(root, path, is_ours) for path in spec_paths))


def own_accounts(namespace: str) -> str:
    """How the names of Muster's service accounts begin."""
    return f"system:serviceaccount:{namespace}:muster-"


def from_a_user(namespace: str, own_user: str) -> str:
    accounts = json.dumps(own_accounts(namespace))
    user = "request.userInfo.username"
    return f"!{user}.startsWith({accounts}) && {user} != {json.dumps(own_user, ensure_ascii=False)}"


def from_kubernetes() -> str:
    user = "request.userInfo.username"
    return f'({user} == "{KUBE_CONTROLLER_MANAGER}" || {user}.startsWith("system:serviceaccount:kube-system:"))'


def _somewhere(root: str, path: str, holds: Callable[[str], str]) -> str:
    before, star, after = path.partition(".*.")
    if not star:
        return holds(root + _steps(path))
    items = f"dyn({root}{_steps(before)}.orValue([]))"
    item = f"(type(i) == string ? {items}[i] : i)"  # Over a map, `exists` gives its keys.
    return f"{items}.exists(i, {holds(item + _steps(after))})"


def _steps(path: str) -> str:
    return "".join(f".?{key}" for key in path.split("."))
