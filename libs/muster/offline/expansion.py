"""Plays admission and the controllers, for workloads that have no pods yet."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from muster.admitting import Context, admit, apply_policies
from muster.kinds import Job, Workload
from muster.kinds.making import made_by
from muster.manifests import ManifestError, Manifests
from muster.manifests.fields import convert, plain
from muster.manifests.gpu_limits import note_gpu_limits
from muster.proto.k8s.devices import ResourceClaim, ResourceClaimTemplate
from muster.proto.k8s.meta import Object
from muster.proto.k8s.pods import Pod, PodResourceClaim
from muster.proto.labels import GPU_LIMIT
from muster.proto.units import InvalidFieldError

MAX_OBJECTS = 500_000

T = TypeVar("T", bound=Object)


class Expansion:
    """The pods and workloads in the manifests, and those that would be made for them."""

    def __init__(
        self, manifests: Manifests, context: Context, most: int = MAX_OBJECTS, governed: Context | None = None
    ) -> None:
        """`governed` is `context` with the policies, which only the objects in the files are judged by."""
        self.pods: list[Pod] = []
        self.workloads: list[Workload] = []
        self.warnings: list[str] = []
        self._manifests, self._context, self._most = manifests, context, most
        given: list[Object] = [*manifests.workloads(), *manifests.of(Pod)]
        self._children: dict[str, list[Object]] = defaultdict(list)
        for obj in given:
            if owner := obj.metadata.controller:
                self._children[owner.uid].append(obj)
        dropped = self._below_replaced()
        for obj in given:
            if obj.metadata.uid not in dropped:
                is_new = not obj.metadata.creation_timestamp or (
                    obj.metadata.uid in manifests.replaced and isinstance(obj, Workload)
                )
                self._add(self._admitted(self._governed(obj, governed)) if is_new else obj, is_new=is_new)
        self.claims = [*manifests.of(ResourceClaim), *(claim for pod in self.pods for claim in self._claims_for(pod))]

    def _claims_for(self, pod: Pod) -> Iterable[ResourceClaim]:
        """Those that Kubernetes would make from the pod's templates."""
        made = {status.name for status in pod.status.resource_claim_statuses}
        for each in (each for each in pod.spec.resource_claims if each.name not in made):
            key = f"{pod.metadata.namespace}/{each.resource_claim_template_name}"
            if template := self._manifests.get(ResourceClaimTemplate, key):
                name = f"{pod.metadata.name}-{each.name}"
                pod.status.resource_claim_statuses.append(PodResourceClaim(name=each.name, resource_claim_name=name))
                yield made_by(pod, ResourceClaim, name, spec=template.spec.spec)

    def _below_replaced(self) -> set[str]:
        uids = []
        for workload in self._manifests.workloads():
            if workload.metadata.uid in self._manifests.replaced:
                uids.append(workload.metadata.uid)
                self.warnings.append(f"{_who(workload)} is given twice, so it is planned as if submitted anew")
        dropped = set()
        for uid in uids:
            below = [child.metadata.uid for child in self._children.pop(uid, ())]
            dropped.update(below)
            uids += below
        return dropped

    def _add(self, obj: Object, *, is_new: bool) -> None:
        if isinstance(obj, Pod):
            self.pods.append(obj)
        elif isinstance(obj, Workload):
            self.workloads.append(obj)
            try:
                self._add_made(obj, self._made(obj, is_new=is_new))
            except InvalidFieldError as error:
                self.warnings.append(f"{_who(obj)}: {error}; its pods are left out")

    def _made(self, workload: Workload, *, is_new: bool) -> Iterable[Object]:
        if workload.stopped or workload.outcome or workload.metadata.deletion_timestamp:
            return ()
        children = self._children.get(workload.metadata.uid, [])
        ended = [child for child in children if isinstance(child, Pod) and child.finished]
        if isinstance(workload, Job) and len(ended) == len(children):
            return workload.next_pods(ended)
        return () if children or (workload.RECURS and not is_new) else workload.expand(self._manifests.get)

    def _add_made(self, workload: Workload, made: Iterable[Object]) -> None:
        admitted: dict[int, tuple[Pod, Pod]] = {}  # The pods of one template share their containers.
        for obj in made:
            if len(self.pods) + len(self.workloads) >= self._most:
                raise ManifestError(f"{_who(workload)}: with its pods there are more than the limit of {self._most}")
            if not isinstance(obj, Pod):
                self._add(self._admitted(obj), is_new=True)
                continue
            if id(obj.spec.containers) not in admitted:
                admitted[id(obj.spec.containers)] = obj, self._admitted(obj)
            _, first = admitted[id(obj.spec.containers)]
            annotations = obj.metadata.annotations | first.metadata.annotations
            self.pods.append(replace(obj, metadata=replace(obj.metadata, annotations=annotations), spec=first.spec))

    def _governed(self, obj: T, context: Context | None) -> T:
        if (
            not context
            or not context.rulebook.policies
            or not (written := self._manifests.written.get(obj.metadata.uid))
        ):
            return obj
        manifest = plain(written) | {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name}
        manifest["metadata"] = msgspec.to_builtins(obj.metadata)
        try:
            apply_policies(manifest, context)
        except InvalidFieldError as error:
            self.warnings.append(f"{_who(obj)} would be refused: {error}")
            return obj
        note_gpu_limits(manifest)
        return convert(manifest, type(obj))[0]

    def _admitted(self, obj: T) -> T:
        """What admission would refuse is planned all the same, so that its pods show a reason."""
        if isinstance(obj, Pod) and obj.spec.node_name:
            return obj
        manifest = {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name, **msgspec.to_builtins(obj)}
        try:
            admit(manifest, self._context)
        except InvalidFieldError as error:
            self.warnings.append(f"{_who(obj)} would be refused: {error}")
        admitted = msgspec.convert(manifest, type(obj))
        if limit := obj.metadata.annotations.get(GPU_LIMIT):  # Admission saw no environment to find it in.
            admitted.metadata.annotations[GPU_LIMIT] = limit
        return admitted


def _who(obj: Object) -> str:
    return f"{obj.KIND.name} {obj.metadata.key}"
