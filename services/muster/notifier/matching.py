"""Which destinations an event goes to. Pure.

Every role may read the workloads and queues of its scope, so a subscription is heard if its owner holds any role in its
scope or above. That is judged for each event, so it is silent from the moment that the role is gone.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from muster.proto.events import Event, WorkloadFacts
from muster.proto.visibility import Party, only_own
from muster.queueing.organisation import namespaces_for

Place = tuple[str, str]
"""A type of scope and an id, as access rules have them."""
_CLUSTER: Place = ("cluster", "")


class Destination(NamedTuple):
    channel_id: int
    recipient: str


class Subscription(NamedTuple):
    about: Place
    """For someone's own workloads, `mine` and their name."""
    kinds: list[str]
    readable: frozenset[Place]
    destinations: list[Destination]


class Audience:
    def __init__(self, cluster_id: str, subscriptions: Iterable[Subscription]) -> None:
        self._everywhere: set[Place] = {("tenant", ""), ("cluster", cluster_id)}
        self._subscriptions: dict[tuple[Place, str], list[Subscription]] = defaultdict(list)
        for subscription in subscriptions:
            for kind in subscription.kinds:
                self._subscriptions[subscription.about, kind].append(subscription)

    def of(self, event: Event, project_id: str, department_id: str) -> dict[Destination, bool]:
        """Each destination, and whether it subscribes to the whole cluster.

        An id is empty if the event has no such unit, and no rule or subscription has an empty one.
        """
        project, department = ("project", project_id), ("department", department_id)
        submitter = event.data.submitted_by if isinstance(event.data, WorkloadFacts) else ""
        covering = {
            department: {department, *self._everywhere},
            project: {project, department, *self._everywhere},
            ("mine", submitter): {project, department, *self._everywhere},
            _CLUSTER: self._everywhere,  # Last, so that it decides for a destination with several subscriptions.
        }
        return {
            destination: about == _CLUSTER
            for about, places in covering.items()
            for subscription in self._subscriptions.get((about, event.kind), ())
            if not places.isdisjoint(subscription.readable)
            for destination in subscription.destinations
        }


def as_sent(event: Event, *, cluster_wide: bool) -> Event:
    """Another namespace's workload is named only to a destination that hears of all workloads anyway.

    The owner's own rights are not enough, since an administrator may subscribe a team's channel to the team's project.
    """
    facts = event.data
    if cluster_wide:
        return event.shown(lambda _party: True)
    if isinstance(facts, WorkloadFacts):
        return event.shown(only_own(facts.namespace, facts.queue))
    own = {Party(queue=facts.project), *map(Party, namespaces_for(facts.project))}
    return event.shown(own.__contains__)
