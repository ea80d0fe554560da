"""Installs the parts of the Helm chart that need no kubelet, so that the sandbox tests the chart's own rules."""

import json
import subprocess
from pathlib import Path
from typing import Any

import yaml

from muster.sandbox import SandboxError, programs
from muster.sandbox.control_plane import NAMESPACE, ControlPlane

# A wheel carries the chart inside this package. In a checkout it is at the top.
_PACKAGED = Path(__file__).with_name("charts") / "muster"
CHART = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[3] / "charts" / "muster"

KINDS_FILE = "extra-workload-kinds.json"
SIMULATED_AGENT = "muster-simulated-agent"
"""The account of the one process that serves every simulated node. The chart holds its own agents to one node each."""

_RBAC = {"ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}
_LIMITS = {"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"}
_WITHOUT_KUBELET = {"Namespace", "PriorityClass", *_RBAC, *_LIMITS}


def extra_kinds(root: Path) -> str:
    """The `extraWorkloadKinds` of the sandbox in `root`, as JSON."""
    return (root / KINDS_FILE).read_text() if (root / KINDS_FILE).exists() else "[]"


def render(*values: str, kinds: str = "[]") -> list[dict[str, Any]]:
    """The chart's objects, given `name=value` settings and `extraWorkloadKinds` as JSON."""
    command: list[str | Path] = [programs.find("helm"), "template", "muster", CHART, "--namespace", NAMESPACE]
    command += [f"--set-json=extraWorkloadKinds={kinds}", *(f"--set={value}" for value in values)]
    result = subprocess.run(command, env={"KUBECONFIG": "/dev/null"}, capture_output=True, text=True, check=False)
    if result.returncode:
        cause = " ".join(result.stderr.partition("\n\n")[0].split())
        raise SandboxError(f"helm cannot render {CHART}: {cause}")
    return [manifest for manifest in yaml.load_all(result.stdout, yaml.CSafeLoader) if manifest]


def install_definitions(control_plane: ControlPlane) -> None:
    """Create Muster's namespace and CRDs, and wait until the CRDs are served."""
    namespace = json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    definitions = [path.read_text() for path in sorted(CHART.glob("definitions/*.yaml"))]
    control_plane.apply("\n---\n".join(["", namespace, *definitions]))
    control_plane.kubectl("wait", "--for=condition=Established", "--timeout=60s", "-f", CHART / "definitions")


def install_permissions(control_plane: ControlPlane, kinds: str = "[]") -> None:
    """Create the chart's namespaces, PriorityClasses, ServiceAccounts and their rights."""
    manifests = render("existingSecret=unused", kinds=kinds)
    manifests += _simulated_agent(manifests)
    control_plane.apply(yaml.safe_dump_all(manifest for manifest in manifests if manifest["kind"] in _WITHOUT_KUBELET))


def _simulated_agent(manifests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """An account with the node-agent's roles. It also reads claims, of which a real agent hears from its kubelet."""
    rbac, named = "rbac.authorization.k8s.io", {"name": SIMULATED_AGENT}
    account = {"kind": "ServiceAccount", "namespace": NAMESPACE, **named}
    claims = {"apiGroups": ["resource.k8s.io"], "resources": ["resourceclaims"], "verbs": ["list", "watch"]}
    bindings = [each for each in manifests if account | {"name": "muster-node-agent"} in each.get("subjects", ())]
    own_role = {"apiGroup": rbac, "kind": "ClusterRole", **named}
    bindings.append({"apiVersion": f"{rbac}/v1", "kind": "ClusterRoleBinding", "metadata": named, "roleRef": own_role})
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": NAMESPACE, **named}},
        {"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "metadata": named, "rules": [claims]},
        *(
            each
            | {"metadata": each["metadata"] | {"name": f"sandbox-{each['roleRef']['name']}"}, "subjects": [account]}
            for each in bindings
        ),
    ]


def install_webhook(control_plane: ControlPlane) -> None:
    """Create the webhook configuration and the Secret. They have no effect until admission fills them in."""
    kinds = ("MutatingWebhookConfiguration", "Secret")
    manifests = render("existingSecret=unused", "api.adminSecret=unused", "notifications.keySecret=unused")
    control_plane.apply(yaml.safe_dump_all(each for each in manifests if each["kind"] in kinds))
