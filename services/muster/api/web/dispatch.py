"""Handles every request: authenticates, limits, authorises, calls the route's handler and writes the audit log."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import Counter

from muster.api.cluster.org_units import TENANT
from muster.api.web import audit_log
from muster.api.web.access import Caller, Right, Target, Typed
from muster.api.web.context import Api, Call
from muster.api.web.decoding import MAX_BODY_BYTES, MAX_PUBLIC_BODY_BYTES, check_text, read_body, read_query
from muster.api.web.errors import ProblemError, problem_of, problem_or_500
from muster.api.web.routes import On, Route
from muster.infra.database import StoreError
from muster.infra.shares import on_behalf_of
from muster.proto.api.bodies import Error

Authenticate = Callable[[Call], Awaitable[Caller]]
"""Raises a 401 for a request without valid credentials."""

MAX_HEADER_BYTES = 2**16
SEND_SECONDS = 300

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_LARGE_BYTES = 2**16
"""A larger answer is compressed, off the event loop, for a client that accepts it."""

REQUESTS = Counter("muster_api_requests", "Requests answered", ["method", "route", "status"])


def application(api: Api, routes: Iterable[Route], authenticate: Authenticate) -> web.Application:
    app = web.Application(middlewares=[_answer_in_json])
    # A fixed word such as `count` must be tried before the {id} beside it.
    for route in sorted(routes, key=lambda route: [part.startswith("{") for part in route.path.split("/")]):
        app.router.add_route(route.method, route.path, partial(_dispatch, api, route, authenticate))
    return app


@web.middleware
async def _answer_in_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        response = await handler(request)
    except ConnectionError:
        response = web.Response(status=499)  # The caller has gone.
    except Exception as error:
        problem = problem_or_500(error, request)
        response = _json(Error(code=problem.status, message=problem.message), problem.status)
        response.headers.update(problem.headers)
    if resource := request.match_info.route.resource:
        REQUESTS.labels(request.match_info.route.method, resource.canonical, response.status).inc()
    return response


async def _dispatch(api: Api, route: Route, authenticate: Authenticate, http: web.Request) -> web.StreamResponse:
    if sum(len(name) + len(value) for name, value in http.raw_headers) > MAX_HEADER_BYTES:
        raise ProblemError(431, f"the headers are at most {MAX_HEADER_BYTES} bytes in all")
    call = Call(api, api.local_cluster, http, route.right)
    for name, text in call.path.items():
        check_text(text, name)
    if route.on is On.PUBLIC:
        return await _audited(call, route)
    await call.cluster.org_units.refresh()
    call.caller = await authenticate(call)
    with on_behalf_of(call.caller.key):
        if route.is_stream:  # Streams have their own limit.
            return await _audited(call, route)
        async with api.limits.requests.slot(call.caller.key):
            return await _send_if_large(http, await _audited(call, route))


async def _send_if_large(http: web.Request, response: web.StreamResponse) -> web.StreamResponse:
    """Sends it while the caller's slot is held. Otherwise a caller who reads no responses could fill the memory."""
    if (response.content_length or 0) > _LARGE_BYTES:
        try:
            async with asyncio.timeout(SEND_SECONDS):
                await response.prepare(http)
                await response.write_eof()
        except TimeoutError:
            if http.transport:
                http.transport.abort()
    return response


async def _audited(call: Call, route: Route) -> web.StreamResponse:
    if not route.audited_as or _is_dry_run(route, call.http):
        return await _answer(call, route)
    entry = await audit_log.add(call, route.audited_as, route.right.kind if route.right else "sessions")
    status, message = 500, ""
    try:
        response = await _answer(call, route)
        status = response.status
        return response
    except Exception as error:
        if problem := problem_of(error):
            status, message = problem.status, problem.message
        raise
    finally:
        with suppress(StoreError):  # The change has been made, and the entry shows that it was tried.
            await audit_log.finish(call, entry, status, message)


def _is_dry_run(route: Route, http: web.Request) -> bool:
    """Dry runs are not audited: they change nothing, and the console makes one at every pause in typing."""
    query, flags = route.takes.get("query"), {"dry_run": "dryRun", "validate_only": "validateOnly"}
    return any(hasattr(query, field) and http.query.getall(name, []) == ["true"] for field, name in flags.items())


async def _answer(call: Call, route: Route) -> web.StreamResponse:
    if route.right and not call.scopes:
        raise _forbidden(call, "")
    if "body" in route.takes:
        max_bytes = MAX_BODY_BYTES if route.right else MAX_PUBLIC_BODY_BYTES
        call.body = await read_body(call.http, route.takes["body"], max_bytes)
    if "query" in route.takes:
        call.query = read_query(call.http, route.takes["query"])
    given = {"call": call, "body": call.body, "query": call.query, "target": await _authorise(call, route)}
    with call.api.limits.streams.slot(call.caller) if route.is_stream else nullcontext():
        async with _extra_limit(call, route):
            result = await route.handler(**{name: given[name] for name in route.takes})
    if isinstance(result, web.StreamResponse):
        return result
    return web.Response(status=route.status, headers=_HEADERS) if result is None else _json(result, route.status)


def _extra_limit(call: Call, route: Route) -> AbstractAsyncContextManager[None]:
    if route.gives_file:
        return call.api.limits.files.slot(call.caller.key)
    return call.api.limits.dry_runs.slot(call.caller.key) if getattr(call.query, "dry_run", False) else nullcontext()


async def _authorise(call: Call, route: Route) -> Target | None:
    if not route.right:
        return None
    if isinstance(route.on, On):
        scope = {On.TENANT: TENANT, On.CLUSTER: call.cluster.scope}.get(route.on)
        if scope is not None and not call.caller.may(route.right, scope):
            raise _forbidden(call, f" across the {route.on.name.lower()}")
        return None
    call.about = target = await route.on(call)
    if not call.caller.may(route.right, target.scope):
        raise _forbidden(call, " there")
    if isinstance(target, Typed) and route.right.action in ("update", "delete"):
        call.right = Right(target.kind_of_right, route.right.action)
        if not call.caller.may(call.right, target.scope):
            raise _forbidden(call, " there")
    return target


def _forbidden(call: Call, where: str) -> ProblemError:
    """The message does not name the target, which may be hidden from the caller."""
    return ProblemError(403, f"{call.caller.name} may not {call.right}{where}; ask an administrator for a role")


def _json(body: object, status: int) -> web.Response:
    encoded = msgspec.json.encode(body)
    response = web.Response(
        body=encoded, status=status, content_type="application/json", headers=_HEADERS, zlib_executor_size=_LARGE_BYTES
    )
    if len(encoded) > _LARGE_BYTES:
        response.enable_compression()
    return response
