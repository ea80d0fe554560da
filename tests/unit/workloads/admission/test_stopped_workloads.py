import copy

import msgspec
import pytest

from muster.proto import labels
from muster.proto.units import InvalidFieldError
from muster.workloads.admission import admit
from muster.workloads.kinds import POD_OWNER_KINDS
from muster.workloads.kinds.apps import Notebook
from muster.workloads.kinds.dask import DaskCluster
from tests.support.admission import context, manifest, template

_NEEDED = {"RunaiJob": {"template": template()}, "RayJob": {"rayClusterSpec": {}}}
STOPPABLE = [each for each in POD_OWNER_KINDS if each.KIND.name == "RayJob" or each().suspend_patch("now")]


def merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    return target | {key: merged(target.get(key, {}), value) for key, value in patch.items()}


def written_and_stopped(adapter, **fields):
    kind = adapter.KIND
    written = manifest(kind.api_version, kind.name, replicas=3, **_NEEDED.get(kind.name, {}), **fields)
    stopped = merged(copy.deepcopy(written), msgspec.convert(written, adapter).suspend_patch("noon"))
    stopped["metadata"]["annotations"][labels.STOP_REASON] = "Stopped: it has run for 1h"
    return written, stopped


@pytest.mark.parametrize("adapter", [each for each in STOPPABLE if each is not Notebook])
def test_applying_the_file_again_does_not_undo_a_stop(adapter):
    written, stopped = written_and_stopped(adapter)
    warnings = admit(written, context(), stored=stopped)
    assert written == stopped
    assert "stays stopped, since it reached a time or idle limit; to resume it, run `muster resume x`" in warnings[-1]


@pytest.mark.parametrize("adapter", [each for each in STOPPABLE if not each.SUSPENDED_WITH])
def test_only_a_new_value_of_the_annotation_resumes(adapter):
    _, stopped = written_and_stopped(adapter, annotations={labels.RESUME: "1"})
    for value, stays in (("1", True), ("2", False)):
        changed = copy.deepcopy(stopped)
        changed["metadata"]["annotations"][labels.RESUME] = value
        assert admit(changed, context(), stored=stopped) == []
        assert msgspec.convert(changed, adapter).suspended is stays
    assert changed["spec"]["replicas"] == 3


@pytest.mark.parametrize("adapter", STOPPABLE)
def test_what_its_user_stopped_starts_again_as_usual(adapter):
    written, stopped = written_and_stopped(adapter)
    del stopped["metadata"]["annotations"][labels.STOP_REASON]
    assert admit(written, context(), stored=stopped) == []
    assert not msgspec.convert(written, adapter).suspended


@pytest.mark.parametrize(("owner", "stays"), [("CronJob", True), ("JobSet", False)])
def test_a_job_with_an_owner_is_held_only_as_a_run_of_a_cron_job(owner, stays):
    job = next(each for each in POD_OWNER_KINDS if each.KIND.api_version == "batch/v1")
    written, stopped = written_and_stopped(job, owners=[{"kind": owner, "name": "o", "controller": True}])
    admit(written, context(), stored=stopped)
    assert written["spec"].get("suspend", False) is stays
    assert (labels.STOP_REASON in written["metadata"]["annotations"]) is stays


def test_the_annotation_is_refused_where_it_would_resume_only_part_of_a_workload():
    _, stopped = written_and_stopped(DaskCluster)
    changed = merged(stopped, {"metadata": {"annotations": {labels.RESUME: "1"}}})
    with pytest.raises(InvalidFieldError, match="run `muster resume x`"):
        admit(changed, context(), stored=stopped)


def test_kubeflows_start_button_resumes_a_notebook():
    started, stopped = written_and_stopped(Notebook)
    started["metadata"]["annotations"] = {labels.STOP_REASON: stopped["metadata"]["annotations"][labels.STOP_REASON]}
    assert admit(started, context(), stored=stopped) == []
    assert not msgspec.convert(started, Notebook).suspended


@pytest.mark.parametrize("adapter", [each for each in STOPPABLE if each is not Notebook])
def test_naming_an_owner_does_not_undo_a_stop(adapter):
    started, stopped = written_and_stopped(adapter)
    owned = copy.deepcopy(stopped)
    owned["metadata"]["ownerReferences"] = [{"kind": "ConfigMap", "name": "o", "controller": True}]
    assert "ownerReferences is kept" in admit(owned, context(), stored=stopped)[0]
    started["metadata"]["ownerReferences"] = owned["metadata"]["ownerReferences"]
    admit(started, context(), stored=owned)
    assert msgspec.convert(started, adapter).suspended
