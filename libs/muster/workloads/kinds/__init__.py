"""One adapter for each kind of workload: a struct of the fields that Muster reads, and what they mean. Pure.

`muster.pipeline.gangs.adapter.Workload` is the interface. To add a kind, put a module in this folder and run
`make generate`: `registry` finds it, and every service and command takes its list of kinds from there.
"""

from muster.pipeline.gangs.adapter import Workload
from muster.workloads.kinds.jobs import Job
from muster.workloads.kinds.registry import (
    ADAPTERS,
    POD_GROUP_KINDS,
    POD_OWNER_KINDS,
    REGISTRY,
    adapter_for,
    adapter_for_version,
    extra_owners,
    owner_adapter,
    set_extra_kinds,
)
from muster.workloads.kinds.runai import RunaiJob

__all__ = [
    "ADAPTERS",
    "POD_GROUP_KINDS",
    "POD_OWNER_KINDS",
    "REGISTRY",
    "Job",
    "RunaiJob",
    "Workload",
    "adapter_for",
    "adapter_for_version",
    "extra_owners",
    "owner_adapter",
    "set_extra_kinds",
]
