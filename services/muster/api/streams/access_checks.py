"""Repeats a stream's access check while it is open, so that a revoked session or role ends it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from muster.api.cluster import Cluster
from muster.api.history.lookup import Workload, find_workload
from muster.api.identity.sessions import caller_of_session
from muster.api.settings import ApiSettings
from muster.api.web import Api, Caller, ProblemError, Right
from muster.infra.database import StoreError
from muster.infra.kube import ApiError

UNCHECKED_SECONDS = 60
"""How long a stream stays open while PostgreSQL or Kubernetes is down and its access cannot be checked."""


async def current_caller(api: Api, cluster: Cluster, session: str) -> Caller:
    """The caller with their current rights. It is looked up by session, since that outlasts a renewed token."""
    await cluster.org_units.refresh()
    if not (caller := await caller_of_session(api, session)):
        raise ProblemError(401, "the session has ended or been revoked; sign in again")
    return caller


async def recheck(
    api: Api, cluster: Cluster, session: str, right: Right | None, workload_id: str
) -> tuple[Caller, Workload]:
    """Repeats the check that `dispatch` made at the start."""
    caller = await current_caller(api, cluster, session)
    workload = await find_workload(cluster, workload_id)
    if not right or not caller.may(right, workload.scope):
        raise ProblemError(403, f"{caller.name} may no longer {right} there")
    return caller, workload


async def keep_checking(settings: ApiSettings, check: Callable[[], Awaitable[object]]) -> None:
    """Calls `check` at intervals until it raises."""
    passed_at = time.monotonic()
    while True:
        await asyncio.sleep(settings.stream_check_seconds)
        try:
            await check()
            passed_at = time.monotonic()
        except (StoreError, ApiError):
            if time.monotonic() - passed_at > UNCHECKED_SECONDS:
                raise
