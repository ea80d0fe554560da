import random

import msgspec
import pytest

from muster.pipeline.queues import Organisation, past_usage_annotation, past_usage_of, with_past_usage
from muster.proto import labels
from muster.proto.gangs import Gang, Group, WorkloadRef
from muster.proto.queues import MAX_QUEUE_DEPTH, PoolConfig, QueueQuota, UsageWindow
from muster.proto.reasons import Invalid, QueueMissing
from muster.proto.resources import Department, NodePool, Project, Queue


def make(kind, name, metadata=None, **spec):
    return msgspec.convert({"metadata": {"name": name, **(metadata or {})}, "spec": spec}, kind)


def organise(*objects, labelled=()):
    kinds = (Project, Department, Queue, NodePool)
    return Organisation(*([obj for obj in objects if type(obj) is kind] for kind in kinds), labelled)


def queues(organisation, pool="default"):
    return {queue.name: queue for queue in organisation.pools[pool].queues}


def admit(organisation, namespace, **asked):
    workload = WorkloadRef(api_version="v1", kind="Pod", name="a", uid="a")
    gang = Gang(id="a", namespace=namespace, name="a", workload=workload, created_ms=0, groups=(Group(),), **asked)
    admitted = organisation.assign_queues(gang)
    return admitted.refusal or [(ref.pool, ref.name) for ref in admitted.queues]


def test_an_empty_cluster_has_the_default_pool_and_no_queue():
    assert organise().pools == {"default": PoolConfig(name="default")}


def test_a_project_has_its_quota_in_the_default_pool_and_may_borrow_in_others():
    found = organise(
        make(Project, "a", deservedGpus=0.29, gpuLimit=4, cpuQuota="500m", memoryLimit="1Gi"), labelled=["x"]
    )
    department, project = found.pools["default"].queues
    assert (department.name, department.gpu, project.parent) == ("default", QueueQuota(quota=290), "default")
    assert (project.gpu, project.cpu) == (QueueQuota(quota=290, limit=4000), QueueQuota(quota=500))
    assert project.memory == QueueQuota(limit=2**30)
    assert queues(found, "x")["a"].gpu == QueueQuota(quota=0, limit=4000)
    assert admit(found, "a") == admit(found, "runai-a") == [("default", "a")]
    assert admit(found, "a", pools=("x", "gone", "default")) == [("x", "a"), ("default", "a")]


def test_a_projects_other_pools_are_for_workloads_that_ask_for_them():
    found = organise(make(Project, "a", nodePools=[{"name": "x"}, {"name": "y"}], defaultNodePools=["y"]))
    assert (admit(found, "a"), admit(found, "a", pools=("x",))) == ([("y", "a")], [("x", "a")])


def test_a_project_that_lists_pools_runs_only_there_and_in_that_order():
    pools = [{"name": "y", "deservedGpus": 2, "rank": 7}, {"name": "x"}]
    project = make(Project, "a", department="d", deservedGpus=4, overQuotaWeight=2, nodePools=pools)
    found = organise(project, make(Department, "d", nodePools=[{"name": "y", "deservedGpus": 8}]), labelled=["y"])
    assert admit(found, "a") == [("y", "a"), ("x", "a")]
    assert str(admit(found, "a", pools=("default",))) == "queue a is not in pool default, only in y, x"
    assert [(q.name, q.gpu.quota, q.gpu.weight_milli, q.rank) for pool in "yx" for q in found.pools[pool].queues] == [
        ("d", 8000, 1000, 100),
        ("a", 2000, 2000, 7),
        ("d", 0, 1000, 100),
        ("a", 0, 2000, 100),
    ]
    assert found.problems == ["Project a: pool x has neither a NodePool nor a node"]


def test_a_queue_is_in_gpus_millicores_and_megabytes():
    resources = {"gpu": {"limit": 1.5}, "cpu": {"quota": 250}, "memory": {"limit": 2, "overQuotaWeight": 0}}
    written = make(Queue, "q", {"labels": {labels.QUEUE_POOL: "x"}}, resources=resources, reclaimMinRuntime="1m")
    queue = queues(organise(written), "x")["q"]
    assert (queue.gpu, queue.cpu) == (QueueQuota(quota=0, limit=1500), QueueQuota(quota=250))
    assert (queue.memory, queue.reclaim_min_runtime_ms) == (QueueQuota(limit=2_000_000, weight_milli=0), 60_000)
    assert admit(organise(written), "any", queue="q") == [("x", "q")]


@pytest.mark.parametrize(
    ("namespace", "queue", "detail"),
    [
        ("a", "leaf", "namespace a belongs to project a and cannot use queue leaf"),
        ("other", "a", "queue a takes work only from the namespace of project a"),
        ("other", "", "namespace other has no project, and the workload names no queue"),
        ("kube-system", "", "namespace kube-system has no project"),
        ("other", "top", "queue top has queues below it; only a leaf takes work"),
        ("other", "d", "d is a department"),
        ("other", "typo", "queue typo does not exist"),
    ],
)
def test_a_queue_takes_only_the_work_that_is_its_own(namespace, queue, detail):
    units = make(Project, "a"), make(Project, "kube-system"), make(Department, "d")
    found = organise(*units, make(Queue, "top"), make(Queue, "leaf", parentQueue="top"))
    refusal = admit(found, namespace, queue=queue)
    assert isinstance(refusal, QueueMissing)
    assert refusal.detail.startswith(detail)


