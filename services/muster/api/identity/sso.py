"""Single sign-on. The browser goes to the provider and back, and hands the client a code that only it can redeem.

A sign-in under way is kept in the browser's cookie, so strangers cannot fill the database with them. The cookie needs
no signature: it holds only what anyone may ask `begin` for, and `finish` checks that again.
"""

import re
from typing import Any
from urllib.parse import parse_qsl, urlencode

import msgspec
from aiohttp import web
from yarl import URL

from muster.api.identity import cookies, throttle
from muster.api.identity.credentials import digest, new_secret
from muster.api.identity.oidc import CALLBACK_PATH, OidcProvider, OidcUser
from muster.api.identity.throttle import sign_in_attempt
from muster.api.web import ROUTES, Call, Caller, On, ProblemError
from muster.proto.api.identity import SSO_LOGIN_PATH, SignInMethods, SsoLoginQuery

COOKIE = "muster-sign-on"
BROWSER_SECONDS = 600
CODE_SECONDS = 120


_LOOPBACK = re.compile(r"http://(127\.0\.0\.1|\[::1\]|localhost):(?P<port>[0-9]{1,5})/(callback)?")
_HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}
_CODE_PAGE = """Paste this code into the terminal where you ran `muster login`. It works once, for {seconds} seconds.
If someone sent you here, close this page: whoever gets the code is signed in as you.

{code}
"""
# A name belongs to whoever had it first: a local user, or one subject of one issuer.
_STORE_USER_AND_CODE = """
WITH admitted AS (
    INSERT INTO accounts AS a (type, name, origin, credential, groups, created_by)
    VALUES ('user', $1, 'sso', $2, $3, 'single sign-on')
    ON CONFLICT (type, name) DO UPDATE SET groups = $3 WHERE a.origin = 'sso' AND a.credential = $2 RETURNING id
)
INSERT INTO sign_on_codes SELECT $4, id, $5, now() + make_interval(secs => $6) FROM admitted RETURNING digest
"""


class _PendingSignIn(SsoLoginQuery, kw_only=True):
    """The client's request, and Muster's own secret, from which its state, nonce and verifier are derived."""

    seed: str

    def secret(self, purpose: str) -> str:
        return digest(f"{purpose} {self.seed}")


@ROUTES.get("/api/v1/sso", None, on=On.PUBLIC)
async def methods(call: Call) -> SignInMethods:
    """Whether single sign-on is set up."""
    return SignInMethods(sso=bool(call.api.settings.oidc_issuer))


@ROUTES.get(SSO_LOGIN_PATH, None, on=On.PUBLIC, status=302)
async def begin(call: Call, query: SsoLoginQuery) -> web.Response:
    """Send a browser to the identity provider."""
    provider = _provider(call)
    _check_redirect_uri(call, query.redirect_uri)
    pending = _PendingSignIn(**msgspec.structs.asdict(query), seed=new_secret())
    async with call.api.limits.sso_sign_ins.slot(call.source_key):
        url = await provider.authorization_url(*map(pending.secret, ("state", "nonce", "verifier")))
    response = _redirect(url)
    response.set_cookie(
        value=urlencode(msgspec.to_builtins(pending)),
        max_age=BROWSER_SECONDS,
        httponly=True,
        samesite="Lax",
        **_cookie(call),
    )
    return response


@ROUTES.get(CALLBACK_PATH, None, on=On.PUBLIC, status=302)
async def finish(call: Call) -> web.Response:
    """Where the identity provider sends the browser back to."""
    provider, pending = _provider(call), None
    try:
        async with sign_in_attempt(call, call.api.limits.sso_sign_ins, "sso"):
            try:
                pending = _pending_sign_in(call)
                outcome = {"code": await _issue_code(call, await _identify(call, provider, pending), pending)}
            except ProblemError as problem:
                if seconds := await throttle.count_source_failure(call, "sso"):
                    raise throttle.throttled_failure(problem.message, seconds) from None
                raise
    except ProblemError as problem:
        if not (pending and pending.redirect_uri):
            raise
        outcome = {"error": problem.message}  # Or the client would wait in vain.
    assert pending
    if pending.redirect_uri:
        response = _redirect(URL(pending.redirect_uri).with_query(state=pending.state, **outcome))
    else:
        response = web.Response(text=_CODE_PAGE.format(seconds=CODE_SECONDS, **outcome), headers=_HEADERS)
    response.del_cookie(**_cookie(call))
    return response


def _provider(call: Call) -> OidcProvider:
    if not call.api.settings.oidc_issuer:
        raise ProblemError(404, "single sign-on is not set up; sign in with a password")
    return call.api[OidcProvider]


def _cookie(call: Call) -> dict[str, Any]:
    """With `__Host-`, no tool on a sibling host can begin a sign-in for the browser."""
    if call.api.settings.api_url.startswith("https:"):
        return {"name": f"__Host-{COOKIE}", "path": "/", "secure": True}
    return {"name": COOKIE, "path": CALLBACK_PATH}


def _check_redirect_uri(call: Call, uri: str) -> None:
    loopback = _LOOPBACK.fullmatch(uri)
    front_page = call.api.settings.api_url.rstrip("/") + "/"
    if not (loopback and int(loopback["port"]) < 2**16) and uri not in ("", front_page):
        raise ProblemError(400, "redirectUri: it must be http://127.0.0.1:PORT/callback, or Muster's own front page")


def _pending_sign_in(call: Call) -> _PendingSignIn:
    unknown = ProblemError(400, "this sign-in was not begun in this browser, or took too long; start again")
    try:
        pending = msgspec.convert(dict(parse_qsl(cookies.single_cookie(call, _cookie(call)["name"]))), _PendingSignIn)
    except msgspec.ValidationError:
        raise unknown from None
    if call.http.query.get("state") != pending.secret("state"):
        raise unknown
    _check_redirect_uri(call, pending.redirect_uri)
    return pending


async def _identify(call: Call, provider: OidcProvider, pending: _PendingSignIn) -> OidcUser:
    query = call.http.query  # Providers add parameters of their own, so it is not held to a struct.
    if not (code := query.get("code", "")) or not code.isascii():
        reason = f"{query.get('error', 'no code')} {query.get('error_description', '')}".strip()
        raise ProblemError(401, f"the identity provider says {reason[:200]!a}")
    return await provider.redeem(code, pending.secret("nonce"), pending.secret("verifier"))


async def _issue_code(call: Call, user: OidcUser, pending: _PendingSignIn) -> str:
    call.caller = Caller(user.name, "user")
    code = new_secret()
    redeemable = (digest(code), pending.code_challenge, CODE_SECONDS)
    if not await call.api.database.fetch(_STORE_USER_AND_CODE, user.name, user.subject, user.groups, *redeemable):
        raise ProblemError(403, f"the name {user.name} is another user's; an administrator can delete that user")
    return code


def _redirect(url: URL) -> web.Response:
    return web.Response(status=302, headers=_HEADERS | {"Location": str(url)})
