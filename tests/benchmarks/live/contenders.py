"""The three that bind pods. Each is given a control plane, and returns the processes to start on it."""

import asyncio
import base64
import json
import ssl
from collections.abc import Callable
from typing import NamedTuple

import aiohttp

from muster.sandbox import programs
from muster.sandbox.nats import Nats
from muster.sandbox.postgres import Postgres
from muster.sandbox.process import Process
from muster.sandbox.services import SERVICES, ApiAccess, service

IN_FLIGHT = 64


class Contender(NamedTuple):
    scheduler_name: str
    processes: Callable


def _muster(root, control_plane):
    """Every service, with its default settings and the chart's permissions."""
    nats, postgres = Nats(root), Postgres(root)
    api = ApiAccess(root)
    services = [service(name, root, control_plane, nats.url_for(name), postgres.url, api) for name in SERVICES]
    return [nats, postgres, *services]


def _kube_scheduler(root, control_plane):
    """Its defaults, but for the rate limit. It runs as the administrator, whom the API server never throttles."""
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(control_plane.kubeconfig), "qps": 5000, "burst": 5000},
    }
    (path := root / "kube-scheduler.json").write_text(json.dumps(config))
    command = [programs.find("kube-scheduler"), f"--config={path}", "--secure-port=0"]
    return [Process("scheduler", root, command, lambda: "")]


MUSTER = Contender("muster", _muster)
KUBE_SCHEDULER = Contender("default-scheduler", _kube_scheduler)
NOBODY = Contender("nobody", lambda *_: [])


async def post_bindings(kubeconfig, namespace, nodes_by_pod):
    """The ceiling: the smallest Bindings that the API server takes, with nothing decided, watched or checked."""
    config = json.loads(kubeconfig.read_text())
    server, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cadata=base64.b64decode(server["certificate-authority-data"]).decode())

    async def post(pod):
        binding = {"metadata": {"name": pod}, "target": {"name": nodes_by_pod[pod]}}
        async with session.post(f"/api/v1/namespaces/{namespace}/pods/{pod}/binding", json=binding) as response:
            await response.read()

    async with aiohttp.ClientSession(
        server["server"],
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {token}"},
        raise_for_status=True,
    ) as session:
        await each(nodes_by_pod, post)


async def each(items, request):
    """Make a request for each item, in order, `IN_FLIGHT` at a time."""
    remaining = iter(items)

    async def work():
        for item in remaining:
            await request(item)

    await asyncio.gather(*(work() for _ in range(IN_FLIGHT)))
