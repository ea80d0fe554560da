import json

import msgspec

from muster.infra.kube import ApiError
from muster.proto.k8s.devices import ResourceClaimTemplate
from muster.proto.k8s.meta import Namespace, ObjectMeta, OwnerReference
from muster.proto.k8s.pod_defaults import LimitRange, RuntimeClass
from muster.tools.manifests.objects import DaemonSet
from muster.tools.plan.snapshot import take_snapshot
from muster.workloads.kinds.apps import Deployment
from tests.support.specs import inference
from tests.support.workloads import pod, pod_group


class ClusterWithKai:
    def __init__(self, *objects):
        self.objects = objects

    async def list(self, kind, namespace=""):
        if kind.KIND.group == "run.ai":
            raise ApiError(404, "NotFound", "the server could not find the requested resource")
        return [obj for obj in self.objects if isinstance(obj, kind)]


async def test_a_cluster_can_be_saved_before_muster_is_installed():
    saved, warnings = await take_snapshot(ClusterWithKai(pod("a", group="g"), pod_group("g")), "", ["muster"])
    assert [item["kind"] for item in saved["items"]] == ["PodGroup", "Pod"]
    assert "the cluster has no kind Project (run.ai/v1), so none is saved" in warnings


async def test_the_spec_that_an_inference_was_submitted_with_is_not_saved():
    submitted = inference(
        image="private/model",
        command="serve --key hunter2",
        environmentVariables=[{"name": "TOKEN", "value": "hunter2"}],
        exposedUrls=[{"container": 80, "authorizedUsers": ["guest@example.com"]}],
        nodePools=["default"],
    )
    owner, replica = msgspec.convert(submitted.owner, Deployment), pod("a1-0")
    owner.metadata.uid, owner.metadata.namespace = "a1", "ns"
    replica.metadata.owner_references = [
        OwnerReference(api_version="apps/v1", kind="Deployment", name="a1", uid="a1", controller=True)
    ]
    saved, _ = await take_snapshot(ClusterWithKai(owner, replica), "", ["muster"])
    assert [text for text in ("hunter2", "private/model", "guest@") if text in json.dumps(saved)] == []
    assert saved["items"][-1]["metadata"]["annotations"] == {"muster.dev/node-pools": "default"}


async def test_claim_templates_are_saved_for_the_new_pods_of_a_what_if():
    template = ResourceClaimTemplate(metadata=ObjectMeta(namespace="ns", name="one-gpu"))
    saved, _ = await take_snapshot(ClusterWithKai(template), "", ["muster"])
    assert [item["kind"] for item in saved["items"]] == ["ResourceClaimTemplate"]


async def test_what_completes_new_pods_is_saved_if_the_user_may_list_it():
    class Guarded(ClusterWithKai):
        async def list(self, kind, namespace=""):
            if kind is LimitRange:
                raise ApiError(403, "Forbidden", "limitranges is forbidden")
            return await super().list(kind, namespace)

    switch = {"runai/enforce-scheduler-name": "false"}
    objects = (kind(metadata=ObjectMeta(name="a", annotations=switch)) for kind in (RuntimeClass, DaemonSet, Namespace))
    saved, warnings = await take_snapshot(Guarded(*objects), "", ["muster"])
    assert [item["kind"] for item in saved["items"]] == ["RuntimeClass", "DaemonSet", "Namespace"]
    assert saved["items"][-1]["metadata"]["annotations"] == switch
    assert "you may not list limitranges, so a what-if on this snapshot goes without them" in warnings
