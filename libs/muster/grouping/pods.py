"""The adapter for a pod that is a gang by itself: one with no owner, or an owner that makes no gangs."""

from muster.grouping.asks import Asks
from muster.grouping.members import Draft, Member
from muster.proto.gangs import Group


def draft_pod(pod: Member) -> Draft | None:
    if pod.succeeded:
        return None
    asks, traits = Asks(pod.source), pod.traits
    asks.min_member(1, "one, and a gang of several pods needs a Job or a PodGroup")
    root = Group(topology=asks.topology(), pod_uids=(pod.uid,))
    return Draft(
        pod.uid,
        traits.namespace,
        pod.name,
        pod.workload,
        pod.created_ms,
        (root,),
        asks,
        traits,
        traits.deadline_seconds,
    )
