"""Each framework's pods, made in the order and with the labels of its controller."""

import pytest

from muster.proto.k8s.meta import Kind
from muster.proto.k8s.pods import Pod
from muster.proto.labels import DO_NOT_DISRUPT
from tests.support.frameworks import Operator, template
from tests.support.waiting import eventually

KUBEFLOW, JOBSET, LWS = "training.kubeflow.org/", "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"


@pytest.fixture
async def team(site):
    await site.pool()
    await site.team("a", quota=8)
    return Operator(site, "a")


@pytest.fixture
async def node(site, team):
    await site.nodes("n", gpus=8)


def roles(**replicas):
    return {role: {"replicas": count, "template": template()} for role, count in replicas.items()}


async def priority_marks(team, name):
    pod = await team.site.kube.get(Pod, f"{team.namespace}/{name}")
    return {key: pod.metadata.annotations.get(key) for key in DO_NOT_DISRUPT}


async def test_an_mpi_job_waits_whole_and_then_shows_its_gpus_and_nodes(site, team):
    await site.nodes("n1", "n2", gpus=2)
    await site.pod("a", "blocker", 2, priorityClassName="build")
    await site.runs("a", "blocker")
    job = await team.make("MPIJob", "mpi", mpiReplicaSpecs=roles(Launcher=1, Worker=2))
    worker = {KUBEFLOW + "job-role": "worker"}
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": worker}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    for index in range(2):
        await team.pod(f"mpi-worker-{index}", job, 2, worker, affinity=apart)
    await team.job("mpi-launcher", job, gpus=0, labels={KUBEFLOW + "job-role": "launcher"})
    await team.waits("mpi-", 3, "4 GPUs")
    assert "MPIJob" in site.muster("why", "mpi", "-n", team.namespace)

    await site.end("a", "blocker")
    await team.runs("mpi-", 3)

    async def shown():
        annotations = (await team.read(job))["metadata"].get("annotations", {})
        assert annotations.get("runai-current-allocated-gpus") == "4"
        assert annotations["runai-used-nodes"] == f"{site.name('n1')}, {site.name('n2')}"
        return True

    await eventually(shown)


async def test_workers_start_without_a_launcher_that_waits_for_them(team, node):
    specs = roles(Launcher=1, Worker=2)
    job = await team.make("MPIJob", "mpi", launcherCreationPolicy="WaitForWorkersReady", mpiReplicaSpecs=specs)
    await team.pod("mpi-worker-0", job, labels={KUBEFLOW + "job-role": "worker"})
    await team.waits("mpi-worker", 1, "1 of the 2 pods")
    await team.pod("mpi-worker-1", job, labels={KUBEFLOW + "job-role": "worker"})
    await team.runs("mpi-worker", 2)
    await team.job("mpi-launcher", job, gpus=0, labels={KUBEFLOW + "job-role": "launcher"})
    await team.runs("mpi-launcher")


async def test_each_kubeflow_job_starts_once_all_its_roles_exist(team, node):
    jobs = {}
    for kind, prefix in {"PyTorchJob": "pytorch", "TFJob": "tf", "XGBoostJob": "xgb", "JAXJob": "jax"}.items():
        jobs[prefix] = await team.make(kind, prefix, **{f"{prefix}ReplicaSpecs": roles(Master=1, Worker=1)})
        await team.pod(f"{prefix}-worker-0", jobs[prefix], labels={KUBEFLOW + "replica-type": "worker"})
    for prefix, job in jobs.items():
        await team.waits(prefix, 1, "sub-group master")
        await team.pod(f"{prefix}-master-0", job, labels={KUBEFLOW + "replica-type": "master"})
        await team.runs(prefix, 2)


async def test_a_train_job_starts_stage_by_stage_and_each_stage_whole(site, team, node):
    def replicated(name, pods, **more):
        return {"name": name, "template": {"spec": {"parallelism": pods, "template": template()}}, **more}

    train = await team.make("TrainJob", "t")
    stages = [replicated("init", 1), replicated("node", 2, dependsOn=[{"name": "init", "status": "Complete"}])]
    job_set = await team.make("JobSet", "t", train, replicatedJobs=stages)
    first = {JOBSET + "replicatedjob-name": "init", JOBSET + "job-index": "0"}
    await team.job("t-init-0", job_set, labels=first, annotations={"muster.dev/run-seconds": "0.3"})
    await site.event("a", "Job completed")
    await site.pod("a", "blocker", 4, priorityClassName="build")
    await site.runs("a", "blocker")
    await team.job("t-node-0", job_set, pods=2, gpus=4, labels=first | {JOBSET + "replicatedjob-name": "node"})
    await team.waits("t-node", 2, "8 GPUs")
    await site.end("a", "blocker")
    await team.runs("t-node", 2)


