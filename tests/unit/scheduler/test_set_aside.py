"""Pods that are slow to read or that raise, through the scheduler's core. The clock moves only for those."""

import pytest

from muster.engine import Options, Throttle, explain
from muster.engine.inputs import feed
from muster.engine.state import affinity_index
from muster.pipeline.gangs import Grouper
from muster.pipeline.queues import Organisation
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.resources import Queue
from muster.scheduler import penalties
from muster.scheduler.core import Core
from muster.tools.manifests import manifests_of
from muster.workloads.kinds import REGISTRY
from tests.support.extremes import LIMITS
from tests.support.manifests import NOW_MS, node, pod, queue


class Scheduler:
    def __init__(self, monkeypatch):
        self.seconds, self.now_ms, self.bound, read = 0, NOW_MS, set(), feed.pod_facts
        self.throttle = Throttle(lambda: self.seconds)
        self.core, self._grouper = Core(Options(), ("muster",), 10**9, self.throttle), Grouper(["muster"], REGISTRY)
        given = manifests_of([("test", [node("n", gpus=16, cpu=64), queue("q", 16)])])
        self._organisation = Organisation(queues=given.of(Queue))
        self.core.put_pool("default", self._organisation.pools["default"])
        self.core.put_object(*given.of(Node))

        def slowly(found, *arguments):
            self.seconds += 0.75 * found.metadata.name.startswith("slow")
            if found.metadata.name.startswith("odd"):
                raise ZeroDivisionError
            return read(found, *arguments)

        monkeypatch.setattr(feed, "pod_facts", slowly)

    def cycle(self, *manifests, after_ms=0):
        self.now_ms += after_ms
        self.throttle.begin_cycle(self.now_ms)
        for each in manifests_of([("test", list(manifests))]).of(Pod) if manifests else ():
            self._grouper.put(each)
            self.core.put_object(each)
        for gang_id, gang in self._grouper.changes().items():
            self.core.put_gang(gang_id, self._organisation.assign_queues(gang))
        self.bound |= {bind.pod.name for plan in self.core.decide(self.now_ms) for bind in plan.binds}

    def why(self, name):
        cluster = self.core.cluster
        return next(str(e) for key, e in explain(cluster, self.now_ms).items() if cluster.gangs[key].spec.name == name)


@pytest.fixture
def scheduler(monkeypatch):
    return Scheduler(monkeypatch)


def test_a_project_whose_pods_are_slow_to_read_is_paused_and_catches_up(scheduler):
    scheduler.cycle(pod("first", namespace="blue"))
    scheduler.cycle(*(pod(f"slow-{n}", namespace="red") for n in range(8)), pod("second", namespace="blue"))
    assert (scheduler.bound, scheduler.seconds) == ({"first", "second"}, 2.25)
    assert "has used up the project's share of the scheduler's time" in scheduler.why("slow-7")
    for _ in range(6):
        scheduler.cycle(after_ms=scheduler.core.wake_ms() - scheduler.now_ms if len(scheduler.bound) < 10 else 0)
    assert len(scheduler.bound) == 10


def test_a_pod_that_raises_waits_with_a_reason_or_keeps_its_room(scheduler):
    running = pod("odd-running", gpus=12, nodeName="n", status={"phase": "Running"})
    scheduler.cycle(running, pod("odd-waiting"), pod("fits", gpus=4), pod("too-large", gpus=5))
    assert scheduler.bound == {"fits"}
    assert "the scheduler failed while working on it" in scheduler.why("odd-waiting")
    kept = penalties.from_annotations(penalties.as_annotations(scheduler.throttle.penalties))
    assert [each.quarantined for each in kept.values()] == [True, True]


def test_a_pod_past_its_namespaces_affinity_terms_waits_until_another_ends(scheduler, monkeypatch):
    monkeypatch.setattr(affinity_index, "MAX_TERMS", 64)
    terms = LIMITS["pod terms"].spec
    scheduler.cycle(*(pod(name, **terms(32, name)) for name in "abc"), pod("other", namespace="blue", **terms(32, "d")))
    assert scheduler.bound == {"a", "b", "other"}
    assert "different affinity and spread terms" in scheduler.why("c")
    [ended] = (uid for uid, each in scheduler.core.cluster.pods.items() if each.facts.name == "a")
    scheduler.core.feed.remove(Pod, "ns/a", ended)
    scheduler.cycle()
    assert "c" in scheduler.bound
