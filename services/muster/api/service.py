"""Starts the API and serves every area's routes. Replicas share only PostgreSQL, and there is no leader."""

import asyncio
from functools import cache
from typing import Any

from aiohttp import web

from muster.api import (
    assets,
    console,
    history,
    identity,
    notifications,
    organisation,
    policies,
    reports,
    streams,
    submission,
)
from muster.api.cluster import Cluster
from muster.api.web import Api, ApiSettings, On, Route, Routes, openapi
from muster.api.web.dispatch import application
from muster.infra.bus import Bus
from muster.infra.database import Pool
from muster.infra.database.record_settings import store_for_recorder
from muster.infra.kube.lookups import cluster_id
from muster.infra.runtime import Runtime, Service, SettingsError

_AREAS = (identity, organisation, history, assets, policies, submission, streams, reports, notifications)
_OWN = Routes()


@_OWN.get("/api/v1/openapi.json", None, on=On.PUBLIC)
async def describe() -> dict[str, Any]:
    """This document."""
    return _document()


ROUTES: list[Route] = [*_OWN, *(route for area in _AREAS for route in area.ROUTES)]


@cache
def _document() -> dict[str, Any]:
    return openapi.document(ROUTES)


async def run(runtime: Runtime, settings: ApiSettings) -> None:
    """Only Kubernetes is needed to start. Without PostgreSQL or the bus, requests get an error that says so."""
    runtime.spawn(_keep_connected(runtime.bus))
    database = Pool(settings.database_url, settings.database_connections)
    runtime.spawn(store_for_recorder(database, "api"))
    cluster = Cluster(
        await cluster_id(runtime.kube),
        runtime,
        database,
        settings.scheduler_names,
        restrict_scheduling=settings.restrict_scheduling,
    )
    api = Api(runtime, settings, database, cluster)
    for area in (identity, assets, submission, streams, notifications):
        await area.start(api)
    await runtime.synced()
    console.serve(app := application(api, ROUTES, identity.authenticate))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2, auto_decompress=False)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.http_host, settings.api_port).start()
        except OSError as error:
            raise SettingsError(f"MUSTER_API_PORT: cannot listen on port {settings.api_port}: {error}") from None
        await asyncio.Future()
    finally:
        await runner.cleanup()


async def _keep_connected(bus: Bus) -> None:
    async with bus:
        await asyncio.Future()


SERVICE = Service(name="api", settings=ApiSettings, run=run, elected=False, uses_bus=False)
