"""NATS servers on loopback that form one cluster."""

import asyncio
import json

import nats

from muster.sandbox import credentials, fetch, programs
from muster.sandbox.files import write_private
from muster.sandbox.loopback import HOST, http_problem, reserve_port
from muster.sandbox.nats import Nats
from tests.support.waiting import eventually


class ClusteredNats(Nats):
    """One of several servers with the same users, whose routes are on `ports`."""

    def __init__(self, root, index, ports, store):
        super().__init__(root, store, supported_nats())
        self.name, self.log = f"nats-{index}", self.log.with_stem(f"nats-{index}")
        folder = root / "nats"
        password = credentials.password(folder / "route-password")
        cluster = {
            "name": "muster",
            "listen": f"{HOST}:{ports[index]}",
            "authorization": {"user": "route", "password": password},
            "routes": [f"nats://route:{password}@{HOST}:{port}" for port in ports],
        }
        self._monitor_port = reserve_port()
        own = {"server_name": self.name, "cluster": cluster, "http": f"{HOST}:{self._monitor_port}"}
        config = json.loads((folder / "server.conf").read_text()) | own
        path = write_private(folder / f"{self.name}.conf", json.dumps(config, indent=2))
        self.command.append(f"--config={path}")  # The last one counts.

    def health_problem(self):
        """What the chart's startup probe asks. Its peers may call it current while it is still fetching a stream."""
        return http_problem(self._monitor_port, "/healthz")


def nats_cluster(root, size, stores=None):
    """Not yet started."""
    ports = [reserve_port() for _ in range(size)]
    stores = stores or [root / "nats" / f"nats-{index}" for index in range(size)]
    return [ClusteredNats(root, index, ports, store) for index, store in enumerate(stores)]


def supported_nats():
    """A nats-server that its makers still support, even if the machine has an older one."""
    if programs.version("nats-server", usual := programs.find("nats-server")) >= (2, 14):
        return usual
    release = programs.PROGRAMS["nats-server"].debian_release
    fetch.from_debian("nats-server", prefix := programs.cache_folder() / f"nats-server-only-{release}", release)
    return prefix / "bin" / "nats-server"


async def stream_info(servers, *names):
    """Of these streams, or of all, as soon as the servers that run can tell."""

    async def ask():
        client = await nats.connect([server.url for server in servers if server.pid], allow_reconnect=False)
        try:
            jetstream = client.jetstream(timeout=1)
            wanted = names or [stream.config.name for stream in await jetstream.streams_info()]
            return [await jetstream.stream_info(name) for name in wanted]
        except nats.errors.Error as error:
            raise AssertionError(f"NATS does not describe its streams: {error}") from None
        finally:
            await client.close()

    return await eventually(ask, every=0.25)


async def whole_again(servers):
    """Wait until every server has a current copy of every stream, so that another may be lost."""

    async def whole():
        for stream in await stream_info(servers):
            current = [peer for peer in stream.cluster.replicas or () if peer.current]
            assert len(current) == len(servers) - 1, f"{stream.config.name} is not on every server: {stream.cluster}"
        for server in servers:
            assert not (problem := await asyncio.to_thread(server.health_problem)), f"{server.name}: {problem}"
        return True

    await eventually(whole, every=0.25)
