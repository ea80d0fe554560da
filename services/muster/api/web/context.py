"""`Api`, the state that all requests share, and `Call`, the context of one request."""

import ipaddress
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from aiohttp import web

from muster.api.cluster import Cluster
from muster.api.cluster.org_units import Scope
from muster.api.settings import ApiSettings
from muster.api.web.access import ADMINISTER, ANONYMOUS, Caller, Right, Target, is_within
from muster.api.web.errors import ProblemError
from muster.api.web.limits import Limits
from muster.api.web.visibility import Visibility
from muster.infra.database import Pool
from muster.infra.database.connection import Connection

T = TypeVar("T")
R = TypeVar("R", bound=Target)


@dataclass
class Api:
    """The state that all requests share. `service.py` adds each area's objects, which `api[ItsClass]` returns."""

    settings: ApiSettings
    database: Pool
    local_cluster: Cluster
    """The cluster that this service runs in. Only code that has no request uses it: handlers use `call.cluster`."""
    limits: Limits
    _parts: dict[type, Any] = field(default_factory=dict)

    def add(self, part: T) -> T:
        self._parts[type(part)] = part
        return part

    def __getitem__(self, kind: type[T]) -> T:
        part: T = self._parts[kind]
        return part

    @asynccontextmanager
    async def locked_transaction(self, lock: bytes) -> AsyncIterator[Connection]:
        """A transaction that holds an advisory lock, so that what it checks is still true when it commits."""
        async with self.database.transaction() as connection:
            await connection.execute("SELECT pg_advisory_xact_lock($1)", int.from_bytes(lock))
            yield connection

    def source_ip(self, http: web.BaseRequest) -> str:
        """The client's address. Only the X-Forwarded-For entries that trusted proxies added are believed."""
        forwarded = ",".join(http.headers.getall("X-Forwarded-For", ()))[-1024:]
        hops = [*filter(None, map(str.strip, forwarded.split(","))), http.remote or ""]
        return ascii(hops[max(len(hops) - 1 - self.settings.trusted_proxies, 0)][:64])[1:-1]

    def source_key(self, http: web.BaseRequest) -> str:
        """The key for per-address limits. For IPv6 it is the /64, since one host can use any address in that."""
        text = self.source_ip(http)
        try:
            address = ipaddress.IPv6Address(text)
        except ValueError:
            return text
        return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))


@dataclass
class Call:
    """One request: who makes it, to which cluster, and with what input."""

    api: Api
    cluster: Cluster
    """The cluster that the request is about."""
    http: web.Request
    right: Right | None
    caller: Caller = ANONYMOUS
    body: Any = None
    query: Any = None
    """The body and the query are decoded before the route's target is looked up."""
    about: Target | None = None
    """The object that the audit log names. It is the route's target, unless a handler sets it to what it created."""

    @property
    def path(self) -> Mapping[str, str]:
        return self.http.match_info

    @property
    def source_key(self) -> str:
        return self.api.source_key(self.http)

    @property
    def scopes(self) -> list[Scope]:
        """Where the caller holds the route's right."""
        return self.caller.scopes(self.right) if self.right else []

    @property
    def by_administrator(self) -> bool:
        return self.caller.may(ADMINISTER, self.cluster.scope)

    @cached_property
    def visibility(self) -> Visibility:
        return Visibility(self.caller, self.cluster.org_units)

    def forbidden(self, action: str) -> ProblemError:
        return ProblemError(403, f"{self.caller.name} may not {action}; ask an administrator")

    def visible(self, rows: Iterable[R]) -> list[R]:
        scopes = self.scopes
        return [row for row in rows if is_within(row.scope, scopes)]

    def project_ids(self) -> list[int] | None:
        """The visible projects, for a SQL query. None means all work, also in deleted projects and outside projects."""
        if is_within(self.cluster.scope, self.scopes):
            return None
        return [int(project.id) for project in self.visible(self.cluster.org_units.projects.values())]
