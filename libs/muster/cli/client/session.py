"""An authenticated API session, which gets, renews and stores its token."""

import time
from collections.abc import Iterator
from typing import Any, Literal, TypeVar

import msgspec

from muster.cli.client import ClientError
from muster.cli.client.config import Login, editing_config, read_config
from muster.cli.client.transport import Query, Transport
from muster.proto.api.bodies import MAX_PAGE
from muster.proto.api.identity import TokenRequest, Tokens

T = TypeVar("T")


def request_tokens(transport: Transport, request: TokenRequest) -> Tokens:
    return transport.call("POST", "token", Tokens, request)


def renewal_of(login: Login) -> TokenRequest:
    """The request that gets a login a new access token without asking its user."""
    if login.refresh_token:
        return TokenRequest(grant_type="refresh_token", refresh_token=login.refresh_token)
    return TokenRequest(grant_type="client_credentials", client_id=login.client_id, client_secret=login.client_secret)


def with_tokens(login: Login, tokens: Tokens) -> Login:
    return msgspec.structs.replace(
        login,
        access_token=tokens.access_token,
        renew_at=time.time() + 0.9 * tokens.expires_in,
        refresh_token=tokens.refresh_token or login.refresh_token,
    )


class Session:
    def __init__(
        self, login: Login, stored_as: Literal["login", "sandbox"] | None = None, place: str = "", project: str = ""
    ) -> None:
        """`stored_as` is the login's field in the config, if any. `place` is the key of its default project there."""
        self.login, self.stored_as, self.place, self._project = login, stored_as, place or login.server, project
        self.transport = Transport(login.server, login.ca_file)

    @property
    def project(self) -> str:
        return self._project or read_config().projects.get(self.place, "")

    def remember_project(self, name: str) -> None:
        with editing_config() as config:
            config.projects[self.place] = name

    def token(self) -> str:
        if not _is_fresh(self.login):
            self._renew()
        return self.login.access_token

    def call(self, method: str, path: str, shape: type[T], body: object = None, query: Query | None = None) -> T:
        token = self.token()
        try:
            return self.transport.call(method, path, shape, body, query, token)
        except ClientError as error:
            self._recover(error)
        return self.transport.call(method, path, shape, body, query, self.login.access_token)

    def lines(self, path: str, query: Query) -> Iterator[bytes]:
        token = self.token()
        try:
            yield from self.transport.lines(path, query, token)
        except ClientError as error:
            self._recover(error)
            yield from self.transport.lines(path, query, self.login.access_token)

    def rows(self, path: str, row: type[T], query: Query) -> Iterator[T]:
        """Every page of a list. A page is an array, or an object with one array and perhaps the `next` offset."""
        offset: int | None = 0
        while offset is not None:
            page: Any = self.call("GET", path, object, query={**query, "offset": offset, "limit": MAX_PAGE})
            fields = page if isinstance(page, dict) else {"rows": page}
            found = next((value for value in fields.values() if isinstance(value, list)), [])
            yield from (self.transport.convert(each, row) for each in found)
            offset = fields.get("next", offset + MAX_PAGE if len(found) == MAX_PAGE else None)

    def _recover(self, error: ClientError) -> None:
        """A token may be refused before its time. Nothing was done then, so the request is safe to repeat."""
        if error.status != 401:
            raise error
        self._renew(str(error))

    def _renew(self, cause: str = "") -> None:
        if not (self.login.refresh_token or self.login.client_secret):
            raise ClientError(f"{cause or f'not signed in to {self.login.server}'}; run `muster login`", 401)
        if not self.stored_as:
            self.login = self._renewed()
            return
        with editing_config() as config:  # Commands that start together wait here, and share one new token.
            stored: Login | None = getattr(config, self.stored_as)
            if stored and (stored.server, renewal_of(stored)) == (self.login.server, renewal_of(self.login)):
                newer = stored.access_token != self.login.access_token and _is_fresh(stored)
                self.login = stored if newer else self._renewed()
                setattr(config, self.stored_as, self.login)
            else:  # Someone has signed in or out meanwhile, and that stands.
                self.login = self._renewed()
                if self.stored_as == "sandbox":
                    config.sandbox = self.login

    def _renewed(self) -> Login:
        try:
            return with_tokens(self.login, request_tokens(self.transport, renewal_of(self.login)))
        except ClientError as error:
            if error.status == 401 and self.stored_as == "login":
                raise ClientError(f"your session at {self.login.server} has ended; run `muster login`", 401) from None
            raise


def _is_fresh(login: Login) -> bool:
    return bool(login.access_token) and (login.renew_at is None or time.time() < login.renew_at)
