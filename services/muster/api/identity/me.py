"""Routes for the caller's own account, which need no role: show it, change its password and sign out."""

from aiohttp import web

from muster.api.identity import access_rules, accounts, cookies, sessions
from muster.api.identity.credentials import hash_password
from muster.api.identity.tokens import check_password
from muster.api.web import ROUTES, Call, On, ProblemError
from muster.proto.api.identity import LOGOUT_PATH, ME_PATH, PASSWORD_PATH, Me, PasswordChange


@ROUTES.get(ME_PATH, None, on=On.SELF)
async def who_am_i(call: Call) -> Me:
    """Show the caller and their access rules."""
    account = await sessions.account_of_session(call.api, call.caller.session)
    return Me(
        name=account.name,
        type=account.type,
        groups=account.groups,
        is_local=account.origin != "sso",
        must_change_password=account.must_change_password,
        cluster_id=call.cluster.id,
        access_rules=await access_rules.rules_of(call, account.id),
    )


@ROUTES.post(PASSWORD_PATH, None, on=On.SELF, status=204, audited_as="reset-password")
async def change_password(call: Call, body: PasswordChange) -> None:
    """Change the caller's password, and end all of their sessions, this one too."""
    call.about = user = await sessions.account_of_session(call.api, call.caller.session)
    if (user.type, user.origin) != ("user", "local"):
        raise ProblemError(409, f"{user.name} is not a local user, and has no password here")
    if body.new_password == body.current_password or body.new_password.lower() == user.name:
        raise ProblemError(400, "newPassword: it must differ from the current password and from the user name")
    async with call.api.limits.password_sign_ins.slot(call.source_key):
        if not await check_password(call, user.name, body.current_password):
            raise ProblemError(403, "currentPassword: it is wrong")
        hashed = await hash_password(body.new_password)
    async with call.api.database.transaction() as connection:
        current = await connection.fetchval("SELECT credential FROM accounts WHERE id = $1 FOR UPDATE", user.id)
        if current != user.credential:
            raise ProblemError(409, "the password has just been changed or reset; sign in again")
        await accounts.set_credential(connection, user, hashed)


@ROUTES.post(LOGOUT_PATH, None, on=On.SELF, status=204, audited_as="sign-out")
async def sign_out(call: Call) -> web.Response:
    """End this session, and revoke its access and refresh tokens."""
    await call.api.database.fetch("DELETE FROM sessions WHERE id = $1", call.caller.session)
    by_token = "Authorization" in call.http.headers
    return web.Response(status=204) if by_token else cookies.response_with_cookie(call, "", 0)
