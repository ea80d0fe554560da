"""Kinds that an administrator describes in Helm values."""

import json
import re
from pathlib import Path

import msgspec
import pytest
import yaml

from muster.proto.units import InvalidFieldError
from muster.workloads import kinds
from tests.support.admission import admitted, manifest, project, template
from tests.support.admission_policies import policy, refusal, under
from tests.support.cli import Cli
from tests.support.manifests import node

VALUES = Path(__file__).parents[3] / "support" / "values.yaml"
TRAINER = yaml.safe_load(VALUES.read_text())["extraWorkloadKinds"][1]
NAMED = {key: TRAINER[key] for key in ("group", "resource", "kind", "version")}


@pytest.fixture(autouse=True)
def forget_kinds():
    yield
    kinds.set_extra_kinds([])


def trainer(*sizes, gpus=1, **spec):
    groups = [{"size": size, "template": template(gpus)} for size in sizes]
    return manifest("example.com/v1", "Trainer", **{"coordinator": template(), "groups": groups} | spec)


def read(made, description=TRAINER):
    kinds.set_extra_kinds([description])
    return msgspec.convert(made, kinds.adapter_for("example.com/v1", "Trainer"))


@pytest.fixture
def plan(tmp_path):
    def plan(made, description=TRAINER, quota=8):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump({"crds": True, "extraWorkloadKinds": [description]}))
        (tmp_path / "state.yaml").write_text(yaml.safe_dump_all([project("red", deservedGpus=quota), node("n"), made]))
        result = Cli(tmp_path).json(f"plan -f {tmp_path}/state.yaml --values {tmp_path}/values.yaml")
        return len(result["pods"]), sum(bool(pod["node"]) for pod in result["pods"])

    return plan


@pytest.mark.parametrize(
    ("made", "pods_and_started"),
    [
        (trainer(1, 3), (5, 5)),
        (trainer(2, 3), (6, 0)),
        (trainer(2, 3, atLeast=3), (6, 5)),
        (trainer(1, 1, atLeast=4), (3, 0)),
        (trainer(8, gpus=0.5), (9, 9)),
        (trainer(2, coordinator=None), (2, 2)),
        (trainer(groups={"a": {"size": 4, "template": template(1)}, "b": {"template": template(1)}}), (6, 0)),
        (trainer(2, paused=True), (0, 0)),
    ],
)
def test_a_described_gang_is_planned_on_four_gpus(plan, made, pods_and_started):
    assert plan(made) == pods_and_started


def test_the_description_decides_the_gang_and_the_type(plan):
    singly = NAMED | {"podTemplates": TRAINER["podTemplates"]}
    assert plan(trainer(2, 3), singly, quota=1) == (6, 5)
    assert plan(trainer(2, 3), singly | {"type": "inference"}, quota=1) == (6, 2)


def test_it_is_suspended_by_its_switch_or_by_its_replicas():
    assert read(trainer(1)).suspend_patch("now") == {"spec": {"paused": True}}
    assert read(trainer(1), NAMED).suspend_patch("now") is None
    scaled = NAMED | {"podTemplates": [{"path": "spec.pod", "replicas": "spec.pod.count"}], "suspend": "spec.pod.count"}
    patch = read(trainer(pod=template() | {"count": 3}), scaled).suspend_patch("now")
    assert patch["spec"] == {"pod": {"count": 0}}
    assert read(patch, scaled).resume_patch()["spec"] == {"pod": {"count": 3}}


def test_only_the_described_fields_are_kept():
    made = trainer(1, token="secret")
    made["spec"]["coordinator"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "secret"}]
    assert "secret" not in json.dumps(msgspec.to_builtins(read(made)))


def test_its_templates_are_admitted_and_judged():
    kinds.set_extra_kinds([TRAINER])
    (group,) = admitted(trainer(2, gpus=0.5))["spec"]["groups"]
    assert group["template"]["metadata"]["annotations"] == {"gpu-fraction": "0.5"}
    cluster = under(policy("distributed", rules={"worker": {"numWorkers": {"max": 3}}}))
    assert not refusal(trainer(1, 2), cluster)
    assert "numWorkers" in refusal(trainer(2, 2), cluster)


@pytest.mark.parametrize(
    ("description", "said"),
    [
        ({"group": "example.com", "resource": "trainers", "gang": True}, "kind and version are needed"),
        (NAMED | {"gangs": True}, "unknown field gangs"),
        (NAMED | {"gang": True}, "gang needs podTemplates or minimum"),
        (NAMED | {"minimum": "spec.n"}, "minimum needs gang"),
        (NAMED | {"suspend": "status.paused"}, "suspend"),
        (NAMED | {"group": "ray.io", "kind": "RayJob"}, "known already"),
        (NAMED | {"podTemplates": [{"path": "spec.loop.template"}]}, "field called loop"),
        (NAMED | {"podTemplates": [{"path": "spec.a", "replicas": "spec.b.*.n"}]}, "must be the one in spec.a"),
        (NAMED | {"podTemplates": [{"path": "spec.a.*"}, {"path": "spec.a.b"}]}, "spec.a is a list or map"),
        (NAMED | {"podTemplates": [{"path": "spec.a"}], "suspend": "spec.a.spec.off"}, "goes into spec.a"),
    ],
)
def test_a_wrong_description_is_refused_by_name(description, said):
    with pytest.raises(InvalidFieldError, match=rf"^extraWorkloadKinds\[1\].*{re.escape(said)}"):
        kinds.set_extra_kinds([{"group": "*", "resource": "*"}, description])


def test_a_master_of_any_name_has_the_masters_rules_as_a_template_and_as_a_pod():
    kinds.set_extra_kinds([TRAINER | {"master": "coordinator", "roleLabel": "example.com/role"}])
    most = {role: {"compute": {"gpuDevicesRequest": {"max": gpus}}} for role, gpus in (("master", 4), ("worker", 1))}
    cluster = under(policy("distributed", rules=most))

    def pod_as(role, **labels):
        made = manifest("v1", "Pod", **template(4)["spec"])
        owner = {"apiVersion": "example.com/v1", "kind": "Trainer", "name": "t", "uid": "u", "controller": True}
        made["metadata"] |= {"labels": {"example.com/role": role} | labels, "ownerReferences": [owner]}
        return made

    assert not refusal(trainer(2, coordinator=template(4)), cluster)
    assert not refusal(pod_as("coordinator"), cluster)
    assert "4 is above the maximum of 1" in refusal(trainer(2, gpus=4), cluster)
    assert "4 is above the maximum of 1" in refusal(pod_as("leader"), cluster)
    assert "4 is above the maximum of 1" in refusal(pod_as("worker", **{"ray.io/node-type": "head"}), cluster)
