"""Shows the checker every version of every pod and node, with none of Muster's code between it and the API server."""

import asyncio
import base64
import json
import ssl
import time
from contextlib import suppress

import aiohttp


class GapError(Exception):
    """The history has a gap, so the checker can vouch for nothing."""


async def watch(kubeconfig, checker, record):
    """Until cancelled. Start it before there is any pod. Each change of a pod is also written to `record`."""
    config = json.loads(kubeconfig.read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())

    def see_pod(pod, deleted):
        uid = pod["metadata"]["uid"]
        before = checker.pods.get(uid)
        checker.see_pod(pod, deleted, time.monotonic())
        if (after := checker.pods.get(uid)) != before:
            record(f"{before.name} is gone" if after is None else " ".join(map(str, after)))

    async def follow_nodes():
        while True:
            with suppress(GapError):  # Nodes change so seldom that their version expires. Only their size matters.
                await _follow(http, "nodes", checker.see_node)

    async with aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {token}"},
        timeout=aiohttp.ClientTimeout(),
    ) as http:
        await asyncio.gather(_follow(http, "pods", see_pod), follow_nodes())


async def _follow(http, plural, see):
    version = ""
    while True:
        with suppress(aiohttp.ClientError):
            async with http.get(f"/api/v1/{plural}?watch=true&resourceVersion={version}") as response:
                response.raise_for_status()
                async for line in response.content:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        if event["object"]["code"] == 410:
                            raise GapError(f"the checker's watch of {plural} has expired")
                        break
                    see(event["object"], event["type"] == "DELETED")
                    version = event["object"]["metadata"]["resourceVersion"]
        await asyncio.sleep(0.1)
