"""Workloads without pods, through expansion, admission, grouping and the engine."""

import pytest

from tests.support.manifests import container, kind, node

CLIQUE = "nvidia.com/gpu.clique"
DC = kind("kai.scheduler/v1alpha1", "Topology", "dc", spec={"levels": [{"nodeLabel": "zone"}, {"nodeLabel": "rack"}]})


def template(gpus=1, **metadata):
    return {"metadata": metadata, "spec": {"containers": [container(**{"nvidia.com/gpu": gpus})]}}


def workload(api_version, name, *, labels=None, annotations=None, **spec):
    return kind(api_version, name, "w", namespace="ns", labels=labels, annotations=annotations, spec=spec)


def torch(workers=3, *, gpus=1, labels=None, master=None, worker=None, **spec):
    roles = {
        "Master": {"template": template(gpus, **(master or {}))},
        "Worker": {"replicas": workers, "template": template(gpus, **(worker or {}))},
    }
    return workload("kubeflow.org/v1", "PyTorchJob", labels=labels, pytorchReplicaSpecs=roles, **spec)


def replicated(name, pods, **more):
    return {"name": name, "template": {"spec": {"parallelism": pods, "template": template()}}, **more}


def ray(**workers):
    group = {"groupName": "g", "template": template(), **workers}
    return {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group]}


def started(result):
    return sum(bool(pod.node) for pod in result.pods)


AFTER_INIT = replicated("late", 9, dependsOn=[{"name": "a", "status": "Complete"}])
CLIQUES = [{"name": name, "spec": {"replicas": 1, "podSpec": template()["spec"]}} for name in "ab"]
STEPS = [[{"name": "x", "template": "run"}, {"name": "y", "template": "run"}], [{"name": "z", "template": "run"}]]
GPU = {"name": "nvidia.com/gpu", "quantity": 1}


