"""Routes for notification channels. A channel is its creator's own, unless an administrator shares it with everyone."""

import asyncio
from contextlib import suppress

import msgspec

from muster.api.web import ROUTES, Call, Named, On, ProblemError, Right
from muster.infra.database.connection import Connection, Record
from muster.infra.notifications import (
    Channel,
    ChannelSender,
    NotifySettings,
    RefusedError,
    SecretCipher,
    checked,
)
from muster.proto.api.notifications import CHANNELS_PATH, ChannelBody, ChannelChange, ChannelConfig, ChannelCreation

MAX_OWN_CHANNELS = 20
MAX_CHANNELS = 2000
LOOKUP_SECONDS = 2

LOCK = b"notify"
"""Held by every change to channels or subscriptions, so that a count is still true when the row is added."""
KIND = "notification-channels"
CHANNEL_PATH = f"{CHANNELS_PATH}/{{channelName}}"

_COUNT = "(SELECT count(*) FROM notification_deliveries WHERE channel_id = c.id AND state = '{0}') AS {0}"
_COLUMNS = f"c.*, c.owner_id::text AS owner, {_COUNT.format('waiting')}, {_COUNT.format('failed')}"
_SELECT = f"SELECT {_COLUMNS} FROM notification_channels c WHERE cluster_id = $1"
_CREATE = f"""
INSERT INTO notification_channels AS c (cluster_id, name, type, owner_id, created_by, config, sealed, host)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING RETURNING {_COLUMNS}
"""
_UPDATE = f"""
UPDATE notification_channels c SET config = $3, sealed = $4, host = $5, updated_at = now()
WHERE id = $1 AND updated_at = $2 RETURNING {_COLUMNS}
"""
_DROP_UNUSED_SUBSCRIPTIONS = (
    "DELETE FROM subscriptions WHERE id NOT IN (SELECT subscription_id FROM subscribed_channels)"
)
RESET_BACKOFF = (
    "UPDATE notification_destinations SET not_before = now(), failures = 0 WHERE channel_id = $1 AND failures > 0"
)


@ROUTES.get(CHANNELS_PATH, Right(KIND, "read"), on=On.ANYWHERE)
async def list_channels(call: Call) -> list[ChannelBody]:
    """List the caller's own channels and the shared ones. An administrator sees all."""
    statement = f"{_SELECT} AND (owner_id IS NULL OR owner_id = $2 OR $3) ORDER BY name"
    rows = await call.api.database.fetch(statement, call.cluster.id, call.caller.account_id, call.by_administrator)
    return [_body(row) for row in rows]


@ROUTES.get(CHANNEL_PATH, Right(KIND, "read"), on=On.ANYWHERE)
async def get_channel(call: Call) -> ChannelBody:
    """Show a channel, without its secrets."""
    return _body(await channel_in_path(call, or_shared=True))


@ROUTES.post(CHANNELS_PATH, Right(KIND, "create"), on=On.ANYWHERE, status=201)
async def create_channel(call: Call, body: ChannelCreation) -> ChannelBody:
    """Create a channel. A signing secret that is made for it is shown only now."""
    name = body.name or body.type
    call.about = Named(name, name, call.cluster.scope)
    if body.shared and not call.by_administrator:
        raise call.forbidden("share a channel with everyone")
    if name != name.strip():
        raise ProblemError(400, "name: it ends in a line break")
    channel, owner = checked(body.type, body.config), None if body.shared else call.caller.account_id
    stored = await _stored_columns(call, channel)
    async with call.api.locked_transaction(LOCK) as connection:
        await check_count_limit(connection, "notification_channels", owner, MAX_OWN_CHANNELS, MAX_CHANNELS)
        row = await connection.fetchrow(_CREATE, call.cluster.id, name, body.type, owner, call.caller.name, *stored)
    if not row:
        raise ProblemError(409, f"name: there is a channel {name} already, perhaps another's; choose another name")
    return _body(row, None if body.config.signing_secret else channel.config.signing_secret)


@ROUTES.put(CHANNEL_PATH, Right(KIND, "update"), on=On.ANYWHERE)
async def replace_channel(call: Call, body: ChannelChange) -> ChannelBody:
    """Replace a channel's whole config, with its secrets."""
    return await _change(call, await channel_in_path(call), body, body.config)


