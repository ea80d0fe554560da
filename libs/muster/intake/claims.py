"""What a pod's ResourceClaims add to its shape."""

from collections import Counter

from muster.accounting.devices import Inventory, claim_names
from muster.proto.k8s.devices import ResourceClaim
from muster.proto.k8s.pods import Pod
from muster.proto.units import InvalidFieldError


class Claims:
    def __init__(self) -> None:
        self.inventory = Inventory()
        self.claims: dict[str, ResourceClaim] = {}

    def needs(self, pod: Pod) -> Counter[str]:
        """Raises `InvalidFieldError` if a pod that waits cannot be given its claims."""
        needs: Counter[str] = Counter()
        for name in claim_names(pod):
            claim = self.claims.get(f"{pod.metadata.namespace}/{name}")
            users = claim.status.reserved_for if claim else []
            if pod.spec.node_name and claim and claim.status.allocation:
                if not users or users[0].uid == pod.metadata.uid:  # Of pods that share a claim, the first pays.
                    needs += self.inventory.taken(claim, pod.spec.node_name)
            elif claim:
                needs += self._asked(claim, [user.name for user in users if user.uid != pod.metadata.uid])
            elif name:
                raise InvalidFieldError(f"spec.resourceClaims: there is no ResourceClaim {name!r}")
            else:
                templates = ", ".join(filter(None, (c.resource_claim_template_name for c in pod.spec.resource_claims)))
                raise InvalidFieldError(
                    f"spec.resourceClaims: no claim has been made from the template {templates} yet"
                )
        return needs

    def _asked(self, claim: ResourceClaim, others: list[str]) -> Counter[str]:
        try:
            if others:
                raise InvalidFieldError(f"pod {others[0]} has it, and a claim that pods share is not supported")
            if claim.metadata.deletion_timestamp:
                raise InvalidFieldError("it is being deleted")
            return self.inventory.asked(claim)
        except InvalidFieldError as error:
            raise InvalidFieldError(f"ResourceClaim {claim.metadata.name}: {error}") from None
