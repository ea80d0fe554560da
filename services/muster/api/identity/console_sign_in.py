"""Routes that sign a browser in to the console, with a credential or with a one-time link from `muster console`."""

from aiohttp import web

from muster.api.identity import cookies, tokens
from muster.api.identity.credentials import digest, new_secret
from muster.api.identity.throttle import sign_in_attempt
from muster.api.web import ROUTES, Call, Caller, On, ProblemError
from muster.proto.api.identity import LINK_PATH, SESSION_PATH, ConsoleLink, LinkRedemption, TokenRequest

# The browser gets no refresh token, so its one token lasts as long as its session.
_FOR_BROWSER = """
WITH session AS (
    UPDATE sessions s SET refresh_digest = NULL, expires_at = least(
        now() + make_interval(secs => $2), CASE WHEN refresh_digest IS NOT NULL THEN s.expires_at END
    ) FROM access_tokens t WHERE t.digest = $1 AND s.id = t.session_id RETURNING s.expires_at
)
UPDATE access_tokens SET expires_at = session.expires_at FROM session WHERE digest = $1
"""
# A link's session never outlasts the one that asked for it, so links cannot keep a stolen token alive.
_LINK = """
WITH opened AS (
    INSERT INTO sessions (account_id, expires_at)
    SELECT account_id, least(expires_at, now() + make_interval(secs => $3)) FROM sessions WHERE id = $1 FOR SHARE
    RETURNING id, expires_at
)
INSERT INTO access_tokens SELECT $2, id, least(expires_at, now() + make_interval(secs => $4)) FROM opened
RETURNING expires_at
"""
_REDEEM = """
UPDATE access_tokens t SET digest = $2, expires_at = s.expires_at FROM sessions s JOIN accounts a ON a.id = s.account_id
WHERE t.digest = $1 AND t.expires_at > now() AND s.id = t.session_id AND a.enabled RETURNING a.name, a.type
"""


@ROUTES.post(SESSION_PATH, None, on=On.PUBLIC, status=204, audited_as="")  # It audits itself.
async def open_browser_session(call: Call, body: TokenRequest) -> web.Response:
    """Sign a browser in. It gets a cookie in place of the tokens."""
    cookies.require_console(call)
    if body.grant_type == "refresh_token":
        raise ProblemError(400, f"grantType: a browser cannot take over a session; get a link from {LINK_PATH}")
    token, seconds = (await tokens.grant_token(call, body)).access_token, call.api.settings.console_seconds
    await call.api.database.fetch(_FOR_BROWSER, digest(token), seconds)
    return cookies.response_with_cookie(call, token, seconds)


@ROUTES.post(LINK_PATH, None, on=On.SELF, status=201, audited_as="sign-in")
async def make_link(call: Call) -> ConsoleLink:
    """Get a link that signs one browser in to the console as the caller."""
    settings, code = call.api.settings, new_secret()
    lasts = settings.console_seconds, settings.console_link_seconds
    if not (rows := await call.api.database.fetch(_LINK, call.caller.session, _digest_of_link(code), *lasts)):
        raise ProblemError(401, "the session has ended; sign in again")
    return ConsoleLink(path=f"/#link={code}", expires_at=rows[0]["expires_at"])


@ROUTES.post(f"{SESSION_PATH}/link", None, on=On.PUBLIC, status=204, audited_as="")
async def redeem_link(call: Call, body: LinkRedemption) -> web.Response:
    """Sign a browser in with the code of a link."""
    cookies.require_console(call)
    token = new_secret()
    async with sign_in_attempt(call, call.api.limits.secret_sign_ins, "link"):
        if not (rows := await call.api.database.fetch(_REDEEM, _digest_of_link(body.code), digest(token))):
            raise await tokens.wrong_secret_error(
                call, "the link has expired or been used; `muster console` prints another"
            )
        call.caller = Caller(rows[0]["name"], rows[0]["type"])
    return cookies.response_with_cookie(call, token, call.api.settings.console_seconds)


def _digest_of_link(code: str) -> str:
    """No token has a space in it, so a link's code is never good as one."""
    return digest(f"link {code}")
