"""The controller alone. The test plays the scheduler and the kubelet."""

from datetime import UTC, datetime

import pytest

from muster.proto.k8s.pods import Pod
from tests.support.runai_jobs import Jobs, template, workers


@pytest.mark.slow
async def test_failures_count_once_across_a_crash_and_without_nats(serve, private_nats, kube, namespace):
    jobs = Jobs(kube, namespace)

    async def end(name, phase):
        await kube.merge_patch(Pod, f"{namespace}/{name}", {"status": {"phase": phase}}, subresource="status")

    settings = {"job_backoff_seconds": 1.5, "lease_seconds": 5}
    first = await serve("workload-controller", **settings)
    await jobs.submit("sweep", completions=2, parallelism=2, backoffLimit=1, template=template())
    await jobs.submit("gang", backoffLimit=1, distributedTraining=workers(3))
    sweep, gang = await jobs.pods("sweep", 2), await jobs.pods("gang", 3)
    await end("sweep-0", "Succeeded")
    await kube.delete(Pod, f"{namespace}/sweep-0")
    for name in ("sweep-1", "gang-worker-1", "gang-worker-2"):
        await end(name, "Failed")
    await jobs.reaches("sweep", "retry 1 of 1", succeeded=1)
    await jobs.reaches("gang", "retry 1 of 1")

    first.process.kill()
    await first.process.wait()
    await serve("workload-controller", **settings)
    assert list(await jobs.pods("sweep", 1, other_than=sweep)) == ["sweep-1"]
    await jobs.pods("gang", 3, other_than=gang)
    private_nats.stop()

    await end("sweep-1", "Succeeded")
    await jobs.reaches("sweep", phase="Completed", succeeded=2, failures=1)
    await end("gang-worker-0", "Failed")
    await jobs.reaches("gang", "no retry is left", phase="Failed", failures=2)
    assert list(await jobs.pods("gang", 1)) == ["gang-worker-0"]


@pytest.mark.slow
async def test_a_pod_on_a_lost_node_gives_up_its_name(serve, kube, namespace):
    jobs, key = Jobs(kube, namespace), f"{namespace}/train-0"
    await serve("workload-controller")
    await jobs.submit("train", backoffLimit=0, template=template())
    before = await jobs.pods("train", 1)
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "train-0"}, "target": {"name": "silent"}}
    await kube.post(Pod, key, "binding", binding)
    evicted = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
    evicted["lastTransitionTime"] = datetime.now(UTC)  # Without it, Kubernetes withdraws the condition as stale.
    await kube.strategic_patch(Pod, key, {"status": {"conditions": [evicted]}}, subresource="status")
    await kube.delete(Pod, key, grace_seconds=1)
    await jobs.pods("train", 1, other_than=before)
    await jobs.reaches("train", phase="Pending", failures=0)
