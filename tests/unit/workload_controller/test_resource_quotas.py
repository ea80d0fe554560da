"""Who gets a ResourceQuota, and what a workload is taken to need of it."""

import random

import msgspec
import pytest

from muster.pipeline.accounting.resource_quotas import Key, ResourceQuotas, Usage
from muster.pipeline.queues.resource_quotas import QuotaRequest, QuotaWait, grant
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.resource_quotas import ResourceQuota
from muster.proto.labels import WAITS_FOR_QUOTA
from muster.workload_controller.resource_quotas.candidates import Candidate, planned_pods, quota_request
from muster.workloads.kinds import Job
from muster.workloads.kinds.kubeflow import PyTorchJob
from muster.workloads.kinds.suspend import waits_for_quota
from tests.support.admission_policies import job, pytorch
from tests.support.reports import gang_report
from tests.support.seeds import FIRST_SEED

GPUS = Key("cap", "requests.nvidia.com/gpu")


def applying(name, needs, holds, *, can_yield=True, priority=50):
    return QuotaRequest(name, priority, 0, name, Usage({GPUS: needs}), +Usage({GPUS: holds}), can_yield)


def outcome(hard, running, *applicants):
    used = Usage({GPUS: running + sum(each.holds[GPUS] for each in applicants)})
    verdicts = grant({GPUS: hard}, used, applicants)
    return {uid: "goes" if v.granted else "yields" if v.must_yield else "waits" for uid, v in verdicts.items()}


@pytest.mark.parametrize(
    ("running", "applicants", "expected"),
    [
        (0, [applying("a", 4, 2), applying("b", 4, 2)], {"a": "goes", "b": "yields"}),
        (0, [applying("a", 4, 2), applying("b", 4, 2, priority=75)], {"a": "yields", "b": "goes"}),
        (0, [applying("a", 4, 2), applying("b", 4, 2, can_yield=False)], {"a": "yields", "b": "goes"}),
        (2, [applying("a", 4, 1), applying("b", 4, 1)], {"a": "waits", "b": "waits"}),
        (2, [applying("a", 4, 1), applying("b", 2, 1)], {"a": "yields", "b": "goes"}),
        (0, [applying("a", 5, 4)], {"a": "yields"}),
    ],
)
def test_a_workload_is_suspended_only_for_another_or_if_it_can_never_fit(running, applicants, expected):
    assert outcome(4, running, *applicants) == expected


def test_once_those_in_the_way_have_yielded_every_granted_gang_fits():
    rng = random.Random(FIRST_SEED)
    for _ in range(500):
        sizes = [rng.randint(2, 9) for _ in range(rng.randint(1, 5))]
        gangs = [
            applying(str(n), size, rng.randrange(size), can_yield=rng.random() < 0.8) for n, size in enumerate(sizes)
        ]
        running = rng.randint(0, 4)
        hard = running + sum(each.holds[GPUS] for each in gangs) + rng.randint(0, 2)
        fates = outcome(hard, running, *gangs)
        after = {"goes": lambda g: g.needs[GPUS], "waits": lambda g: g.holds[GPUS], "yields": lambda g: 0}
        assert running + sum(after[fates[each.uid]](each) for each in gangs) <= hard
        assert all(each.can_yield for each in gangs if fates[each.uid] == "yields")
        pinned = sum(each.holds[GPUS] for each in gangs if not each.can_yield)
        if any(each.can_yield and running + pinned + each.needs[GPUS] <= hard for each in gangs):
            assert "goes" in fates.values()


def test_missing_pods_are_priced_by_their_own_template():
    quota = msgspec.convert({"metadata": {"name": "cap"}, "spec": {"hard": {GPUS.resource: 8}}}, ResourceQuota)
    target = msgspec.convert(pytorch(master=0, worker=2, workers=3), PyTorchJob)
    master, _ = planned_pods(target, ())[0]
    candidate = Candidate("w", target, [gang_report("g", min_pods=4, pending_pod_uids=("master",))])
    found = quota_request("w", candidate, ResourceQuotas([quota]), {"master": master}, lambda w: planned_pods(w, ()))
    assert (found.needs[GPUS], found.holds[GPUS], found.can_yield) == (6, 0, True)


def test_stopping_a_workload_that_waits_keeps_it_from_being_resumed():
    made = job(1, size={"suspend": True})
    made["metadata"]["annotations"] = {WAITS_FOR_QUOTA: "{}"}
    waiting = msgspec.convert(made, Job)
    assert waits_for_quota(waiting)
    assert waiting.suspend_patch("")["metadata"] == {"annotations": {WAITS_FOR_QUOTA: None}}


@pytest.mark.parametrize("amount", [-1, 10**400])
def test_an_annotation_with_an_impossible_amount_needs_nothing(amount):
    written = f'{{"needs": [["cap", "requests.cpu", {amount}]]}}'
    assert QuotaWait.of(ObjectMeta(annotations={WAITS_FOR_QUOTA: written})) == QuotaWait()
