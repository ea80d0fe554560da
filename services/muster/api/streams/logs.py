"""The route for logs, which are sent as lines of JSON, from one read or from a `LogFollower`."""

import asyncio
from contextlib import aclosing

import msgspec
from aiohttp import web

from muster.api.cluster import Cluster
from muster.api.history.lookup import Workload, workload_in_path
from muster.api.streams import access_checks, pods
from muster.api.streams.log_follower import LogFollower, log_path
from muster.api.streams.responses import stream_response
from muster.api.web import ROUTES, Call, ProblemError, Right
from muster.api.web.errors import problem_or_500
from muster.infra.kube.channels import first_of
from muster.proto.api.streams import HEARTBEAT_SECONDS, LogEvent, LogsQuery
from muster.proto.k8s.containers import PodContainers

EVENT_BYTES = 2**16


class _LogResponse:
    def __init__(self) -> None:
        self.response = stream_response("application/x-ndjson")

    async def send(self, event: LogEvent) -> None:
        await self.response.write(msgspec.json.encode(event) + b"\n")

    async def write(self, output: bytes) -> None:
        for start in range(0, len(output), EVENT_BYTES):
            part = output[start : start + EVENT_BYTES]
            try:
                event = LogEvent(type="log", text=part.decode())
            except UnicodeDecodeError:
                event = LogEvent(type="log", data=part)
            await self.send(event)

    async def heartbeat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            await self.send(LogEvent(type="heartbeat"))


@ROUTES.get("/api/v1/workloads/{workloadId}/logs", Right("workloads", "read"), on=workload_in_path)
async def read_logs(call: Call, target: Workload, query: LogsQuery) -> web.StreamResponse:
    """Read or follow a container's log, as lines of JSON."""
    if query.follow and query.previous:
        raise ProblemError(400, "previous: a run that is over cannot be followed; leave out one of the two")
    api, cluster, events = call.api, call.cluster, _LogResponse()
    pod = await pods.choose_pod(cluster, target, query.pod)
    container = pods.container_of(pod, query.container) if pod else ""
    if not query.follow:
        _check_readable(target, pod, container, query)

    async def read() -> None:
        if pod and not query.follow:
            await _read_once(cluster, pod, container, query, events)
        else:
            poll_seconds = api.settings.log_poll_seconds
            await LogFollower(cluster, target, query, poll_seconds, events.send, events.write).run(pod)

    async def check() -> None:
        await access_checks.recheck(api, cluster, call.caller.session, call.right, target.id)

    await events.response.prepare(call.http)
    try:
        checking = access_checks.keep_checking(api.settings, check)
        await first_of(read(), events.heartbeat(), checking, _disconnected(call.http))
    except ConnectionError:
        pass
    except Exception as error:
        problem = problem_or_500(error, call.http)
        await events.send(LogEvent(type="error", code=problem.status, text=problem.message))
    return events.response


def _check_readable(workload: Workload, pod: PodContainers | None, container: str, query: LogsQuery) -> None:
    if not pod:
        raise ProblemError(409, f"workload {workload.name} is {workload.phase} and has no pod, so it has no log")
    runs = pod.runs(container)
    if query.previous and not runs.last_state.terminated:
        raise ProblemError(409, f"previous: container {container} of pod {pod.metadata.name} has not restarted")
    if not (runs.state.running or runs.state.terminated or runs.last_state.terminated):
        raise ProblemError(409, f"there is no log yet: {pods.why_not_running(pod, container)}")


async def _read_once(
    cluster: Cluster, pod: PodContainers, container: str, query: LogsQuery, events: _LogResponse
) -> None:
    options = {"container": container, "previous": str(query.previous), "timestamps": str(query.timestamps)}
    options |= {"tailLines": str(query.tail)} if query.tail >= 0 else {}
    options |= {"sinceSeconds": str(query.since)} if query.since else {}
    await events.send(LogEvent(type="source", pod=pod.metadata.name, container=container))
    async with aclosing(cluster.kube.download(log_path(pod), options)) as chunks:
        async for chunk in chunks:
            await events.write(chunk)
    await events.send(LogEvent(type="end"))


async def _disconnected(http: web.Request) -> None:
    """aiohttp does not tell a handler that its caller has hung up, and a quiet stream would keep its slot."""
    while http.transport:  # noqa: ASYNC110
        await asyncio.sleep(0.5)
