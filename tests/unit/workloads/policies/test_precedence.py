import pytest

from muster.api.policies.bodies import origins
from muster.proto.resources.assets import Asset, AssetSpec
from muster.proto.units import InvalidFieldError
from muster.workloads.policies import PolicyError, apply, effective_policy, validate
from tests.support.policies import EXAMPLE, applied, for_team, policy

SCOPES = ("tenant", "cluster", "department", "project")
PAIRS = [(wide, near) for index, wide in enumerate(SCOPES) for near in SCOPES[index + 1 :]]


def settled(*policies):
    return {(each.field, each.setting): (each.value, each.scope) for each in origins(for_team(*policies))}


@pytest.mark.parametrize(("wide", "near"), PAIRS)
def test_the_nearest_default_wins_and_the_strictest_cap(wide, near):
    text = """
    defaults: {backoffLimit: 1, compute: {cpuCoreLimit: N}}
    rules:
      {parallelism: {max: N}, compute: {gpuDevicesRequest: {max: N}}, security: {runAsUid: {max: N}}}"""
    for above, below, strictest in ((1, 2, wide), (2, 1, near)):
        both = policy(text.replace("N", str(below)), near), policy(text.replace("N", str(above)), wide)
        assert settled(*both) == {
            ("backoffLimit", "default"): (1, near),
            ("compute.cpuCoreLimit", "default"): (below, near),
            ("parallelism", "max"): (1, strictest),
            ("compute.gpuDevicesRequest", "max"): (1, strictest),
            ("security.runAsUid", "max"): (1, strictest),
        }


def test_on_other_fields_the_nearest_rule_wins():
    both = policy("rules: {image: {options: [a]}}"), policy("rules: {image: {options: [b]}}", "project")
    assert applied("{image: b}", *both) == {"image": "b"}


@pytest.mark.parametrize("strict_scope", ["cluster", "department"])
@pytest.mark.parametrize(
    ("field", "strict", "loose", "allowed", "refused"),
    [
        ("compute.gpuDevicesRequest", "max: 2", "max: 8", 2, 3),
        ("compute.gpuDevicesRequest", "min: 2", "min: 1", 2, 1),
        ("compute.gpuDevicesRequest", "step: 4", "step: 2", 4, 2),
        ("compute.gpuDevicesRequest", "min: 1, step: 2", "min: 2", 3, 4),
        ("compute.cpuMemoryRequest", "options: [1G]", "options: [1000M, 2G]", "1G", "2G"),
        ("security.privileged", "canEdit: false", "canEdit: true", "false", "true"),
        ("security.runAsUid", "required: true", "required: false", 5, "null"),
        ("storage.hostPath", "instances: {canAdd: false}", "instances: {canAdd: true}", [], "[{path: /}]"),
        ("storage.nfs", "instances: {canAdd: false}", "instances: {canAdd: true}", [], "[{server: a, path: /}]"),
        ("tolerations", "instances: {canAdd: false}", "instances: {canAdd: true}", [], "[{key: reserved}]"),
        (
            "tolerations",
            "attributes: {key: {options: [a]}}",
            "attributes: {key: {options: [a, b]}}",
            "[{key: a}]",
            "[{key: b}]",
        ),
        ("priorityClass", "options: [low]", "options: [low, high]", "low", "high"),
        ("nodePools", "options: [a, b]", "options: [a, c]", "[a]", "[c]"),
    ],
)
def test_a_looser_scope_does_not_lift_a_stricter_one(strict_scope, field, strict, loose, allowed, refused):
    def at(text):
        for name in reversed(field.split(".")):
            text = f"{{{name}: {text}}}"
        return text

    other = "department" if strict_scope == "cluster" else "cluster"
    both = policy(f"rules: {at(f'{{{strict}}}')}", strict_scope), policy(f"rules: {at(f'{{{loose}}}')}", other)
    applied(at(allowed), *both)
    with pytest.raises(PolicyError, match=field):
        applied(at(refused), *both)


@pytest.mark.parametrize("rule", ["{min: 4}", "{options: [8]}"])
def test_where_two_rules_cannot_both_hold_the_wider_wins_and_saving_says_so(rule):
    text = "rules: {compute: {gpuDevicesRequest: RULE}}"
    wide, near = policy(text.replace("RULE", "{max: 2}")), policy(text.replace("RULE", rule), "project")
    assert applied("{compute: {gpuDevicesRequest: 2}}", wide, near)
    (warning,) = validate(near, (), [wide])
    assert warning.endswith("has no effect: no value could satisfy both it and the policy of the cluster")


def test_a_nearer_bound_on_gpu_memory_does_not_lift_a_wider_one_on_portions():
    portions = "rules: {compute: {gpuPortionRequest: {max: 0.5}}}"
    memory = "rules: {compute: {gpuMemoryRequest: {max: 80G}}}"
    spec = "{compute: {gpuMemoryRequest: 80G}}"
    assert applied(spec, policy(portions, "project"), policy(memory))
    with pytest.raises(PolicyError, match="ask for a portion"):
        applied(spec, policy(portions), policy(memory, "project"))


def test_a_nearer_default_does_not_open_a_closed_list_of_host_paths():
    near = policy("defaults: {storage: {hostPath: {instances: [{name: root, path: /, mountPath: /h}]}}}", "project")
    assert "storage" not in applied("{imagePullPolicy: Always}", policy(EXAMPLE), near)
    assert "the cluster has closed that list" in validate(near, (), [policy(EXAMPLE)])[0]


def test_a_default_tolerations_name_does_not_open_a_closed_list():
    closed = policy("""
    defaults: {tolerations: {instances: [{name: spot, key: spot, operator: Exists}]}}
    rules: {tolerations: {instances: {canAdd: false}}}""")
    with pytest.raises(PolicyError, match="may be excluded, but not changed"):
        applied("{tolerations: [{name: spot, key: reserved}]}", closed)


