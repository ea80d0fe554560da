"""Workloads through the API, with Run:ai's own client where it has the call. Kubeflow and Knative are CRDs alone."""

import pytest
from runai import models
from runai.api_client import ApiClient
from runai.configuration import Configuration
from runai.runai_client import RunaiClient

from muster.api.submission.creation import Creation, find
from muster.infra.kube import ApiError
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.storage import PersistentVolumeClaim
from muster.proto.resources import Project
from muster.workloads.specs import SubmitContext
from tests.support import specs
from tests.support.frameworks import KINDS, install
from tests.support.waiting import eventually

SERVICE = Kind("v1", "Service", "services", namespaced=True)
DEFINITION = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
CLAIM = PersistentVolumeClaim.KIND
GPU = {"gpuDevicesRequest": 1}


class Team:
    def __init__(self, api, site, project):
        self.api, self.site, self.id, self.cluster = api, site, project["id"], project["clusterId"]
        self.namespace = site.name("a")

    def request(self, name, **spec):
        return {"name": name, "projectId": self.id, "clusterId": self.cluster, "spec": {"image": "none"} | spec}

    async def submit(self, path, name, *, by=None, expect=202, **spec):
        return await (by or self.api).post(f"/workloads/{path}", self.request(name, **spec), expect=expect)

    async def read(self, kind, name):
        return await self.site.kube.get(KINDS.get(kind, kind), f"{self.namespace}/{name}")

    async def names(self, kind):
        return sorted(
            each["metadata"]["name"] for each in await self.site.kube.list(KINDS.get(kind, kind), self.namespace)
        )

    async def has(self, kind, *names):
        async def has_them():
            assert await self.names(kind) == list(names)
            return True

        await eventually(has_them)

    async def reaches(self, workload_id, phase):
        async def in_phase():
            assert (await self.api.get(f"/workloads/{workload_id}"))["phase"] == phase
            return True

        await eventually(in_phase)


@pytest.fixture
async def team(api, site):
    await site.pool()
    await site.nodes("n1")
    await site.team("a", quota=6)

    async def listed():
        return (await api.get("/org-unit/projects", params={"filterBy": f"name=={site.name('a')}"}))["projects"]

    return Team(api, site, (await eventually(listed))[0])


@pytest.fixture
def runai(sandbox):
    settings = Configuration(sandbox.client_id, sandbox.client_secret, runai_base_url=sandbox.api_url)
    return RunaiClient(ApiClient(settings)).workloads


@pytest.mark.slow
async def test_runais_client_takes_each_type_through_its_life(team, runai, api):
    def request(model, name, **spec):
        return model.from_dict(team.request(name, terminationGracePeriodSeconds=0, **spec))

    urls, portion = [{"container": 8888, "toolType": "jupyter-notebook"}], GPU | {"gpuPortionRequest": 0.5}
    serving = {"compute": GPU, "servingPort": {"container": 8000}}
    answers = {
        "training": runai.trainings.create_training1(
            request(models.TrainingCreationRequest, "t", compute=GPU, completions=4, parallelism=2)
        ),
        "workspace": runai.workspaces.create_workspace1(
            request(models.WorkspaceCreationRequest, "w", compute=portion, exposedUrls=urls, ports=[{"container": 22}])
        ),
        "distributed": runai.distributed.create_distributed(
            request(models.DistributedCreationRequest, "d", compute=GPU, numWorkers=2, distributedFramework="PyTorch")
        ),
        "inference": runai.inferences.create_inference1(request(models.InferenceCreationRequest, "i", **serving)),
    }
    shapes = [models.Training1, models.Workspace1, models.DistributedWorkload, models.Inference1]
    shapes = dict(zip(answers, shapes, strict=True))
    ids = {kind: shapes[kind].from_dict(answer.data).workload_id for kind, answer in answers.items()}

    def call(verb, kind):
        group = getattr(runai, kind if kind == "distributed" else f"{kind}s")
        return getattr(group, f"{verb}_{kind}")(ids[kind]).data

    async def all_reach(phase, desired):
        for kind, workload_id in ids.items():
            await team.reaches(workload_id, phase)
            shown = shapes[kind].from_dict(call("get", kind))
            assert (shown.actual_phase, shown.desired_phase, shown.spec.image) == (phase, desired, "none")

    async def switch(verb):
        for kind in ("training", "workspace", "distributed"):
            assert models.HttpResponse.from_dict(call(verb, kind)).code == 202
        await api.post(f"/workloads/inferences/{ids['inference']}/{verb}", expect=202)  # It has no such call.

    listed = runai.workloads.get_workloads(filter_by=[f"projectId=={team.id}"]).data["workloads"]
    assert {each["id"]: each["type"].lower() for each in listed} == {uid: kind for kind, uid in ids.items()}
    await all_reach("Running", "Running")
    assert len(await team.site.placements("a")) == 6
    assert await team.names(SERVICE) == ["d", "i", "w-clusterip"]
    assert (await team.read("RunaiJob", "t"))["metadata"]["annotations"]["muster.dev/submitted-by"] == api.name

    await switch("suspend")
    await all_reach("Stopped", "Stopped")
    await switch("resume")
    await all_reach("Running", "Running")

    for kind in ids:
        assert models.HttpResponse.from_dict(call("delete", kind)).code == 202
        assert call("get", kind)["desiredPhase"] == "Deleted"
    await team.has(SERVICE)
    await eventually(lambda: _no_pods(team))
    await api.delete(f"/workloads/trainings/{ids['training']}", expect=404)


