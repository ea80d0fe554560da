"""RunaiJobs for tests on the real API server."""

from muster.proto.k8s.pods import Pod
from muster.proto.resources import RunaiJob
from tests.support.waiting import eventually


def template(gpus=1, env=(), **annotations):
    """`run_seconds=1` is the simulated kubelet's annotation `muster.dev/run-seconds`."""
    container = {"name": "main", "image": "none", "env": list(env), "resources": {"limits": {"nvidia.com/gpu": gpus}}}
    marks = {f"muster.dev/{name.replace('_', '-')}": str(value) for name, value in annotations.items()}
    return {"metadata": {"annotations": marks}, "spec": {"containers": [container]}}


def workers(replicas, pod=None, **more):
    return {"workers": {"replicas": replicas, "template": pod or template(), **more}}


def environment(pod):
    return {variable["name"]: variable.get("value") for variable in pod["spec"]["containers"][0]["env"]}


class Jobs:
    """The RunaiJobs of one namespace."""

    def __init__(self, kube, namespace):
        self.kube, self.namespace = kube, namespace

    async def submit(self, name, labels=None, **spec):
        metadata = {"name": name, "namespace": self.namespace, "labels": labels or {}}
        await self.kube.create({"apiVersion": "run.ai/v1", "kind": "RunaiJob", "metadata": metadata, "spec": spec})

    async def change(self, name, **spec):
        await self.kube.merge_patch(RunaiJob, f"{self.namespace}/{name}", {"spec": spec})

    async def reaches(self, name, saying="", **wanted):
        async def check():
            status = (await self.kube.get(RunaiJob, f"{self.namespace}/{name}")).status
            assert {field: getattr(status, field) for field in wanted} == wanted, status
            assert saying in status.message
            return status

        return await eventually(check)

    async def pods(self, name, count, other_than=None):
        """Waits until it has that many pods, none of them among earlier ones, and returns them by name."""
        earlier = {pod["metadata"]["uid"] for pod in (other_than or {}).values()}

        async def check():
            found = await self.kube.list(Pod.KIND, self.namespace, labels=f"muster.dev/job-name={name}")
            assert len(found) == count
            assert earlier.isdisjoint(pod["metadata"]["uid"] for pod in found)
            return [{pod["metadata"]["name"]: pod for pod in found}]

        return (await eventually(check))[0]
