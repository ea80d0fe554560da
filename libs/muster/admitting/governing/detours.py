"""Ways to what a policy limits that a manifest has and the API lacks."""

from muster import policies
from muster.accounting.devices import CLASS_RESOURCE_PREFIX
from muster.admitting import gpus, nvlink
from muster.admitting.fields import Manifest, Section
from muster.admitting.governing import seeing
from muster.admitting.governing.paths import nested
from muster.admitting.governing.verdicts import Verdict
from muster.policies.implied import is_of_gpus
from muster.policies.precedence import Merged
from muster.policies.rules import refusal, says

_OF_DEBUGGERS = frozenset(field for field in seeing.IN_CONTAINER if field == "image" or field.startswith("security."))


def judge(verdict: Verdict, before: Section, *, believed: bool) -> None:
    """Only what is new since the pod spec `before`. A maker that is `believed` copies Muster's claim from an owner."""
    spec, merged = verdict.part.template.spec, verdict.rulebook.whole(verdict.subject).of(verdict.role)
    has_domain = believed and bool(gpus.requests_of(verdict.part.template))
    for claim in _added(spec.items("resourceClaims"), before.items("resourceClaims")):
        if not (has_domain and claim.text("name") == nvlink.CLAIM):
            _judge_claim(claim, merged)
    for asked in _added(_class_requests(spec), _class_requests(before)):
        _judge_claim(asked, merged)
    for port in _added(_host_ports(spec), _host_ports(before)):
        opened = {"name": "hostPort", "container": port.data.get("containerPort"), "external": port.data["hostPort"]}
        _judge_as(verdict, {"ports": [opened | {"serviceType": "NodePort"}]}, port.at("hostPort"))
    if spec["resources"].data != before["resources"].data:
        view = seeing.container_view(verdict.part, Section({"resources": spec["resources"].data}, spec.path))
        _judge_as(verdict, {key: view[key] for key in view if key.startswith("compute.cpu")}, spec.at("resources"))
    for debugger in spec.items("ephemeralContainers")[len(before.items("ephemeralContainers")) :]:
        _judge_mounts(debugger, verdict, merged)
        verdict.reach_for(debugger, _OF_DEBUGGERS)


def _added(now: list[Section], before: list[Section]) -> list[Section]:
    known = [each.data for each in before]
    return [each for each in now if each.data not in known]


def _class_requests(spec: Section) -> list[Section]:
    """The resources that name a DeviceClass, from which the binder makes a claim."""
    containers = spec.items("containers") + spec.items("initContainers")
    amounts = (each["resources"][side] for each in containers for side in ("limits", "requests"))
    return [each for each in amounts if any(name.startswith(CLASS_RESOURCE_PREFIX) for name in each.data)]


def _host_ports(spec: Section) -> list[Section]:
    containers = spec.items("containers") + spec.items("initContainers")
    return [port for each in containers for port in each.items("ports") if port.data.get("hostPort")]


def _judge_as(verdict: Verdict, view: Manifest, where: str) -> None:
    try:
        effective = verdict.rulebook.about(verdict.subject, frozenset(view))
        policies.apply(effective, nested(view), role=verdict.role)
    except policies.PolicyError as error:
        raise policies.PolicyError(f"{error} (in {where})") from None


def _judge_claim(claim: Section, merged: Merged) -> None:
    """What a claim asks for is in another object, which can be replaced once the workload is admitted."""
    for path, rule in merged.rules.items():
        limits = [name for name in ("max", "options") if name in rule] + ["canEdit"] * says(rule, "canEdit", False)
        if limits and is_of_gpus(path):
            problem = f"a claim could get round the limit on {'.'.join(path)}; ask for nvidia.com/gpu instead"
            raise refusal(claim.path, problem, limits[0], rule[limits[0]].scope)


def _judge_mounts(debugger: Section, verdict: Verdict, merged: Merged) -> None:
    """Whether a volume is read-only is said by each mount, and a debugger brings its own."""
    mounts = [mount for each in verdict.part.template.containers for mount in each.items("volumeMounts")]
    writable = {mount.text("name") for mount in mounts if not mount.data.get("readOnly")}
    guards = [("imposedAssets", scope) for scope in merged.imposed.values()]
    guards += [
        (name, by.scope) for path, rule in merged.rules.items() if path[0] == "storage" for name, by in rule.items()
    ]
    for mount in debugger.items("volumeMounts"):
        if guards and not mount.data.get("readOnly") and mount.text("name") not in writable:
            raise refusal(mount.path, "the pod does not write to this volume, so set readOnly", *guards[0])
