"""What Kubernetes says may be evicted, and who may evict."""

from tests.support.waiting import eventually


async def test_a_budget_does_not_protect_a_pod_that_has_not_started(site):
    await site.nodes("n0")
    await site.team("guest")
    await site.team("owner", quota=8)
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "stuck"}}}
    await site.apply("policy/v1", "PodDisruptionBudget", "stuck", {"namespace": site.name("guest")}, spec=budget)
    await site.pod("guest", "stuck", 8, labels={"app": "stuck"}, annotations={"muster.dev/start-seconds": "3600"})
    await site.runs("guest", "stuck")
    await site.pod("owner", "train", 8)
    await site.runs("owner", "train")


async def test_a_class_that_never_preempts_waits_and_says_so(site):
    await site.nodes("n0")
    await site.team("red", quota=16)
    await site.apply("scheduling.k8s.io/v1", "PriorityClass", site.name("next"), value=90, preemptionPolicy="Never")
    await site.pod("red", "busy", 8)
    await site.runs("red", "busy")
    await site.pod("red", "by-field", 8, priorityClassName=site.name("next"))
    await site.pod("red", "by-label", 8, labels={"priorityClassName": site.name("next")})
    await site.pod("red", "by-itself", 8, priorityClassName="medium", preemptionPolicy="Never")
    await site.job("red", "by-template", 8, priorityClassName="medium", preemptionPolicy="Never")

    async def made():
        return [name for name in await site.placements("red") if name.startswith("by-template")]

    for name in ("by-field", "by-label", "by-itself", *await eventually(made)):
        await site.waits("red", name, "preemptionPolicy: Never")
    assert (await site.placements("red"))["busy"] == "n0"
    await site.pod("red", "urgent", 8, priorityClassName="medium")
    await site.runs("red", "urgent")
