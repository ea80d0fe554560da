"""Admission of whole gangs to a namespace's ResourceQuotas.

A quota counts pods one by one as they are made, so two gangs can each hold a part of it and wait for ever. Here it goes
to whole gangs, in order. One that does not fit does not block later ones.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated, NamedTuple

import msgspec

from muster.pipeline.accounting.resource_quotas import Key, Usage
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.labels import WAITS_FOR_QUOTA
from muster.proto.message import Message
from muster.proto.reasons import OverResourceQuota
from muster.proto.units import LARGEST
from muster.proto.validation import decode_annotation


class QuotaRequest(NamedTuple):
    """A workload that lacks some of the pods that it needs to start."""

    uid: str
    priority: int
    created_ms: int
    name: str
    needs: Usage
    """The usage of all the pods of its minimum."""
    holds: Usage
    """The usage of those that exist."""
    can_yield: bool
    """Whether it can be made to give those up."""


class QuotaDecision(NamedTuple):
    granted: bool
    must_yield: bool
    reason: OverResourceQuota | None
    """None if nothing keeps its pods from being made now."""


class QuotaWait(Message, kw_only=True, frozen=True):
    """The annotation of an object that Muster has suspended, from which it resumes it, also after a restart."""

    priority: int = 0
    needs: tuple[tuple[str, str, Annotated[int, msgspec.Meta(ge=0, le=LARGEST)]], ...] = ()
    """Each quota's name, a resource and an amount."""
    reason: OverResourceQuota | None = None
    """As it was at the time."""

    @classmethod
    def of(cls, meta: ObjectMeta) -> "QuotaWait":
        """An unreadable annotation needs nothing, so its object is resumed and checked afresh."""
        return decode_annotation(meta.annotations.get(WAITS_FOR_QUOTA), cls) or cls()


def grant(hard: Mapping[Key, int], used: Usage, requests: Iterable[QuotaRequest]) -> dict[str, QuotaDecision]:
    """The decision for each request, by UID. `used` includes what the requesters hold."""
    ordered = sorted(requests, key=lambda each: (-each.priority, each.created_ms, each.name))
    unused = {key: most - used[key] for key, most in hard.items()}
    left = {key: free + sum(each.holds[key] for each in ordered if each.can_yield) for key, free in unused.items()}
    decisions: dict[str, QuotaDecision] = {}
    contested: set[Key] = set()
    for each in ordered:
        offered = {key: free + each.holds[key] * (not each.can_yield) for key, free in left.items()}
        if reason := shortfall(hard, offered, each.needs):
            decisions[each.uid] = QuotaDecision(False, False, reason)
            continue
        for key in each.needs.keys() & left.keys():
            left[key] = offered[key] - each.needs[key]
        contested.update(each.needs)
        at_once = {key: free + each.holds[key] for key, free in unused.items()}
        decisions[each.uid] = QuotaDecision(True, False, shortfall(hard, at_once, each.needs))
    for each in ordered:
        granted, _, reason = decisions[each.uid]
        if each.can_yield and each.holds and not granted and reason and (reason.never or contested & each.needs.keys()):
            decisions[each.uid] = QuotaDecision(False, True, reason)
    return decisions


def shortfall(hard: Mapping[Key, int], available: Mapping[Key, int], needs: Usage) -> OverResourceQuota | None:
    """The first resource that there is too little of, or rather one of which there never will be enough."""
    short = [key for key, amount in needs.items() if key in hard and amount > available[key]]
    if not (key := min(short, key=lambda key: (needs[key] <= hard[key], key), default=None)):
        return None
    used = max(hard[key] - available[key], 0)
    return OverResourceQuota(quota=key.quota, resource=key.resource, asked=needs[key], used=used, hard=hard[key])