async def _no_pods(team):
    return not await team.site.placements("a")


async def test_an_update_of_an_inference_replaces_its_pods(team, runai, api):
    made = await team.submit("inferences", "i", compute={"gpuDevicesRequest": 0.5}, args="--a")
    assert models.Inference1.from_dict(made).spec.compute.gpu_portion_request == 0.5
    path = f"/workloads/inferences/{made['workloadId']}"
    change = models.InferenceUpdateRequest.from_dict({"spec": {"image": "next", "compute": GPU}})
    shown = models.Inference1.from_dict(runai.inferences.update_inference_spec(made["workloadId"], change).data)
    assert (shown.spec.image, shown.spec.args, shown.spec.compute.gpu_portion_request) == ("next", "--a", None)

    async def replaced():
        pods = await team.site.kube.list(Pod.KIND, team.namespace)
        return len(pods) == 1 and pods[0]["spec"]["containers"][0]["image"] == "next" and pods[0]

    assert "gpu-fraction" not in (await eventually(replaced))["metadata"].get("annotations", {})

    refusal = await api.patch(path, {"spec": {"autoscaling": {"maxReplicas": 3}}}, expect=400)
    assert refusal["message"].startswith("spec.")
    await api.post(f"{path}/suspend")
    await api.patch(path, {"spec": {"autoscaling": {"minReplicas": 3}}})
    assert (await team.read("Deployment", "i"))["spec"]["replicas"] == 0
    await api.post(f"{path}/resume")
    assert (await team.read("Deployment", "i"))["spec"]["replicas"] == 3


async def test_a_refusal_or_a_dry_run_leaves_nothing(team, api):
    scratch = {"pvc": [{"path": "/scratch", "claimInfo": {"size": "1G"}}]}
    request = team.request("big", compute={"gpuDevicesRequest": 8}, ports=[{"container": 80}])
    forecast = await api.post("/workloads/trainings", request, {"dryRun": "true"}, expect=200)
    assert (forecast["wouldStart"], forecast["borrowedGpus"]) == (True, 2)

    bad_field = [{"name": "A", "podFieldRef": {"path": "spec.nothing"}}]
    refusal = await team.submit("trainings", "a", storage=scratch, environmentVariables=bad_field, expect=400)
    assert "spec.nothing" in refusal["message"]
    missing = {"pvc": [{"path": "/data", "existingPvc": True, "claimName": "data"}]}
    assert "no claim data" in (await team.submit("trainings", "a", storage=missing, expect=400))["message"]
    assert [await team.names(kind) for kind in ("RunaiJob", SERVICE, CLAIM)] == [[], [], []]

    await team.submit("trainings", "a")
    await team.submit("inferences", "a", expect=409)
    again = await api.post("/workloads/trainings", team.request("a") | {"useGivenNameAsPrefix": True})
    assert (again["requestedName"], again["name"][:2], len(again["name"])) == ("a", "a-", 7)
    await api.get(f"/workloads/workspaces/{again['workloadId']}", expect=404)


