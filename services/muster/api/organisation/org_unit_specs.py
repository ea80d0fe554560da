"""Applies a request to the spec of a Project or Department. It does no I/O, and raises `InvalidFieldError`.

A value is written only where it differs from what already holds, so `512Gi` and inherited fields stay as they were.
"""

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial

from msgspec.structs import replace

from muster.api.organisation.quantities import GPU, MB, MILLICORE, in_unit
from muster.pipeline.queues.config import org_unit_config
from muster.pipeline.queues.departments import QUOTA_FIELDS, WEIGHT_FIELD, summed_fields
from muster.proto.api.organisation import (
    MAX_POOLS,
    DepartmentUpdate,
    NodeTypes,
    PoolReference,
    PoolResources,
    ResourceQuota,
    Summed,
    TimeRules,
)
from muster.proto.k8s.meta import Quantity
from muster.proto.labels import DEFAULT_POOL
from muster.proto.queues import UNLIMITED, QueueConfig, QueueQuota
from muster.proto.resources import DEFAULT_DEPARTMENT, Department, Project
from muster.proto.resources.projects import PoolQuotas, Quotas, Rules, SchedulingRules
from muster.proto.resources.schema import LABEL_VALUE
from muster.proto.units import InvalidFieldError, parse_duration_ms

RANKS = {"VeryLow": 25, "Low": 50, "MediumLow": 75, "Normal": 100, "MediumHigh": 125, "High": 150, "VeryHigh": 175}

_BYTES = {"Mib": 2**20, "MB": MB, "GB": 10**9}
_SUMMED_FIELDS: dict[Summed, str] = {
    "gpu": QUOTA_FIELDS["gpu"],
    "cpu": QUOTA_FIELDS["cpu"],
    "memory": QUOTA_FIELDS["memory"],
    "overQuotaWeight": WEIGHT_FIELD,
}

OrgUnitObject = Project | Department
Pools = Mapping[str, str]
"""The name of each pool that exists, by its id and by that name."""
QueuesByPool = Mapping[str, QueueConfig]
"""A department's queue in each pool, with the current sums of its projects' quotas."""


def default_pools_of(project: Project) -> list[str]:
    return project.spec.default_node_pools or project.spec.pool_names


def queue_config_of(unit: OrgUnitObject, pool: str) -> QueueConfig:
    """Its quotas, limits and rank in a pool. They are the defaults if the spec is invalid, which its status reports."""
    try:
        return org_unit_config(unit, pool, unit.metadata.name, "")
    except InvalidFieldError:
        return QueueConfig(name=unit.metadata.name)


def sums_of(unit: OrgUnitObject, pool: str) -> list[Summed]:
    """The fields that a department leaves as the sum of its projects'. `queue_config_of` has no figure for these."""
    fields = summed_fields(unit, pool) if isinstance(unit, Department) else set()
    return [name for name, field in _SUMMED_FIELDS.items() if field in fields]


def update(unit: OrgUnitObject, body: DepartmentUpdate, pools: Pools, current: QueuesByPool | None = None) -> None:
    if body.description is not None:
        unit.spec.description = body.description
    if body.resources is not None:
        set_resources(unit, body.resources, pools, current, whole=True)
    if isinstance(unit, Project):
        before = [] if body.default_node_pools == [] else unit.spec.default_node_pools
        unit.spec.default_node_pools = [pool for pool in before if pool in unit.spec.pool_names]
    if body.default_node_pools:
        _set_default_pools(unit, body.default_node_pools, pools)
    if body.scheduling_rules:
        _set_times(unit, body.scheduling_rules)
    if body.node_types:
        _set_node_types(unit, body.node_types)


def set_resources(
    unit: OrgUnitObject,
    resources: Sequence[PoolResources],
    pools: Pools,
    current: QueuesByPool | None = None,
    *,
    whole: bool,
) -> None:
    """With `whole`, pools that are left out go, and fields that are left out take their defaults."""
    if len(resources) > MAX_POOLS:
        raise InvalidFieldError(f"resources: it lists at most {MAX_POOLS} pools")
    requested: dict[str, tuple[PoolResources, str]] = {}
    for index, given in enumerate(resources or [PoolResources()] * whole):
        where = f"resources[{index}]"
        if (pool := _pool(given.node_pool, pools, f"{where}.nodePool")) in requested:
            raise InvalidFieldError(f"{where}.nodePool: {pool} is listed twice")
        requested[pool] = given, where
    kept = [pool for pool in unit.spec.pool_names if pool in requested or not whole]
    _set_pool_list(unit, list(dict.fromkeys([*kept, *requested])))
    entries: dict[str, Quotas] = {entry.name: entry for entry in unit.spec.node_pools}
    for pool, (given, where) in requested.items():
        now, written = queue_config_of(unit, pool), entries.get(pool, unit.spec)
        were_sums = {_SUMMED_FIELDS[name] for name in sums_of(unit, pool)}
        sums = _wanted_sums(unit, pool, given, where, whole=whole)
        wanted = _wanted(QueueConfig(name=now.name) if whole else now, given, where)
        if current and pool in current and _is_echo_of_get(given):
            sums |= {field for field, (changed, _) in _values(current[pool], wanted).items() if not changed} & were_sums
        for field, (changed, value) in _values(now, wanted).items():
            if field in sums:
                _leave_out(unit, written, field)
            elif changed or field in were_sums:
                setattr(written, field, value)


