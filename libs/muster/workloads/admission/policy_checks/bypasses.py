"""Rejects manifests that would bypass a policy through something that the API lacks, such as a ResourceClaim."""

from collections.abc import Callable, Iterator

from muster.proto.manifests import Manifest, ManifestMap, nested
from muster.workloads import policies
from muster.workloads.admission import fractions, gpus, nvlink
from muster.workloads.admission.context import Context
from muster.workloads.admission.policy_checks import equivalent_fields, from_template, volumes
from muster.workloads.admission.policy_checks.from_template import container_spec
from muster.workloads.admission.policy_checks.role_templates import RoleTemplate
from muster.workloads.admission.policy_checks.template_check import TemplateCheck
from muster.workloads.admission.templates import Template
from muster.workloads.policies.derived_values import is_gpu_path
from muster.workloads.policies.fields import Path, dotted
from muster.workloads.policies.precedence import RolePolicy
from muster.workloads.policies.rules import is_set_to, violation
from muster.workloads.specs.process import DEVICE_VARIABLES

_EPHEMERAL_CONTAINER_FIELDS = frozenset(
    field for field in from_template.IN_CONTAINER if field == "image" or field.startswith("security.")
)
_RAY_AUTOSCALER = "autoscalerOptions"


def check(checker: TemplateCheck, before: RoleTemplate | None, context: Context, *, trusted: bool) -> None:
    """Checks only what is new since `before`. If the writer is `trusted`, Muster's ComputeDomain claim is allowed."""
    policy, template = checker.policy_set.effective(checker.target), checker.pod.template
    merged, spec, earlier = policy.of(checker.role), template.spec, before.template.spec if before else ManifestMap({})
    known = equivalent_fields.of_pod(before.template) if before else ()
    equivalent_fields.check_new_fields(equivalent_fields.of_pod(template), known, policy, checker.role)
    existing = {repr((each.path, each.data)) for each, _, _ in _uncheckable(before.template, context)} if before else ()
    has_domain = trusted and bool(gpus.requests_of(template))
    for section, affects, problem in _uncheckable(template, context):
        is_domain = has_domain and ".resourceClaims[" in section.path and section.text("name") == nvlink.CLAIM
        if not is_domain and repr((section.path, section.data)) not in existing:
            _refuse_if_limited(section, merged, affects, problem)
    seen = set(map(repr, _extra_specs(before))) if before else ()
    for where, flat in _extra_specs(checker.pod):
        if repr((where, flat)) not in seen:
            _check_spec(checker, flat, where)
    for ephemeral in spec.list_of_maps("ephemeralContainers")[len(earlier.list_of_maps("ephemeralContainers")) :]:
        _check_ephemeral_mounts(ephemeral, checker, merged)
        checker.run_for_container(ephemeral, _EPHEMERAL_CONTAINER_FIELDS)


def _uncheckable(template: Template, context: Context) -> Iterator[tuple[ManifestMap, Callable[[Path], bool], str]]:
    """Yields each part that no rule can check, a test for the fields whose limits it could bypass, and the error."""
    spec = template.spec
    # What a claim asks for is in another object, which can be replaced once the workload is admitted.
    through_claim = "a claim could get round the limit on {}; ask for nvidia.com/gpu instead"
    for claim in spec.list_of_maps("resourceClaims"):
        yield claim, is_gpu_path, through_claim
    for container in (*template.containers, *spec.list_of_maps("ephemeralContainers")):
        for amounts in (container["resources"][side] for side in ("limits", "requests")):
            if any(map(context.is_class_resource, amounts.data)):
                yield amounts, is_gpu_path, through_claim
        for variable in container.list_of_maps("env"):
            if variable.text("name") in DEVICE_VARIABLES and _names_devices(variable):
                yield variable, _limits_devices, "the node's devices that it names could get round the limit on {}"
        if (probe := container["readinessProbe"]).data and not probe["httpGet"].data:
            yield probe, _is_probe_handler, "only an httpGet can be held to the limit on {}"
    for volume in spec.list_of_maps("volumes"):
        if any(value is not None and key not in volumes.KNOWN_KEYS for key, value in volume.data.items()):
            yield volume, _is_storage, "this type of volume could get round the limit on {}; mount a claim instead"