async def test_the_first_pods_of_an_exclusive_job_set_start_before_their_followers_exist(team, node):
    exclusive = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
    jobs = [{"name": "w", "replicas": 2, "template": {"spec": {"parallelism": 2, "template": template()}}}]
    job_set = await team.make("JobSet", "s", annotations=exclusive, replicatedJobs=jobs)
    for pod in range(2):  # JobSet's webhook would refuse the second of each until the first is bound.
        for index in "01":
            labels = {JOBSET + "replicatedjob-name": "w", JOBSET + "job-index": index}
            await team.pod(f"s-{pod}-{index}", job_set, labels=labels, annotations=exclusive)
        await team.runs(f"s-{pod}", 2)


async def test_a_ray_cluster_starts_at_its_minimum_and_before_its_submitter(team, node):
    workers = {"groupName": "g", "replicas": 2, "minReplicas": 1, "numOfHosts": 2, "template": template()}
    spec = {"headGroupSpec": {"template": template()}, "workerGroupSpecs": [workers]}
    job = await team.make("RayJob", "ray", rayClusterSpec=spec)
    cluster = await team.make("RayCluster", "ray-x", job, **spec)
    labels = {"ray.io/node-type": "worker", "ray.io/group": "g", "ray.io/worker-group-replica-name": "g-a"}
    await team.pod("ray-x-head", cluster, labels={"ray.io/node-type": "head", "ray.io/group": "headgroup"})
    await team.pod("ray-x-g-0", cluster, labels=labels)
    await team.waits("ray-x", 2, "1 of the 2 pods")
    await team.pod("ray-x-g-1", cluster, labels=labels)
    await team.runs("ray-x", 3)
    await team.job("submitter", job, gpus=0)
    await team.runs("submitter")


async def leader(team, owner, group):
    await team.replicas("StatefulSet", f"l{group}", owner, 1, labels=lws_labels(group, 0))
    (name,) = await team.pods(f"l{group}", 1)
    return await team.site.kube.get(Pod.KIND, f"{team.namespace}/{name}")


def lws_labels(group, worker):
    return {LWS + "name": "lws", LWS + "group-index": str(group), LWS + "worker-index": str(worker)}


async def test_each_replica_of_a_leader_worker_set_is_in_one_rack(site, team):
    levels = [{"nodeLabel": "zone"}, {"nodeLabel": "rack"}]
    await site.apply("kai.scheduler/v1alpha1", "Topology", site.name("dc"), spec={"levels": levels})
    for rack, nodes in {"r1": "ad", "r2": "be", "r3": "c"}.items():
        await site.nodes(*nodes, gpus=2, zone="z", rack=rack)
    close = {"topology": site.name("dc"), "topology-required-placement": "zone", "topology-preferred-placement": "rack"}
    annotations = {f"kai.scheduler/{key}": text for key, text in close.items()}
    spec = {"replicas": 2, "leaderWorkerTemplate": {"size": 4, "workerTemplate": template()}}
    lws = await team.make("LeaderWorkerSet", "lws", annotations=annotations, **spec)
    for group in range(2):
        await team.replicas("StatefulSet", f"w{group}", await leader(team, lws, group), 3, labels=lws_labels(group, 1))
    replicas = [{*await team.runs(f"l{group}"), *await team.runs(f"w{group}", 3)} for group in range(2)]
    assert sorted(map(sorted, replicas)) == [["a", "d"], ["b", "e"]]


@pytest.mark.parametrize(
    "late", [{"startupPolicy": "LeaderReady"}, {"annotations": {LWS + "exclusive-topology": "rack"}}]
)
async def test_a_leader_starts_without_workers_that_wait_for_it(team, node, late):
    spec = {"leaderWorkerTemplate": {"size": 3, "workerTemplate": template()}}
    first = await leader(team, await team.make("LeaderWorkerSet", "lws", **spec, **late), 0)
    await team.runs("l0")
    await team.replicas("StatefulSet", "w0", first, 2, labels=lws_labels(0, 1))
    await team.runs("w0", 2)


async def test_a_knative_revision_starts_at_its_min_scale_and_is_not_to_be_disrupted(site, team):
    await site.nodes("n1", gpus=1)
    configuration = await team.make("Configuration", "web", await team.make("KnativeService", "web"))
    scale = {"autoscaling.knative.dev/min-scale": "2"}
    await team.replicas("Deployment", "web-1", await team.make("Revision", "web-1", configuration, None, scale), 2)
    await team.waits("web-1", 2, "never fit")
    await site.nodes("n2", gpus=1)
    await team.runs("web-1", 2)
    assert await priority_marks(team, (await team.pods("web-1", 2))[0]) == DO_NOT_DISRUPT


