"""Routes for subscriptions, which say which events in which scope go to which channels."""

from uuid import UUID

import msgspec

from muster.api.cluster.org_units import OrgUnits
from muster.api.identity.grants import GRANTS, grants_of
from muster.api.notifications.channels import LOCK, check_count_limit
from muster.api.web import ROUTES, Call, Caller, Named, On, ProblemError, Right
from muster.api.web.access import Target
from muster.api.web.decoding import uuid_or_none
from muster.infra.database.connection import Connection, Record
from muster.infra.notifications import Channel
from muster.proto.api.notifications import (
    SUBSCRIPTIONS_PATH,
    TYPES_PATH,
    ChannelConfig,
    EventChoice,
    NotificationType,
    SubscriptionBody,
    SubscriptionRequest,
    SubscriptionScope,
)
from muster.proto.events import HEADLINES, KINDS, kinds_matching

MAX_OWN_SUBSCRIPTIONS = 50
MAX_SUBSCRIPTIONS = 10_000


_KIND = "subscriptions"
_ONE = f"{SUBSCRIPTIONS_PATH}/{{subscriptionId}}"
_READ = Right("workloads", "read")
_SCOPES: dict[str, list[SubscriptionScope]] = {
    "workload": ["mine", "project", "department", "cluster"],
    "quota": ["project", "department", "cluster"],
    "queue": ["project", "department", "cluster"],
    "gpu": ["cluster"],
    "node": ["cluster"],
}
_SELECT = f"""
SELECT s.*, s.owner_id::text AS owner, a.name, a.type, a.enabled, {GRANTS} AS grants, ARRAY(
    SELECT c.name FROM subscribed_channels JOIN notification_channels c ON c.id = channel_id
    WHERE subscription_id = s.id ORDER BY c.name
) AS channels
FROM subscriptions s JOIN accounts a ON a.id = s.owner_id WHERE s.cluster_id = $1
"""
_STORE = """
INSERT INTO subscriptions (id, cluster_id, owner_id, kinds, scope_type, scope_id)
VALUES (coalesce($1, gen_random_uuid()), $2, $3, $4, $5, $6)
ON CONFLICT (id) DO UPDATE SET kinds = $4, scope_type = $5, scope_id = $6 RETURNING id
"""
_USABLE = """
SELECT id, name, type, config FROM notification_channels
WHERE cluster_id = $1 AND name = ANY($2) AND (owner_id IS NULL OR owner_id = $3)
"""


@ROUTES.get(TYPES_PATH, Right(_KIND, "read"), on=On.ANYWHERE)
async def list_types() -> list[NotificationType]:
    """List the types of event, and the scopes that each occurs in."""
    return [
        NotificationType(
            category=category, type=what, description=HEADLINES[kind].format("NAME"), scope_types=_SCOPES[category]
        )
        for kind in KINDS
        for category, what in [kind.split(".")]
    ]


@ROUTES.get(SUBSCRIPTIONS_PATH, Right(_KIND, "read"), on=On.ANYWHERE)
async def list_subscriptions(call: Call) -> list[SubscriptionBody]:
    """List the caller's subscriptions. An administrator sees all."""
    statement = f"{_SELECT} AND (s.owner_id = $2 OR $3) ORDER BY s.created_at"
    rows = await call.api.database.fetch(statement, call.cluster.id, call.caller.account_id, call.by_administrator)
    return [_body(call.cluster.org_units, row) for row in rows]


@ROUTES.post(SUBSCRIPTIONS_PATH, Right(_KIND, "create"), on=On.ANYWHERE, status=201)
async def create_subscription(call: Call, body: SubscriptionRequest) -> SubscriptionBody:
    """Subscribe to events that the caller may read."""
    return await _store(call, body, None)


@ROUTES.put(_ONE, Right(_KIND, "update"), on=On.ANYWHERE)
async def replace_subscription(call: Call, body: SubscriptionRequest) -> SubscriptionBody:
    """Replace one of the caller's own subscriptions."""
    return await _store(call, body, await _in_path(call, any_owner=False))


@ROUTES.delete(_ONE, Right(_KIND, "delete"), on=On.ANYWHERE, status=204)
async def delete_subscription(call: Call) -> None:
    """Delete a subscription. What it has queued is still sent."""
    key = await _in_path(call, any_owner=call.by_administrator)
    await call.api.database.fetch("DELETE FROM subscriptions WHERE id = $1", key)


async def _in_path(call: Call, *, any_owner: bool) -> UUID:
    text, org_units = call.path["subscriptionId"], call.cluster.org_units
    key = uuid_or_none(text)
    if not key or not (rows := await call.api.database.fetch(f"{_SELECT} AND s.id = $2", org_units.cluster_id, key)):
        raise ProblemError(404, f"there is no subscription with id {text[:64]!r}")
    call.about = _audit_target(org_units, rows[0])
    if not any_owner and rows[0]["owner"] != call.caller.account_id:
        raise call.forbidden("change another's subscription")
    return key


