"""What the scheduler does about volumes as time passes, with the binder played by hand."""

import msgspec
import pytest

from muster.engine import Options, explain
from muster.engine.inputs import KINDS
from muster.engine.inputs.volume_failures import RETRY_MS
from muster.pipeline.gangs import Grouper
from muster.pipeline.queues import Organisation
from muster.proto.k8s.csi import VolumeAttachment
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PriorityClass
from muster.proto.plans import Rejection, VolumeFailure
from muster.proto.resources import PodGroup, Queue
from muster.scheduler.core import Core
from muster.workloads.kinds import REGISTRY
from tests.support.manifests import NOW, NOW_MS, kind, node, pod, queue
from tests.support.storage import DRIVER, STORAGE, attach_limit, bound, claim, mounts, storage_class


class Scheduler:
    def __init__(self, *manifests):
        self.core, self._grouper = Core(Options(), ("muster",), 5000), Grouper(["muster"], REGISTRY, now_ms=NOW_MS)
        self._organisation = Organisation([], [], [msgspec.convert(queue(), Queue)], [], set(), [])
        for name, terms in self._organisation.pools.items():
            self.core.put_pool(name, terms)
        self._grouper.put(msgspec.convert({"metadata": {"name": "urgent"}, "value": 90}, PriorityClass))
        self.put(*manifests)

    def put(self, *manifests, **metadata):
        for manifest in manifests:
            meta = manifest["metadata"] | {"uid": manifest["metadata"]["name"]} | metadata
            obj = msgspec.convert(
                manifest | {"metadata": meta}, next(k for k in (*KINDS, PodGroup) if k.KIND.name == manifest["kind"])
            )
            if type(obj) in KINDS:
                self.core.put_object(obj)
            if isinstance(obj, Pod | PodGroup):
                self._grouper.put(obj)
        for gang_id, gang in self._grouper.changes().items():
            self.core.put_gang(gang_id, gang and self._organisation.assign_queues(gang))

    def decide(self, after_ms=0):
        """The nodes of the new binds, and the pods to evict."""
        self.plans = [plan for plan in self.core.decide(NOW_MS + after_ms) if not plan.attempt]
        victims = [f"evict {each.pod.name}" for plan in self.plans for each in plan.evictions]
        return victims + [bind.node for plan in self.plans for bind in plan.binds]

    def fail(self, after_ms):
        [plan] = self.plans
        failure = VolumeFailure(claim="ns/data", node=plan.binds[0].node)
        said = Rejection(plan_id=plan.id, attempt=0, pod_uids=("p",), message="no", volume_failures=(failure,))
        self.core.reject(said, NOW_MS + after_ms)

    def reason(self):
        return " ".join(map(str, explain(self.core.cluster, NOW_MS).values()))


@pytest.fixture
def provisioning():
    return Scheduler(node("a"), node("b"), storage_class(), claim("data"), pod("p", gpus=4, volumes=mounts("data")))


def test_every_node_is_tried_for_a_volume_and_later_tried_again(provisioning):
    assert provisioning.decide() == ["a"]
    assert "waits for the volume of claim data" in provisioning.reason()
    provisioning.fail(0)
    assert provisioning.decide(1000) == ["b"]
    provisioning.fail(1000)
    assert provisioning.decide(2000) == []
    assert "2 by a failure to make the volume of claim data" in provisioning.reason()
    assert provisioning.core.wake_ms() == NOW_MS + 1000 + RETRY_MS
    assert provisioning.decide(1000 + RETRY_MS) == ["a"]


def test_the_room_of_a_pod_whose_volume_failed_goes_to_others(provisioning):
    provisioning.decide()
    provisioning.put(pod("x", gpus=4), pod("y", gpus=4))
    failed = provisioning.plans
    assert provisioning.decide() == ["b"]
    provisioning.plans = failed
    provisioning.fail(0)
    assert provisioning.decide() == ["a"]


def test_a_plan_that_waits_for_volumes_is_no_sign_of_a_stall_but_is_sent_again(provisioning):
    provisioning.decide()
    assert [plan.attempt for plan in provisioning.core.decide(NOW_MS + 500_000)] == [1]
    assert provisioning.core.in_flight.silence_ms(NOW_MS + 500_000) == 0


def test_a_later_member_follows_the_plan_that_starts_its_gang():
    member = {"annotations": {"pod-group-name": "g"}}
    group = kind("scheduling.run.ai/v2alpha2", "PodGroup", "g", namespace="ns", spec={"minMember": 1, "queue": "q"})
    scheduler = Scheduler(node("a"), storage_class(), claim("data"), group, pod("p", volumes=mounts("data"), **member))
    scheduler.decide()
    [first] = scheduler.plans
    scheduler.put(pod("extra", **member), pod("stranger"))
    scheduler.decide()
    assert {plan.binds[0].pod.name: plan.after for plan in scheduler.plans} == {"extra": first.id, "stranger": ""}


def test_a_terminating_pod_keeps_its_read_write_once_pod_claim():
    scheduler = Scheduler(node("a"), node("b"), *bound("data", "ReadWriteOncePod"), pod("p", volumes=mounts("data")))
    scheduler.put(pod("old", nodeName="b", schedulerName="other", volumes=mounts("data")), deletionTimestamp=NOW)
    assert scheduler.decide() == scheduler.decide() == []
    scheduler.core.feed.remove(Pod, "ns/old", "old")
    assert len(scheduler.decide()) == 1


def test_no_second_victim_is_taken_while_the_first_ones_volume_is_detached():
    spec = {"attacher": DRIVER, "nodeName": "a"}
    attachments = [
        {"kind": "VolumeAttachment", "apiVersion": STORAGE, "metadata": {"name": name}}
        | {"spec": spec | {"source": {"persistentVolumeName": name}}}
        for name in "xy"
    ]
    running = [pod(name, nodeName="a", volumes=mounts(name), status={"phase": "Running"}) for name in "xy"]
    scheduler = Scheduler(
        node("a"), attach_limit("a", 2), *bound("x"), *bound("y"), *bound("z"), *attachments, *running
    )
    scheduler.put(pod("p", priorityClassName="urgent", volumes=mounts("z")))
    [victim] = (each.removeprefix("evict ") for each in scheduler.decide())
    scheduler.core.feed.remove(Pod, f"ns/{victim}", victim)
    assert scheduler.decide() == scheduler.decide() == []
    scheduler.core.feed.remove(VolumeAttachment, victim, victim)
    assert scheduler.decide() == ["a"]


def test_a_pod_starts_when_a_nomination_is_withdrawn():
    nominee = pod("nominee", gpus=4, schedulerName="other", status={"nominatedNodeName": "a"})
    scheduler = Scheduler(node("a"), nominee, pod("p", gpus=1))
    assert scheduler.decide() == []
    scheduler.put(nominee | {"status": {}})
    assert scheduler.decide() == ["a"]
