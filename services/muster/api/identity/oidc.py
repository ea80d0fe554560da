"""The client side of OpenID Connect's authorization code flow."""

import ssl
import time
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote_plus

import aiohttp
import jwt
import msgspec
from yarl import URL

from muster.api.identity.accounts import normalise_name
from muster.api.identity.credentials import digest
from muster.api.settings import ApiSettings
from muster.api.web import ProblemError
from muster.infra.runtime import SettingsError

T = TypeVar("T")

CALLBACK_PATH = "/api/v1/sso/callback"
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
CLOCK_SKEW_SECONDS = 60
DISCOVERY_SECONDS = 300
TIMEOUT_SECONDS = 10
MAX_ANSWER_BYTES = 2**20
MAX_GROUPS = 1000
MAX_NAME_LENGTH = 256


class OidcUser(NamedTuple):
    subject: str
    """The issuer and the `sub` claim. Unlike a name, it is never given to someone else."""
    name: str
    groups: list[str]


class _Discovery(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    token_endpoint_auth_methods_supported: list[str] = []


class _TokenResponse(msgspec.Struct):
    id_token: str


class _Keys(msgspec.Struct):
    keys: list[dict[str, Any]]


class OidcProvider:
    def __init__(self, settings: ApiSettings) -> None:
        if not settings.api_url:
            raise SettingsError("MUSTER_API_URL is not set, and single sign-on needs it")
        if not _is_secure_url(settings.oidc_issuer):
            raise SettingsError("MUSTER_OIDC_ISSUER: it must be an https URL")
        if not settings.oidc_client_id:
            raise SettingsError("MUSTER_OIDC_CLIENT_ID is not set, and single sign-on needs it")
        try:
            self._tls = ssl.create_default_context(cafile=settings.oidc_ca_file or None)
        except OSError as error:
            raise SettingsError(f"MUSTER_OIDC_CA_FILE: {error}") from None
        self._settings, self._callback_url = settings, settings.api_url.rstrip("/") + CALLBACK_PATH
        self._discovered: tuple[_Discovery, float] | None = None

    async def authorization_url(self, state: str, nonce: str, verifier: str) -> URL:
        return URL((await self._discover()).authorization_endpoint).update_query(
            response_type="code",
            client_id=self._settings.oidc_client_id,
            redirect_uri=self._callback_url,
            scope=" ".join(dict.fromkeys(("openid", *self._settings.oidc_scopes))),
            state=state,
            nonce=nonce,
            code_challenge=digest(verifier),
            code_challenge_method="S256",
        )

    async def redeem(self, code: str, nonce: str, verifier: str) -> OidcUser:
        """The keys are fetched each time, so one that the provider has withdrawn is never trusted."""
        found = await self._discover()
        client_id, secret = self._settings.oidc_client_id, self._settings.oidc_client_secret
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self._callback_url}
        form |= {"code_verifier": verifier, "client_id": client_id}
        headers, methods = {}, found.token_endpoint_auth_methods_supported
        if secret and methods and "client_secret_basic" not in methods:
            form["client_secret"] = secret
        elif secret:
            login = f"{quote_plus(client_id)}:{quote_plus(secret)}"
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        redeemed = await self._request(found.token_endpoint, _TokenResponse, form, headers)
        keys = await self._request(found.jwks_uri, _Keys)
        return user_from_id_token(redeemed.id_token, keys.keys, nonce, self._settings)

    async def _discover(self) -> _Discovery:
        if not self._discovered or time.monotonic() > self._discovered[1]:
            issuer = self._settings.oidc_issuer
            found = await self._request(f"{issuer.rstrip('/')}/.well-known/openid-configuration", _Discovery)
            if found.issuer != issuer:
                raise _unusable(f"it calls itself {found.issuer[:200]!a}, which MUSTER_OIDC_ISSUER must match")
            if not all(map(_is_secure_url, (found.authorization_endpoint, found.token_endpoint, found.jwks_uri))):
                raise _unusable("one of its endpoints is not an https URL")
            self._discovered = found, time.monotonic() + DISCOVERY_SECONDS
        return self._discovered[0]

    async def _request(
        self, url: str, shape: type[T], form: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None
    ) -> T:
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS), headers=headers) as http,
                http.request("POST" if form else "GET", url, data=form, ssl=self._tls, allow_redirects=False) as answer,
            ):
                raw = b""
                async for chunk in answer.content.iter_any():
                    if len(raw := raw + chunk) > MAX_ANSWER_BYTES:
                        raise _unusable(f"{url} answers with more than {MAX_ANSWER_BYTES} bytes")
            if form and answer.status in (400, 401):
                raise ProblemError(401, f"the identity provider refuses the code: {repr(raw[:200])[2:-1]}")
            if answer.status != 200:
                raise _unusable(f"{url} answers {answer.status}")
            return msgspec.json.decode(raw, type=shape)
        except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
            raise _unusable(f"{url}: {str(error) or 'no answer in time'}") from None


