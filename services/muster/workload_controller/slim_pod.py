"""What this service decodes of a pod. It sees every change to every pod, so most containers' statuses are skipped."""

from datetime import datetime

import msgspec

from muster.proto.k8s.containers import ContainersStatus
from muster.proto.k8s.meta import Condition, Fields, Object
from muster.proto.k8s.pods import Container, Pod, PodHeader, PodSpec
from muster.proto.units import to_ms
from muster.proto.workloads import PodExit

MAX_MESSAGE = 1024


class _Container(Container, kw_only=True):
    image: str = ""


class _Spec(PodSpec, kw_only=True):
    containers: list[_Container] = []  # type: ignore[assignment]  # Lists are invariant, but nothing adds to this one.


class _Status(Fields, kw_only=True):
    phase: str = "Pending"
    conditions: list[Condition] = []
    start_time: datetime | None = None


class SlimPod(Object, kw_only=True):
    KIND = Pod.KIND
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class StatusWithExits(ContainersStatus, kw_only=True):
    reason: str = ""
    message: str = ""


class PodWithExits(PodHeader, kw_only=True):
    """For the narrower watches that need to know how containers ended."""

    status: StatusWithExits = msgspec.field(default_factory=StatusWithExits)

    @property
    def exit(self) -> PodExit:
        """The first container that failed gives the code. What befell the whole pod is the better reason."""
        status = self.status
        containers = status.container_statuses + status.init_container_statuses * (status.phase == "Failed")
        ends = [container.state.terminated for container in containers if container.state.terminated]
        end = max(ends, key=lambda end: end.exit_code != 0, default=None)
        disruptions = (c for c in status.conditions if (c.type, c.status) == ("DisruptionTarget", "True"))
        cause = status if status.reason else next(disruptions, None) or end or status
        return PodExit(
            at_ms=max((to_ms(end.finished_at) for end in ends if end.finished_at), default=None),
            code=end.exit_code if end else None,
            reason=cause.reason[:MAX_MESSAGE],
            message=cause.message[:MAX_MESSAGE],
        )
