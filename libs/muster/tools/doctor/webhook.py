"""Checks that the admission webhook is registered, trusted and answering."""

import base64
from datetime import UTC, datetime

from cryptography import x509

from muster.infra.kube import ApiError, Client, suppress_status
from muster.infra.kube.client import collection_path
from muster.proto.k8s.meta import Kind
from muster.proto.resources import Project
from muster.tools.doctor.findings import UPGRADE, Finding, failure, ok

_CONFIGURATION = Kind(
    "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"
)
_NAME = "muster-admission"


async def check(kube: Client, namespace: str) -> list[Finding]:
    logs = f"see `kubectl -n {namespace} logs deployment/{_NAME}`"
    stored = None
    with suppress_status(404):
        stored = await kube.get(_CONFIGURATION, _NAME)
    if not stored:
        return [failure("webhook", f"there is no {_CONFIGURATION.name} {_NAME}", UPGRADE)]
    if not (hooks := stored.get("webhooks")):
        return [failure("webhook", "admission has not registered it, so no policy is enforced", logs)]
    expires = _expiry(hooks[0]["clientConfig"].get("caBundle", ""))
    if not expires or expires < datetime.now(UTC):
        fix = f"admission renews it by itself while it runs; {logs}"
        return [failure("webhook", "it has no valid certificate", fix)]
    if fault := await _probe(kube):
        return [failure("webhook", fault, f"{logs}, and check that the API server can reach its pods on port 8443")]
    return [ok("webhook", f"it answers, and its certificate lasts until {expires:%Y-%m-%d}")]


def _expiry(bundle: str) -> datetime | None:
    try:
        return max(each.not_valid_after_utc for each in x509.load_pem_x509_certificates(base64.b64decode(bundle)))
    except ValueError:
        return None


async def _probe(kube: Client) -> str:
    """A dry run of a Project that only the webhook refuses."""
    project = {"apiVersion": "run.ai/v1", "kind": "Project", "metadata": {"name": "kube-system"}, "spec": {}}
    try:
        await kube.request("POST", collection_path(Project), {"dryRun": "All"}, project)
    except ApiError as error:
        if "denied the request" in error.message:
            return ""
        if "webhook" not in error.message:
            raise
        return error.message
    return "the API server does not call it"
