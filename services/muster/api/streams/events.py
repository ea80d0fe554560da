"""The route for public events, as server-sent events, limited to what the caller may see."""

import asyncio
from contextlib import AsyncExitStack, aclosing
from datetime import UTC, datetime, timedelta

import msgspec
import nats.errors
from aiohttp import web

from muster.api.cluster.org_units import OrgUnits
from muster.api.streams import access_checks
from muster.api.streams.responses import stream_response
from muster.api.web import ROUTES, Call, Caller, On, ProblemError, Right
from muster.api.web.errors import problem_or_500
from muster.api.web.visibility import Visibility
from muster.infra.bus.events import Cursor, follow_events
from muster.infra.kube.channels import first_of
from muster.proto.api.bodies import Error
from muster.proto.api.events import EVENTS_PATH, EventsQuery
from muster.proto.events import KINDS, Event, HardwareFacts, WorkloadFacts, kinds_matching
from muster.proto.units import to_ms

RECENT = timedelta(hours=1)
"""How far back a request starts if it neither follows nor gives a start."""
RETRY_SECONDS = 1
LONG_REPLAY = 5000
"""A stream that is this many events behind keeps a processor busy, so only a few run at once."""

_EPOCH = datetime.fromtimestamp(0, UTC)


@ROUTES.get(EVENTS_PATH, Right("workloads", "read"), on=On.ROWS)
async def read_events(call: Call, query: EventsQuery) -> web.StreamResponse:
    """Replay or follow events, as server-sent events whose data are CloudEvents."""
    return await EventStream(call, query).answer()


def may_see(caller: Caller, org_units: OrgUnits, event: Event) -> bool:
    facts = event.data
    if isinstance(facts, HardwareFacts):
        return bool(caller.scopes(Right("nodes", "read")))
    if not facts.project and not isinstance(facts, WorkloadFacts) and facts.department in org_units.departments:
        return caller.may(Right("department", "read"), org_units.departments[facts.department].scope)
    scope = org_units.scope_of_workload(facts.project, facts.project_uid)
    return caller.may(Right("workloads" if isinstance(facts, WorkloadFacts) else "project", "read"), scope)


class EventStream:
    def __init__(self, call: Call, query: EventsQuery) -> None:
        self._call, self._query, self._caller = call, query, call.caller
        accepted = "text/event-stream" in call.http.headers.get("Accept", "")
        self._follow = accepted if query.follow is None else query.follow
        self._start: Cursor | datetime | None = None if self._follow else datetime.now(UTC) - RECENT
        try:
            self._kinds = {kind for each in query.type for kind in kinds_matching(each)} or set(KINDS)
            if position := call.http.headers.get("Last-Event-ID") or query.after:
                self._start = Cursor.parse(position)
            elif query.since:
                self._start = min(max(query.since, _EPOCH), datetime.now(UTC))
        except ValueError as error:
            raise ProblemError(400, str(error)) from None
        self._response = stream_response("text/event-stream")

    async def answer(self) -> web.StreamResponse:
        call = self._call
        if problem := call.cluster.bus.problem:
            raise ProblemError(503, f"events cannot be read now: NATS is {problem}", {"Retry-After": "5"})
        await self._response.prepare(call.http)
        try:
            await first_of(self._relay(), access_checks.keep_checking(call.api.settings, self._check))
        except ConnectionError:
            pass
        except Exception as error:
            failure = problem_or_500(error, call.http)
            await self._send(b"event: problem\n", Error(code=failure.status, message=failure.message))
        return self._response

    async def _relay(self) -> None:
        while True:
            try:
                return await self._relay_until_interrupted()
            except (nats.errors.Error, TimeoutError):
                if not self._follow:
                    raise ProblemError(503, "the connection to NATS was lost; try again") from None
                await self._response.write(b": waiting for NATS\n\n")
                await asyncio.sleep(RETRY_SECONDS)

    async def _relay_until_interrupted(self) -> None:
        """An `id` without data is a heartbeat. It also lets a client resume after the events that were filtered out."""
        api, cluster = self._call.api, self._call.cluster
        replaying = False
        async with aclosing(follow_events(cluster.bus, self._start)) as deliveries, AsyncExitStack() as slot:
            async for cursor, event, behind in deliveries:
                if behind > LONG_REPLAY and not replaying:
                    await slot.enter_async_context(api.limits.replays.slot(self._caller.key))
                    replaying = True
                elif replaying and not behind:
                    await slot.aclose()
                    replaying = False
                self._start, position = cursor, f"id: {cursor}\n".encode()
                await cluster.org_units.refresh()
                if event and self._is_wanted(event) and may_see(self._caller, cluster.org_units, event):
                    await self._send(position, self._shown(event))
                elif not event or cursor.sequence % 1024 == 0:
                    await self._response.write(position + b"\n")
                if not behind and not self._follow:
                    await self._send(position + b"event: end\n", {})
                    return

    def _shown(self, event: Event) -> Event:
        facts, visibility = event.data, Visibility(self._caller, self._call.cluster.org_units)
        own = (facts.namespace, facts.queue) if isinstance(facts, WorkloadFacts) else ("", facts.project)
        return event.shown(visibility.about(*own, to_ms(event.time)))

    def _is_wanted(self, event: Event) -> bool:
        query, facts = self._query, event.data
        about = facts.id if isinstance(facts, WorkloadFacts) else ""
        return event.kind in self._kinds and query.project in ("", facts.project) and query.workload_id in ("", about)

    async def _send(self, fields: bytes, data: object) -> None:
        await self._response.write(fields + b"data: " + msgspec.json.encode(data) + b"\n\n")

    async def _check(self) -> None:
        self._caller = await access_checks.current_caller(self._call.api, self._call.cluster, self._caller.session)