def _is_echo_of_get(given: PoolResources) -> bool:
    """Whether it has every resource, as a GET's body does. Run:ai's clients cannot mark a sum, so they echo it."""
    return bool(given.gpu and given.cpu and given.memory) and given.sum_of_projects is None


def _wanted_sums(unit: OrgUnitObject, pool: str, given: PoolResources, where: str, *, whole: bool) -> set[str]:
    """The fields to leave out of its spec."""
    parts: dict[Summed, ResourceQuota | None] = {"gpu": given.gpu, "cpu": given.cpu, "memory": given.memory}
    figures = {name for name, part in parts.items() if part and part.deserved is not None}
    if any(part and part.over_quota_weight is not None for part in parts.values()):
        figures.add("overQuotaWeight")
    possible = sums_of(type(unit)(metadata=unit.metadata), pool)
    for name in given.sum_of_projects or ():
        if name not in possible:
            who = f"the department {DEFAULT_DEPARTMENT}" if name == "overQuotaWeight" else "a department"
            raise InvalidFieldError(f"{where}.sumOfProjects: only {who} can have the sum of its projects' {name}")
        if name in figures:
            raise InvalidFieldError(f"{where}.sumOfProjects: {name} is also given a figure; give one or the other")
    unstated = {*(possible if whole else sums_of(unit, pool)), *(given.sum_of_projects or ())}
    return {_SUMMED_FIELDS[name] for name in unstated - figures}


def _leave_out(unit: OrgUnitObject, written: Quotas, field: str) -> None:
    """A value that the pool would inherit from the top of the spec moves into the other pools' entries."""
    if (inherited := getattr(unit.spec, field)) is not None and field != QUOTA_FIELDS["gpu"]:
        for entry in unit.spec.node_pools:
            if getattr(entry, field) is None:
                setattr(entry, field, inherited)
        setattr(unit.spec, field, None)
    setattr(written, field, None)


def _pool(reference: PoolReference | None, pools: Pools, where: str) -> str:
    if not reference or not (key := reference.id or reference.name):
        return DEFAULT_POOL
    if key not in pools:
        raise InvalidFieldError(f"{where}: there is no node pool {key!r}")
    if reference.name not in ("", pools[key]):
        raise InvalidFieldError(f"{where}: its id is that of {pools[key]}, not of {reference.name!r}")
    return pools[key]


def _set_pool_list(unit: OrgUnitObject, names: list[str]) -> None:
    """A quota in `default` alone stays at the top of the spec, where it leaves the project free to ask for any pool."""
    spec = unit.spec
    if names == unit.spec.pool_names:
        return
    entries = spec.node_pools or [PoolQuotas(name=DEFAULT_POOL, deserved_gpus=spec.deserved_gpus)]
    by_name = {entry.name: entry for entry in entries}
    spec.node_pools, spec.deserved_gpus = [by_name.get(name) or PoolQuotas(name=name) for name in names], None


def _set_default_pools(unit: OrgUnitObject, names: list[str], pools: Pools) -> None:
    if isinstance(unit, Department):
        raise InvalidFieldError("defaultNodePools: it is not supported on a department; set it on its projects")
    first = [_pool(PoolReference(id=name), pools, f"defaultNodePools[{index}]") for index, name in enumerate(names)]
    _set_pool_list(unit, list(dict.fromkeys([*first, *unit.spec.pool_names])))
    unit.spec.default_node_pools = [] if first == unit.spec.pool_names else first


def _wanted(base: QueueConfig, given: PoolResources, where: str) -> QueueConfig:
    stated = (part.over_quota_weight for part in (given.gpu, given.cpu, given.memory) if part)
    weights = {round(weight * 1000) for weight in stated if weight is not None}
    if len(weights) > 1:
        raise InvalidFieldError(f"{where}: overQuotaWeight is one value for gpu, cpu and memory; give only gpu's")
    gpu = replace(base.gpu, weight_milli=weights.pop()) if weights else base.gpu
    return replace(
        base,
        gpu=_quota(gpu, given.gpu, GPU, f"{where}.gpu"),
        cpu=_quota(base.cpu, given.cpu, MILLICORE, f"{where}.cpu"),
        memory=_quota(base.memory, given.memory, _BYTES[given.memory.units] if given.memory else MB, f"{where}.memory"),
        rank=_rank(given.priority, f"{where}.priority") if given.priority else base.rank,
    )


