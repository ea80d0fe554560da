"""Reports as the scheduler would publish them, for testing the services that come after it."""

from muster.proto.gangs import WorkloadRef
from muster.proto.message import Amounts
from muster.proto.reports import GangReport, PoolReport, QueueReport


def gang_report(gang_id, *, name="train", namespace="ns", kind="Job", **fields):
    workload = WorkloadRef(api_version="batch/v1" if kind == "Job" else "v1", kind=kind, name=name, uid=gang_id)
    fields = {"created_ms": 1000, "pool": "default", "queue": "q", "workload": workload} | fields
    return GangReport(id=gang_id, namespace=namespace, name=name, **fields)


def pool_report(name="default", /, **gpus):
    queues = (QueueReport(name=queue, allocated=Amounts(gpu_milli=1000 * count)) for queue, count in gpus.items())
    return PoolReport(name=name, queues=tuple(queues))
