"""Checks that Muster's own pods exist and are ready."""

from muster.infra.kube import Client, Manifest
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.pods import Pod
from muster.tools.doctor.findings import Finding, failure, ok, warning
from muster.tools.text import some

_OURS = "app.kubernetes.io/name=muster"
_OWNERS = [
    Kind("apps/v1", name, f"{name.lower()}s", namespaced=True) for name in ("Deployment", "StatefulSet", "DaemonSet")
]
_EVENT = Kind("v1", "Event", "events", namespaced=True)
_NO_AGENT = "label the GPU nodes nvidia.com/gpu.present=true, or change the chart's services.node-agent.nodeSelector"


async def check(kube: Client, namespace: str) -> list[Finding]:
    live = list(filter(_is_live, await kube.list(Pod.KIND, namespace, labels=_OURS)))
    findings = []
    for owner in [each for kind in _OWNERS for each in await kube.list(kind, namespace, labels=_OURS)]:
        name, selector = owner["metadata"]["name"], owner["spec"]["selector"].get("matchLabels", {})
        wanted = owner["spec"].get("replicas", owner["status"].get("desiredNumberScheduled", 0))
        made = sum(selector.items() <= pod["metadata"]["labels"].items() for pod in live)
        if made < wanted:
            findings.append(await _missing(kube, namespace, name, f"{name} has {made} of its {wanted} pods"))
        elif not wanted and "replicas" not in owner["spec"]:
            findings.append(warning("pods", f"{name} runs on no node, so no GPU is measured or shared", _NO_AGENT))
    if unready := [f"{pod['metadata']['name']} ({why})" for pod in live if (why := _why_unready(pod))]:
        fix = f"see `kubectl -n {namespace} describe pod` and `logs`"
        findings.append(failure("pods", f"not ready: {some(unready)}", fix))
    return findings or [
        ok("pods", f"all {len(live)} are ready" if live else f"none in {namespace}, as in a sandbox or with Compose")
    ]


def _is_live(pod: Manifest) -> bool:
    """One that its node evicted stays listed long after it has been replaced."""
    return pod["status"].get("phase") not in ("Succeeded", "Failed") and "deletionTimestamp" not in pod["metadata"]


async def _missing(kube: Client, namespace: str, name: str, lack: str) -> Finding:
    """A Deployment's refusals are recorded on its ReplicaSets, whose names begin with its own."""
    events = await kube.list(_EVENT, namespace, fields="reason=FailedCreate")
    refusals = [each for each in events if f"{each['involvedObject']['name']}-".startswith(f"{name}-")]
    if not refusals:
        return failure("pods", lack, f"see `kubectl -n {namespace} get events`")
    cause = max(refusals, key=lambda each: each.get("lastTimestamp") or "").get("message", "")
    fix = "lift what refuses them"
    if "violates PodSecurity" in cause:
        fix = f"run `kubectl label --overwrite namespace {namespace} pod-security.kubernetes.io/enforce=privileged`"
    return failure("pods", f"{lack}: {cause}", fix)


def _why_unready(pod: Manifest) -> str:
    status = pod["status"]
    conditions = {each["type"]: each for each in status.get("conditions", ())}
    if conditions.get("Ready", {}).get("status") == "True":
        return ""
    waiting = [each["state"].get("waiting", {}).get("reason") for each in status.get("containerStatuses", ())]
    unplaced = conditions.get("PodScheduled", {}).get("message")
    return str(next(filter(None, [*waiting, unplaced]), status.get("phase", "Pending")))
