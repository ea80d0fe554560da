"""A live cluster as manifests for `muster plan`.

Objects pass through Muster's own structs, which have no fields for environment, commands or images. Annotations are
kept only if Muster reads them, since others can hold whole copies of an object.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from muster.engine.inputs import KINDS
from muster.infra.bus import Bus, ViewCache
from muster.infra.kube import ApiError, Client
from muster.pipeline.accounting import container_memory
from muster.pipeline.queues import past_usage_annotation
from muster.pipeline.queues.migration import migrated
from muster.proto import labels
from muster.proto.api.submission import EXPOSED_URLS
from muster.proto.k8s.devices import DEVICE_KINDS, ResourceClaimTemplate
from muster.proto.k8s.meta import Object
from muster.proto.k8s.pod_defaults import LimitRange, RuntimeClass
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PriorityClass
from muster.proto.k8s.resource_quotas import ResourceQuota
from muster.proto.k8s.storage import STORAGE_ANNOTATIONS
from muster.proto.queues import PoolConfig
from muster.proto.resources import Department, NodePool, PodGroup, Project, Queue
from muster.proto.subjects import POOLS
from muster.tools.manifests.documents import mappings_in
from muster.tools.manifests.objects import DaemonSet
from muster.tools.plan.owners import read_owners
from muster.workloads.admission.context import ENFORCE_SCHEDULER_ANNOTATIONS
from muster.workloads.kinds import ADAPTERS, REGISTRY, Job
from muster.workloads.kinds.trainer import ClusterTrainingRuntime, TrainingRuntime
from muster.workloads.specs import SPEC_ANNOTATION

_RUNTIMES = (TrainingRuntime, ClusterTrainingRuntime)
_FOR_NEW_PODS: tuple[type[Object], ...] = (LimitRange, ResourceQuota, RuntimeClass, DaemonSet, *_RUNTIMES)
"""Only a what-if needs these, so a user who may not list them still gets a snapshot."""
_SAVED: tuple[type[Object], ...] = (
    *(NodePool, Department, Project, Queue, PriorityClass, PodGroup),
    *(Job, ResourceClaimTemplate),
    *_FOR_NEW_PODS,
    *KINDS,
)
_READ_ANNOTATIONS = (
    *("muster.dev/", "kai.scheduler/", *STORAGE_ANNOTATIONS),
    *(*ENFORCE_SCHEDULER_ANNOTATIONS, "storageclass.beta.kubernetes.io/"),
    *(labels.POD_GROUP, labels.GPU_FRACTION, labels.GPU_MEMORY, container_memory.PREFIX),
    *("scheduling.k8s.io/", "scheduling.volcano.sh/", "volcano.sh/", "kueue.x-k8s.io/"),
    *(*REGISTRY.tags, *(key for adapter in ADAPTERS for key in adapter.ANNOTATIONS)),
)
_PRIVATE_ANNOTATIONS = (SPEC_ANNOTATION, EXPOSED_URLS, labels.SUBMITTED_BY)
"""Muster's own, but they hold an inference's image, command and environment, and the names of people."""
_BUS_TIMEOUT_SECONDS = 10


async def take_snapshot(
    kube: Client, nats_url: str, scheduler_names: Iterable[str]
) -> tuple[dict[str, Any], list[str]]:
    """A `kind: List`, and warnings. Past usage is on the bus alone, so it is left out without `nats_url`."""
    warnings: list[str] = []
    objects = [obj for kind in _SAVED for obj in await _list(kube, kind, warnings)]
    known = [obj for obj in objects if isinstance(obj, Pod | Job | DaemonSet)]
    objects += await read_owners(kube, "", known, scheduler_names)
    timed = [obj for obj in objects if isinstance(obj, NodePool) and obj.spec.time_based_fair_share is not None]
    pools = await _pools(nats_url) if timed and nats_url else {}
    for node_pool in timed:
        if pool := pools.get(node_pool.metadata.name):
            node_pool.metadata.annotations |= past_usage_annotation(pool)
        else:
            why = "the bus did not answer" if nats_url else "give --nats-url to include it"
            warnings.append(f"NodePool {node_pool.metadata.name}: past usage is left out; {why}")
    return {"apiVersion": "v1", "kind": "List", "items": [_manifest(obj) for obj in objects]}, warnings


async def _list(kube: Client, kind: type[Object], warnings: list[str]) -> list[Object]:
    """A cluster that is about to move to Muster lacks some of its kinds."""
    try:
        return await kube.list(kind)
    except ApiError as error:
        if error.status == 403 and kind in _FOR_NEW_PODS:
            warnings.append(f"you may not list {kind.KIND.plural}, so a what-if on this snapshot goes without them")
        elif error.status != 404:
            raise
        elif kind not in (*DEVICE_KINDS, ResourceClaimTemplate, *_RUNTIMES):
            warnings.append(f"the cluster has no kind {kind.KIND.name} ({kind.KIND.api_version}), so none is saved")
        return []


async def _pools(nats_url: str) -> dict[str, PoolConfig]:
    with suppress(TimeoutError):
        async with asyncio.timeout(_BUS_TIMEOUT_SECONDS), Bus(nats_url, "snapshot") as bus:
            pools = ViewCache(bus, POOLS)
            reading = asyncio.create_task(pools.run())
            try:
                await pools.synced.wait()
                return pools.values
            finally:
                reading.cancel()
    return {}


def _manifest(obj: Object) -> dict[str, Any]:
    obj = migrated(obj) if isinstance(obj, Department) else obj  # It goes by an annotation that is not saved.
    manifest = {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name, **msgspec.to_builtins(obj)}
    manifest["metadata"].pop("resourceVersion", None)
    for part in mappings_in(manifest):  # Free text is taken out, also in templates.
        if isinstance(annotations := part.get("annotations"), dict):
            kept = (key for key in annotations if key.startswith(_READ_ANNOTATIONS) and key not in _PRIVATE_ANNOTATIONS)
            part["annotations"] = {key: annotations[key] for key in kept}
        if isinstance(conditions := part.get("conditions"), list):
            for condition in conditions:
                condition.pop("message", None)
    return manifest
