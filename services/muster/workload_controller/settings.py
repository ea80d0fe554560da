"""The workload-controller's settings."""

from typing import Annotated

from msgspec import Meta

from muster.infra.runtime import Seconds, Settings


class ControllerSettings(Settings, frozen=True):
    status_delay_seconds: Seconds = 1
    """The wait before a reason or a status annotation is written. A pod that starts sooner needs no reason."""
    status_refresh_seconds: Seconds = 30
    """The wait before less urgent writes: a reason in which only the figures changed, a write that was refused, and the
    deletion of a generated PodGroup whose gang is gone."""
    status_writes_per_second: Annotated[float, Meta(ge=0.1, le=1e6)] = 50
    """The most requests a second for conditions, Events, PodGroups, annotations, stops and ComputeDomains. They are
    sent one at a time, and projects take turns. Binds count against this rate and go first, but leave about five writes
    a second."""
    enforce_scheduler_name: bool = True
    """Whether pods in projects are sent to Muster. See docs/reference/admission.md#which-pods-go-to-muster."""
    namespace_wait_seconds: Seconds = 1
    """The wait before a project's namespace is created."""
    project_refresh_seconds: Seconds = 5
    """The shortest time between two writes of a project's status."""
    job_backoff_seconds: Seconds = 10
    """The wait before a RunaiJob's first retry. It doubles each time, up to 6 minutes."""
    idle_event_seconds: Seconds = 900
    """How long a workload is idle before the event `workload.idle` is published."""
    starved_event_seconds: Seconds = 300
    """How long a queue goes without its quota before the event `queue.starved` is published."""
    unreadable_event_seconds: Seconds = 60
    """How long a node-agent cannot read its GPUs before the event `gpu.unhealthy` is published."""