async def test_gated_grove_pods_start_together_once_their_pod_gang_lists_them(site, team, node):
    graph = await team.make("DynamoGraphDeployment", "g")
    clique_set = await team.make("PodCliqueSet", "g", graph, replicas=1)
    gates = [{"name": "grove.io/podgang-pending-creation"}]
    for name in ("prefill", "decode"):
        labels = {"grove.io/podgang": "g-0", "grove.io/podclique": name}
        clique = await team.make("PodClique", name, clique_set)
        await team.pod(name, clique, 1, labels, {"pod-group-name": "g-0"}, schedulingGates=gates)
    groups = [{"name": name, "minReplicas": 1} for name in ("prefill", "decode")]
    await team.make("PodGang", "g-0", clique_set, podgroups=groups)
    await site.kube.merge_patch(Pod, f"{team.namespace}/prefill", {"spec": {"schedulingGates": None}})
    await team.waits("prefill", 1, "scheduling gate")
    await site.kube.merge_patch(Pod, f"{team.namespace}/decode", {"spec": {"schedulingGates": None}})
    await site.runs("a", "prefill", "decode")


async def test_a_spark_driver_starts_alone_and_its_executors_as_they_fit(team, node):
    driver = await team.pod("driver", await team.make("SparkApplication", "s"), 0, {"spark-role": "driver"})
    await team.runs("driver")
    await team.pod("exec-1", driver, 6, {"spark-role": "executor"})
    await team.pod("exec-2", driver, 6, {"spark-role": "executor"})
    await team.runs("exec-1")
    await team.waits("exec-2", 1, "6 GPUs")


async def test_pods_of_other_owners_start_singly_with_their_top_owners_priority(team, node):
    unknown = Kind("example.com/v1", "Experiment", "experiments", namespaced=True)
    await team.replicas("StatefulSet", "notebook", await team.make("Notebook", "nb"), 1)
    await team.pod("argo", await team.make("Workflow", "wf"))
    await team.pod("tekton", await team.make("TaskRun", "task", await team.make("PipelineRun", "run")))
    await team.pod("custom", await team.make(unknown, "x", labels={"priorityClassName": "build"}))
    cron = await team.make(
        "CronJob", "cron", schedule="@yearly", suspend=True, jobTemplate={"spec": {"template": template()}}
    )
    await team.job("cron-1", cron, pods=2)
    await team.runs("", 6)
    protected = {name: all((await priority_marks(team, name)).values()) for name in ("notebook-0", "argo", "custom")}
    assert protected == {"notebook-0": True, "argo": False, "custom": True}


async def test_other_schedulers_gangs_are_honoured_and_their_crds_may_come_late(team, node):
    kueue = {"kueue.x-k8s.io/pod-group-name": "k", "kueue.x-k8s.io/queue-name": "user-queue"}
    ways = {
        "volcano": (None, {"scheduling.k8s.io/group-name": "v"}),
        "plugin": ({"scheduling.x-k8s.io/pod-group": "c"}, None),
        "kueue": (kueue, {"kueue.x-k8s.io/pod-group-total-count": "2"}),
    }
    for name, tags in ways.items():
        await team.pod(f"{name}-0", None, 1, *tags)
    await team.waits("volcano", 1, "there is no PodGroup (scheduling.volcano.sh) 'v'")
    await team.make("VolcanoPodGroup", "v", minMember=2, queue="default")
    await team.make("CoschedulingPodGroup", "c", minMember=2)
    for name, tags in ways.items():
        await team.waits(name, 1, "1 of the 2 pods")
        await team.pod(f"{name}-1", None, 1, *tags)
        await team.runs(name, 2)


async def test_a_contradictory_workload_and_an_owner_cycle_say_so_and_the_rest_go_on(site, team, node):
    policy = {"schedulingPolicy": {"minAvailable": 9}}
    job = await team.make("PyTorchJob", "greedy", runPolicy=policy, pytorchReplicaSpecs=roles(Worker=1))
    await team.pod("greedy-0", job, labels={KUBEFLOW + "replica-type": "worker"})
    egg = await team.make("Workflow", "egg", await team.make("Workflow", "hen"))
    await team.pod("chick", await team.make("Workflow", "hen", egg))
    await team.pod("fine", None)
    await team.waits("greedy", 1, "minAvailable: 9 is not from 0 to its 1 replicas")
    await team.waits("chick", 1, "its owners form a cycle")
    await team.runs("fine")
    await site.event("a", "minAvailable: 9")