async def test_a_dry_run_follows_the_namespaces_limit_range(team, api, kube):
    metadata, limits = {"name": "small", "namespace": team.namespace}, {"type": "Pod", "max": {"nvidia.com/gpu": "1"}}
    await kube.apply({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [limits]}})
    request = team.request("big", compute={"gpuDevicesRequest": 2})
    refusal = await api.post("/workloads/trainings", request, {"dryRun": "true"}, expect=400)
    assert "LimitRange small: the pod must have a limit of at most 1 of nvidia.com/gpu" in refusal["message"]


async def test_a_failure_half_way_is_undone_and_spares_a_namesake(team, kube):
    terms = SubmitContext(name="a", project=team.namespace, namespace=team.namespace, submitter="ada")
    claims = [{"path": f"/{name}", "claimName": name, "claimInfo": {"size": "1G"}} for name in ("first", "second")]
    submission = specs.training(terms, ports=[{"container": 80}], storage={"pvc": claims})
    creation = Creation(kube, submission)
    await kube.create((await creation.dry_run_all())[-1])
    with pytest.raises(ApiError, match="already exists"):
        await creation.create()
    await creation.undo()
    assert not await find(kube, KINDS["RunaiJob"], f"{team.namespace}/a")
    await team.has(SERVICE)
    await team.has(CLAIM, "second")


async def test_a_named_claim_stays_when_its_workload_goes(team, api):
    claims = [
        {"path": "/a", "claimInfo": {"size": "1G"}},
        {"path": "/b", "claimName": "b", "claimInfo": {"size": "1G"}},
    ]
    made = await team.submit("workspaces", "w", storage={"pvc": claims})
    assert len(await team.names(CLAIM)) == 2
    await api.delete(f"/workloads/{made['workloadId']}")
    await team.has(CLAIM, "b")


async def test_a_researcher_gets_only_what_the_project_allows(team, api, kube):
    editor = await api.with_role("Editor", "project", team.id)
    host = {"storage": {"hostPath": [{"path": "/", "mountPath": "/host"}]}}
    refusal = await team.submit("trainings", "a", by=editor, expect=403, **host)
    assert refusal["message"].startswith("spec.storage.hostPath[0]: ")
    await team.submit("trainings", "a", by=editor, expect=403, imagePullSecrets=[{"name": "was-here-before"}])
    await team.submit("trainings", "a", by=editor, expect=403, priorityClass="system-node-critical")
    by_administrator = f"/workloads/inferences/{(await team.submit('inferences', 'i', **host))['workloadId']}"
    await editor.patch(by_administrator, {"spec": {"image": "mine"}}, expect=403)

    await kube.merge_patch(Project, team.namespace, {"spec": {"allow": ["hostPath"]}})
    await eventually(lambda: team.submit("trainings", "a", by=editor, **host))


async def test_a_researcher_gets_only_the_secrets_that_are_marked_for_the_project(team, api, sandbox):
    editor = await api.with_role("Editor", "project", team.id)
    marks = {"open": team.namespace, "foreign": "another", "closed": None}
    for name, mark in marks.items():
        metadata = {"namespace": team.namespace, "labels": {"muster.dev/project": mark} if mark else {}}
        await team.site.apply("v1", "Secret", name, metadata, stringData={"key": "value"})

    def using(name):
        return {"environmentVariables": [{"name": "A", "secret": {"name": name, "key": "key"}}]}

    refusals = set()
    for name in ("closed", "foreign", "absent", "../../muster-system/secrets/a"):
        refused = await editor.post("/workloads/trainings?dryRun=true", team.request("a", **using(name)), expect=403)
        refusals.add(refused["message"].replace(name, "NAME"))
    (message,) = refusals
    assert message.endswith(f"give that Secret the label muster.dev/project={team.namespace}")

    served = (await team.submit("inferences", "i", by=editor, **using("open")))["workloadId"]
    await editor.patch(f"/workloads/inferences/{served}", {"spec": using("closed")}, expect=403)
    await editor.post(f"/workloads/{served}/suspend", expect=202)
    sandbox.kubectl("label", "secret/open", "-n", team.namespace, "muster.dev/project-")
    assert "'open'" in (await editor.post(f"/workloads/{served}/resume", expect=403))["message"]
    sandbox.kubectl("label", "secret/open", "-n", team.namespace, f"muster.dev/project={team.namespace}")
    await editor.post(f"/workloads/{served}/resume", expect=202)
    assert await team.names(Kind("v1", "Secret", "secrets", namespaced=True)) == sorted(marks)


