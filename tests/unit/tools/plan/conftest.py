import pytest

from muster.tools import plan as offline
from muster.tools.manifests import read_manifests
from tests.support.manifests import NOW_MS, kind, save


@pytest.fixture
def plan(tmp_path):
    """Plans these objects, beside a project `ns` with a quota of 64 GPUs."""

    def plan(*objects):
        project = kind("run.ai/v1", "Project", "ns", spec={"deservedGpus": 64})
        return offline.plan(read_manifests([save(tmp_path / "state.yaml", project, *objects)]), NOW_MS)

    return plan
