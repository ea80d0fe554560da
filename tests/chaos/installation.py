"""Muster on real servers, as processes that faults can reach. Like a kubelet, it restarts whatever exits."""

import asyncio
import ssl
from contextlib import ExitStack, asynccontextmanager, contextmanager

import aiohttp

from muster.sandbox import chart, credentials
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.nats import Nats
from muster.sandbox.postgres import Postgres
from muster.sandbox.services import SERVICES, ApiAccess, service, simulated_kubelet
from tests.support.nats_cluster import nats_cluster, supported_nats
from tests.support.parts import kubeconfig_like
from tests.support.relay import Relay
from tests.support.sandbox import ONLY_OUR_RECEIVERS
from tests.support.small_disk import SmallDisk

BROKEN_GRACE_SECONDS = 6
REPLICATED = ("scheduler", "binder")
RELAYED = ("pod-grouper", "scheduler", "binder", "workload-controller")
"""These reach the API server through a relay, which a fault can cut."""
SETTINGS = ONLY_OUR_RECEIVERS | {
    "MUSTER_BROKEN_GRACE_SECONDS": str(BROKEN_GRACE_SECONDS),
    # So that the audit at the end need not wait for minutes.
    "MUSTER_HISTORY_UPKEEP_SECONDS": "10",
    "MUSTER_USAGE_INTERVAL_SECONDS": "5",
    "MUSTER_USAGE_SAMPLE_SECONDS": "10",
}


class Installation:
    @classmethod
    @contextmanager
    def made(cls, root, nats_servers, lease_seconds, small_disks):
        with ExitStack() as stack:
            folders = [root / f"disk-{index}" for index in range(nats_servers * small_disks)]
            yield cls(root, nats_servers, lease_seconds, [stack.enter_context(SmallDisk(each)) for each in folders])

    def __init__(self, root, nats_servers, lease_seconds, disks):
        self.root, self.lease_seconds = root, lease_seconds
        self._settings = SETTINGS | {
            "MUSTER_NATS_REPLICAS": str(nats_servers),
            "MUSTER_LEASE_SECONDS": str(lease_seconds),
        }
        self.control_plane, self.postgres, self.api = ControlPlane(root), Postgres(root), ApiAccess(root)
        # Read straight from etcd, a watch of pods expires when etcd is compacted, and not when the API server restarts.
        # So a fault can expire Muster's at will, and the checker's has no gap.
        self.control_plane.api_server.command.append("--watch-cache-sizes=pods#0")
        # After many restarts of the API server, the node controller can miss the nodes' heartbeats and take them
        # for lost. That is a second fault, and a cause for evictions that the checker does not know of.
        self.control_plane.controller_manager.command.append("--node-monitor-grace-period=1h")
        stores = [disk.path / "store" for disk in disks] or [root / f"store-{n}" for n in range(nats_servers)]
        if nats_servers > 1:
            self.nats = nats_cluster(root, nats_servers, stores)
        else:
            self.nats = [Nats(root, stores[0], supported_nats())]
        self.disks = dict(zip(self.nats, disks, strict=False))
        self.replicas = {}
        """The processes of each service."""
        self._started, self.kept_down = [], set()

    @property
    def services(self):
        return [process for replicas in self.replicas.values() for process in replicas]

    @asynccontextmanager
    async def running(self):
        """The servers run inside the block, and the services once `start_services` is called."""
        async with Relay(self.control_plane.url) as self.relay:
            try:
                await asyncio.to_thread(self._start_servers)
                yield self
            finally:
                for process in reversed(self._started):
                    process.kill()

    async def keep_running(self):
        while True:
            for process in (*self.nats, *self.services):
                if not process.pid and process not in self.kept_down:
                    process.spawn()
            await asyncio.sleep(0.1)

    @contextmanager
    def keeping_down(self, *processes):
        self.kept_down.update(processes)
        try:
            yield
        finally:
            self.kept_down.difference_update(processes)

    async def compact_etcd(self):
        """Discard all history, as the API server does with what is five minutes old."""
        [url] = (
            str(flag).partition("=")[2] for flag in self.control_plane.etcd.command if "listen-client" in str(flag)
        )
        certificate, key = credentials.certificate(self.root / "kubernetes" / "etcd")
        tls = ssl.create_default_context(cafile=certificate)
        tls.load_cert_chain(certificate, key)
        async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(ssl=tls), raise_for_status=True) as http:
            async with http.post("/v3/maintenance/status", json={}) as response:
                revision = (await response.json())["header"]["revision"]
            (await http.post("/v3/kv/compaction", json={"revision": revision})).release()

    def _start_servers(self):
        plane = self.control_plane
        for together in ([plane.etcd, *self.nats], [plane.api_server, self.postgres], [plane.controller_manager]):
            self._spawn(*together)
            for process in together:
                process.wait_ready()
        chart.install_definitions(plane)
        chart.install_permissions(plane)

    def start_services(self):
        for name in SERVICES:
            copies = ("-a", "-b") if name in REPLICATED else ("",)
            self.replicas[name] = [self._service(name, name + copy) for copy in copies]
        self._spawn(simulated_kubelet(self.root, self.control_plane), *self.services)

    def _service(self, name, identity):
        nats_urls = ",".join(filter(None, (server.url_for(name) for server in self.nats)))
        process = service(name, self.root, self.control_plane, nats_urls, self.postgres.url, self.api)
        process.name, process.log = identity, process.log.with_stem(identity)
        process.env |= self._settings | {"MUSTER_IDENTITY": identity}
        if name in RELAYED:
            own = self.root / process.env["MUSTER_KUBECONFIG"]
            relayed = kubeconfig_like(own, own.with_name(f"{identity}.relayed"), server=self.relay.url)
            process.env["MUSTER_KUBECONFIG"] = str(relayed)
        return process

    def _spawn(self, *processes):
        self._started += processes
        for process in processes:
            process.spawn()
