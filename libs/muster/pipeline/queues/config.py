"""Queue and pool configs, parsed from resources' specs. Each function raises `InvalidFieldError`, naming the field."""

import math
from fractions import Fraction
from typing import cast

from muster.proto.k8s.meta import Quantity
from muster.proto.labels import DEFAULT_POOL
from muster.proto.queues import UNLIMITED, GpuSharingMode, Placement, PoolConfig, QueueConfig, QueueQuota, UsageWindow
from muster.proto.resources import Department, NodePool, Project, Queue
from muster.proto.resources.node_pools import PLACEMENTS, SHARINGS, TimeBasedFairShare
from muster.proto.resources.queues import QueueResource
from muster.proto.units import (
    LARGEST,
    InvalidFieldError,
    creation_ms,
    errors_at,
    parse_duration_ms,
    quantity_at,
)

_MAX_WEIGHT = 10**6


def queue_config(queue: Queue) -> QueueConfig:
    spec = queue.spec

    def allowance(name: str, written: QueueResource, scale: int, quota: int) -> QueueQuota:
        where = f"spec.resources.{name}"
        return QueueQuota(
            quota=quota if written.quota is None else _amount(written.quota, scale, f"{where}.quota"),
            limit=_amount(written.limit, scale, f"{where}.limit"),
            weight_milli=_weight(written.over_quota_weight, f"{where}.overQuotaWeight"),
        )

    return QueueConfig(
        name=queue.metadata.name,
        parent=spec.parent_queue,
        created_ms=creation_ms(queue.metadata),
        rank=_rank(spec.priority, "spec.priority"),
        gpu=allowance("gpu", spec.resources.gpu, 1000, 0),
        cpu=allowance("cpu", spec.resources.cpu, 1, UNLIMITED),
        memory=allowance("memory", spec.resources.memory, 10**6, UNLIMITED),
        preempt_min_runtime_ms=duration_ms(spec.preempt_min_runtime, "spec.preemptMinRuntime"),
        reclaim_min_runtime_ms=duration_ms(spec.reclaim_min_runtime, "spec.reclaimMinRuntime"),
    )


def stated(unit: Project | Department, pool: str, attribute: str) -> Quantity | None:
    """What its spec says of one of the `Quotas` in a pool. The top of the spec holds for every pool, except in GPUs."""
    spec = unit.spec
    own: Quantity | None = next((getattr(entry, attribute) for entry in spec.node_pools if entry.name == pool), None)
    inherits = attribute != "deserved_gpus" or (pool == DEFAULT_POOL and not spec.node_pools)
    return getattr(spec, attribute) if own is None and inherits else own


def org_unit_config(unit: Project | Department, pool: str, name: str, parent: str) -> QueueConfig:
    """A project's queue in one pool, or a department's before `departments.with_sums` fills in what it leaves out."""
    spec = unit.spec
    entries = [entry for entry in spec.node_pools if entry.name == pool]
    if len(entries) > 1:
        raise InvalidFieldError(f"spec.nodePools: pool {pool} is listed twice")

    def written(attribute: str, field: str) -> tuple[Quantity | None, str]:
        in_entry = entries and getattr(entries[0], attribute) is not None
        return stated(unit, pool, attribute), f"spec.nodePools[{pool}].{field}" if in_entry else f"spec.{field}"

    def amount(attribute: str, field: str, scale: int, omitted: int = UNLIMITED) -> int:
        value, where = written(attribute, field)
        return omitted if value is None else _amount(value, scale, where)

    weight = _weight(*written("over_quota_weight", "overQuotaWeight"))
    gpu = amount("deserved_gpus", "deservedGpus", 1000, omitted=0), amount("gpu_limit", "gpuLimit", 1000)
    cpu = amount("cpu_quota", "cpuQuota", 1000), amount("cpu_limit", "cpuLimit", 1000)
    memory = amount("memory_quota", "memoryQuota", 1), amount("memory_limit", "memoryLimit", 1)
    gpus, cpus, memories = (QueueQuota(quota=q, limit=most, weight_milli=weight) for q, most in (gpu, cpu, memory))
    return QueueConfig(
        name=name,
        parent=parent,
        created_ms=creation_ms(unit.metadata),
        rank=_rank(*written("rank", "rank")),
        gpu=gpus,
        cpu=cpus,
        memory=memories,
        preempt_min_runtime_ms=duration_ms(spec.preempt_min_runtime, "spec.preemptMinRuntime"),
        reclaim_min_runtime_ms=duration_ms(spec.reclaim_min_runtime, "spec.reclaimMinRuntime"),
    )


def pool_config(pool: NodePool) -> PoolConfig:
    spec = pool.spec
    if spec.label_value and not spec.label_key:
        raise InvalidFieldError("spec.labelValue is set without spec.labelKey")
    return PoolConfig(
        name=pool.metadata.name,
        label_key=spec.label_key,
        label_value=spec.label_value,
        gpu_placement=cast("Placement", _choice(spec.gpu_placement, PLACEMENTS, "spec.gpuPlacement")),
        cpu_placement=cast("Placement", _choice(spec.cpu_placement, PLACEMENTS, "spec.cpuPlacement")),
        consolidate=spec.consolidate,
        quota_overrides_budgets=spec.quota_overrides_budgets,
        reserve_after_ms=duration_ms(spec.reserve_after, "spec.reserveAfter", least=-LARGEST),
        topology=spec.topology,
        gpu_sharing=cast("GpuSharingMode", _choice(spec.gpu_sharing, SHARINGS, "spec.gpuSharing")),
        time_based=_window(spec.time_based_fair_share) if spec.time_based_fair_share else None,
    )


def _window(written: TimeBasedFairShare) -> UsageWindow:
    where = "spec.timeBasedFairShare"
    return UsageWindow(
        window_ms=duration_ms(written.window, f"{where}.window", least=1),
        half_life_ms=duration_ms(written.half_life, f"{where}.halfLife") or None,
        strength_milli=_weight(written.k, f"{where}.k"),
    )


def _amount(value: Quantity | None, scale: int, where: str) -> int:
    if value is None or value in (UNLIMITED, str(UNLIMITED)):
        return UNLIMITED
    if isinstance(value, str):
        return quantity_at(value, where, scale)
    if not 0 <= value * scale < LARGEST:
        raise InvalidFieldError(
            f"{where}: {value} is {'negative; only -1 means unlimited' if value < 0 else 'too large'}"
        )
    return math.ceil(Fraction(str(value)) * scale)  # Through its text, or 0.29 GPUs would be 0.28999...


def _weight(value: Quantity | None, where: str) -> int:
    if value is not None and not 0 <= float(value) <= _MAX_WEIGHT:
        raise InvalidFieldError(f"{where}: {value} is not from 0 to {_MAX_WEIGHT}")
    return 1000 if value is None else _amount(value, 1000, where)


def _rank(value: Quantity | None, where: str) -> int:
    if value is not None and abs(int(value)) >= 2**31:
        raise InvalidFieldError(f"{where}: {value} does not fit in 32 bits")
    return 100 if value is None else int(value)


def duration_ms(text: str, where: str, least: int = 0) -> int:
    with errors_at(where):
        ms = parse_duration_ms(text or "0")
    if ms < least:
        raise InvalidFieldError(f"{where}: {text!r} is {'negative' if ms < 0 else 'zero'}")
    return ms


def _choice(text: str, choices: tuple[str, ...], where: str) -> str:
    if text not in choices:
        raise InvalidFieldError(f"{where}: {text[:40]!r} is neither {' nor '.join(choices)}")
    return text