async def test_a_researcher_cannot_mount_another_namespaces_nfs_volume(team, api):
    editor, export = await api.with_role("Editor", "project", team.id), {"server": "nas", "path": f"/{team.namespace}"}
    spec = {"nfs": export, "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteMany"]}
    spec["claimRef"] = {"namespace": team.site.name("other"), "name": "data"}
    await team.site.apply("v1", "PersistentVolume", team.site.name("theirs"), spec=spec)
    mount = export | {"mountPath": "/m"}
    refusal = await team.submit("trainings", "a", by=editor, expect=403, storage={"nfs": [mount]})
    assert refusal["message"].startswith("spec.storage.nfs[0].path: it could reach a volume of another namespace")

    meta = {"name": "shared", "scope": "project", "projectId": int(team.id)}
    await api.post("/asset/datasource/nfs", {"meta": meta, "spec": mount}, expect=201)
    await eventually(lambda: team.submit("trainings", "a", by=editor, storage={"nfs": [mount]}))


async def test_a_grace_period_above_the_maximum_is_refused(team):
    refusal = await team.submit("trainings", "a", expect=400, terminationGracePeriodSeconds=901)
    assert "901 is above the 900 seconds" in refusal["message"]


async def test_kubectls_workloads_are_suspended_and_deleted_too(team, api, site):
    await site.job("a", "job")
    pod = f"/workloads/{(await site.pod('a', 'pod'))['metadata']['uid']}"
    job = f"/workloads/{(await team.read('Job', 'job'))['metadata']['uid']}"
    for path in (job, pod):
        await eventually(lambda path=path: api.get(path))
    for verb, suspended in (("suspend", True), ("resume", False)):
        await api.post(f"{job}/{verb}", expect=202)
        assert (await team.read("Job", "job"))["spec"]["suspend"] is suspended
    assert "cannot be suspended" in (await api.post(f"{pod}/suspend", expect=409))["message"]
    for path in (job, pod):
        await api.delete(path, expect=202)
    await eventually(lambda: _no_pods(team))


@pytest.mark.slow
async def test_other_operators_kinds_are_made_where_they_are_installed(team, api, kube):
    await kube.delete(DEFINITION, "jaxjobs.kubeflow.org")  # Another test may have installed it.

    async def uninstalled():
        return not await find(kube, DEFINITION, "jaxjobs.kubeflow.org")

    await eventually(uninstalled)
    refusal = await team.submit("distributed", "j", distributedFramework="JAX", numWorkers=2, expect=400)
    assert "Training Operator is not installed" in refusal["message"]
    for framework, kind in (("MPI", "MPIJob"), ("TF", "TFJob")):
        await install(kube, KINDS[kind])
        made = await team.submit("distributed", kind.lower(), distributedFramework=framework, numWorkers=2, compute=GPU)
        await api.post(f"/workloads/distributed/{made['workloadId']}/suspend")
        assert (await team.read(kind, kind.lower()))["spec"]["runPolicy"]["suspend"]
        await api.delete(f"/workloads/distributed/{made['workloadId']}")
        await team.has(kind)

    await install(kube, KINDS["KnativeService"])
    scaling = {"maxReplicas": 3, "concurrencyHardLimit": 8}
    made = await team.submit("inferences", "i", autoscaling=scaling, servingPort={"container": 8000})
    path = f"/workloads/inferences/{made['workloadId']}"
    await api.patch(path, {"spec": {"autoscaling": {"maxReplicas": 1}}})
    template = (await team.read("KnativeService", "i"))["spec"]["template"]
    assert template["metadata"]["annotations"]["autoscaling.knative.dev/max-scale"] == "1"
    await api.post(f"{path}/suspend", expect=409)
    await api.delete(path)
