"""A workload's phase, attempts and run time, which are stored in an annotation on its top owner. Pure.

It holds the time since when a workload runs, not how long it has, so it is written only when something happens.
"""

from typing import Annotated
from zlib import crc32

import msgspec
from msgspec import field
from msgspec.structs import replace

from muster.proto.gangs import EvictionRecord, WorkloadType
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.labels import RECORD, RESUME, STOP_REASON
from muster.proto.message import Message
from muster.proto.validation import decode_annotation
from muster.proto.workloads import ENDED_PHASES, RUNNING_PHASES, Phase
from muster.workloads.kinds import Workload

Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=10**14)]

_PROGRESS: dict[Phase, int] = {"Creating": 0, "Pending": 0, "Initializing": 1, "Running": 2, "Degraded": 2}
_OVER = 3


def resume_checksum(meta: ObjectMeta) -> int:
    return crc32(meta.annotations.get(RESUME, "").encode())


class RunClock(Message, kw_only=True, frozen=True):
    """The time Running of one Job of a CronJob."""

    uid: str
    earlier_ms: Milliseconds = 0
    since_ms: Milliseconds | None = None
    at_limit: bool = False
    """Whether Muster has stopped it, so that a resume starts the clock afresh."""
    resume_checksum: int = 0


class Record(Message, kw_only=True, frozen=True):
    uid: str
    """Whose it is. A copy of a manifest, or a ReplicaSet, inherits the annotation but not the past."""
    phase: Phase = "Creating"
    phase_since_ms: Milliseconds = 0
    attempt: Annotated[int, msgspec.Meta(ge=1, le=10**14)] = 1
    """Goes up whenever the phase goes back."""
    started_ms: Milliseconds | None = None
    ended_ms: Milliseconds | None = None
    earlier_running_ms: Milliseconds = 0
    running_since_ms: Milliseconds | None = None
    workload_type: WorkloadType | None = field(name="purpose", default=None)
    queue: str = ""
    pool: str = ""
    priority: Annotated[int, msgspec.Meta(ge=-(2**31), le=2**31)] | None = None
    preemptible: bool = True
    last_eviction: EvictionRecord | None = None
    resume_checksum: int = 0
    """Of the resume annotation, as it was before the stop. Only another value is a resume."""
    runs: tuple[RunClock, ...] = ()

    @classmethod
    def of(cls, meta: ObjectMeta) -> "Record | None":
        record = decode_annotation(meta.annotations.get(RECORD), cls)
        if not record or record.uid != meta.uid:
            return None
        # The reason is written with the stop itself, which the record may not have caught up with.
        stopped = STOP_REASON in meta.annotations and record.phase != "Stopped"
        return replace(record, phase="Stopped", phase_since_ms=0) if stopped else record

    def after_resume(self, owner: Workload | None) -> "Record":
        """With a fresh clock if `owner` was stopped at a limit and has been resumed. Any other restart keeps it."""
        if owner is None or (self.phase == "Stopped" and owner.suspended):
            return self
        annotations = owner.metadata.annotations
        checksum = resume_checksum(owner.metadata)
        if self.phase != "Stopped":
            return replace(self, resume_checksum=checksum)
        at_limit = STOP_REASON in annotations or owner.suspend_patch("") is None  # Then only its pods were ended.
        if at_limit and (checksum not in (0, self.resume_checksum) or not owner.STAYS_STOPPED_AT_LIMIT):
            return replace(self, resume_checksum=checksum, earlier_running_ms=0, running_since_ms=None)
        return self

    def with_run_at_limit(self, uid: str) -> "Record":
        return replace(self, runs=tuple(replace(run, at_limit=True) if run.uid == uid else run for run in self.runs))

    def entering(self, phase: Phase, at_ms: int) -> "Record":
        ran, since, started = self.earlier_running_ms, self.running_since_ms, self.started_ms
        if phase in RUNNING_PHASES:
            since, started = since or at_ms, started or at_ms
        elif since is not None:
            ran, since = ran + max(0, at_ms - since), None
        ended = self.ended_ms or at_ms if phase in ENDED_PHASES else self.ended_ms if phase == "Deleting" else None
        entered = self.phase_since_ms
        if phase != self.phase or not entered:
            entered = max(at_ms, entered + 1)  # History is in the order of these times.
        return replace(
            self,
            phase=phase,
            phase_since_ms=entered,
            attempt=self.attempt + (_PROGRESS.get(phase, _OVER) < _PROGRESS.get(self.phase, _OVER)),
            earlier_running_ms=ran,
            running_since_ms=since,
            started_ms=started,
            ended_ms=ended,
        )
