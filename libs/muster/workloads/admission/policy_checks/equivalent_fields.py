"""Maps pod fields that the API's spec lacks to spec fields that grant the same, as `hostPID` to `privileged`."""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from muster.proto.manifests import ManifestMap, get
from muster.workloads.admission.templates import Template
from muster.workloads.policies import EffectivePolicy, PolicyError
from muster.workloads.policies.fields import Role
from muster.workloads.policies.rules import check_field

_HANDLERS = ("readinessProbe", "livenessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop")
_PROBE_DEFAULTS = {
    "initialDelaySeconds": 0,
    "periodSeconds": 10,
    "timeoutSeconds": 1,
    "successThreshold": 1,
    "failureThreshold": 3,
    "httpGet.path": "/",
    "httpGet.scheme": "HTTP",
    "httpGet.host": "",
    "httpGet.port": None,
}
"""Kubernetes fills these in, so they are not the user's choice."""
_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
_UNCONFINING = {
    "procMount": ("Unmasked",),
    "appArmorProfile.type": ("Unconfined",),
    "seLinuxOptions.type": ("spc_t", "unconfined_t"),
    "windowsOptions.hostProcess": (True,),
}


class EquivalentField(NamedTuple):
    where: str
    """Its path in the manifest."""
    field: str
    value: Any


def check_new_fields(
    now: Iterable[EquivalentField], before: Iterable[EquivalentField], policy: EffectivePolicy, role: Role
) -> None:
    merged, known = policy.of(role), set(map(repr, before))
    shapes = dict(merged.shape.leaves())
    for each in now:
        path = tuple(each.field.split("."))
        if path in merged.rules and path in shapes and repr(each) not in known:
            fixed = merged.default(path)
            try:
                check_field(shapes[path], path, merged.rules[path], each.value, fixed, f"spec.{each.field}")
            except PolicyError as error:
                raise PolicyError(f"{error} (in {each.where})") from None


def of_pod(template: Template) -> Iterator[EquivalentField]:
    spec, ephemeral_containers = template.spec, template.spec.list_of_maps("ephemeralContainers")
    if spec.data.get("hostPID"):  # A process of the node leads to its files and namespaces.
        for field in ("privileged", "hostIpc", "hostNetwork"):
            yield EquivalentField(spec.at("hostPID"), f"security.{field}", value=True)
    for key, profile in template.annotations.data.items():
        if key.startswith(_APPARMOR) and profile == "unconfined":
            yield EquivalentField(f"{template.annotations.path}[{key}]", "security.privileged", value=True)
    for holder in (spec, *template.containers, *ephemeral_containers):
        yield from of_security_context(holder)
    yield from _of_fs_group(template)
    for volume in spec.list_of_maps("volumes"):
        if image := volume["image"].text("reference"):
            yield EquivalentField(volume.at("image"), "image", image)
    for container in template.containers:
        yield from _of_handlers(container)
    for ephemeral in ephemeral_containers:
        for key in filter(ephemeral.data.get, ("command", "args")):
            yield EquivalentField(ephemeral.path, key, _command_line(ephemeral, key))
    yield from _of_pod_affinity(spec["affinity"])


def of_security_context(holder: ManifestMap) -> Iterator[EquivalentField]:
    context = holder["securityContext"]
    for path, values in _UNCONFINING.items() if context.data else ():
        if get(context.data, path) in values:
            yield EquivalentField(context.at(path), "security.privileged", value=True)


def _of_fs_group(template: Template) -> Iterator[EquivalentField]:
    """`fsGroup` is a supplemental group of every process, unless the pod has that group already."""
    context = template.spec["securityContext"]
    group, groups = context.data.get("fsGroup"), context.data.get("supplementalGroups")
    primary = template.containers[0]["securityContext"].data.get("runAsGroup", context.data.get("runAsGroup"))
    if group is not None and group not in (primary, *(groups if isinstance(groups, list) else ())):
        yield EquivalentField(context.at("fsGroup"), "security.supplementalGroups", str(group))


def _of_handlers(container: ManifestMap) -> Iterator[EquivalentField]:
    for handler in (each for path in _HANDLERS for each in container.find(path)):
        if handler["exec"].data:
            line = _command_line(handler["exec"], "command")
            yield from (EquivalentField(handler.at("exec"), field, line) for field in ("command", "args"))
        for kind in ("httpGet", "tcpSocket"):
            if handler[kind].text("host"):  # The kubelet calls it from the node's network.
                yield EquivalentField(handler[kind].at("host"), "security.hostNetwork", value=True)
    probe = container["readinessProbe"]
    for path, default in _PROBE_DEFAULTS.items() if probe.data else ():
        value = get(probe.data, path)
        if path == "httpGet.port" and isinstance(value, str):
            ports = (each for each in container.list_of_maps("ports") if each.text("name") == value)
            value = next((each.data.get("containerPort") for each in ports), 0)
        if value not in (None, default):
            yield EquivalentField(probe.at(path), f"probes.readiness.{'handler.' * ('.' in path)}{path}", value)


def _of_pod_affinity(affinity: ManifestMap) -> Iterator[EquivalentField]:
    for rules in (affinity["podAffinity"], affinity["podAntiAffinity"]):
        for strength in ("Required", "Preferred"):
            for term in rules.list_of_maps(f"{strength.lower()}DuringSchedulingIgnoredDuringExecution"):
                key = (term if strength == "Required" else term["podAffinityTerm"]).text("topologyKey")
                yield EquivalentField(term.path, "podAffinity.type", strength)
                yield EquivalentField(term.path, "podAffinity.key", key)


def _command_line(section: ManifestMap, key: str) -> str:
    words = section.data.get(key)
    return shlex.join(map(str, words if isinstance(words, list) else [words]))
