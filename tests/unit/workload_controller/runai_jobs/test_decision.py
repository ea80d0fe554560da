from types import SimpleNamespace

import msgspec
import pytest

from muster.pipeline.gangs.adapter import GangInput
from muster.proto.units import InvalidFieldError
from muster.workload_controller.runai_jobs.decision import decide
from muster.workload_controller.runai_jobs.manifests import PodMaker, RawJob
from muster.workload_controller.runai_jobs.pods import JobPod
from muster.workload_controller.slim_pod import PodWithExits
from muster.workloads.kinds.runai import format_indexes, parse_indexes
from tests.support.runai_jobs import environment, template, workers


def written(**spec):
    return msgspec.convert({"metadata": {"name": "j", "namespace": "ns", "uid": "u"}, "spec": spec}, RawJob)


def review(job, *states, now=0, restart=0, silent=None):
    """Gives the job a pod in each state, by rank, and stores the status that follows. None is no pod."""
    slots = job.slots()
    pods = {
        name: JobPod(name=name, uid=name, restart=restart, state=state, bound=True, unreachable=rank == silent)
        for rank, ((name, *_), state) in enumerate(zip(slots, states, strict=False))
        if state
    }
    decision = decide(job, slots, pods, now, 10)
    job.status = decision.status
    return decision.create, [pod.name for pod in decision.delete]


def gang(**more):
    job = written(backoffLimit=1, distributedTraining=workers(3, **more)).typed()
    review(job, "running", "running", "running")
    return job


@pytest.mark.parametrize("victim", ["lost", None])
def test_the_peers_of_an_evicted_worker_use_no_retry(victim):
    job = gang()
    review(job, "running", victim, "failed")
    assert review(job, "failed", None, "failed") == ([], ["j-worker-0", "j-worker-2"])
    assert review(job) == ([0, 1, 2], [])
    assert (job.status.failures, job.status.restarts) == (0, 1)


def test_a_failure_beside_a_silent_node_uses_no_retry():
    job = gang()
    review(job, "failed", "running", "running", silent=1)
    assert (job.status.failures, job.status.restarts) == (0, 1)


def test_a_failed_worker_restarts_its_gang_after_the_backoff():
    job = gang()
    assert review(job, "succeeded", "failed", "running") == ([], ["j-worker-0", "j-worker-2"])
    assert review(job, None, "failed", now=9) == ([], [])
    assert review(job, None, "failed", now=10) == ([], ["j-worker-1"])
    assert review(job, now=10) == ([0, 1, 2], [])
    assert job.status.failures == 1


def test_an_elastic_job_replaces_a_worker_but_starts_over_for_its_leader():
    job = gang(minReplicas=2)
    assert review(job, "running", "running", None) == ([2], [])
    assert job.status.phase == "Running"
    assert review(job, None, "running", "running") == ([], ["j-worker-1", "j-worker-2"])
    assert review(job, "succeeded", "running", restart=1) == ([], ["j-worker-1"])
    assert job.status.phase == "Completed"


def test_a_resized_gang_starts_over():
    job = gang()
    job.spec.distributed_training.workers.replicas = 4
    assert review(job, "running", "running", "running") == ([], ["j-worker-0", "j-worker-1", "j-worker-2"])


def test_a_sweep_keeps_to_its_parallelism():
    job = written(completions=5, parallelism=2, template=template()).typed()
    assert review(job) == ([0, 1], [])
    assert review(job, "running", "succeeded") == ([2], [])
    assert review(job, None, None, "running") == ([0], [])


def test_a_deleted_pod_that_succeeded_is_neither_made_again_nor_missed_by_its_gang():
    job = gang()
    review(job, "running", "succeeded", "running")
    assert review(job, "running", None, "running") == ([], [])
    members = [SimpleNamespace(uid=uid, succeeded=False, tag=lambda _: "worker") for uid in "ab"]
    assert job.groups("", GangInput(members, (), False, lambda *_: None))[1].min_pods == 2


def test_a_pod_that_exits_cleanly_when_evicted_has_not_succeeded():
    pod = {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}, "status": {"phase": "Succeeded"}}
    assert JobPod.of(msgspec.convert(pod, PodWithExits), JobPod(name="p", state="running")).state == "lost"


def test_indexes_are_written_as_ranges():
    assert format_indexes({7, 0, 1, 2, 9, 10}) == "0-2,7,9-10"
    assert parse_indexes("0-2,7,9-10") == {7, 0, 1, 2, 9, 10}


def pod_of(job, rank):
    return PodMaker(job, job.typed(), job.typed().slots(), "vision", "muster").pod(rank, 0)


def test_a_pod_has_its_templates_fields_and_the_users_variables_but_no_other_metadata():
    base = {
        "metadata": {"name": "other", "namespace": "kube-system", "finalizers": ["a/b"], "labels": {"team": "x"}},
        "spec": {"serviceAccountName": "trainer"},
    }
    own = template(env=[{"name": "MASTER_PORT", "value": "1234"}])
    pod = pod_of(written(template=base, distributedTraining=workers(2, own) | {"master": {}}), 1)
    assert set(pod["metadata"]) == {"name", "namespace", "labels", "annotations", "ownerReferences"}
    assert (pod["metadata"]["name"], pod["metadata"]["namespace"]) == ("j-worker-0", "ns")
    assert (pod["metadata"]["labels"]["team"], pod["spec"]["serviceAccountName"]) == ("x", "trainer")
    names, values = [each["name"] for each in pod["spec"]["containers"][0]["env"]], environment(pod)
    assert names.count("MASTER_PORT") == 1
    assert names.index("RANK") < names.index("MASTER_PORT") < names.index("PET_MASTER_PORT")
    assert (values["MASTER_PORT"], values["PET_MASTER_PORT"]) == ("1234", "$(MASTER_PORT)")
    assert (values["MASTER_ADDR"], values["RANK"], values["WORLD_SIZE"]) == ("j-master-0.j.ns.svc", "1", "3")


def test_the_pods_of_an_elastic_job_meet_at_rank_0():
    job = written(distributedTraining=workers(4, minReplicas=2))
    leader, other = environment(pod_of(job, 0)), environment(pod_of(job, 3))
    assert (other["PET_NNODES"], other["PET_RDZV_ENDPOINT"]) == ("2:4", "j-worker-0.j.ns.svc:29500")
    assert (leader["PET_RDZV_CONF"], other["PET_RDZV_CONF"]) == ("is_host=1", "is_host=0")


@pytest.mark.parametrize(
    ("containers", "named"),
    [("main", "spec.template.spec.containers: expected array"), ([{"name": "a", "env": "X"}], "env of container a")],
)
def test_a_malformed_template_is_refused_by_name(containers, named):
    with pytest.raises(InvalidFieldError, match=named):
        pod_of(written(template={"spec": {"containers": containers}}), 0)
