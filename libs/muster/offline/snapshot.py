"""A live cluster as manifests for `muster plan`.

Objects pass through Muster's own structs, which have no fields for environment, commands or images. Annotations are
kept only if Muster reads them, since others can hold whole copies of an object.
"""

import asyncio
from typing import Any

import msgspec

from muster.bus import Bus, ViewReader
from muster.intake import KINDS
from muster.kube import Client
from muster.proto import labels
from muster.proto.k8s.jobs import Job
from muster.proto.k8s.meta import Object, ObjectMeta
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PriorityClass
from muster.proto.queues import PoolTerms
from muster.proto.resources import Department, NodePool, PodGroup, Project, Queue
from muster.proto.subjects import POOLS
from muster.queueing import past_usage_annotation

_SAVED: tuple[type[Object], ...] = (NodePool, Department, Project, Queue, PriorityClass, PodGroup, Job, *KINDS)
_READ_ANNOTATIONS = (
    *("muster.dev/", "kai.scheduler/", "storageclass.kubernetes.io/is-default-class"),
    *(labels.POD_GROUP, labels.GPU_FRACTION, labels.GPU_MEMORY, labels.SELECTED_NODE),
)
_BUS_PATIENCE_SECONDS = 10


async def take_snapshot(kube: Client, nats_url: str) -> tuple[dict[str, Any], list[str]]:
    """A `kind: List`, and warnings. Past usage is on the bus alone, so it is left out without `nats_url`."""
    objects = [obj for kind in _SAVED for obj in await kube.list(kind)]
    timed = [obj for obj in objects if isinstance(obj, NodePool) and obj.spec.time_based_fair_share is not None]
    pools = await _pools(nats_url) if timed and nats_url else {}
    warnings = []
    for node_pool in timed:
        if pool := pools.get(node_pool.metadata.name):
            node_pool.metadata.annotations |= past_usage_annotation(pool)
        else:
            why = "the bus did not answer" if nats_url else "give --nats-url to include it"
            warnings.append(f"NodePool {node_pool.metadata.name}: past usage is left out; {why}")
    return {"apiVersion": "v1", "kind": "List", "items": [_manifest(obj) for obj in objects]}, warnings


async def _pools(nats_url: str) -> dict[str, PoolTerms]:
    pools: dict[str, PoolTerms] = {}
    try:
        async with asyncio.timeout(_BUS_PATIENCE_SECONDS), Bus(nats_url, "snapshot") as bus:
            reader = ViewReader(bus, POOLS, pools.__setitem__, lambda name: pools.pop(name, None))
            reading = asyncio.create_task(reader.run())
            try:
                await reader.synced.wait()
            finally:
                reading.cancel()
    except TimeoutError:
        return {}
    return pools


def _manifest(obj: Object) -> dict[str, Any]:
    _strip(obj.metadata)
    if isinstance(obj, Job):
        _strip(obj.spec.template.metadata)
    if isinstance(obj, Pod | Node | Job):
        for condition in obj.status.conditions:
            condition.message = ""
    return {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name, **msgspec.to_builtins(obj)}


def _strip(meta: ObjectMeta) -> None:
    meta.resource_version = ""
    meta.annotations = {key: value for key, value in meta.annotations.items() if key.startswith(_READ_ANNOTATIONS)}
