"""`muster plan` against what the real API server, controllers and services do with the same manifests."""

import pytest

from muster.proto.k8s.pods import Pod
from muster.proto.k8s.policy import PodDisruptionBudget
from muster.proto.k8s.storage import PersistentVolumeClaim
from muster.tools.plan.budgets import set_missing_statuses
from tests.support import plan_cases
from tests.support.live_plan import Live, planned, read, snapshot
from tests.support.manifests import kind
from tests.support.plan_cases import CASES, Case, job, pod, pod_spec, replicated
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", CASES)
async def test_a_cluster_does_what_plan_says_of_the_files_and_of_a_snapshot(site, name):
    live, (cluster, workloads) = Live(site), plan_cases.objects(CASES[name], site.name("lab"))
    for claim in await site.kube.list(PersistentVolumeClaim):  # One that another test has left could take a volume.
        if not claim.is_bound:
            await site.kube.delete(PersistentVolumeClaim, claim.metadata.key)
    await live.set_up(cluster)
    before = await snapshot(site.kube)
    for count, workload in enumerate(workloads, 1):
        await live.submit(workload)
        await live.agrees(cluster, workloads[:count])
    assert planned([before], workloads) == planned(cluster, workloads)
    await live.withdraw(workloads)


async def test_a_budget_gets_the_status_that_kubernetes_gives_it(site):
    bare = pod("bare", gpus=0)
    bare["metadata"]["labels"] = {"app": "bare"}
    case = Case([], [replicated("Deployment", "web", pod_spec(0), replicas=3), job("train", 2, gpus=0), bare], {})
    live, (cluster, workloads) = Live(site), plan_cases.objects(case, namespace := site.name("lab"))
    await live.set_up(cluster)
    for workload in workloads:
        await live.submit(workload)
    await live.agrees(cluster, workloads)  # A budget that is made while the pods start may keep a stale status.
    specs = ({"minAvailable": 1}, {"minAvailable": "50%"}, {"maxUnavailable": 1}, {"maxUnavailable": "40%"}, {})
    for app in ("web", "train", "bare"):
        for index, spec in enumerate(specs):
            spec = spec | {"selector": {"matchLabels": {"app": app}}}
            await live.submit(
                kind("policy/v1", "PodDisruptionBudget", f"{app}-{index}", namespace=namespace, spec=spec)
            )

    async def agree():
        saved = read([await snapshot(site.kube)])
        budgets = [each for each in saved.of(PodDisruptionBudget) if each.metadata.namespace == namespace]
        owners = {each.metadata.uid: each for each in saved.workloads()}
        allowed = {each.metadata.name: each.status.disruptions_allowed for each in budgets}
        for each in budgets:
            each.status.disruptions_allowed = None
        set_missing_statuses(budgets, saved.of(Pod), owners)
        assert allowed == {each.metadata.name: each.status.disruptions_allowed for each in budgets}
        return {name: count for name, count in allowed.items() if count} == {
            "web-0": 2, "web-1": 1, "web-2": 1, "web-3": 2, "train-0": 1,
        }  # fmt: skip

    await eventually(agree, every=0.3)
    await live.withdraw(workloads)
