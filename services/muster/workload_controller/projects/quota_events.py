"""Detects the `quota.changed` event, once the scheduler uses the new quota. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from muster.proto.events import Quota, QuotaFacts
from muster.proto.queues import UNLIMITED
from muster.proto.reports import PoolReport
from muster.proto.resources import Department, Project, Queue
from muster.proto.resources.projects import QueueStatus
from muster.workload_controller.events.draft import EventDraft
from muster.workload_controller.projects.statuses import standings

Owner = Project | Department | Queue

_NONE = Quota(gpus=0, cpus=UNLIMITED, memory_gib=UNLIMITED)


class QuotaEvents:
    """At first sight a quota is compared with its object's status, so a change during a restart is not missed."""

    def __init__(self) -> None:
        self._known: dict[str, dict[str, Quota]] = {}  # By the owner's UID, and by pool.

    def of(self, owners: Mapping[str, Owner], reports: Mapping[str, PoolReport], now_ms: int) -> Iterator[EventDraft]:
        """`owners` is by the name of each one's queue."""
        current: dict[str, dict[str, Quota]] = defaultdict(dict)
        for pool, report in reports.items():
            for queue in report.queues:
                current[queue.name][pool] = _quota(standings([queue]))
        known, self._known = self._known, {}
        for name, owner in owners.items():
            before, after = known.get(owner.metadata.uid) or _in_status(owner), current[name]
            self._known[owner.metadata.uid] = after or before
            for pool in sorted(before.keys() | after.keys()) if before and after else ():
                old, new = before.get(pool), after.get(pool)
                # A pool that comes or goes is no event for those who have nothing in it.
                if old != new and ((old and new) or (old or new or _NONE).gpus > 0):
                    yield _event(name, owner, pool, old or _NONE, new or _NONE, now_ms)


def _in_status(owner: Owner) -> dict[str, Quota]:
    return {} if isinstance(owner, Queue) else {entry.name: _quota(entry) for entry in owner.status.node_pools}


def _quota(figures: QueueStatus) -> Quota:
    gpus, cpus, memory = (
        each.quota if each else UNLIMITED for each in (figures.gpus, figures.cpus, figures.memory_gib)
    )
    return Quota(gpus=gpus, cpus=cpus, memory_gib=memory)


def _event(queue: str, owner: Owner, pool: str, before: Quota, after: Quota, now_ms: int) -> EventDraft:
    meta, is_project = owner.metadata, isinstance(owner, Project)
    department = meta.name if isinstance(owner, Department) else ""
    if isinstance(owner, Project):
        department = owner.department_name
    changes = [
        f"{noun} from {_amount(getattr(before, field))} to {_amount(getattr(after, field))}"
        for field, noun in (("gpus", "GPUs"), ("cpus", "CPUs"), ("memory_gib", "GiB of memory"))
        if getattr(before, field) != getattr(after, field)
    ]
    facts = QuotaFacts(
        message=f"In pool {pool}: {', '.join(changes)}",
        project=meta.name if is_project else "",
        project_uid=meta.uid if is_project else "",
        department=department,
        pool=pool,
        queue=queue,
        before=before,
        after=after,
    )
    # A department's quota can follow its projects', and so change in the same way twice within one generation.
    version = meta.resource_version if isinstance(owner, Department) else meta.generation
    return EventDraft("quota.changed", f"{meta.uid}/{version}/{facts.message}", queue, now_ms, facts)


def _amount(value: float) -> str:
    return "unlimited" if value == UNLIMITED else f"{value:g}"
