"""The pipeline's messages over NATS, by the subjects in `muster.proto.subjects`. The bus may be wiped at any time.

Each reader and writer has a `run()` to keep in a task, a `synced` event, and a `problem` that is empty while it works.

    async with Bus(url, "queue-manager") as bus:
        gangs = ViewReader(bus, GANGS, on_put=lambda key, gang: ..., on_delete=lambda key: ...)
        admitted = ViewWriter(bus, ADMITTED_GANGS)
        ...
        await gangs.synced.wait()
        admitted.put(gang.id, AdmittedGang(gang=gang))
        admitted.complete()

        plans = WorkWriter(bus, PLANS)
        await plans.purge()
        plans.publish(plan, f"{plan.id}-{plan.attempt}")
        WorkReader(bus, PLANS, handle_plan, concurrency=256)

        changes = LogWriter(bus, WORKLOAD_CHANGES, on_wipe=lambda: ...)
        changes.append(change, stable_id)
        LogReader(bus, WORKLOAD_CHANGES, "history", store_batch)

        await bus.notify(REJECTIONS, rejection)
        Listener(bus, REJECTIONS, lambda rejection: ...)

What a callback publishes continues the trace of the message that it was called for. To publish later, keep
`current_trace()` and publish inside `continue_trace(trace)`. A key of a view stays in its trace until it is deleted.
"""

from muster.infra.bus.connection import Bus, BusError
from muster.infra.bus.log import LogReader, LogWriter
from muster.infra.bus.notices import Listener
from muster.infra.bus.tracing import Trace, continue_trace, current_trace
from muster.infra.bus.view_reader import ViewCache, ViewReader
from muster.infra.bus.view_writer import ViewWriter
from muster.infra.bus.work import WorkReader, WorkWriter

__all__ = [
    "Bus",
    "BusError",
    "Listener",
    "LogReader",
    "LogWriter",
    "Trace",
    "ViewCache",
    "ViewReader",
    "ViewWriter",
    "WorkReader",
    "WorkWriter",
    "continue_trace",
    "current_trace",
]
