"""The devices that one of a pod's ResourceClaims has, or is to be given."""

from muster.proto.k8s.devices import AllocatedDevice
from muster.proto.k8s.nodes import NodeSelector
from muster.proto.message import Message

EXTENDED = "extended resources"
"""Stands for the claim that is made at the bind, for extended resources that a DeviceClass backs."""


class ClaimAllocation(Message, kw_only=True, frozen=True, cache_hash=True):
    claim: str
    """`namespace/name` for a claim that pods may share, else its name in `spec.resourceClaims`, or `EXTENDED`."""
    devices: tuple[AllocatedDevice, ...] = ()
    node_selector: NodeSelector | None = None
    gpu_milli: int = 0

    @property
    def shared(self) -> bool:
        return "/" in self.claim
