"""`muster doctor`: read-only checks of a live installation, through Kubernetes alone."""

import asyncio
from collections.abc import Awaitable, Callable

from muster.infra.kube import ApiError, Client, suppress_status
from muster.proto.k8s.meta import Namespace
from muster.tools.doctor import agents, capacity, installation, pods, services, webhook
from muster.tools.doctor.findings import Finding, failure, warning

__all__ = ["Finding", "examine"]

_CHECKS: dict[str, Callable[[Client, str], Awaitable[list[Finding]]]] = {
    "CRDs": installation.definitions,
    "permissions": installation.permissions,
    "pods": pods.check,
    "leaders": services.leaders,
    "agents": agents.check,
    "webhook": webhook.check,
    "GPU labels": capacity.labels,
    "quotas": capacity.quotas,
}


async def examine(kube: Client, namespace: str) -> list[Finding]:
    """Raises `ApiError` if Kubernetes cannot be reached at all."""

    async def run(name: str) -> list[Finding]:
        try:
            return await _CHECKS[name](kube, namespace)
        except ApiError as error:
            if error.status in (0, 401):
                raise
            way_out = "run this as a cluster administrator" if error.status == 403 else "mend the others, and try again"
            return [warning(name, f"not checked: {error}", way_out)]

    with suppress_status(403):
        if not await kube.list(Namespace, fields=f"metadata.name={namespace}"):
            return [failure("namespace", f"there is no namespace {namespace!r}", "name Muster's with --namespace")]
    return [finding for found in await asyncio.gather(*map(run, _CHECKS)) for finding in found]