@pytest.mark.parametrize(
    ("manifest", "pods", "on_three_gpus"),
    [
        (workload("apps/v1", "Deployment", replicas=4, template=template()), 4, 3),
        (workload("apps/v1", "StatefulSet", replicas=4, template=template()), 4, 3),
        (workload("kubeflow.org/v1beta1", "Notebook", template=template()), 1, 1),
        (workload("batch/v1", "CronJob", jobTemplate=replicated("", 4)["template"]), 4, 3),
        (workload("batch/v1", "Job", suspend=True, template=template()), 0, 0),
        (
            workload("run.ai/v1", "RunaiJob", template=template(), distributedTraining={"workers": {"replicas": 4}}),
            4,
            0,
        ),
        (torch(), 4, 0),
        (torch(elasticPolicy={"minReplicas": 2}), 4, 3),
        (torch(elasticPolicy={"minReplicas": 2}, runPolicy={"schedulingPolicy": {"minAvailable": 4}}), 4, 0),
        (workload("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[replicated("a", 2, replicas=2)]), 4, 0),
        (workload("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[replicated("a", 2), AFTER_INIT]), 2, 2),
        (workload("ray.io/v1", "RayCluster", **ray(replicas=3)), 4, 0),
        (workload("ray.io/v1", "RayCluster", enableInTreeAutoscaling=True, **ray(replicas=3)), 4, 3),
        (workload("ray.io/v1", "RayService", rayClusterConfig=ray(replicas=2, minReplicas=1, numOfHosts=2)), 5, 3),
        (workload("ray.io/v1", "RayJob", rayClusterSpec=ray(replicas=2)), 4, 4),
        (
            workload(
                "leaderworkerset.x-k8s.io/v1",
                "LeaderWorkerSet",
                replicas=2,
                leaderWorkerTemplate={"size": 2, "workerTemplate": template()},
            ),
            4,
            2,
        ),
        (
            workload(
                "serving.knative.dev/v1",
                "Service",
                template=template(annotations={"autoscaling.knative.dev/min-scale": "4"}),
            ),
            4,
            0,
        ),
        (
            workload(
                "grove.io/v1alpha1",
                "PodCliqueSet",
                replicas=1,
                template={
                    "cliques": CLIQUES,
                    "podCliqueScalingGroups": [{"name": "s", "cliqueNames": ["a", "b"], "replicas": 2}],
                },
            ),
            4,
            2,
        ),
        (
            workload(
                "nvidia.com/v1alpha1",
                "DynamoGraphDeployment",
                services={"Decode": {"replicas": 4, "resources": {"limits": {"gpu": "1"}}}},
            ),
            4,
            0,
        ),
        (workload("sparkoperator.k8s.io/v1beta2", "SparkApplication", executor={"instances": 4, "gpu": GPU}), 5, 4),
        (
            workload(
                "argoproj.io/v1alpha1",
                "Workflow",
                entrypoint="all",
                templates=[{"name": "all", "steps": STEPS}, {"name": "run", "container": container(cpu=1)}],
            ),
            2,
            2,
        ),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else value,
)
def test_a_workload_starts_in_whole_gangs(plan, manifest, pods, on_three_gpus):
    roomy, tight = plan(manifest, node("n", gpus=8)), plan(manifest, node("n", gpus=3))
    assert (len(roomy.pods), started(roomy), started(tight)) == (pods, pods, on_three_gpus)


def test_a_train_job_takes_its_pods_from_its_runtime(plan):
    api = "trainer.kubeflow.org/v1alpha1"
    job = workload(api, "TrainJob", runtimeRef={"name": "torch"}, trainer={"numNodes": 3})
    runtime = kind(api, "ClusterTrainingRuntime", "torch", spec={"template": {"spec": {}}})
    runtime["spec"]["template"]["spec"]["replicatedJobs"] = [replicated("node", 1)]
    assert started(plan(job, runtime, node("n"))) == 3
    assert "spec.runtimeRef: there is no ClusterTrainingRuntime 'torch'" in plan(job, node("n")).warnings[0]


def test_half_a_gpu_in_a_template_is_a_fraction(plan):
    result = plan(workload("apps/v1", "Deployment", replicas=2, template=template("0.5")), node("n", gpus=1))
    assert started(result) == 2
    assert result.pods[0].devices == result.pods[1].devices != ()


def test_a_topology_on_one_role_binds_only_that_role(plan):
    in_a_rack = {"annotations": {"kai.scheduler/topology": "dc", "kai.scheduler/topology-required-placement": "rack"}}
    nodes = [node(rack, gpus=gpus, labels={"zone": "z", "rack": rack}) for rack, gpus in (("r1", 1), ("r2", 3))]
    assert [pod.node for pod in plan(DC, *nodes, torch(worker=in_a_rack)).pods] == ["r1", "r2", "r2", "r2"]
    assert not started(plan(DC, *nodes, torch(worker=in_a_rack, master=in_a_rack)))


def scattered(label, **more):
    """Packing alone would take a and b, which are in different domains."""
    sizes = {"a": (2, "1"), "b": (2, "2"), "c": (4, "3"), "d": (4, "3")}
    return [node(name, gpus=gpus, labels={label: domain, **more}) for name, (gpus, domain) in sizes.items()]


@pytest.mark.parametrize(("wish", "nodes"), [(None, {"c", "d"}), ("Required", {"c", "d"}), ("None", {"a", "b", "c"})])
def test_distributed_work_keeps_to_one_nvlink_domain(plan, wish, nodes):
    result = plan(*scattered(CLIQUE), torch(2, gpus=2, labels=wish and {"run.ai/MNNVL": wish}))
    assert {pod.node for pod in result.pods} == nodes


def test_a_required_nvlink_domain_is_waited_for_and_a_preferred_one_is_not(plan):
    assert started(plan(*scattered(CLIQUE), torch(4, gpus=2))) == 5
    result = plan(*scattered(CLIQUE), torch(4, gpus=2, labels={"run.ai/MNNVL": "Required"}))
    assert "within one NVLink domain" in result.pods[0].reason


def test_a_distributed_runai_job_prefers_its_pools_narrowest_level(plan):
    pool = kind("run.ai/v1", "NodePool", "default", spec={"topology": "dc"})
    job = workload("run.ai/v1", "RunaiJob", template=template(2), distributedTraining={"workers": {"replicas": 3}})
    assert {pod.node for pod in plan(DC, pool, *scattered("rack", zone="z"), job).pods} == {"c", "d"}


def test_the_label_of_an_unknown_top_owner_counts(plan):
    owner = kind("example.com/v1", "Experiment", "x", namespace="ns", labels={"runai/queue": "elsewhere"})
    pod = kind("v1", "Pod", "p", namespace="ns", spec=template()["spec"])
    pod["metadata"]["ownerReferences"] = [
        {"apiVersion": "example.com/v1", "kind": "Experiment", "name": "x", "controller": True}
    ]
    assert "cannot use queue elsewhere" in plan(pod, owner, node("n")).pods[0].reason


@pytest.mark.parametrize(
    ("manifest", "warning"),
    [
        (workload("kubeflow.org/v1", "TFJob"), "spec.tfReplicaSpecs is missing"),
        (workload("ray.io/v1", "RayCluster", **ray(minReplicas=3, maxReplicas=2)), "3 is more than maxReplicas"),
        (workload("apps/v1", "Deployment", replicas=10**9), "spec.replicas: 1000000000 is not from 0 to 20000"),
        (
            workload(
                "argoproj.io/v1alpha1", "Workflow", entrypoint="run", templates=[{"name": "run", "steps": STEPS[1:]}]
            ),
            "nests over 16 deep",
        ),
    ],
)
def test_a_malformed_workload_is_named_and_the_rest_are_planned(plan, manifest, warning):
    result = plan(manifest, torch(), node("n"))
    assert started(result) == 4
    assert any(warning in each for each in result.warnings)


@pytest.mark.parametrize(("limit", "starts"), [("1G", False), ("12G", True), ("junk", False)])
def test_a_gpu_memory_limit_in_a_template_is_read(plan, limit, starts):
    pod = template("0.5")
    pod["spec"]["containers"][0]["env"] = [{"name": "RUNAI_GPU_MEMORY_LIMIT", "value": limit}]
    machine = node("n", labels={"nvidia.com/gpu.memory": "16000"})
    assert started(plan(workload("apps/v1", "Deployment", template=pod), machine)) == starts
