"""The servers that the sandbox and the tests are built from."""

import socket
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import asyncpg
import nats
import psutil
import pytest

from tests.support.sandbox import query, running
from tests.support.waiting import eventually


async def streams(url):
    async with await nats.connect(url) as client:
        return [stream.config.name for stream in await client.jetstream().streams_info()]


async def test_nats_keeps_its_streams_until_it_is_wiped(private_nats):
    async with await nats.connect(private_nats.url) as client:
        await client.jetstream().add_stream(name="kept")
    private_nats.stop()
    private_nats.start()
    assert await streams(private_nats.url) == ["kept"]

    private_nats.wipe()
    private_nats.start()
    assert await streams(private_nats.url) == []


async def test_postgres_keeps_its_tables_through_a_crash_until_it_is_wiped(private_postgres):
    await query(private_postgres.url, "CREATE TABLE kept ()")
    private_postgres.kill()
    private_postgres.start()
    assert await query(private_postgres.url, "SELECT to_regclass('kept')::text") == "kept"

    private_postgres.wipe()
    private_postgres.start()
    assert await query(private_postgres.url, "SELECT to_regclass('kept')::text") is None


def test_nats_refuses_a_client_without_the_password(nats_url):
    with socket.create_connection(("127.0.0.1", urlsplit(nats_url).port)) as client:
        client.sendall(b"CONNECT {}\r\nPING\r\n")
        assert "Authorization Violation" in client.makefile().read()


async def test_postgres_refuses_a_wrong_password(database_url):
    with pytest.raises(asyncpg.InvalidPasswordError):
        await asyncpg.connect(database_url, password="wrong")


def test_etcd_refuses_a_client_without_the_certificate(control_plane):
    tls = ssl.create_default_context()
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    listeners = [c.laddr for c in psutil.Process(control_plane.etcd.pid).net_connections() if c.status == "LISTEN"]
    assert len(listeners) == 2
    for address in listeners:
        with pytest.raises(ssl.SSLError, match=r"(?i)certificate"), socket.create_connection(address, 10) as client:
            tls.wrap_socket(client).recv(1)


async def test_servers_end_when_their_parent_is_killed(tmp_path):
    script = """
import pathlib, sys
from muster.sandbox.nats import Nats
from muster.sandbox.postgres import Postgres
with Nats(pathlib.Path(sys.argv[1])), Postgres(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""
    with psutil.Popen(
        [sys.executable, "-c", script, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        parent.stdout.readline()
        servers = parent.children(recursive=True)
        assert {server.name() for server in parent.children()} == {"nats-server", "postgres"}
        parent.kill()
    await eventually(lambda: not any(map(running, servers)))
