"""Queues that are written directly, without a project."""

from typing import Annotated

import msgspec

from muster.proto.k8s.meta import Fields, Kind
from muster.proto.labels import DEFAULT_POOL, QUEUE_POOL
from muster.proto.resources.schema import DURATION, Column, Resource, about


class QueueResource(Fields, kw_only=True):
    quota: Annotated[
        float | None, about("Guaranteed; -1 is unlimited. Omitted: 0 GPUs, unlimited CPU and memory.", minimum=-1)
    ] = None
    limit: Annotated[float | None, about("The most in use at once. Omitted or -1: no limit.", minimum=-1)] = None
    over_quota_weight: Annotated[float, about("Its part of what is idle, relative to its siblings'.", minimum=0)] = 1


class QueueResources(Fields, kw_only=True):
    gpu: Annotated[QueueResource, about("In GPUs.")] = msgspec.field(default_factory=QueueResource)
    cpu: Annotated[QueueResource, about("In millicores.")] = msgspec.field(default_factory=QueueResource)
    memory: Annotated[QueueResource, about("In millions of bytes.")] = msgspec.field(default_factory=QueueResource)


class QueueSpec(Fields, kw_only=True):
    display_name: Annotated[str, about("A name for people, shown by kubectl get -o wide.")] = ""
    parent_queue: Annotated[str, about("A Queue in the same pool, or a Department. Omitted: it is at the top.")] = ""
    priority: Annotated[int, about("Its rank. Higher ranks are served first.", format="int32")] = 100
    resources: Annotated[QueueResources, about("Its terms for each resource.")] = msgspec.field(
        default_factory=QueueResources
    )
    preempt_min_runtime: Annotated[
        str, about("How long a gang runs before higher priority work may evict it, such as 10m.", pattern=DURATION)
    ] = ""
    reclaim_min_runtime: Annotated[
        str, about("How long a gang runs before another queue may evict it, such as 10m.", pattern=DURATION)
    ] = ""


class Queue(Resource, kw_only=True):
    """A queue for namespaces that have no project. It is in pool default unless labelled kai.scheduler/node-pool."""

    KIND = Kind("scheduling.run.ai/v2", "Queue", "queues")
    COLUMNS = (
        Column("Parent", ".spec.parentQueue"),
        Column("GPU quota", ".spec.resources.gpu.quota", "number"),
        Column("GPU limit", ".spec.resources.gpu.limit", "number"),
        Column("Weight", ".spec.resources.gpu.overQuotaWeight", "number"),
        Column("Rank", ".spec.priority", "integer", wide=True),
        Column("Display name", ".spec.displayName", wide=True),
    )
    spec: QueueSpec = msgspec.field(default_factory=QueueSpec)

    @property
    def pool(self) -> str:
        return self.metadata.labels.get(QUEUE_POOL) or DEFAULT_POOL
