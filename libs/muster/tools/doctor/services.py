"""Checks that each service has a leader, and that it reaches NATS and PostgreSQL, as its Lease says."""

import asyncio
from contextlib import suppress

import msgspec

from muster.infra.kube import Client, suppress_status
from muster.infra.kube.election import LEASE
from muster.proto.health import ANNOTATION, ELECTED, Health
from muster.tools.doctor.agents import refusals
from muster.tools.doctor.findings import Finding, failure, ok, warning
from muster.tools.text import some

_POLL_SECONDS = 0.25
_SERVERS = {
    "NATS": ("bus", "check that NATS runs with JetStream, and the address, password and CA that Muster is given"),
    "PostgreSQL": (
        "database",
        "check that PostgreSQL runs, and its address, password and CA. Scheduling goes on meanwhile",
    ),
}


async def leaders(kube: Client, namespace: str) -> list[Finding]:
    healths = await asyncio.gather(*(_health(kube, f"{namespace}/muster-{name}") for name in ELECTED))
    leading = {name: health for name, health in zip(ELECTED, healths, strict=True) if health}
    findings = []
    for name in ELECTED:
        logs = f"see `kubectl -n {namespace} logs deployment/muster-{name}`"
        if name not in leading:
            grade = warning if name in ("recorder", "notifier") else failure  # They run only with a database.
            fix = f"{logs}. It waits for NATS before it leads; if the log says 401, delete its pods for a new token"
            findings.append(grade("leaders", f"{name} has no leader that renews its Lease", fix))
        elif problems := leading[name].problems:
            findings.append(failure("leaders", f"{name} is not ready: {some(problems)}", logs))
    findings = findings or [ok("leaders", f"all {len(ELECTED)} renew their Leases and are ready")]
    refused = leading["scheduler"].refused_reports if "scheduler" in leading else {}
    return findings + [_reach(server, leading) for server in _SERVERS] + await refusals(kube, refused)


def _reach(server: str, leading: dict[str, Health]) -> Finding:
    check, fix = _SERVERS[server]
    said = {name: health.reaches[server] for name, health in leading.items() if server in health.reaches}
    if cut_off := [name for name, problem in said.items() if problem]:
        return failure(check, f"{some(cut_off)}: {said[cut_off[0]]}", fix)
    return ok(check, f"{server} is reached") if said else warning(check, f"no leader uses {server}", fix)


async def _health(kube: Client, key: str) -> Health | None:
    """A leader's health, or None if its Lease is not renewed. It waits for a renewal, so no clocks need agree."""
    with suppress_status(404), suppress(TimeoutError):
        first = (await kube.get(LEASE, key))["spec"]
        async with asyncio.timeout(min(first.get("leaseDurationSeconds", 15), 60) * 2 / 3):
            while (lease := await kube.get(LEASE, key))["spec"] == first or not lease["spec"].get("holderIdentity"):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
            try:
                return msgspec.json.decode(lease["metadata"].get("annotations", {}).get(ANNOTATION, "{}"), type=Health)
            except msgspec.DecodeError as error:
                return Health(problems=(f"its Lease's {ANNOTATION} cannot be read: {error}",))
    return None