@ROUTES.patch(CHANNEL_PATH, Right(KIND, "update"), on=On.ANYWHERE)
async def update_channel(call: Call, body: ChannelChange) -> ChannelBody:
    """Change some fields of a channel's config. An empty value clears one."""
    row = await channel_in_path(call)
    old = decrypted(call, row).config
    given = {name: value for name, value in msgspec.structs.asdict(body.config).items() if value is not None}
    new = msgspec.structs.replace(old, **given)
    if old.password and "password" not in given and (new.smtp_host, new.smtp_port) != (old.smtp_host, old.smtp_port):
        raise ProblemError(400, "config.password: give it again, since it would go to another server")
    return await _change(call, row, body, new)


@ROUTES.delete(CHANNEL_PATH, Right(KIND, "delete"), on=On.ANYWHERE, status=204)
async def delete_channel(call: Call) -> None:
    """Delete a channel with its deliveries, and the subscriptions that have no other."""
    row = await channel_in_path(call)
    async with call.api.locked_transaction(LOCK) as connection:
        await connection.execute("DELETE FROM notification_channels WHERE id = $1", row["id"])
        await connection.execute(_DROP_UNUSED_SUBSCRIPTIONS)


async def channel_in_path(call: Call, *, or_shared: bool = False) -> Record:
    """The channel that the path names. The caller must be allowed to manage it."""
    name = call.path["channelName"]
    if not (rows := await call.api.database.fetch(f"{_SELECT} AND name = $2", call.cluster.id, name)):
        raise ProblemError(404, f"there is no channel {name[:64]!r}")
    call.about = Named(name, name, call.cluster.scope)
    owner = rows[0]["owner"]
    if not (call.by_administrator or (or_shared and not owner) or owner == call.caller.account_id):
        raise call.forbidden("manage a channel that is shared or another's")
    return rows[0]


def decrypted(call: Call, row: Record) -> Channel:
    return Channel(row["type"], call.api[SecretCipher].decrypt(row["config"], row["sealed"]))


async def check_count_limit(
    connection: Connection, table: str, owner: str | None, per_owner: int, max_total: int
) -> None:
    counts = f"SELECT count(*) FILTER (WHERE owner_id = $1), count(*) FROM {table}"
    owned, total = (await connection.fetch(counts, owner))[0]
    if owned >= per_owner or total >= max_total:
        limit = f"{per_owner} for each user or application" if owned >= per_owner else f"{max_total} in all"
        raise ProblemError(409, f"{table.replace('_', ' ')} are limited to {limit}; delete one first")


async def _change(call: Call, row: Record, body: ChannelChange, config: ChannelConfig) -> ChannelBody:
    if body.type not in (None, row["type"]):
        raise ProblemError(400, f"type: it stays {row['type']}; create another channel")
    channel = checked(row["type"], config)
    stored = await _stored_columns(call, channel)
    async with call.api.locked_transaction(LOCK) as connection:
        changed = await connection.fetchrow(_UPDATE, row["id"], row["updated_at"], *stored)
        await connection.execute(RESET_BACKOFF, row["id"])
    if not changed:
        raise ProblemError(409, f"{row['name']} was changed by someone else just now; try again")
    return _body(changed, None if config.signing_secret else channel.config.signing_secret)


async def _stored_columns(call: Call, channel: Channel) -> tuple[str, bytes, str]:
    """The config, encrypted secrets and host. A forbidden host is refused early, and the notifier checks it again."""
    host = channel.host(call.api[NotifySettings].notify_slack_url)
    try:
        with suppress(OSError):
            async with asyncio.timeout(LOOKUP_SECONDS):
                await call.api[ChannelSender].guard.addresses(host)
    except RefusedError as error:
        field = "smtpHost" if channel.type == "email" else "url" if channel.config.url else "apiToken"
        raise ProblemError(400, f"config.{field}: {error}") from None
    return *call.api[SecretCipher].encrypt(channel.config), host


def _body(row: Record, new_secret: str | None = None) -> ChannelBody:
    return ChannelBody(
        **{name: row[name] for name in ("name", "type", "host", "created_by", "created_at", "updated_at")},
        shared=not row["owner"],
        config=msgspec.json.decode(row["config"], type=ChannelConfig),
        waiting=row["waiting"],
        failed=row["failed"],
        signing_secret=new_secret,
    )
