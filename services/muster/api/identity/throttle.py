"""Limits and audits sign-in attempts, by address and by user. All replicas share the counters, in PostgreSQL.

Anyone can make an attempt, so only a bounded number of failures is recorded.
"""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from muster.api.identity.credentials import digest
from muster.api.web import Api, Call, ProblemError, audit_log
from muster.api.web.limits import Limiter

_COUNT = """
INSERT INTO sign_in_counts AS c VALUES ($1, 1, now() + make_interval(secs => $2))
ON CONFLICT (key) DO UPDATE SET
    count = CASE WHEN c.expires_at > now() THEN c.count + 1 ELSE 1 END,
    expires_at = CASE WHEN c.expires_at > now() THEN c.expires_at ELSE excluded.expires_at END
RETURNING count, extract(epoch FROM expires_at - now())::float8
"""
_IS_KNOWN_ADDRESS = "SELECT FROM sign_in_counts WHERE key = $1 AND expires_at > now()"
_REMEMBER_ADDRESS = """
INSERT INTO sign_in_counts VALUES ($1, 1, now() + make_interval(days => $2))
ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at
"""
KNOWN_ADDRESS_DAYS = 30
THROTTLED_GUESSES = 3
"""How many tries at each user's password an address gets while it is over its limit. It is enough for typos."""


class WindowCount(NamedTuple):
    value: int
    seconds_left: float


async def increment(api: Api, key: str) -> WindowCount:
    """Adds one to a counter. Its window starts at the first increment, and later ones do not extend it."""
    rows = await api.database.fetch(_COUNT, digest(key), api.settings.sign_in_window_seconds)
    return WindowCount(*rows[0])


async def count_source_failure(call: Call, method: str) -> float:
    """Count a failure. Returns for how many seconds the address is over its limit, or 0.

    That alone refuses no right credential, since everyone behind a proxy or a NAT may have the same address.
    """
    count, seconds_left = await increment(call.api, f"{method} from {call.source_key}")
    return seconds_left if count > call.api.settings.sign_in_failures_per_source else 0


async def undo_source_failure(call: Call, method: str) -> None:
    await call.api.database.fetch(
        "UPDATE sign_in_counts SET count = greatest(count - 1, 0) WHERE key = $1",
        digest(f"{method} from {call.source_key}"),
    )


async def count_user_failure(call: Call, name: str, credential: str | None, *, throttled: bool) -> str:
    """Counts a failure for a name, even an unknown one. Returns the counter's key, which a new password changes.

    So that strangers cannot lock the user out, each address that they have signed in from has a count of its own.
    The other addresses that are `throttled`, for being over their limit, share one.
    """
    known = await call.api.database.fetch(_IS_KNOWN_ADDRESS, digest(_known_address_key(call, name)))
    where = call.source_key if known else "throttled" if throttled else "anywhere"
    key, limit = f"user {credential} {where} {name}", call.api.settings.sign_in_failures_per_account
    count, seconds_left = await increment(call.api, key)
    if count > (min(limit, THROTTLED_GUESSES) if throttled else limit):
        wait = math.ceil(seconds_left)
        raise too_many(f"too many failed sign-ins as this user; try again in {wait} s", wait)
    return key


async def clear_user_failures(call: Call, name: str, key: str) -> None:
    await call.api.database.fetch("DELETE FROM sign_in_counts WHERE key = $1", digest(key))
    await call.api.database.fetch(_REMEMBER_ADDRESS, digest(_known_address_key(call, name)), KNOWN_ADDRESS_DAYS)


def _known_address_key(call: Call, name: str) -> str:
    return f"familiar {call.source_key} {name}"


def throttled_failure(cause: str, seconds_left: float) -> ProblemError:
    """The answer to a failure from an address that is over its limit."""
    return too_many(f"{cause} (too many sign-ins from this address have failed)", seconds_left)


def too_many(message: str, seconds_left: float) -> ProblemError:
    return ProblemError(429, message, {"Retry-After": str(math.ceil(seconds_left))})


@asynccontextmanager
async def sign_in_attempt(call: Call, limiter: Limiter, method: str) -> AsyncIterator[None]:
    """The block sets `call.caller` to the claimed identity. A token is sent only after its audit entry is written."""
    async with limiter.slot(call.source_key):
        try:
            yield
        except ProblemError as problem:
            await _audit_failure(call, method, problem)
            raise
        await audit_log.add(call, "sign-in", "sessions", method, 200)


async def _audit_failure(call: Call, method: str, problem: ProblemError) -> None:
    message = problem.message
    if problem.status == 429:
        if (await increment(call.api, f"throttled {call.source_key} {method}")).value > 1:
            return
        message += " (repeats from this address are not listed)"
    left = call.api.settings.sign_in_failures_audited - (await increment(call.api, "audited")).value
    if left == 0:
        message += " (so many sign-ins are failing that no more are listed in this window)"
    if left >= 0:
        await audit_log.add(call, "sign-in", "sessions", method, problem.status, message)
