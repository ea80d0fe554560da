"""Base classes for the three ways to suspend a workload: a field, scaling to zero, or an annotation."""

from collections.abc import Iterable
from typing import Any, ClassVar

from muster.pipeline.gangs.adapter import Workload
from muster.pipeline.gangs.members import Member
from muster.proto.labels import STOPPED_REPLICAS, WAITS_FOR_QUOTA
from muster.proto.manifests import Patch, nested
from muster.proto.units import InvalidFieldError


class Suspendable(Workload, kw_only=True):
    """A kind with a field that suspends it."""

    SUSPEND_PATH: ClassVar[str] = "spec.suspend"
    """The path of that field, as the manifest spells it."""

    @property
    def suspended(self) -> bool:
        return bool(_read(self, self.SUSPEND_PATH))

    def suspend_patch(self, now: str) -> Patch | None:
        return nested({self.SUSPEND_PATH: True}) | self._ending_wait()

    def resume_patch(self) -> Patch | None:
        return nested({self.SUSPEND_PATH: False}) | self._ending_wait()

    def _ending_wait(self) -> Patch:
        """An explicit suspend or resume ends a wait for room in a ResourceQuota."""
        waits = WAITS_FOR_QUOTA in self.metadata.annotations
        return {"metadata": {"annotations": {WAITS_FOR_QUOTA: None}}} if waits else {}


def waits_for_quota(workload: Workload) -> bool:
    """Whether it is suspended only until its pods fit a ResourceQuota."""
    return WAITS_FOR_QUOTA in workload.metadata.annotations and isinstance(workload, Suspendable) and workload.suspended


class Scalable(Workload, kw_only=True):
    """A kind that is suspended by scaling it to nothing. An annotation remembers its size."""

    SCALE_PATH: ClassVar[str] = "spec.replicas"

    @property
    def suspended(self) -> bool:
        return not _read(self, self.SCALE_PATH)

    def suspend_patch(self, now: str) -> Patch | None:
        size = {} if self.suspended else {STOPPED_REPLICAS: str(_read(self, self.SCALE_PATH))}
        return {"metadata": {"annotations": size}} | nested({self.SCALE_PATH: 0})

    def resume_patch(self) -> Patch | None:
        was = self.metadata.annotations.get(STOPPED_REPLICAS, "")
        replicas = _read(self, self.SCALE_PATH) or (int(was) if was.isdecimal() and len(was) < 10 else 1)
        return {"metadata": {"annotations": {STOPPED_REPLICAS: None}}} | nested({self.SCALE_PATH: replicas})


class SuspendedByAnnotation(Workload, kw_only=True):
    """A kind that an annotation marks as suspended. With Muster's own, the adapter must also remove the pods."""

    SUSPEND_ANNOTATION: ClassVar[str] = "muster.dev/suspended-at"

    @property
    def suspended(self) -> bool:
        return self.SUSPEND_ANNOTATION in self.metadata.annotations

    def suspend_patch(self, now: str) -> Patch | None:
        return {"metadata": {"annotations": {self.SUSPEND_ANNOTATION: now}}}

    def resume_patch(self) -> Patch | None:
        return {"metadata": {"annotations": {self.SUSPEND_ANNOTATION: None}}}

    def check_not_suspended(self, members: Iterable[Member]) -> None:
        """Raises `InvalidFieldError`, which keeps its new pods waiting. They need a tag in `TRACK_BINDING_TAGS`."""
        if self.SUSPEND_ANNOTATION in self.metadata.annotations and not all(member.bound for member in members):
            raise InvalidFieldError("it is suspended, so its new pods wait for `muster resume`")


def _read(workload: Workload, path: str) -> Any:
    value: Any = workload
    for key in path.split("."):
        if key not in getattr(value, "__struct_encode_fields__", ()):
            raise TypeError(f"{type(workload).__name__} is suspended by {path}, but its structs have no field {key!r}")
        value = getattr(value, value.__struct_fields__[value.__struct_encode_fields__.index(key)])
    return value
