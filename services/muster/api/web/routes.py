"""`ROUTES`, whose decorators declare a route with the right that it needs."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar, get_args, get_type_hints

from aiohttp import web

from muster.api.web.access import Right, Target
from muster.api.web.context import Call
from muster.api.web.spreadsheets import CsvFile

Handler = Callable[..., Awaitable[Any]]
Finder = Callable[[Call], Awaitable[Target]]
"""Looks up what a request is about, or raises a 404. The caller needs the route's right in its scope."""

H = TypeVar("H", bound=Handler)


class On(Enum):
    """Where the right is needed, for a route without a `Finder`."""

    TENANT = auto()
    CLUSTER = auto()
    ROWS = auto()
    """In at least one scope. The handler lists only what `Call.visible` or `Call.project_ids` lets through."""
    ANYWHERE = auto()
    """In at least one scope. It is for what all projects share, such as nodes and roles."""
    SELF = auto()
    """No right is needed, but the caller must be signed in."""
    PUBLIC = auto()


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    right: Right | None
    on: On | Finder
    status: int
    audited_as: str
    """The action that the audit log gives it. Empty if it is not audited."""
    handler: Handler
    takes: dict[str, Any]
    """The type of each of the handler's parameters."""
    returns: Any

    @property
    def is_stream(self) -> bool:
        """Whether the response may stay open indefinitely."""
        return self.returns is web.StreamResponse

    @property
    def gives_file(self) -> bool:
        """Whether the response is not paged, and so may have tens of thousands of rows."""
        return self.path.endswith("/file") or CsvFile in get_args(self.returns)


class Routes(list[Route]):
    def __init__(self) -> None:
        super().__init__()
        self.get, self.post, self.put = partial(self.add, "GET"), partial(self.add, "POST"), partial(self.add, "PUT")
        self.patch, self.delete = partial(self.add, "PATCH"), partial(self.add, "DELETE")

    def add(
        self,
        method: str,
        path: str,
        right: Right | None,
        *,
        on: On | Finder = On.TENANT,
        status: int = 200,
        audited_as: str | None = None,
        types: dict[str, Any] | None = None,
    ) -> Callable[[H], H]:
        """By default a GET is not audited, and anything else is, under its right's action.

        `types` replaces annotations, such as `body` and `return`, for a handler that serves several routes.
        """
        if (right is None) != (on in (On.SELF, On.PUBLIC)):
            raise TypeError(f"{method} {path}: a route needs a right, unless it is on SELF or PUBLIC")
        if audited_as is None:
            audited_as = "" if method == "GET" else right.action if right else "update"

        def register(handler: H) -> H:
            hints = get_type_hints(handler) | (types or {})
            takes = {name: hints[name] for name in inspect.signature(handler).parameters}
            self.append(Route(method, path, right, on, status, audited_as, handler, takes, hints["return"]))
            return handler

        return register


ROUTES = Routes()
"""Every route of the API. `service.py` imports each module, which adds its own."""
