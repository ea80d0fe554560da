import pytest

from muster.policies import PolicyError, check
from muster.policies.showing import origins
from muster.proto.units import InvalidFieldError
from tests.support.policies import EXAMPLE, applied, for_team, policy

SCOPES = ("tenant", "cluster", "department", "project")
PAIRS = [(wide, near) for index, wide in enumerate(SCOPES) for near in SCOPES[index + 1 :]]


def settled(*policies):
    return {(each.field, each.setting): (each.value, each.scope.type) for each in origins(for_team(*policies))}


@pytest.mark.parametrize(("wide", "near"), PAIRS)
def test_the_nearest_wins_except_for_rules_on_security_and_compute(wide, near):
    text = """
    defaults: {backoffLimit: N, compute: {cpuCoreLimit: N}}
    rules: {backoffLimit: {max: N}, compute: {gpuDevicesRequest: {max: N}}, security: {runAsUid: {max: N}}}"""
    assert settled(policy(text.replace("N", "2"), near), policy(text.replace("N", "1"), wide)) == {
        ("backoffLimit", "default"): (2, near),
        ("backoffLimit", "max"): (2, near),
        ("compute.cpuCoreLimit", "default"): (2, near),
        ("compute.gpuDevicesRequest", "max"): (1, wide),
        ("security.runAsUid", "max"): (1, wide),
    }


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
    assert check(near, (), [wide]) == [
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
        check(policy(text, "project"), ["known"], [policy(EXAMPLE)])
    assert saying in str(refused.value)
