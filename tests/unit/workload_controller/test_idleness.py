import msgspec
import pytest

from muster.proto.reports import GpuReport, GpuUse
from muster.workload_controller.slim_pod import SlimPod
from muster.workload_controller.workloads.idleness import IdleMeasurements, IdlePeriod
from muster.workload_controller.workloads.pods import WorkloadPod


def pod(uid, gpus, node="n"):
    spec = {"nodeName": node, "containers": [{"resources": {"limits": {"nvidia.com/gpu": gpus}}}]}
    return WorkloadPod.of(msgspec.convert({"metadata": {"uid": uid}, "spec": spec}, SlimPod))


def measured(**idle_ms):
    uses = (GpuUse(pod_uid=uid, uuid=str(n), idle_ms=ms) for uid, each in idle_ms.items() for n, ms in enumerate(each))
    measurements = IdleMeasurements()
    measurements.put("n", GpuReport(node="n", uses=tuple(uses)))
    return measurements


@pytest.mark.parametrize(
    ("pods", "idle_ms"),
    [
        ([pod("a", 2), pod("b", 1), pod("launcher", 0), pod("waiting", 1, node="")], 5),
        ([pod("a", 2), pod("busy", 1)], 0),
        ([pod("a", 2), pod("unmeasured", 1)], 0),
        ([pod("a", 3)], 0),
        ([pod("a", 2, node="another")], 0),
        ([pod("launcher", 0)], 0),
    ],
)
def test_a_workload_idles_only_while_all_its_gpus_are_known_to(pods, idle_ms):
    assert measured(a=[9, 7], b=[5], busy=[0]).idle_ms(pods) == idle_ms


def test_a_silent_agents_pods_are_not_idle():
    measurements = measured(a=[9])
    assert measurements.put("n", None) == {"a"}
    assert measurements.idle_ms([pod("a", 1)]) == 0


@pytest.mark.parametrize(
    "decision", [{74: None, 75: "warn", 99: None, 100: "stop"}, {900: "warn", 924: None, 925: "stop"}]
)
def test_a_stop_comes_a_quarter_of_the_limit_after_its_warning(decision):
    period = IdlePeriod(0)
    for period.idle_ms, action in decision.items():
        assert period.action(100) == action
