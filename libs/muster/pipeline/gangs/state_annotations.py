"""A gang's state as the annotations of a PodGroup, and back. A round trip changes nothing."""

from collections.abc import Mapping
from datetime import datetime

import msgspec

from muster.proto import labels
from muster.proto.gangs import EvictionRecord, GangState, ReservedNodes
from muster.proto.units import format_time, to_ms
from muster.proto.validation import decode_annotation

STATE_ANNOTATIONS = (
    labels.STARTED_AT,
    labels.BROKEN_SINCE,
    labels.BLOCKED_SINCE,
    labels.LAST_EVICTION,
    labels.RESERVED_NODES,
    labels.SURGE,
)
_TIMES_MS = range(2**47)  # Past the year 6000, and short of what a datetime can hold.


def annotations_from_state(state: GangState) -> dict[str, str]:
    times = [None if ms is None else format_time(ms) for ms in (state.started_ms, state.broken_ms, state.blocked_ms)]
    records = [
        None if record is None else msgspec.json.encode(record, order="deterministic").decode()
        for record in (state.eviction, state.reservation)
    ]
    texts = [*times, *records, "true" if state.surge else None]
    return {key: text for key, text in zip(STATE_ANNOTATIONS, texts, strict=True) if text}


def state_from_annotations(annotations: Mapping[str, str]) -> GangState:
    """Anyone who can edit a PodGroup can corrupt these, so a malformed one is taken as absent."""
    eviction = decode_annotation(annotations.get(labels.LAST_EVICTION), EvictionRecord)
    reserved = decode_annotation(annotations.get(labels.RESERVED_NODES), ReservedNodes)
    return GangState(
        started_ms=_time(annotations.get(labels.STARTED_AT)),
        broken_ms=_time(annotations.get(labels.BROKEN_SINCE)),
        blocked_ms=_time(annotations.get(labels.BLOCKED_SINCE)),
        eviction=eviction if eviction and eviction.at_ms in _TIMES_MS else None,
        reservation=reserved if reserved and all(ms in _TIMES_MS for ms in reserved.since_ms.values()) else None,
        surge=annotations.get(labels.SURGE) == "true",
    )


def _time(text: str | None) -> int | None:
    try:
        ms = to_ms(datetime.fromisoformat(text)) if text else -1
    except ValueError:
        return None
    return ms if ms in _TIMES_MS else None
