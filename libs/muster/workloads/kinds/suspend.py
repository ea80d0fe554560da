"""Base classes for the three ways to suspend a workload: a field, scaling to zero, or an annotation."""

from collections.abc import Iterable
from typing import Any, ClassVar

from muster.pipeline.gangs.adapter import Patch, Workload
from muster.pipeline.gangs.members import Member
from muster.proto.labels import STOPPED_REPLICAS, WAITS_FOR_QUOTA
from muster.proto.units import InvalidFieldError


class Suspendable(Workload, kw_only=True):
    """A kind with a field that suspends it."""

    SUSPEND: ClassVar[tuple[str, ...]] = ("spec", "suspend")
    """The path of that field, as the manifest spells it."""

    @property
    def suspended(self) -> bool:
        return bool(_read(self, self.SUSPEND))

    def suspend_patch(self, now: str) -> Patch | None:
        return field_patch(self.SUSPEND, True) | self._ending_wait()

    def resume_patch(self) -> Patch | None:
        return field_patch(self.SUSPEND, False) | self._ending_wait()

    def _ending_wait(self) -> Patch:
        """An explicit suspend or resume ends a wait for room in a ResourceQuota."""
        waits = WAITS_FOR_QUOTA in self.metadata.annotations
        return {"metadata": {"annotations": {WAITS_FOR_QUOTA: None}}} if waits else {}


def waits_for_quota(workload: Workload) -> bool:
    """Whether it is suspended only until its pods fit a ResourceQuota."""
    return WAITS_FOR_QUOTA in workload.metadata.annotations and isinstance(workload, Suspendable) and workload.suspended


class Scalable(Workload, kw_only=True):
    """A kind that is suspended by scaling it to nothing. An annotation remembers its size."""

    REPLICAS: ClassVar[tuple[str, ...]] = ("spec", "replicas")

    @property
    def suspended(self) -> bool:
        return not _read(self, self.REPLICAS)

    def suspend_patch(self, now: str) -> Patch | None:
        size = {} if self.suspended else {STOPPED_REPLICAS: str(_read(self, self.REPLICAS))}
        return {"metadata": {"annotations": size}} | field_patch(self.REPLICAS, 0)

    def resume_patch(self) -> Patch | None:
        was = self.metadata.annotations.get(STOPPED_REPLICAS, "")
        replicas = _read(self, self.REPLICAS) or (int(was) if was.isdecimal() and len(was) < 10 else 1)
        return {"metadata": {"annotations": {STOPPED_REPLICAS: None}}} | field_patch(self.REPLICAS, replicas)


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


def _read(workload: Workload, path: tuple[str, ...]) -> Any:
    value: Any = workload
    for key in path:
        value = getattr(value, value.__struct_fields__[value.__struct_encode_fields__.index(key)])
    return value


def field_patch(path: tuple[str, ...], value: Any) -> Patch:
    """The merge patch that sets one field."""
    for name in reversed(path):
        value = {name: value}
    return dict(value)
