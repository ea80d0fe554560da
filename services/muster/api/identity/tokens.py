"""The token route, which exchanges a password, client secret, refresh token or single sign-on code for tokens."""

import hmac
from collections.abc import Awaitable, Callable

from muster.api.identity import accounts, sessions, throttle
from muster.api.identity.accounts import COLUMNS, Account, account_of
from muster.api.identity.bootstrap_admin import BootstrapAdmin
from muster.api.identity.credentials import digest, verify_password
from muster.api.identity.throttle import sign_in_attempt
from muster.api.web import ROUTES, Call, Caller, On, ProblemError
from muster.api.web.limits import Limiter
from muster.proto.api.identity import TOKEN_PATH, TokenRequest, Tokens

WRONG_PASSWORD = "the user name or the password is wrong"

_REDEEM = f"""
DELETE FROM sign_on_codes c USING accounts a WHERE c.digest = $1 AND a.id = c.account_id
RETURNING {COLUMNS}, c.challenge = $2 AND c.expires_at > now() AS valid
"""


@ROUTES.post(TOKEN_PATH, None, on=On.PUBLIC, audited_as="")  # It audits itself.
async def grant_token(call: Call, body: TokenRequest) -> Tokens:
    """Sign in, or renew a token."""
    secret_limit, password_limit = call.api.limits.secret_sign_ins, call.api.limits.password_sign_ins
    client_id = body.client_id or body.camel_client_id or body.app_id or body.capital_app_id
    secret = body.client_secret or body.app_secret or body.capital_app_secret
    grants: dict[str, tuple[Callable[..., Awaitable[Tokens]], Limiter, dict[str, str]]] = {
        "app_token": (_by_secret, secret_limit, {"AppId": client_id, "AppSecret": secret}),
        "client_credentials": (_by_secret, secret_limit, {"clientID": client_id, "clientSecret": secret}),
        "password": (_by_password, password_limit, {"username": body.username, "password": body.password}),
        "refresh_token": (_by_refresh_token, secret_limit, {"refreshToken": body.refresh_token}),
        "exchange_token": (_by_code, secret_limit, {"code": body.code, "codeVerifier": body.code_verifier}),
    }
    grant, limiter, needed = grants[body.grant_type]
    if missing := [name for name, value in needed.items() if not value]:
        raise ProblemError(400, f"{missing[0]}: grantType {body.grant_type} needs it")
    async with sign_in_attempt(call, limiter, body.grant_type):
        await call.api[BootstrapAdmin].store()
        return await grant(call, *needed.values())


async def check_password(call: Call, name: str, password: str) -> Account | None:
    """An attempt counts as failed until it succeeds, so that parallel guesses cannot outrun the limits."""
    throttled_seconds = await throttle.count_source_failure(call, "password")
    user = await accounts.find_by_name(call.api, "user", name)
    credential = user.credential if user and user.origin == "local" else None
    key = await throttle.count_user_failure(call, name, credential, throttled=bool(throttled_seconds))
    if not await verify_password(password, credential):
        if throttled_seconds:
            raise throttle.throttled_failure(WRONG_PASSWORD, throttled_seconds)
        return None
    await throttle.undo_source_failure(call, "password")
    await throttle.clear_user_failures(call, name, key)
    return user


async def _by_password(call: Call, name: str, password: str) -> Tokens:
    call.caller = Caller(accounts.normalise_name(name.strip()), "user")
    user = await check_password(call, call.caller.name, password)
    if user and (tokens := await sessions.open_session(call.api, user)):
        return tokens
    raise ProblemError(401, WRONG_PASSWORD)


async def _by_secret(call: Call, client_id: str, secret: str) -> Tokens:
    call.caller = Caller(client_id, "app")
    app = await accounts.find_by_name(call.api, "app", client_id)
    matches = hmac.compare_digest(digest(secret), app.credential if app else "")
    if app and matches and (tokens := await sessions.open_session(call.api, app)):
        return tokens
    raise await wrong_secret_error(call, "the client id or the secret is wrong, or the application is disabled")


async def _by_refresh_token(call: Call, refresh_token: str) -> Tokens:
    if not (renewed := await sessions.refresh(call.api, refresh_token)):
        raise await wrong_secret_error(call, "the session has ended; sign in again")
    user, tokens = renewed
    call.caller = Caller(user.name, user.type)
    return tokens


async def _by_code(call: Call, code: str, verifier: str) -> Tokens:
    for row in await call.api.database.fetch(_REDEEM, digest(code), digest(verifier)):
        user = account_of(row)
        call.caller = Caller(user.name, user.type)
        if row["valid"] and (tokens := await sessions.open_session(call.api, user)):
            return tokens
    raise await wrong_secret_error(call, "the code has expired, been used, or belongs to another sign-in; start again")


async def wrong_secret_error(call: Call, message: str) -> ProblemError:
    """These secrets cannot be guessed, so only a wrong one is throttled, and nobody can lock their holder out."""
    if seconds := await throttle.count_source_failure(call, "secret"):
        return throttle.throttled_failure(message, seconds)
    return ProblemError(401, message)
