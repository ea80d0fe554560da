"""Phases, status annotations, stops, limits and ComputeDomains, through the whole pipeline."""

import asyncio
import json

import pytest

from muster.infra.kube import ApiError
from muster.proto import labels
from muster.proto.subjects import WORKLOADS
from muster.workloads.kinds import adapter_for, adapter_for_version
from tests.support.objects import follow
from tests.support.parts import connect, start  # noqa: F401
from tests.support.site import EVENT, job_spec, pod_spec
from tests.support.waiting import eventually

JOB, DEPLOYMENT, POD = ("batch/v1", "Job"), ("apps/v1", "Deployment"), ("v1", "Pod")
GADGET, DOMAIN = ("status.example.com/v1", "Gadget"), ("resource.nvidia.com/v1beta1", "ComputeDomain")
FOR_A_SECOND = {labels.MAX_RUNTIME: "1s"}


class Team:
    def __init__(self, site, view):
        self.site, self.kube, self.namespace, self.view = site, site.kube, site.name("a"), view

    async def submit(self, kind, name, spec, annotations=None, **metadata):
        metadata |= {"namespace": self.namespace, "annotations": annotations or {}}
        return await self.site.apply(*kind, name, metadata, spec=spec)

    async def pod_of(self, owner, name, annotations=None, **spec):
        reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
        reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
        await self.submit(POD, name, pod_spec(1, **spec), annotations, ownerReferences=[reference])

    async def get(self, kind, name):
        return await self.kube.get(await self.kube.discover(*kind), f"{self.namespace}/{name}")

    async def shows(self, kind, name, phase, gpus=None):
        async def check():
            annotations = (await self.get(kind, name))["metadata"].get("annotations", {})
            assert annotations.get(labels.STATUS) == phase
            assert gpus in (None, annotations["runai-current-allocated-gpus"])
            return annotations

        return await eventually(check)

    async def switch(self, kind, name, *, stop):
        adapter, key = (
            adapter_for(*kind) or adapter_for_version(await self.kube.discover(*kind)),
            f"{self.namespace}/{name}",
        )
        found = await self.kube.get(adapter, key)
        await self.kube.merge_patch(adapter, key, found.suspend_patch("now") if stop else found.resume_patch())

    async def resume(self, kind, name):
        patch = {"metadata": {"annotations": {labels.RESUME: "now"}}}
        await self.kube.merge_patch(await self.kube.discover(*kind), f"{self.namespace}/{name}", patch)

    def reports(self):
        return {report.workload.name: report for report in self.view.values() if report.namespace == self.namespace}

    async def events(self, reason):
        found = (event for event in await self.kube.list(EVENT, self.namespace) if event["reason"] == reason)
        return [(event["involvedObject"]["name"], event["message"]) for event in found]

    async def limit(self, **rules):
        project = await self.kube.discover("run.ai/v1", "Project")
        await self.kube.merge_patch(project, self.namespace, {"spec": {"schedulingRules": rules}})

    async def install(self, kind):
        """A minimal CRD, which Muster may use as if it were in the chart's `extraWorkloadKinds`."""
        (group, version), plural = kind[0].split("/"), f"{kind[1].lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind[1], "plural": plural}}
        spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
        await self.site.apply("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=spec)
        if kind == GADGET:
            api, name = "rbac.authorization.k8s.io/v1", self.site.name(plural)
            rule = {"apiGroups": [group], "resources": [plural], "verbs": ["get", "list", "watch", "patch"]}
            await self.site.apply(api, "ClusterRole", name, rules=[rule])
            accounts = {"kind": "Group", "name": "system:serviceaccounts:muster-system"}
            role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
            await self.site.apply(api, "ClusterRoleBinding", name, roleRef=role, subjects=[accounts])

        async def served():
            try:
                return await self.kube.list(await self.kube.discover(*kind)) == []
            except ApiError:
                return False

        await eventually(served)


@pytest.fixture
async def team(site, sandbox, start, connect):  # noqa: F811
    await site.nodes("n1", "n2", gpus=4, **{labels.NODE_GPU_MEMORY: "1000"})
    await site.team("a", quota=8)
    return Team(site, follow(start, await connect(sandbox.nats_url), WORKLOADS))


def deployment_spec(replicas, gpus):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec(gpus, restartPolicy="Always")}
    return {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": template}


async def test_a_job_shows_each_phase_and_leaves_the_view_when_deleted(team):
    spec = job_spec(3) | {"parallelism": 2, "completions": 2, "completionMode": "Indexed", "suspend": True}
    await team.submit(JOB, "train", spec)
    as_muster = "--as=system:serviceaccount:muster-system:muster-workload-controller"
    signed = f"{labels.SUBMITTED_BY}=someone@example.com"
    team.site.sandbox.kubectl("annotate", as_muster, "-n", team.namespace, "job/train", signed)
    await team.submit(POD, "first", pod_spec(4))
    await team.shows(JOB, "train", "Stopped", "0")
    await team.shows(POD, "first", "Running", "4")

    await team.switch(JOB, "train", stop=False)
    await eventually(lambda: team.reports()["train"].explanation and team.reports()["train"].pending_pods == 2)
    assert (await team.shows(JOB, "train", "Pending", "0"))["runai-used-nodes"] == ""
    await team.site.end("a", "first")
    shown = await team.shows(JOB, "train", "Running", "6")
    assert shown["runai-used-nodes"] == f"{team.site.name('n1')}, {team.site.name('n2')}"
    assert (shown["runai-running-pods"], shown["runai-current-allocated-gpus-memory"]) == ("2", "6291")
    report = team.reports()["train"]
    assert (report.project, report.pool, report.priority) == (team.namespace, team.site.name("main"), 50)
    assert (report.submitted_by, report.images, report.requested_pods) == ("someone@example.com", ("none",), 2)

    for name in await team.site.placements("a"):
        patch = {"metadata": {"annotations": {labels.RUN_SECONDS: "0"}}}
        await team.kube.merge_patch(await team.kube.discover(*POD), f"{team.namespace}/{name}", patch)
    assert (await team.shows(JOB, "train", "Completed", "0"))["runai-used-nodes"] == ""
    await team.kube.delete(await team.kube.discover(*JOB), f"{team.namespace}/train")
    await eventually(lambda: not team.reports())


async def test_a_deployment_is_stopped_at_its_limit_and_resumes_at_its_size(team):
    await team.submit(DEPLOYMENT, "web", deployment_spec(3, 3))
    await team.shows(DEPLOYMENT, "web", "Degraded", "6")
    assert list(team.reports()) == ["web"], "neither its ReplicaSet nor its pods are workloads"

    await team.limit(inference={"maxRunning": "1s"})
    shown = await team.shows(DEPLOYMENT, "web", "Stopped", "0")
    assert f"schedulingRules.inference.maxRunning of project {team.namespace}" in shown[labels.STOP_REASON]
    assert await eventually(lambda: team.events("RunTimeLimit")) == [("web", shown[labels.STOP_REASON])]
    assert json.loads(shown[labels.RECORD])["earlierRunningMs"] >= 1000

    await team.limit(inference={"maxRunning": "1h"})
    async with team.site.sandbox.without_admission():
        await team.switch(DEPLOYMENT, "web", stop=False)
        assert await eventually(lambda: team.events("StoppedAgain")) == [("web", shown[labels.STOP_REASON])]
    assert (await team.get(DEPLOYMENT, "web"))["spec"]["replicas"] == 0
    await team.resume(DEPLOYMENT, "web")

    async def runs_without_a_stop_reason():  # Its annotations may still be those of the start that was undone.
        return labels.STOP_REASON not in await team.shows(DEPLOYMENT, "web", "Degraded", "6")

    await eventually(runs_without_a_stop_reason)
    assert team.reports()["web"].earlier_running_ms < 1000


async def test_the_clock_goes_on_after_a_stop_that_was_not_at_a_limit(team):
    await team.submit(DEPLOYMENT, "web", deployment_spec(1, 1))
    await team.shows(DEPLOYMENT, "web", "Running")
    await team.switch(DEPLOYMENT, "web", stop=True)
    ran_ms = json.loads((await team.shows(DEPLOYMENT, "web", "Stopped"))[labels.RECORD])["earlierRunningMs"]
    await team.resume(DEPLOYMENT, "web")
    await team.switch(DEPLOYMENT, "web", stop=False)
    await team.shows(DEPLOYMENT, "web", "Running")
    assert team.reports()["web"].earlier_running_ms == ran_ms > 0


async def test_naming_an_owner_without_a_switch_does_not_free_a_pod_from_the_limit(team):
    owner = await team.site.apply("v1", "ConfigMap", "owner", {"namespace": team.namespace})
    await team.pod_of(owner, "server", restartPolicy="Always")
    await team.site.runs("a", "server")
    await team.limit(training={"maxRunning": "1s"})

    async def has_ended():
        return (await team.get(POD, "server"))["status"]["phase"] == "Failed"

    await eventually(has_ended)


async def test_a_declared_run_time_stops_each_kind_in_its_own_way(team):
    notebook_kind = "kubeflow.org/v1", "Notebook"
    await asyncio.gather(team.install(GADGET), team.install(notebook_kind))
    await team.submit(JOB, "job", job_spec(1), FOR_A_SECOND)
    await team.submit(POD, "bare", pod_spec(1), FOR_A_SECOND)
    await team.pod_of(await team.submit(GADGET, "batch", {}), "batch-0", FOR_A_SECOND)
    await team.pod_of(await team.submit(GADGET, "server", {}), "server-0", FOR_A_SECOND, restartPolicy="Always")
    await team.pod_of(await team.submit(notebook_kind, "lab", {}), "lab-0", FOR_A_SECOND, restartPolicy="Always")
    cron = await team.submit(
        ("batch/v1", "CronJob"), "nightly", {"schedule": "0 0 31 2 *", "jobTemplate": {"spec": job_spec(1)}}
    )
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": cron["metadata"]["uid"]}
    await team.submit(JOB, "nightly-1", job_spec(1), FOR_A_SECOND, ownerReferences=[owner | {"controller": True}])

    for kind, name in ((JOB, "job"), (POD, "bare"), (GADGET, "batch"), (notebook_kind, "lab")):
        await team.shows(kind, name, "Stopped", "0")
        assert "annotation muster.dev/max-runtime allows 1s" in team.reports()[name].message

    async def told():
        events = sorted(await team.events("RunTimeLimit"))
        assert [name for name, _ in events] == ["bare", "batch", "job", "lab", "nightly", "server"]
        return dict(events)

    assert "cannot suspend a Gadget" in (await eventually(told))["server"]
    await team.shows(GADGET, "server", "Running", "1")
    assert (await team.get(JOB, "nightly-1"))["spec"]["suspend"]
    assert not (await team.get(("batch/v1", "CronJob"), "nightly"))["spec"]["suspend"]
    await team.site.end("a", "lab-0")
    await team.resume(notebook_kind, "lab")
    assert labels.STOP_REASON not in await team.shows(notebook_kind, "lab", "Pending")


@pytest.mark.slow
async def test_the_clock_and_workloads_without_pods_survive_a_restart(team, sandbox):
    await team.install(GADGET)
    await team.pod_of(await team.submit(GADGET, "done", {}), "done-0", {labels.RUN_SECONDS: "0.5"})
    train = await team.submit(GADGET, "train", {})
    await team.pod_of(train, "train-0")
    await team.shows(GADGET, "train", "Running")
    await team.site.end("a", "train-0")
    await team.shows(GADGET, "train", "Pending")
    await team.pod_of(train, "train-1")
    await team.shows(GADGET, "done", "Completed")
    await team.site.end("a", "done-0")
    record = json.loads((await team.shows(GADGET, "train", "Running"))[labels.RECORD])

    await sandbox.restart("workload-controller")
    await team.submit(POD, "later", pod_spec(1))
    await eventually(lambda: "later" in team.reports())
    await team.limit(training={"maxRunning": "1s"})
    await team.shows(GADGET, "train", "Stopped")
    report = team.reports()["train"]
    assert report.earlier_running_ms == record["earlierRunningMs"] + report.ended_ms - record["runningSinceMs"]
    assert (team.reports()["done"].phase, team.reports()["done"].queue) == ("Completed", team.namespace)


async def test_a_compute_domain_lasts_while_its_workload_is_active(team):
    await team.install(DOMAIN)
    await team.submit(DOMAIN, "theirs", {"numNodes": 2})
    kind = await team.kube.discover(*DOMAIN)
    for name in ("theirs", "ours"):
        job = await team.submit(JOB, name, job_spec(1))
        patch = {"metadata": {"annotations": {labels.COMPUTE_DOMAIN: name}}}
        async with team.site.sandbox.without_admission():
            await team.kube.merge_patch(await team.kube.discover(*JOB), f"{team.namespace}/{name}", patch)

    async def there_are(*names):
        return sorted(domain["metadata"]["name"] for domain in await team.kube.list(kind, team.namespace)) == [*names]

    await eventually(lambda: there_are("ours", "theirs"))
    ours = await team.get(DOMAIN, "ours")
    assert ours["spec"] == {"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": "ours"}}}
    assert ours["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"]
    for name in ("theirs", "ours"):
        await team.switch(JOB, name, stop=True)
    await eventually(lambda: there_are("theirs"))
    await team.switch(JOB, "ours", stop=False)
    await eventually(lambda: there_are("ours", "theirs"))
    assert (await team.get(DOMAIN, "theirs"))["spec"] == {"numNodes": 2}


async def test_a_malformed_workload_gets_one_event(team):
    async with team.site.sandbox.without_admission():
        await team.submit(JOB, "odd", job_spec(1) | {"parallelism": 2}, {labels.MAX_RUNTIME: "soon"})
    await team.site.event("a", "'soon' is not a duration")
    await team.shows(JOB, "odd", "Pending")
    await eventually(lambda: team.reports()["odd"].pending_pods == 2 and "'soon'" in team.reports()["odd"].message)

    async def on_the_job():
        return [name for name, _ in await team.events("Invalid") if name == "odd"]

    assert await eventually(on_the_job) == ["odd"]


async def test_a_fraction_shows_as_part_of_a_gpu(team):
    await team.submit(POD, "other", pod_spec(0), {labels.GPU_FRACTION: "0.5"})
    await team.shows(POD, "other", "Running", "0.5")
