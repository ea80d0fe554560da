"""One team loses GPUs to another in each way that there is, in a pool for each. Nodes and GPUs are simulated."""

import json

from muster.proto import labels
from muster.proto.k8s.pods import Pod
from muster.proto.resources import Department, PodGroup, Project
from tests.support.site import EVENT, job_spec, pod_spec
from tests.support.waiting import eventually

FIXED = {"kai.scheduler/preemptibility": "non-preemptible"}
_QUOTAS = {"reclaim": (0, 2), "move": (2, 2), "reserve": (4, 4)}


class Contention:
    """`victims` and `rivals` have workloads' ids by pool. The rivals are submitted by `submitter`, through the API."""

    def __init__(self, site, ours, theirs, submitter):
        self._site, self._ours, self._theirs, self._submitter = site, ours, theirs, submitter
        self.namespace = f"runai-{ours.name}"
        self.victims, self.rivals = {}, {}

    def rival(self, pool):
        return f"runai-{self._theirs.name}/rival-{pool}"

    async def stage(self):
        await self._make_pools()
        jobs = {}
        for pool, name, gpus in (("reclaim", "borrower", 2), ("move", "left", 1)):
            jobs[name] = await self._job(pool, name, gpus)
        for pool, name in (("move", "filler"), ("reserve", "small-0"), ("reserve", "small-1")):
            await self._pod(pool, name)
        await self._until_bound(5)
        jobs["right"] = await self._job("move", "right", 1)
        await self._until_bound(6)
        await self._end("filler")
        await eventually(self._jobs_are_seen_running)  # A run that nobody has seen ends without an event.

        for pool in _QUOTAS:
            spec = {"image": "none", "compute": {"gpuDevicesRequest": 2}, "nodePools": [self._site.name(pool)]}
            request = {"name": f"rival-{pool}", "projectId": self._theirs.ids["projectId"], "spec": spec}
            self.rivals[pool] = (await self._submitter.post("/workloads/trainings", request))["workloadId"]
        await eventually(lambda: self._marked(f"runai-{self._theirs.name}", labels.RESERVED_NODES))
        await self._end("small-0")
        self.victims["reserve"] = await self._pod("reserve", "small-2")
        self.victims["reclaim"] = jobs["borrower"]
        self.victims["move"] = await eventually(lambda: self._told_job("Moved"))
        await eventually(lambda: self._told_job("Reclaimed"))
        await eventually(self._is_written, every=0.3)

    async def clear(self, api):
        for workload in self.rivals.values():
            await api.delete(f"/workloads/{workload}")
        await self._site.tear_down()

    def objects(self):
        """Everything in the victims' namespace, and their Project, as JSON."""
        kubectl = self._site.sandbox.kubectl
        kinds = ",".join(kubectl("api-resources", "--namespaced", "--verbs=list", "-o", "name").split())
        found = json.loads(kubectl("get", kinds, "-n", self.namespace, "-o", "json"))["items"]
        return [*map(json.dumps, found), kubectl("get", "projects.run.ai", self._ours.name, "-o", "json")]

    async def _make_pools(self):
        site = self._site
        await site.pool("reserve", reserveAfter="1s")
        for pool, nodes in (("reclaim", ["r"]), ("move", ["m0", "m1"]), ("reserve", ["k"])):
            await site.nodes(*nodes, gpus=2, pool=pool)
        for side, team in enumerate((self._ours, self._theirs)):
            entries = [{"name": site.name(pool), "deservedGpus": gpus[side]} for pool, gpus in _QUOTAS.items()]
            spec = {"nodePools": [{"name": "default"}, *entries], "defaultNodePools": ["default"]}
            await site.kube.merge_patch(Department, f"{team.name}-department", {"spec": {"nodePools": entries}})
            await site.kube.merge_patch(Project, team.name, {"spec": spec})

    async def _job(self, pool, name, gpus):
        spec = job_spec(gpus, nodeSelector={labels.NODE_POOL: self._site.name(pool)})
        made = await self._site.apply("batch/v1", "Job", name, {"namespace": self.namespace}, spec=spec)
        return made["metadata"]["uid"]

    async def _pod(self, pool, name):
        metadata = {"namespace": self.namespace, "labels": FIXED}
        spec = pod_spec(1, nodeSelector={labels.NODE_POOL: self._site.name(pool)})
        return (await self._site.apply("v1", "Pod", name, metadata, spec=spec))["metadata"]["uid"]

    def _end(self, name):
        return self._site.kube.delete(Pod, f"{self.namespace}/{name}", grace_seconds=0)

    async def _until_bound(self, count):
        async def running():
            pods = await self._site.kube.list(Pod, self.namespace)
            ours = [pod for pod in pods if pod.spec.node_name.startswith(self._site.name(""))]
            return sum(pod.status.phase == "Running" for pod in ours) == count

        await eventually(running)

    async def _job_annotations(self, key):
        kube = self._site.kube
        jobs = await kube.list(await kube.discover("batch/v1", "Job"), self.namespace)
        return [job["metadata"].get("annotations", {}).get(key, "") for job in jobs]

    async def _jobs_are_seen_running(self):
        return (await self._job_annotations(labels.STATUS)).count("Running") == 3

    async def _marked(self, namespace, annotation):
        groups = await self._site.kube.list(PodGroup, namespace)
        return sum(annotation in group.metadata.annotations for group in groups)

    async def _told_job(self, saying):
        events = await self._site.kube.list(EVENT, self.namespace)
        about = (event["involvedObject"] for event in events if event["message"].startswith(saying))
        return next((each["uid"] for each in about if each["kind"] == "Job"), None)

    async def _is_written(self):
        """Whether the marks, the records and the reason have all reached Kubernetes."""
        kube = self._site.kube
        assert await self._marked(self.namespace, labels.LAST_EVICTION) == 2
        assert sum("lastEviction" in record for record in await self._job_annotations(labels.RECORD)) == 2
        assert any("reserved for" in group.status.message for group in await kube.list(PodGroup, self.namespace))
        return any("reserved for" in event["message"] for event in await kube.list(EVENT, self.namespace))