def test_imposing_an_nfs_export_does_not_open_a_closed_list():
    both = policy("rules: {storage: {nfs: {instances: {canAdd: false}}}}"), policy("imposedAssets: [id1]", "project")
    mount = {"server": "nas", "path": "/", "mountPath": "/m"}
    for vouched in (True, False):
        assets = {"id1": Asset(spec=AssetSpec(kind="nfs", name="all", definition=mount, vouched=vouched))}
        problem = effective_policy(both, "research", "team-a", "trainings", assets).problem
        assert ("the cluster allows none to be added" in problem) is not vouched


def test_a_projects_distributed_policy_does_not_lift_the_clusters_training_policy():
    trainings = policy("rules: {parallelism: {max: 4}, compute: {gpuDevicesRequest: {max: 2}}}")
    held = effective_policy(
        [trainings, policy("rules: {}", "project", "distributed")], "research", "team-a", "distributed"
    )
    for spec in ({"compute": {"gpuDevicesRequest": 3}}, {"numWorkers": 5}):
        with pytest.raises(PolicyError, match="in the policy of the cluster"):
            apply(held, spec)
    own = effective_policy(
        [trainings, policy("rules: {}", "cluster", "distributed")], "research", "team-a", "distributed"
    )
    assert apply(own, {"numWorkers": 5})


def test_different_rules_locks_and_imposed_assets_add_up():
    text = """
    defaults: {labels: {instances: [{name: KEY}]}}
    rules: {labels: {instances: {locked: [KEY]}}, compute: {gpuDevicesRequest: {KEY: 2}}}
    imposedAssets: [KEY]"""
    both = policy(text.replace("KEY", "max")), policy(text.replace("KEY", "min"), "project")
    assert for_team(*both).imposed_on("worker") == ["max", "min"]
    found = settled(*both)
    assert found["labels[max]", "locked"] == (True, "cluster")
    assert found["labels[min]", "locked"] == (True, "project")
    assert {("compute.gpuDevicesRequest", rule) for rule in ("min", "max")} <= found.keys()


def test_a_nearer_default_does_not_undo_what_a_wider_scope_fixed():
    wide = policy("""
    defaults: {security: {runAsUid: 500}}
    rules: {security: {runAsUid: {canEdit: false}, runAsGid: {canEdit: false}, privileged: {canEdit: false}}}""")
    near = policy("defaults: {security: {runAsUid: 0, runAsGid: 7, privileged: true}}", "project")
    assert applied("{}", wide, near) == {"security": {"runAsUid": 500, "runAsGid": 7}}
    assert validate(near, (), [wide]) == [
        f"defaults.security.{name} has no effect: the cluster has fixed that field"
        for name in ("runAsUid", "privileged")
    ]


def test_an_invalid_policy_closes_its_own_scope_and_no_other():
    broken = "rules: {imagee: {required: true}}"
    with pytest.raises(PolicyError, match=r"project team-a .* is invalid.*rules\.imagee"):
        applied("{}", policy(broken, "project"))
    assert not for_team(policy(broken, "project", name="team-b"), policy(broken, workload_type="workspaces"))


def from_(field, source):
    return f"{field}: {{defaultFrom: {{field: compute.{source}}}}}"


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("defaults: {compute: {cpuCoresLimit: 1}}", "compute.cpuCoresLimit: it is unknown here; did you mean cpuCoreL"),
        ("defaults: {numWorkers: 1}", "defaults.numWorkers: it is unknown"),
        ("rules: {image: {max: 1}}", "rules.image.max: it is unknown"),
        ("rules: {image: true}", "rules.image: write a mapping"),
        ("defaults: {backoffLimit: many}", "defaults.backoffLimit: write a whole number"),
        ("defaults: {compute: {cpuMemoryLimit: 1GB}}", "cpuMemoryLimit: '1GB' is not a quantity"),
        ("rules: {compute: {cpuMemoryLimit: {min: 1Gi, max: 1G}}}", "rules.compute.cpuMemoryLimit.min: 1Gi is above"),
        ("rules: {backoffLimit: {step: 0}}", "rules.backoffLimit.step: it must be above 0"),
        ("{defaults: {backoffLimit: 3}, rules: {backoffLimit: {max: 2}}}", "defaults.backoffLimit: 3 is above"),
        ("defaults: {compute: {gpuDevicesRequest: 9}}", "9 is above the maximum of 8 (rule max, in the policy of the"),
        (
            "{defaults: {ports: {instances: [{name: a, container: 2}]}}, "
            "rules: {ports: {attributes: {container: {min: 3}}}}}",
            "defaults.ports.instances[a].container: 2 is below",
        ),
        ("defaults: {labels: {instances: [{value: a}]}}", "defaults.labels.instances[0].name: it is required"),
        ("rules: {labels: {instances: {locked: [a]}}}", "rules.labels.instances.locked: 'a' is not among"),
        (f"rules: {{compute: {{{from_('cpuCoreLimit', 'cpuCoreRequest')}}}}}", "defaultFrom.field: it is a cycle"),
        (f"rules: {{compute: {{{from_('cpuCoreLimit', 'nothing')}}}}}", "'compute.nothing' is not a field"),
        ("imposedAssets: [known, lost]", "imposedAssets[1]: there is no data source 'lost'"),
    ],
)
def test_saving_is_refused_with_the_path(text, saying):
    with pytest.raises(InvalidFieldError) as refused:
        validate(policy(text, "project"), ["known"], [policy(EXAMPLE)])
    assert saying in str(refused.value)
