"""What is derived from the adapters."""

import json
from pathlib import Path

import msgspec
import pytest

from muster.pipeline.gangs.adapter import Role
from muster.pipeline.gangs.registry import Registry
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import Pod
from muster.proto.manifests import ManifestMap
from muster.workloads.kinds import ADAPTERS, POD_GROUP_KINDS, POD_OWNER_KINDS, Job, RunaiJob, Workload
from muster.workloads.kinds.__main__ import resources
from muster.workloads.kinds.pod_types import pod_defaults
from muster.workloads.kinds.registry import check_paths, is_master_pod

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
    if adapter.ROLE_LABELS or adapter.gang_part is not Workload.gang_part:
        assert adapter.groups is not Workload.groups, "a kind with gangs needs `groups`"
        if adapter.TYPE == "training" and adapter is not RunaiJob:  # Which goes by its spec.
            assert adapter.USES_DISTRIBUTED_POLICIES, "set USES_DISTRIBUTED_POLICIES, or numWorkers does not cap it"
    elif adapter.groups is not Workload.groups:
        assert adapter.GANG_BY_DEFAULT, "no pod joins its gang: set ROLE_LABELS, or override `gang_part`"
    adapter(metadata=ObjectMeta(name="a")).gang_part(member_for(adapter))  # It declares the tags that this reads.
    for path in adapter.TEMPLATE_PATHS:
        assert declares(msgspec.inspect.type_info(adapter), path), f"its structs have nothing at {path}"
    if adapter.roles.__func__ is Workload.roles.__func__:
        odd = [path.rpartition(".")[0] for path in adapter.TEMPLATE_PATHS if not path.endswith(".template")]
        assert {f"{path}.replicas" for path in odd} <= {*adapter.READMIT_ON_CHANGE, "spec.replicas"}
    assert isinstance(adapter(metadata=ObjectMeta(name="a")).suspended, bool)  # Its spec declares the switch.
    check_paths(adapter)


def member_for(adapter):
    return Registry([adapter], [], pod_defaults).member_of(Pod(metadata=ObjectMeta(name="p")), 0)


def declares(info, path):
    key, _, rest = path.partition(".")
    if inner := getattr(info, "types", None) or (
        hasattr(info, "type") and [info.type]
    ):  # A union, or an annotated type.
        return any(declares(each, path) for each in inner)
    if key == "*":
        below = getattr(info, "item_type", None) or getattr(info, "value_type", None)
    else:
        below = next((each.type for each in getattr(info, "fields", ()) if each.encode_name == key), None)
    return below is not None and (not rest or declares(below, rest))


def test_reading_an_undeclared_tag_is_an_error():
    member = member_for(example_from_the_guide())
    assert member.tag("flock.example.com/role") == ""
    with pytest.raises(LookupError, match="'other', but none lists it in TAGS or ROLE_LABELS"):
        member.tag("other")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TEMPLATE_PATHS", ("spec.teams[].template",), "Race.TEMPLATE_PATHS: 'spec.teams[].template' is not a path"),
        ("TEMPLATE_PATHS", "spec.template", "Race.TEMPLATE_PATHS: "),
        ("READMIT_ON_CHANGE", ("size",), "Race.READMIT_ON_CHANGE: 'size' is not a path"),
        ("SUSPEND_PATH", ("spec", "paused"), "Race.SUSPEND_PATH: ('spec', 'paused') is not a path"),
        ("SUSPEND_PATH", "spec.paused", "Race is suspended by spec.paused, but its structs have no field 'paused'"),
    ],
)
def test_a_malformed_path_names_the_kind_and_the_field(name, value, message):
    with pytest.raises(TypeError) as raised:
        check_paths(msgspec.defstruct("Race", [], bases=(Job,), namespace={name: value}, kw_only=True))
    assert message in str(raised.value)


def test_the_guides_example_expands_to_its_pods():
    manifest = {"metadata": {"name": "a", "namespace": "ns"}, "spec": {"followers": {"replicas": 2}}}
    pods = msgspec.convert(manifest, example_from_the_guide()).expand(lambda *_: None)
    assert [pod.metadata.name for pod in pods] == ["a-leader", "a-follower-0", "a-follower-1"]


def test_by_default_each_holder_of_a_template_is_a_role():
    class Swarm(Workload):
        TEMPLATE_PATHS = ("spec.leader.template", "spec.pools.*.template")

    pools = [{"name": "chief", "template": {}}, {"name": "big", "replicas": 7, "template": {}}]
    roles = Swarm.roles(ManifestMap({"spec": {"leader": {"template": {}}, "pools": pools}}))
    assert roles == [
        Role("spec.leader", 1, "leader"),
        Role("spec.pools[0]", 1, "chief"),
        Role("spec.pools[1]", 7, "big"),
    ]
    assert Swarm.masters(roles) == roles[:1]
    assert Workload.roles(ManifestMap({"spec": {"replicas": 3}})) is None


@pytest.mark.parametrize(
    ("labels", "is_master"),
    [
        ({"muster.dev/role": "master"}, True),
        ({"training.kubeflow.org/replica-type": "Chief"}, True),
        ({"training.kubeflow.org/job-role": "launcher"}, True),
        ({"ray.io/node-type": "head"}, True),
        ({"spark-role": "driver"}, True),
        ({"volcano.sh/task-spec": "mpi-master"}, True),
        ({"dask.org/component": "job-runner"}, True),
        ({"dask.org/component": "worker"}, False),
        ({"spark-role": "job-runner"}, False),
        ({"spark-role": "executor", "role": "master"}, False),
    ],
)
def test_a_master_is_known_by_its_kinds_role_label(labels, is_master):
    assert is_master_pod(labels) == is_master
