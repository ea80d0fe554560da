"""A real Deployment controller rolls a service that is at its quota."""

from muster.proto import labels
from muster.proto.k8s.pods import Pod
from muster.proto.resources import PodGroup
from tests.support.site import pod_spec
from tests.support.waiting import eventually


async def test_a_deployment_at_its_quota_rolls_and_is_non_preemptible_afterwards(site):
    await site.nodes("n0", gpus=4)
    await site.team("red", quota=2)
    namespace = site.name("red")
    for version in ("old", "new"):
        template = {"metadata": {"labels": {"app": "chat", "version": version}}}
        template["spec"] = pod_spec(1, restartPolicy="Always")
        spec = {"replicas": 2, "selector": {"matchLabels": {"app": "chat"}}, "template": template}
        await site.apply("apps/v1", "Deployment", "chat", {"namespace": namespace}, spec=spec)

        async def rolled(version=version):
            pods = await site.kube.list(Pod, namespace)
            assert [(pod.metadata.labels["version"], pod.status.phase) for pod in pods] == [(version, "Running")] * 2
            return not any(
                labels.SURGE in each.metadata.annotations for each in await site.kube.list(PodGroup, namespace)
            )

        await eventually(rolled)

    await site.pod("red", "notebook", 1, priorityClassName="build")
    await site.waits("red", "notebook", "uses 2 GPUs of its quota of 2 GPUs")
