"""What a pod's volume claims ask of its node."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from muster.engine.facts import OpenClaim
from muster.engine.selectors import matches
from muster.intake.rules import selector_of
from muster.proto.k8s.meta import Requirement
from muster.proto.k8s.nodes import NodeSelector, NodeSelectorTerm
from muster.proto.k8s.pods import Pod
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from muster.proto.labels import SELECTED_NODE
from muster.proto.units import InvalidFieldError, parse_quantity

_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


@dataclass
class VolumeNeeds:
    affinities: list[NodeSelector] = field(default_factory=list)
    open_claims: list[OpenClaim] = field(default_factory=list)
    final: bool = True
    """False while a claim is unbound, when any change to storage may change the answer."""


class Storage:
    """Claims by `namespace/name`; volumes and classes by name."""

    def __init__(self) -> None:
        self.claims: dict[str, PersistentVolumeClaim] = {}
        self.volumes: dict[str, PersistentVolume] = {}
        self.classes: dict[str, StorageClass] = {}

    def needs(self, pod: Pod) -> VolumeNeeds:
        """Raises `InvalidFieldError` if a claim cannot be used yet."""
        needs = VolumeNeeds()
        for name in dict.fromkeys(claim_names(pod)):
            claim = self.claims.get(f"{pod.metadata.namespace}/{name}")
            if claim is None or claim.metadata.deletion_timestamp:
                raise InvalidFieldError(
                    f"PersistentVolumeClaim {name} {'is being deleted' if claim else 'does not exist'}"
                )
            if not claim.spec.volume_name:
                needs.final = False
                self._open(claim, needs)
            elif (volume := self.volumes.get(claim.spec.volume_name)) is None:
                raise InvalidFieldError(f"PersistentVolume {claim.spec.volume_name} of claim {name} does not exist")
            elif nodes := _reach(volume):
                needs.affinities.append(nodes)
        return needs

    def _open(self, claim: PersistentVolumeClaim, needs: VolumeNeeds) -> None:
        meta, class_name = claim.metadata, claim.spec.storage_class_name
        if class_name is None:
            defaults = (
                name for name, c in self.classes.items() if c.metadata.annotations.get(_DEFAULT_CLASS) == "true"
            )
            class_name = min(defaults, default="")
        storage_class = self.classes.get(class_name)
        if storage_class is None or storage_class.volume_binding_mode != "WaitForFirstConsumer":
            missing = f", and StorageClass {class_name} does not exist" if class_name and not storage_class else " yet"
            raise InvalidFieldError(f"PersistentVolumeClaim {meta.name} is not bound{missing}")
        if node := meta.annotations.get(SELECTED_NODE):
            term = NodeSelectorTerm(match_fields=(Requirement(key="metadata.name", operator="In", values=(node,)),))
            needs.affinities.append(NodeSelector(node_selector_terms=(term,)))
            return
        offers = sorted((_size(v), name) for name, v in self.volumes.items() if _suits(v, claim, class_name))
        if promised := next((name for _, name in offers if self.volumes[name].spec.claim_ref), None):
            needs.affinities += filter(None, [_reach(self.volumes[promised])])
            return
        needs.open_claims.append(
            OpenClaim(
                namespace=meta.namespace,
                name=meta.name,
                volumes=tuple((name, _reach(self.volumes[name])) for _, name in offers),
                provisionable=storage_class.provisioner != _NO_PROVISIONER,
                provisionable_on=_allowed_nodes(storage_class),
            )
        )


def claim_names(pod: Pod) -> Iterator[str]:
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            yield volume.persistent_volume_claim.claim_name
        elif volume.ephemeral is not None:
            yield f"{pod.metadata.name}-{volume.name}"


def _reach(volume: PersistentVolume) -> NodeSelector | None:
    return volume.spec.node_affinity.required if volume.spec.node_affinity else None


def _size(volume: PersistentVolume) -> int:
    try:
        return parse_quantity(volume.spec.capacity.get("storage", 0))
    except InvalidFieldError:
        return -1


def _suits(volume: PersistentVolume, claim: PersistentVolumeClaim, class_name: str) -> bool:
    offer, wish = volume.spec, claim.spec
    if offer.claim_ref:
        named = (offer.claim_ref.namespace, offer.claim_ref.name) == (claim.metadata.namespace, claim.metadata.name)
        return named and offer.claim_ref.uid in ("", claim.metadata.uid)
    return (
        offer.storage_class_name == class_name
        and not volume.metadata.deletion_timestamp
        and offer.volume_mode == wish.volume_mode
        and set(wish.access_modes) <= set(offer.access_modes)
        and _size(volume) >= parse_quantity(wish.resources.requests.get("storage", 0))
        and (wish.selector is None or matches(selector_of(wish.selector), volume.metadata.labels))
    )


def _allowed_nodes(storage_class: StorageClass) -> NodeSelector | None:
    terms = tuple(
        NodeSelectorTerm(
            match_expressions=tuple(
                Requirement(key=label.key, operator="In", values=label.values) for label in term.match_label_expressions
            )
        )
        for term in storage_class.allowed_topologies
    )
    return NodeSelector(node_selector_terms=terms) if terms else None
