"""A simulated node's heartbeat."""

import random
from datetime import UTC, datetime

from muster.kube import Client, Manifest
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.nodes import Node

RENEW_SECONDS = 10

_HEALTHY = {"Ready": "True", "MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False"}
_SILENT = ("NodeStatusUnknown", "NodeStatusNeverUpdated")


class Heartbeat:
    def __init__(self, kube: Client) -> None:
        self._kube = kube
        self._lease_version = ""

    async def beat(self, node: Node) -> float:
        """Renew the node's Lease and report it healthy if nobody has. Returns the seconds until the next renewal."""
        now = datetime.now(UTC)
        # A condition that a user has set stays, so that a node can be made to fail. The node controller's verdict on a
        # silent node, as after the machine slept, is ours to correct.
        if all(condition.reason in _SILENT for condition in node.status.conditions if condition.type == "Ready"):
            await self._report_healthy(node.metadata, now)
        await self._renew(node.metadata, f"{now:%FT%T.%fZ}")
        return RENEW_SECONDS * random.uniform(0.8, 1.2)  # so that hundreds of nodes drift apart

    async def _report_healthy(self, node: ObjectMeta, now: datetime) -> None:
        report = {"reason": "Simulated", "message": None, "lastHeartbeatTime": now, "lastTransitionTime": now}
        conditions = [{"type": kind, "status": status, **report} for kind, status in _HEALTHY.items()]
        patch = {"metadata": {"resourceVersion": node.resource_version}, "status": {"conditions": conditions}}
        await self._kube.strategic_patch(Node, node.name, patch, subresource="status")

    async def _renew(self, node: ObjectMeta, now: str) -> None:
        """Replaces the Lease, which costs the API server least. Only the first time, or after a failure, applies it."""
        version, self._lease_version = self._lease_version, ""
        owner = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
        lease: Manifest = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": "kube-node-lease", "name": node.name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": node.name, "leaseDurationSeconds": 40, "renewTime": now},
        }
        if version:
            lease["metadata"]["resourceVersion"] = version
        stored = await (self._kube.replace(lease) if version else self._kube.apply(lease, manager="simulated-kubelet"))
        self._lease_version = stored["metadata"]["resourceVersion"]
