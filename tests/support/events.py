"""Events, as the workload-controller would publish them."""

from datetime import UTC, datetime

from muster.proto.events import TYPE_PREFIX, Event, WorkloadFacts


def workload_event(what, name, *, project="team-a", **facts):
    data = WorkloadFacts(id=f"uid-{name}", name=name, namespace=project, kind="Job", project=project, **facts)
    return Event(
        id=f"{name}-{what}-{data.attempt}",
        source="/clusters/test",
        type=f"{TYPE_PREFIX}workload.{what}",
        subject=f"{project}/{name}",
        time=datetime.now(UTC),
        data=data,
    )