async def _store(call: Call, body: SubscriptionRequest, key: UUID | None) -> SubscriptionBody:
    org_units, owner = call.cluster.org_units, call.caller.account_id
    scope_id = body.scope_id if body.scope_type in ("project", "department") else ""
    if body.scope_id != scope_id and (body.scope_type, body.scope_id) != ("cluster", org_units.cluster_id):
        raise ProblemError(400, "scopeId: it goes with a scopeType of project or department")
    if not (scope := _find_scope(org_units, body.scope_type, scope_id)):
        raise ProblemError(404, f"scopeId: there is no {body.scope_type} with id {scope_id[:64]!r}")
    if not _may_subscribe(call.caller, body.scope_type, scope):
        raise call.forbidden(f"read the workloads of that {body.scope_type}")
    kinds = _kinds(body)
    async with call.api.locked_transaction(LOCK) as connection:
        if not key:
            await check_count_limit(connection, "subscriptions", owner, MAX_OWN_SUBSCRIPTIONS, MAX_SUBSCRIPTIONS)
        channels = await _channel_ids(call, connection, body.channels)
        key = await connection.fetchval(_STORE, key, org_units.cluster_id, owner, kinds, body.scope_type, scope_id)
        await connection.execute("DELETE FROM subscribed_channels WHERE subscription_id = $1", key)
        await connection.execute("INSERT INTO subscribed_channels SELECT $1, unnest($2::integer[])", key, channels)
        [row] = await connection.fetch(f"{_SELECT} AND s.id = $2", org_units.cluster_id, key)
    call.about = _audit_target(org_units, row)
    return _body(org_units, row)


def _kinds(body: SubscriptionRequest) -> list[str]:
    chosen: set[str] = set()
    for choice in body.events:
        for pattern in [f"{choice.category}.{what}".lower() for what in choice.types] or [choice.category.lower()]:
            try:
                matching = kinds_matching(pattern)
            except ValueError as error:
                raise ProblemError(400, f"events: {error}") from None
            if not (possible := [kind for kind in matching if body.scope_type in _SCOPES[kind.split(".")[0]]]):
                scopes = " or ".join(_SCOPES[matching[0].split(".")[0]])
                raise ProblemError(400, f"events: {pattern} needs a scopeType of {scopes}, not {body.scope_type}")
            chosen.update(possible)
    return [kind for kind in KINDS if kind in chosen]


async def _channel_ids(call: Call, connection: Connection, names: list[str]) -> list[int]:
    rows = await connection.fetch(_USABLE, call.cluster.id, names, call.caller.account_id)
    usable = {row["name"]: row for row in rows}
    for name in names:
        if not (row := usable.get(name)):
            raise ProblemError(404, f"channels: {name!r} is neither a channel of yours nor a shared one")
        channel = Channel(row["type"], msgspec.json.decode(row["config"], type=ChannelConfig))
        if not channel.recipients(call.caller.name):
            problem = f"{name} writes only to subscribers, and {call.caller.name} is not an e-mail address"
            raise ProblemError(400, f"channels: {problem}")
    return [row["id"] for row in usable.values()]


def _find_scope(org_units: OrgUnits, scope_type: str, scope_id: str) -> Target | None:
    if scope_type in ("mine", "cluster"):
        return Named("", "", org_units.cluster_scope)
    return org_units.find(scope_type, scope_id)


def _may_subscribe(caller: Caller, scope_type: str, scope: Target) -> bool:
    return bool(caller.scopes(_READ)) if scope_type == "mine" else caller.may(_READ, scope.scope)


def _audit_target(org_units: OrgUnits, row: Record) -> Named:
    scope = _find_scope(org_units, row["scope_type"], row["scope_id"])
    name = f"{row['name']} to {', '.join(row['channels'])}"
    return Named(str(row["id"]), name, scope.scope if scope else org_units.cluster_scope)


def _body(org_units: OrgUnits, row: Record) -> SubscriptionBody:
    events: dict[str, list[str]] = {}
    for category, what in (kind.split(".") for kind in row["kinds"]):
        events.setdefault(category, []).append(what)
    scope = _find_scope(org_units, row["scope_type"], row["scope_id"])
    owner = Caller(row["name"], row["type"], grants_of(org_units, row["grants"]))
    return SubscriptionBody(
        id=str(row["id"]),
        events=[EventChoice(category=category, types=types) for category, types in events.items()],
        channels=row["channels"],
        scope_type=row["scope_type"],
        scope_id=row["scope_id"],
        scope_name=scope.name if scope else "(deleted)",
        active=bool(row["enabled"] and scope and _may_subscribe(owner, row["scope_type"], scope)),
        created_by=row["name"],
        created_at=row["created_at"],
    )