def _names_devices(variable: ManifestMap) -> bool:
    is_set = variable["valueFrom"].data or variable.text("value") not in ("", "void", "none")
    return bool(is_set) and not fractions.is_injected(variable)


def _limits_devices(path: Path) -> bool:
    return is_gpu_path(path) or path == ("security", "privileged")


def _is_probe_handler(path: Path) -> bool:
    return path[:3] == ("probes", "readiness", "handler")


def _is_storage(path: Path) -> bool:
    return path[0] == "storage"


def _refuse_if_limited(section: ManifestMap, merged: RolePolicy, affects: Callable[[Path], bool], problem: str) -> None:
    for path in filter(affects, merged.rules):
        rule = merged.rules[path]
        limits: list[str] = [name for name in ("max", "options") if name in rule]
        limits += [name for name in ("canEdit", "canAdd") if is_set_to(rule, name, False)]
        if limits:
            field = dotted(*path).removesuffix(".instances")
            raise violation(section.path, problem.format(field), limits[0], rule[limits[0]].scope)


def _extra_specs(pod: RoleTemplate) -> Iterator[tuple[str, Manifest]]:
    """Partial specs, each with its path, for what `pod_spec` and `container_spec` do not cover."""
    template, spec = pod.template, pod.template.spec
    for port in (p for each in template.containers for p in each.list_of_maps("ports") if p.data.get("hostPort")):
        opened = {"name": "hostPort", "container": port.data.get("containerPort"), "external": port.data["hostPort"]}
        yield port.at("hostPort"), {"ports": [opened | {"serviceType": "NodePort"}]}
    if spec["resources"].data:
        flat = container_spec(pod, ManifestMap({"resources": spec["resources"].data}, spec.path))
        yield spec.at("resources"), {key: flat[key] for key in flat if key.startswith("compute.cpu")}
    for ephemeral in spec.list_of_maps("ephemeralContainers"):
        if variables := container_spec(pod, ephemeral).get("environmentVariables"):
            yield ephemeral.path, {"environmentVariables": variables}
    if spec.path == "spec.template.spec":
        for claim in pod.owner["spec"].list_of_maps("volumeClaimTemplates"):
            yield claim.path, {"storage.pvc": [volumes.claim_of_stateful_set(claim, template)]}
    if ".headGroupSpec." in spec.path:  # KubeRay adds a container to the head.
        for options in pod.owner.find(f"{spec.path.partition('.headGroupSpec')[0]}.{_RAY_AUTOSCALER}"):
            flat = container_spec(pod, options)
            checked = {*_EPHEMERAL_CONTAINER_FIELDS, *from_template.LISTS}
            yield options.path, {key: flat[key] for key in flat if key in checked}


def _check_spec(checker: TemplateCheck, flat: Manifest, where: str) -> None:
    effective = checker.policy_set.for_fields(checker.target, frozenset(flat))
    try:
        if effective.of(checker.role).rules:
            policies.apply(effective, nested(flat), role=checker.role)
    except policies.PolicyError as error:
        raise policies.PolicyError(f"{error} (in {where})") from None


def _check_ephemeral_mounts(ephemeral: ManifestMap, checker: TemplateCheck, merged: RolePolicy) -> None:
    """`readOnly` is set per mount, so an ephemeral container could otherwise write to a read-only volume."""
    mounts = [mount for each in checker.pod.template.containers for mount in each.list_of_maps("volumeMounts")]
    writable = {mount.text("name") for mount in mounts if not mount.data.get("readOnly")}
    guards = [("imposedAssets", scope) for scope in merged.imposed.values()]
    guards += [
        (name, by.scope) for path, rule in merged.rules.items() if path[0] == "storage" for name, by in rule.items()
    ]
    for mount in ephemeral.list_of_maps("volumeMounts"):
        if guards and not mount.data.get("readOnly") and mount.text("name") not in writable:
            raise violation(mount.path, "the pod does not write to this volume, so set readOnly", *guards[0])