def _quota(base: QueueQuota, given: ResourceQuota | None, unit: int, where: str) -> QueueQuota:
    def amount(value: float | None, otherwise: int, field: str) -> int:
        if value is None:
            return otherwise
        if UNLIMITED < value < 0:
            raise InvalidFieldError(f"{where}.{field}: {value} is negative; only -1 means unlimited")
        return UNLIMITED if value == UNLIMITED else round(Fraction(str(value)) * unit)

    given = given or ResourceQuota()
    quota, limit = amount(given.deserved, base.quota, "deserved"), amount(given.limit, base.limit, "limit")
    return replace(base, quota=quota, limit=limit)


def _rank(priority: str, where: str) -> int:
    if re.fullmatch(r"-?[0-9]{1,9}", priority):
        return int(priority)
    if priority not in RANKS:
        raise InvalidFieldError(f"{where}: {priority!r} is neither a whole number nor one of {', '.join(RANKS)}")
    return RANKS[priority]


def _values(now: QueueConfig, wanted: QueueConfig) -> dict[str, tuple[bool, Quantity]]:
    """For each field of the spec, whether it is to change, and its wanted value as a spec spells it."""
    thousandths = partial(in_unit, unit=1000)
    return {
        field: (old != new, spelled(new))
        for field, old, new, spelled in (
            ("deserved_gpus", now.gpu.quota, wanted.gpu.quota, thousandths),
            ("gpu_limit", now.gpu.limit, wanted.gpu.limit, thousandths),
            ("cpu_quota", now.cpu.quota, wanted.cpu.quota, _cpus),
            ("cpu_limit", now.cpu.limit, wanted.cpu.limit, _cpus),
            ("memory_quota", now.memory.quota, wanted.memory.quota, _memory),
            ("memory_limit", now.memory.limit, wanted.memory.limit, _memory),
            ("over_quota_weight", now.gpu.weight_milli, wanted.gpu.weight_milli, thousandths),
            ("rank", now.rank, wanted.rank, int),
        )
    }


def _cpus(millicores: int) -> Quantity:
    return UNLIMITED if millicores == UNLIMITED else f"{millicores}m" if millicores % 1000 else millicores // 1000


def _memory(size: int) -> Quantity:
    sizes = (("Gi", 2**30), ("G", 10**9), ("Mi", 2**20), ("M", MB))
    return next((f"{size // unit}{suffix}" for suffix, unit in sizes if size > 0 and not size % unit), size)


def _set_times(unit: OrgUnitObject, given: TimeRules) -> None:
    idle = given.interactive_job_max_idle_duration_seconds
    if given.interactive_job_preempt_idle_duration_seconds not in (None, idle):
        raise InvalidFieldError(
            "schedulingRules.interactiveJobPreemptIdleDurationSeconds: it is not supported; "
            "interactiveJobMaxIdleDurationSeconds holds for every workspace"
        )
    for workload_type, running_seconds, idle_seconds in (
        ("workspace", given.interactive_job_time_limit_seconds, idle),
        ("training", given.training_job_time_limit_seconds, given.training_job_max_idle_duration_seconds),
    ):
        rules = _rules(unit, workload_type)
        times = _duration(rules.max_running, running_seconds), _duration(rules.max_idle, idle_seconds)
        _set_rules(unit, workload_type, replace(rules, max_running=times[0], max_idle=times[1]))


def _duration(written: str, seconds: int | None) -> str:
    if not seconds:
        return ""
    if written and parse_duration_ms(written) == seconds * 1000:
        return written
    spans = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))
    return next(f"{seconds // span}{suffix}" for suffix, span in spans if not seconds % span)


def _set_node_types(unit: OrgUnitObject, given: NodeTypes) -> None:
    for workload_type, ids in (("workspace", given.workspace), ("training", given.training)):
        types, rules = [given.names.get(each, each) for each in ids], _rules(unit, workload_type)
        if bad := [each for each in types if not re.fullmatch(LABEL_VALUE, each)]:
            raise InvalidFieldError(f"nodeTypes.{workload_type}: {bad[0]!r} cannot be a value of the label run.ai/type")
        if set(types) != set(rules.node_types):
            _set_rules(unit, workload_type, replace(rules, node_types=types))


def _rules(unit: OrgUnitObject, workload_type: str) -> Rules:
    return getattr(unit.spec.scheduling_rules, workload_type, None) or Rules()


def _set_rules(unit: OrgUnitObject, workload_type: str, rules: Rules) -> None:
    if rules != _rules(unit, workload_type):
        every = unit.spec.scheduling_rules or SchedulingRules()
        setattr(every, workload_type, None if rules == Rules() else rules)
        unit.spec.scheduling_rules = None if every == SchedulingRules() else every
