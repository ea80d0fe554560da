"""A simulated node's heartbeat."""

import random
from datetime import UTC, datetime

from muster.kube import Client
from muster.proto.k8s.nodes import Node

RENEW_SECONDS = 10

_HEALTHY = {"Ready": "True", "MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False"}
_SILENT = ("NodeStatusUnknown", "NodeStatusNeverUpdated")


async def keep_alive(kube: Client, node: Node) -> float:
    """Renew the node's Lease and report it healthy if nobody has. Returns the seconds until the next renewal."""
    name, now = node.metadata.name, datetime.now(UTC)
    # A condition that a user has set stays, so that a node can be made to fail. The node controller's verdict on a
    # silent node, as after the machine slept, is ours to correct.
    if all(condition.reason in _SILENT for condition in node.status.conditions if condition.type == "Ready"):
        report = {"reason": "Simulated", "message": None, "lastHeartbeatTime": now, "lastTransitionTime": now}
        conditions = [{"type": kind, "status": status, **report} for kind, status in _HEALTHY.items()]
        patch = {"metadata": {"resourceVersion": node.metadata.resource_version}, "status": {"conditions": conditions}}
        await kube.strategic_patch(Node, name, patch, subresource="status")
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.metadata.uid}
    lease = {
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"namespace": "kube-node-lease", "name": name, "ownerReferences": [owner]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": f"{now:%FT%T.%fZ}"},
    }
    await kube.apply(lease, manager="simulated-kubelet")
    return RENEW_SECONDS * random.uniform(0.8, 1)  # so that hundreds of nodes drift apart
