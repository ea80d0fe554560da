"""What is derived from the adapters."""

import json
from pathlib import Path

import msgspec
import pytest

from muster.pipeline.gangs.adapter import Role
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import Section
from muster.workloads.kinds import ADAPTERS, POD_GROUP_KINDS, POD_OWNER_KINDS, Job, Workload
from muster.workloads.kinds.__main__ import resources
from muster.workloads.kinds.registry import is_master_pod

CHART = Path(__file__).parents[4] / "charts/muster"


def test_the_charts_list_of_kinds_is_current():
    assert json.loads((CHART / "files/workload-kinds.json").read_text()) == resources(), "run: make generate"


def test_each_kind_has_one_adapter():
    names = [(each.KIND.group, each.KIND.name) for each in ADAPTERS]
    assert len(set(names)) == len(names)
    assert next(each for each in ADAPTERS if each.KIND.name == "Job") is Job
    assert set(POD_GROUP_KINDS) <= set(ADAPTERS) - set(POD_OWNER_KINDS)


def example_from_the_guide():
    code = (CHART.parents[1] / "CONTRIBUTING.md").read_text().partition("```python\n")[2].partition("```")[0]
    exec(code, names := {"__name__": __name__})
    return names["FlockJob"]


@pytest.mark.parametrize("adapter", [*POD_OWNER_KINDS, example_from_the_guide()], ids=lambda each: each.__name__)
def test_no_adapter_is_half_written(adapter):
    """Each of these would otherwise start part of a gang, or let it grow past a policy's cap, without a word."""
    if adapter.gang_key is not Workload.gang_key:
        assert adapter.sub_groups is not Workload.sub_groups, "a kind with gang_key needs sub_groups"
    if adapter.replica_counts.__func__ is Workload.replica_counts.__func__:
        odd = [path.rpartition(".")[0] for path in adapter.TEMPLATES if not path.endswith(".template")]
        assert {f"{path}.replicas" for path in odd} <= {*adapter.READMIT_ON_CHANGE, "spec.replicas"}
    assert isinstance(adapter(metadata=ObjectMeta(name="a")).suspended, bool)  # Its spec declares the switch.


def test_the_guides_example_expands_to_its_pods():
    manifest = {"metadata": {"name": "a", "namespace": "ns"}, "spec": {"followers": {"replicas": 2}}}
    pods = msgspec.convert(manifest, example_from_the_guide()).expand(lambda *_: None)
    assert [pod.metadata.name for pod in pods] == ["a-leader", "a-follower-0", "a-follower-1"]


def test_by_default_each_holder_of_a_template_is_a_role():
    class Swarm(Workload):
        TEMPLATES = ("spec.leader.template", "spec.pools.*.template")

    pools = [{"name": "chief", "template": {}}, {"name": "big", "replicas": 7, "template": {}}]
    assert Swarm.replica_counts(Section({"spec": {"leader": {"template": {}}, "pools": pools}})) == [
        Role("spec.leader", 1, is_master=True),
        Role("spec.pools[0]", 1),
        Role("spec.pools[1]", 7),
    ]
    assert Workload.replica_counts(Section({"spec": {"replicas": 3}})) is None


@pytest.mark.parametrize(
    ("labels", "is_master"),
    [
        ({"muster.dev/role": "master"}, True),
        ({"training.kubeflow.org/replica-type": "Chief"}, True),
        ({"training.kubeflow.org/job-role": "launcher"}, True),
        ({"ray.io/node-type": "head"}, True),
        ({"spark-role": "driver"}, True),
        ({"spark-role": "executor", "role": "master"}, False),
    ],
)
def test_a_master_is_known_by_its_kinds_role_label(labels, is_master):
    assert is_master_pod(labels) == is_master
