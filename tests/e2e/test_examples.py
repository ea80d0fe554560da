"""Every example is planned. Those that need no operator are also applied, as the README says, and must run."""

from functools import partial
from pathlib import Path

import pytest

from muster import offline
from muster.manifests import read_manifests
from muster.proto.k8s.pods import Pod
from tests.support.manifests import NOW_MS
from tests.support.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
CLUSTER = [EXAMPLES / "nodes.yaml", EXAMPLES / "teams.yaml"]


def planned(example):
    return offline.plan(read_manifests([*CLUSTER, example]), NOW_MS)


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*/*.yaml")), ids=lambda path: path.stem)
def test_an_example_is_planned_to_start(example):
    result = planned(example)
    assert result.warnings == []
    assert {bool(pod.node) for pod in result.pods} == {True}


async def test_the_examples_run(sandbox, kube):
    async def running():
        pods = [pod for team in ("team-a", "team-b") for pod in await kube.list(Pod, team)]
        return sum(pod.status.phase == "Running" for pod in pods)

    async def count_is(expected):
        return await running() == expected

    sandbox.kubectl("apply", *(f"--filename={path}" for path in CLUSTER))
    try:
        await eventually(lambda: sandbox.kubectl("get", "project", "team-b", "-o=jsonpath={.status.namespace}"))
        for example in sorted(EXAMPLES.glob("workloads/*.yaml")):
            await eventually(lambda: count_is(0))
            sandbox.kubectl("apply", "-f", example)
            await eventually(partial(count_is, len(planned(example).pods)))
            sandbox.kubectl("delete", "-f", example)
        await eventually(lambda: count_is(0))
    finally:
        sandbox.kubectl("delete", "-f", CLUSTER[0])
