"""WorkloadPolicies in the input of `muster plan`."""

from pathlib import Path

import pytest
import yaml

from muster.tools import plan as offline
from muster.tools.manifests import read_manifests
from tests.support.manifests import NOW_MS, kind, node, save

ROOT = Path(__file__).parents[4]


@pytest.mark.parametrize(
    ("scope", "missing"),
    [
        ({}, ""),
        ({"type": "project", "name": "ns"}, ""),
        ({"type": "department", "name": "default"}, ""),
        ({"type": "department", "name": "empty"}, ""),
        ({"type": "project", "name": "empty"}, "project empty"),
        ({"type": "department", "name": "ns"}, "department ns"),
    ],
)
def test_a_scope_that_does_not_exist_gets_a_warning(plan, scope, missing):
    policy = kind("muster.dev/v1", "WorkloadPolicy", "cap", spec={"scope": scope})
    result = plan(node("n"), kind("run.ai/v1", "Department", "empty", spec={}), policy)
    expected = [f"WorkloadPolicy cap applies to nothing: the input has no {missing}"] if missing else []
    assert [each for each in result.warnings if "WorkloadPolicy" in each] == expected


def test_the_manuals_policy_refuses_the_example_training(tmp_path):
    section = (ROOT / "docs/tasks/set-policies.md").read_text().partition("as a manifest")[2]
    policy = save(tmp_path / "policy.yaml", yaml.safe_load(section.partition("```yaml")[2].partition("```")[0]))
    examples = [str(ROOT / f"examples/{name}.yaml") for name in ("nodes", "teams", "workloads/training")]
    assert "8 is above the maximum of 4" in str(offline.plan(read_manifests([*examples, policy]), NOW_MS))
