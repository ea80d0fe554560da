"""A ComputeDomain for each active workload that admission has given a claim on one.

NVIDIA's DRA driver makes the ResourceClaimTemplate that the domain names, and the workload's pods wait for that.
"""

from muster.infra.kube import Cache, Manifest
from muster.infra.runtime import Runtime
from muster.proto import labels
from muster.proto.k8s.meta import Kind, Object
from muster.proto.workloads import ENDED_PHASES, WorkloadReport
from muster.workload_controller.status.write_queue import Urgency
from muster.workload_controller.status.writer import Writer
from muster.workload_controller.workloads.index import Entry, WorkloadIndex


class ComputeDomain(Object, kw_only=True):
    KIND = Kind("resource.nvidia.com/v1beta1", "ComputeDomain", "computedomains", namespaced=True)


def manifest(name: str, report: WorkloadReport) -> Manifest:
    """With `numNodes` 0 the domain takes in nodes as pods arrive on them."""
    ref = report.workload
    return {
        "apiVersion": ComputeDomain.KIND.api_version,
        "kind": ComputeDomain.KIND.name,
        "metadata": {
            "name": name,
            "namespace": report.namespace,
            "labels": {labels.GENERATED_FOR: ref.uid},
            "ownerReferences": [{"apiVersion": ref.api_version, "kind": ref.kind, "name": ref.name, "uid": ref.uid}],
        },
        "spec": {"numNodes": 0, "channel": {"resourceClaimTemplate": {"name": name}}},
    }


class ComputeDomains:
    """Nothing is watched until a workload asks for one. That of a deleted workload goes with its owner."""

    def __init__(self, runtime: Runtime, writer: Writer, index: WorkloadIndex) -> None:
        self._runtime, self._writer, self._entries = runtime, writer, index.entries
        self._domains = Cache(
            runtime.kube, ComputeDomain, lambda domain: self._enqueue_users(domain.metadata.key), self._enqueue_users
        )
        self._is_watching = False
        self._asked: dict[str, str] = {}  # The key of a domain, by the UID of a workload.

    def review(self, uid: str, entry: Entry | None) -> None:
        owner = entry.parts.owner if entry and entry.parts else None
        if not owner or not (name := owner.metadata.annotations.get(labels.COMPUTE_DOMAIN)):
            self._asked.pop(uid, None)
            return
        self._asked[uid] = f"{owner.metadata.namespace}/{name}"
        if not self._is_watching:
            self._is_watching = True
            self._runtime.spawn(self._domains.run())
            self._runtime.spawn(self._enqueue_all_once_loaded())
        self._writer.enqueue(self, uid)

    async def _enqueue_all_once_loaded(self) -> None:
        await self._domains.synced.wait()
        for uid in self._asked:
            self._writer.enqueue(self, uid)

    def _enqueue_users(self, key: str, _uid: str = "") -> None:
        for uid, asked in self._asked.items():
            if asked == key:
                self._writer.enqueue(self, uid)

    def urgency(self, uid: str) -> Urgency | None:
        report = self._entries[uid].report if uid in self._asked else None
        if not report or not self._domains.synced.is_set() or report.phase == "Deleting":
            return None
        found = self._domains.objects.get(self._asked[uid])
        if report.phase not in ENDED_PHASES:
            return None if found else Urgency.IMMEDIATE
        ours = found and found.metadata.labels.get(labels.GENERATED_FOR) == uid
        return Urgency.GANG if found and ours and not found.metadata.deletion_timestamp else None

    def namespace(self, uid: str) -> str:
        return self._asked[uid].partition("/")[0]

    async def write(self, uid: str) -> None:
        key, report, kube = self._asked[uid], self._entries[uid].report, self._writer.kube
        assert report
        if found := self._domains.objects.get(key):
            await self._writer.rate_limited(kube.delete(ComputeDomain, key, uid=found.metadata.uid))
        else:
            await self._writer.rate_limited(kube.create(manifest(key.partition("/")[2], report)))
