"""Sessions and their tokens.

A token is valid because PostgreSQL holds its digest, so deleting a row revokes it on every replica at once, and there
is no signing key to share, rotate or steal. It has the form of a JWT so that clients can read when it expires.
"""

import re
import secrets
import time
from typing import Any

import jwt

from muster.api.identity import cookies
from muster.api.identity.accounts import COLUMNS, Account, account_of
from muster.api.identity.bootstrap_admin import BootstrapAdmin
from muster.api.identity.credentials import digest, new_secret
from muster.api.identity.grants import GRANTS, grants_of
from muster.api.web import Api, Call, Caller, ProblemError
from muster.infra.database.connection import Record
from muster.proto.api.identity import LOGOUT_PATH, ME_PATH, PASSWORD_PATH, TOKEN_PATH, Tokens

_BEARER = re.compile(r"bearer +([\w.-]{1,1024})", re.IGNORECASE | re.ASCII)
_LIVE = "FROM sessions s JOIN accounts a ON a.id = s.account_id WHERE a.enabled AND s.expires_at > now()"
_CALLER = f"""
SELECT a.name, a.type, a.groups, a.must_change_password, a.id::text, s.id::text AS session, {GRANTS} AS grants {_LIVE}
"""
_BY_TOKEN = f"{_CALLER} AND s.id = (SELECT session_id FROM access_tokens WHERE digest = $1 AND expires_at > now())"
# The update waits for a change of credential that is under way, and then finds nothing.
_OPEN = """
WITH checked AS (UPDATE accounts SET last_login = now() WHERE id = $1 AND credential = $2 AND enabled RETURNING id),
opened AS (
    INSERT INTO sessions (account_id, refresh_digest, expires_at)
    SELECT id, $3, now() + make_interval(secs => $4) FROM checked RETURNING id
)
INSERT INTO access_tokens SELECT $5, id, now() + make_interval(secs => $6) FROM opened RETURNING digest
"""


async def authenticate(call: Call) -> Caller:
    challenge = {"WWW-Authenticate": "Bearer"}
    header = call.http.headers.get("Authorization") or f"Bearer {cookies.token_in(call)}"
    if not (bearer := _BEARER.fullmatch(header.strip())):
        raise ProblemError(401, f"sign in first: send a token from {TOKEN_PATH} as a bearer token", challenge)
    api, hashed = call.api, digest(bearer[1])
    async with api.limits.credential_lookup(hashed, call.source_key):
        await api[BootstrapAdmin].store()
        rows = await api.database.fetch(_BY_TOKEN, hashed)
    if not rows:
        raise ProblemError(401, "the token has expired or been revoked, or is not Muster's; sign in again", challenge)
    if rows[0]["must_change_password"] and call.http.path not in (ME_PATH, PASSWORD_PATH, LOGOUT_PATH):
        raise ProblemError(403, f"the password is temporary; change it first, with {PASSWORD_PATH}")
    return _caller(call.api, rows[0])


async def caller_of_session(api: Api, session: str) -> Caller | None:
    """The caller with their current rights, for streams that outlast a request. None once the session has ended."""
    rows = await api.database.fetch(f"{_CALLER} AND s.id = $1", session)
    return _caller(api, rows[0]) if rows else None


async def account_of_session(api: Api, session: str) -> Account:
    if not (rows := await api.database.fetch(f"SELECT {COLUMNS} {_LIVE} AND s.id = $1", session)):
        raise ProblemError(401, "the session has ended; sign in again")
    return account_of(rows[0])


async def open_session(api: Api, account: Account) -> Tokens | None:
    """None if the account has been disabled, deleted or given another credential since it was read."""
    settings = api.settings
    if account.type == "app":
        refresh_token, lasts = None, settings.token_seconds
    else:
        refresh_token = new_secret()
        lasts = settings.sso_session_seconds if account.origin == "sso" else settings.session_seconds
    tokens = _tokens(account, min(settings.token_seconds, lasts), refresh_token)
    session = (account.id, account.credential, refresh_token and digest(refresh_token), lasts)
    return tokens if await api.database.fetch(_OPEN, *session, digest(tokens.access_token), tokens.expires_in) else None


async def refresh(api: Api, refresh_token: str) -> tuple[Account, Tokens] | None:
    async with api.database.transaction() as connection:
        row = await connection.fetchrow(
            f"SELECT {COLUMNS}, s.id AS session, ceil(extract(epoch FROM s.expires_at - now()))::int AS seconds_left"
            f" {_LIVE} AND s.refresh_digest = $1 FOR SHARE OF s",
            digest(refresh_token),
        )
        if not row:
            return None
        account = account_of(row)
        tokens = _tokens(account, min(api.settings.token_seconds, row["seconds_left"]), refresh_token)
        await connection.execute(
            "INSERT INTO access_tokens VALUES ($1, $2, now() + make_interval(secs => $3))",
            digest(tokens.access_token),
            row["session"],
            tokens.expires_in,
        )
    return account, tokens


def _caller(api: Api, row: Record) -> Caller:
    grants = grants_of(api.local_cluster.org_units, row["grants"])
    return Caller(row["name"], row["type"], grants, tuple(row["groups"]), row["session"], row["id"])


def _tokens(account: Account, seconds: int, refresh_token: str | None) -> Tokens:
    # Run:ai's client decodes the claims as plain base64, which loses `-` and `_`. Of ASCII, only `>`, `?`, `~` and DEL
    # encode to those, so the claims hold no text that a person chose.
    now = int(time.time())
    claims: dict[str, Any] = {"sub": account.id, "iat": now, "exp": now + seconds}
    return Tokens(
        access_token=jwt.encode(claims, secrets.token_bytes(32), "HS256"),
        expires_in=seconds,
        refresh_token=refresh_token,
        must_change_password=account.must_change_password,
    )
