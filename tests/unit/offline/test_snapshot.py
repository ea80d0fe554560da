from muster.kube import ApiError
from muster.offline.snapshot import take_snapshot
from tests.support.workloads import pod, pod_group


class ClusterWithKai:
    async def list(self, kind, namespace=""):
        if kind.KIND.group == "run.ai":
            raise ApiError(404, "NotFound", "the server could not find the requested resource")
        return [obj for obj in (pod("a", group="g"), pod_group("g")) if isinstance(obj, kind)]


async def test_a_cluster_can_be_saved_before_muster_is_installed():
    saved, warnings = await take_snapshot(ClusterWithKai(), "", ["muster"])
    assert [item["kind"] for item in saved["items"]] == ["PodGroup", "Pod"]
    assert "the cluster has no kind Project (run.ai/v1), so none is saved" in warnings