DEEP = [make(Queue, "q" * i, parentQueue="q" * (i + 1)) for i in range(1, MAX_QUEUE_DEPTH + 1)]


@pytest.mark.parametrize(
    ("objects", "problem"),
    [
        (
            [make(Queue, "q", parentQueue="r"), make(Queue, "r", parentQueue="s"), make(Queue, "s", parentQueue="r")],
            "Queue r: spec.parentQueue: the parents form a cycle: r -> s -> r",
        ),
        ([make(Queue, "q", parentQueue="r")], "Queue q: spec.parentQueue: there is no queue r in pool default"),
        ([make(Queue, "q", parentQueue="good")], "Queue q: spec.parentQueue: good is a project"),
        ([*DEEP, make(Queue, "q" * (MAX_QUEUE_DEPTH + 1))], "Queue q: spec.parentQueue: a queue tree is at most 32"),
        ([make(Queue, "q", resources={"gpu": {"quota": -2}})], "Queue q: spec.resources.gpu.quota: -2.0 is negative"),
        ([make(Queue, "q", resources={"cpu": {"limit": 1e300}})], "Queue q: spec.resources.cpu.limit: 1e+300 is too"),
        ([make(Project, "q", department="d")], "Project q: spec.department: there is no Department d"),
        ([make(Project, "q", cpuQuota="lots")], "Project q: spec.cpuQuota: 'lots' is not a quantity"),
        (
            [make(Project, "q", nodePools=[{"name": "default"}] * 2)],
            "Project q: spec.nodePools: pool default is listed",
        ),
        (
            [make(Project, "q", department="d"), make(Department, "d", preemptMinRuntime="-1s")],
            "Department d: spec.preemptMinRuntime: '-1s' is negative",
        ),
    ],
)
def test_a_bad_object_costs_only_its_own_queues(objects, problem):
    objects = [*objects, make(Project, "good")]
    found = organise(*objects)
    assert [text[: len(problem)] for text in found.problems] == [problem]
    assert problem in admit(found, "q", queue="q").detail
    assert admit(found, "good") == [("default", "good")]
    shuffled = organise(*random.Random(1).sample(objects, len(objects)))
    assert (shuffled.pools, shuffled.problems) == (found.pools, found.problems)


def test_names_that_clash_are_settled_in_favour_of_the_project():
    found = organise(make(Project, "x", department="x", deservedGpus=1), make(Department, "x"), make(Queue, "x"))
    assert [(q.name, q.parent, q.gpu.quota) for q in found.pools["default"].queues] == [
        ("x-department", "", 1000),
        ("x", "x-department", 1000),
    ]
    assert found.problems == ["Queue x: metadata.name: a Project has this name, so the Queue is ignored"]


def test_a_malformed_gang_is_still_charged_and_its_own_problem_comes_first():
    found = organise(make(Project, "a"))
    assert admit(found, "a", problem="bad") == [("default", "a")]
    assert admit(found, "b", problem="bad") == Invalid(detail="bad")


def test_a_node_pool_sets_its_terms_and_one_with_a_bad_setting_keeps_its_nodes():
    settings = {"gpuPlacement": "spread", "consolidate": False, "quotaOverridesBudgets": True, "reserveAfter": "-1s"}
    good = make(NodePool, "default", timeBasedFairShare={"halfLife": "1h", "k": 0.5}, **settings)
    found = organise(good, make(NodePool, "bad", labelKey="k", labelValue="v", cpuPlacement="tight"))
    assert found.pools == {
        "bad": PoolConfig(name="bad", label_key="k", label_value="v"),
        "default": PoolConfig(
            name="default",
            gpu_placement="spread",
            consolidate=False,
            quota_overrides_budgets=True,
            reserve_after_ms=-1000,
            time_based=UsageWindow(half_life_ms=3_600_000, strength_milli=500),
        ),
    }
    assert found.problems == ["NodePool bad: spec.cpuPlacement: 'tight' is neither binpack nor spread"]


def test_past_usage_travels_in_an_annotation_and_can_be_overridden():
    def annotated(annotations):
        return organise(
            make(Queue, "q"), make(NodePool, "default", {"annotations": annotations}, timeBasedFairShare={})
        )

    pool = annotated({labels.PAST_USAGE: '{"q": [3, 2, 1]}'}).pools["default"]
    assert past_usage_of(pool) == {"q": (3, 2, 1)}
    assert annotated(past_usage_annotation(pool)).pools["default"] == pool
    assert past_usage_of(with_past_usage(pool, {})) == {}
    assert "annotation muster.dev/past-usage" in annotated({labels.PAST_USAGE: '{"q": [-1]}'}).problems[0]
