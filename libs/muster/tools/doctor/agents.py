"""Checks that each node-agent can report only for its own node, and that its reports are accepted."""

from collections import defaultdict

from muster.infra.kube import Client
from muster.proto.agent_keys import AgentKey
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.labels import AGENT_KEYS_NAMESPACE
from muster.tools.doctor.findings import UPGRADE, Finding, failure, ok, warning
from muster.tools.text import some

_POLICY = "muster-node-agent"
_POLICY_KINDS = (
    Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies"),
    Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"),
)
_AGENTS = "app.kubernetes.io/name=muster,app.kubernetes.io/component=node-agent"
_FORGED = "someone else writes to the bus in their name: look for the sender, and change the node-agent's NATS password"
_FIXES = {
    "unreadable": f"finish upgrading their agents. If that is done, {_FORGED}",
    "unknown-key": f"if their agents have just restarted, try again in two minutes. Otherwise {_FORGED}",
    "stale": "set their clocks, which are over five minutes from the scheduler's, or restart their hung agents",
}


async def check(kube: Client, namespace: str) -> list[Finding]:
    findings = []
    running = await kube.list(Pod, namespace, labels=_AGENTS, fields="status.phase=Running")
    for kind in _POLICY_KINDS if running else ():
        if not await kube.list(kind, fields=f"metadata.name={_POLICY}"):
            message = f"the {kind.name} {_POLICY} is missing, so one node's agent can speak for another"
            findings.append(failure("agents", message, UPGRADE))
    keyed = {key.metadata.name for key in await kube.list(AgentKey, AGENT_KEYS_NAMESPACE)}
    if silent := sorted({pod.spec.node_name for pod in running} - keyed):
        message = f"the agents of {some(silent)} have published no key, so their GPU reports do not count"
        findings.append(failure("agents", message, f"see `kubectl -n {namespace} logs` of those agents"))
    return findings or [ok("agents", f"{len(keyed)} nodes have a key for their GPU reports")]


async def refusals(kube: Client, causes: dict[str, str]) -> list[Finding]:
    """Findings for the refused GPU reports that the scheduler lists on its Lease. Deleted nodes are left out."""
    nodes = defaultdict(list)
    for node, cause in sorted(causes.items()):
        if await kube.list(Node, fields=f"metadata.name={node}"):
            nodes[cause].append(node)
    return [
        warning("agents", f"GPU reports for {some(names)} are refused as {cause}", _FIXES.get(cause, _FORGED))
        for cause, names in nodes.items()
    ]
