"""One policy, met through the API and through kubectl."""

import json

import pytest

from muster.proto.k8s.pods import Pod
from tests.support.admitting import container, manifest, pod, template
from tests.support.waiting import eventually

RULES = {
    "compute": {"gpuDevicesRequest": {"max": 2}},
    "imagePullPolicy": {"canEdit": False},
    "storage": {"nfs": {"instances": {"canAdd": False}}},
    "environmentVariables": {"instances": {"canAdd": False}},
}
DEFAULTS = {
    "imagePullPolicy": "Always",
    "security": {"runAsUid": 500},
    "environmentVariables": {"instances": [{"name": "SITE", "value": "here"}]},
}


def file_of(*manifests):
    return "".join(f"---\n{json.dumps(each)}\n" for each in manifests)


@pytest.fixture
async def red(site, sandbox):
    await site.pool()
    await site.team("red", quota=8)
    name = site.name("red")
    scope = {"type": "project", "name": name}
    nfs = {
        "kind": "nfs",
        "name": "data",
        "scope": scope,
        "definition": {"server": "files", "path": "/", "mountPath": "/data"},
    }
    asset = {"apiVersion": "muster.dev/v1", "kind": "Asset", "metadata": {"name": name}, "spec": nfs}
    shared = {"scope": scope, "defaults": DEFAULTS, "imposedAssets": [name]}
    policies = [
        asset
        | {
            "kind": "WorkloadPolicy",
            "metadata": {"name": f"{name}-{kind}"},
            "spec": shared | {"workloadType": kind, "rules": RULES | own},
        }
        for kind, own in (("trainings", {}), ("inferences", {"autoscaling": {"maxReplicas": {"max": 2}}}))
    ]
    sandbox.kubectl("apply", "-f-", stdin=file_of(asset, *policies))
    yield name

    async def deleted():
        return sandbox.kubectl("delete", "--ignore-not-found", "-f-", stdin=file_of(*policies, asset))

    await eventually(deleted)


async def test_one_policy_refuses_the_same_workload_through_the_api_and_through_kubectl(api, sandbox, kube, red):
    said = f"spec.compute.gpuDevicesRequest: 3 is above the maximum of 2.*max.*project {red}"

    async def request(gpus):
        (project,) = (await api.get("/org-unit/projects", params={"filterBy": f"name=={red}"}))["projects"] or [None]
        assert project
        return {
            "name": "a",
            "projectId": project["id"],
            "spec": {"image": "none", "compute": {"gpuDevicesRequest": gpus}},
        }

    async def refused_by_the_api():
        return await api.post("/workloads/trainings?dryRun=true", await request(3), expect=400)

    message = (await eventually(refused_by_the_api))["message"]
    job = manifest("batch/v1", "Job", namespace=red, template=template(3, restartPolicy="Never"))
    with pytest.raises(AssertionError, match=said) as refusal:
        sandbox.kubectl("apply", "-f-", stdin=file_of(job))
    assert message in str(refusal.value)
    with pytest.raises(AssertionError, match="is imposed by"):
        sandbox.kubectl("delete", "assets.muster.dev", red)

    await api.post("/workloads/trainings", await request(2), expect=202)
    await eventually(lambda: kube.list(Pod, red))


@pytest.mark.parametrize("how", ["--server-side=false", "--server-side=true"])
async def test_a_file_gets_its_defaults_once_however_often_it_is_applied(sandbox, kube, red, how):
    spec = {"containers": [container(gpus="0.5", image="a:1"), container("side")]}
    tagged = {"metadata": {"labels": {"app": "d"}}, "spec": spec}
    served = manifest(
        "apps/v1", "Deployment", "d", namespace=red, selector={"matchLabels": {"app": "d"}}, template=tagged
    )
    job = manifest("batch/v1", "Job", namespace=red, template={"spec": spec | {"restartPolicy": "Never"}})
    for _ in range(2):
        sandbox.kubectl("apply", how, "-f-", stdin=file_of(served, job, pod(namespace=red, **spec)))

    async def pods():
        return found if len(found := await kube.list(Pod.KIND, red)) == 3 else None

    for each in await eventually(pods):
        main = each["spec"]["containers"][0]
        assert (main["imagePullPolicy"], main["securityContext"]["runAsUser"]) == ("Always", 500)
        assert sum("nfs" in volume for volume in each["spec"]["volumes"]) == 1
    assert len(sandbox.kubectl("get", "replicasets", "-n", red, "-oname").split()) == 1
    with pytest.raises(AssertionError, match="maxReplicas: 3 is above"):
        sandbox.kubectl("scale", "deployment/d", "-n", red, "--replicas=3")
    sandbox.kubectl("scale", "deployment/d", "-n", red, "--replicas=0")


async def test_a_running_pod_is_held_to_the_policy_when_it_is_debugged_or_resized(sandbox, kube, red):
    rules = {"security": {"privileged": {"canEdit": False}}, "compute": {"cpuCoreLimit": {"max": 2}}}
    sandbox.kubectl(
        "patch", "workloadpolicy", f"{red}-trainings", "--type=merge", "-p", json.dumps({"spec": {"rules": rules}})
    )
    sandbox.kubectl("apply", "-f-", stdin=file_of(pod(namespace=red)))
    with pytest.raises(AssertionError, match=r"security\.privileged: it may not be set"):
        sandbox.kubectl("debug", "x", "-n", red, "--image=none", "--profile=sysadmin")
    sandbox.kubectl("debug", "x", "-n", red, "--image=none", "--profile=baseline")
    (debugger,) = (await kube.get(Pod.KIND, f"{red}/x"))["spec"]["ephemeralContainers"]
    assert debugger["securityContext"]["runAsUser"] == 500
    larger = {"spec": {"containers": [{"name": "main", "resources": {"limits": {"cpu": "3"}}}]}}
    with pytest.raises(AssertionError, match="cpuCoreLimit: 3 is above the maximum of 2"):
        sandbox.kubectl("patch", "pod", "x", "-n", red, "--subresource=resize", "-p", json.dumps(larger))