def user_from_id_token(id_token: str, keys: list[dict[str, Any]], nonce: str, settings: ApiSettings) -> OidcUser:
    try:
        claims = _verified(id_token, keys, settings)
    except jwt.PyJWTError as error:
        raise _invalid(ascii(str(error)[:200])[1:-1]) from None
    if claims["nonce"] != nonce:
        raise _invalid("its nonce is that of another sign-in")
    has_one_audience = isinstance(claims["aud"], str) or len(claims["aud"]) == 1
    if claims.get("azp", settings.oidc_client_id if has_one_audience else None) != settings.oidc_client_id:
        raise _invalid("its azp is not this client")
    name, groups = claims.get(settings.oidc_username_claim), claims.get(settings.oidc_groups_claim) or []
    if not _is_name(name) or not _is_name(claims["sub"]):
        raise _invalid(f"its sub or {settings.oidc_username_claim} is missing, or is not a name")
    if settings.oidc_username_claim == "email" and claims.get("email_verified") in (False, "false"):
        raise _invalid("its email has not been verified")
    groups = [groups] if isinstance(groups, str) else groups
    if not isinstance(groups, list) or len(groups) > MAX_GROUPS:
        raise _invalid(f"its {settings.oidc_groups_claim} is not a list of at most {MAX_GROUPS} names")
    return OidcUser(
        f"{claims['iss']} {claims['sub']}", normalise_name(str(name)), sorted(set(filter(_is_name, groups)))
    )


def _verified(id_token: str, keys: list[dict[str, Any]], settings: ApiSettings) -> dict[str, Any]:
    header = jwt.get_unverified_header(id_token)
    if (algorithm := header.get("alg")) not in ALGORITHMS:
        raise jwt.InvalidAlgorithmError("it is not signed with a public key")
    for key in keys:
        if header.get("kid") in (None, key.get("kid")) and key.get("use", "sig") == "sig":
            with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, jwt.PyJWKError):
                return jwt.decode(
                    id_token,
                    jwt.PyJWK(key, key.get("alg", algorithm)),
                    ALGORITHMS,
                    audience=settings.oidc_client_id,
                    issuer=[settings.oidc_issuer],
                    leeway=CLOCK_SKEW_SECONDS,
                    options={"require": ["iss", "sub", "aud", "exp", "iat", "nonce"]},
                )
    raise jwt.InvalidSignatureError("no key of the provider signed it")


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME_LENGTH and value.isprintable()


def _is_secure_url(text: str) -> bool:
    try:
        url = URL(text)
    except ValueError:
        return False
    return url.scheme == "https" or (url.scheme == "http" and url.host in ("127.0.0.1", "::1", "localhost"))


def _invalid(reason: str) -> ProblemError:
    return ProblemError(401, f"the ID token is not valid: {reason}")


def _unusable(reason: str) -> ProblemError:
    return ProblemError(503, f"cannot use the identity provider: {reason}")
