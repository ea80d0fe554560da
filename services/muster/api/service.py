"""Starts the API and serves every area's routes. Replicas share only PostgreSQL, and there is no leader."""

import asyncio
import os
import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import structlog
from aiohttp import web

from muster.api import console
from muster.api.assets.copies import reconcile_copies
from muster.api.cluster import Cluster
from muster.api.identity.bootstrap_admin import BootstrapAdmin
from muster.api.identity.oidc import OidcProvider
from muster.api.identity.sessions import authenticate
from muster.api.settings import ApiSettings
from muster.api.streams.gateway import ToolGateway
from muster.api.web import ROUTES, Api, On, openapi
from muster.api.web.dispatch import application
from muster.api.web.limits import Limits
from muster.infra.bus import Bus
from muster.infra.database import Pool
from muster.infra.database.record_settings import store_for_recorder
from muster.infra.kube.lookups import cluster_id
from muster.infra.notifications import ChannelSender, NotifySettings, SecretCipher
from muster.infra.runtime import Runtime, Service, SettingsError, load_settings

log = structlog.get_logger()

# Importing a module adds its routes to ROUTES, so a new one need not be listed anywhere.
for _module in pkgutil.walk_packages([str(Path(__file__).parent)], "muster.api."):
    import_module(_module.name)


@ROUTES.get("/api/v1/openapi.json", None, on=On.PUBLIC)
async def describe() -> dict[str, Any]:
    """This document."""
    return _document()


@cache
def _document() -> dict[str, Any]:
    return openapi.document(ROUTES)


async def run(runtime: Runtime, settings: ApiSettings) -> None:
    """Only Kubernetes is needed to start. Without PostgreSQL or the bus, requests get an error that says so."""
    runtime.spawn(_keep_connected(runtime.bus))
    database = Pool(settings.database_url, settings.database_connections)
    runtime.spawn(store_for_recorder(database, "api"))
    cluster = Cluster(await cluster_id(runtime.kube), runtime, database, settings)
    api = Api(settings, database, cluster, Limits(settings.streams_per_caller))
    _start_parts(runtime, api)
    await runtime.synced()
    console.serve(app := application(api, ROUTES, authenticate))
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


def _start_parts(runtime: Runtime, api: Api) -> None:
    settings = api.settings
    api.add(BootstrapAdmin(api))
    if settings.oidc_issuer:
        api.add(OidcProvider(settings))
    runtime.spawn(reconcile_copies(api.local_cluster, settings.loan_review_seconds))
    if settings.serves_tools:
        runtime.spawn(api.add(ToolGateway(api, api.local_cluster)).run())
    elif settings.tools_url:
        log.warning("no tool is served by URL, since MUSTER_TOOLS_URL is not like https://*.tools.example.net")
    notify_settings = api.add(load_settings(NotifySettings, os.environ))
    api.add(SecretCipher(notify_settings.notify_keys))
    runtime.spawn(api.add(ChannelSender(notify_settings)).keep_open())


async def _keep_connected(bus: Bus) -> None:
    async with bus:
        await asyncio.Future()


SERVICE = Service(name="api", settings=ApiSettings, run=run, elected=False, uses_bus=False)
