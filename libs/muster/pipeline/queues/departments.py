"""A department's default quotas: where it states none, the sum of those below it."""

from collections.abc import Sequence

from msgspec.structs import replace

from muster.pipeline.queues.config import stated
from muster.proto.queues import UNLIMITED, QueueConfig, QueueQuota
from muster.proto.resources import DEFAULT_DEPARTMENT, Department
from muster.proto.units import LARGEST

QUOTA_FIELDS = {"gpu": "deserved_gpus", "cpu": "cpu_quota", "memory": "memory_quota"}
WEIGHT_FIELD = "over_quota_weight"


def summed_fields(department: Department, pool: str) -> set[str]:
    """The fields of its spec that are sums in this pool: any quota left out, and the weight of `default`."""
    fields = [*QUOTA_FIELDS.values(), *([WEIGHT_FIELD] if department.metadata.name == DEFAULT_DEPARTMENT else [])]
    return {field for field in fields if stated(department, pool, field) is None}


def with_sums(config: QueueConfig, fields: set[str], children: Sequence[QueueConfig]) -> QueueConfig:
    """A department's queue, given its `summed_fields` and the projects and Queues directly below it."""

    def allowance(resource: str) -> QueueQuota:
        own: QueueQuota = getattr(config, resource)
        below: list[QueueQuota] = [getattr(child, resource) for child in children]
        if QUOTA_FIELDS[resource] in fields:
            quotas = [each.quota for each in below]
            own = replace(own, quota=UNLIMITED if UNLIMITED in quotas else min(sum(quotas), LARGEST - 1))
        return replace(own, weight_milli=sum(each.weight_milli for each in below)) if WEIGHT_FIELD in fields else own

    return replace(config, gpu=allowance("gpu"), cpu=allowance("cpu"), memory=allowance("memory"))
