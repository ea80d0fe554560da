"""A node's devices as the bus carries them."""

from collections.abc import Mapping, Sequence

from muster.node_agent.devices import Holders, Reading
from muster.node_agent.pods import Tenant
from muster.proto.reports import GpuDevice, MigDevice


def describe(
    readings: Sequence[Reading], problems: Mapping[str, str], tenants: Mapping[str, Tenant], holders: Holders
) -> tuple[GpuDevice, ...]:
    held = {uuid: tenant.reserves for key, tenant in tenants.items() for uuid in holders.get(key, ())}
    instances: dict[str, list[MigDevice]] = {}
    for reading in readings:
        if reading.parent:
            instance = MigDevice(
                uuid=reading.uuid,
                profile=reading.model,
                memory_mib=reading.memory_mib,
                utilization_percent=reading.utilization_percent,
                memory_used_mib=reading.memory_used_mib,
                held=reading.uuid in held,
            )
            instances.setdefault(reading.parent, []).append(instance)
    return tuple(
        GpuDevice(
            index=reading.index,
            uuid=reading.uuid,
            model=reading.model,
            memory_mib=reading.memory_mib,
            problem=problems.get(reading.uuid, ""),
            utilization_percent=reading.utilization_percent,
            memory_used_mib=reading.memory_used_mib,
            held=reading.uuid in held or any(each.held for each in instances.get(reading.uuid, ())),
            shared_as=held.get(reading.uuid, ""),
            mig=tuple(instances.get(reading.uuid, ())),
        )
        for reading in readings
        if not reading.parent
    )
