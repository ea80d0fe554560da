"""Expansion of workloads that have no pods yet, as admission and their controllers would do it."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar, cast

import msgspec
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import Stages
from muster.proto.k8s.devices import ResourceClaim, ResourceClaimTemplate
from muster.proto.k8s.meta import Object
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod, PodResourceClaim
from muster.proto.k8s.storage import PersistentVolumeClaim
from muster.proto.labels import GPU_LIMIT
from muster.proto.units import InvalidFieldError
from muster.tools.manifests import ManifestError, Manifests
from muster.tools.manifests.conversion import convert, plain
from muster.tools.manifests.gpu_requests import note_gpu_limits
from muster.tools.manifests.objects import DaemonSet
from muster.tools.plan.api_server import ApiServer
from muster.tools.plan.daemon_pods import daemon_pods
from muster.tools.plan.left_out import left_out
from muster.workloads.admission import Context, admit, apply_policies
from muster.workloads.kinds import Job, Workload
from muster.workloads.kinds.apps import ReplicaSet, StatefulSet
from muster.workloads.kinds.expansion import child_of
from muster.workloads.kinds.suspend import waits_for_quota

MAX_OBJECTS = 500_000

T = TypeVar("T", bound=Object)


class Expansion:
    """The pods and workloads in the manifests, and those that would be made for them."""

    def __init__(
        self,
        manifests: Manifests,
        server: ApiServer,
        context: Context,
        max_objects: int = MAX_OBJECTS,
        with_policies: Context | None = None,
    ) -> None:
        """`with_policies` is `context` plus the policies, which apply only to the objects in the files."""
        self.pods: list[Pod] = []
        self.refused: list[tuple[Pod, str]] = []
        """The pods that would never exist, each with the reason."""
        self.sequences: list[Stages] = []
        """Those of `pods` that are made in turn."""
        self.workloads: list[Workload] = []
        self.volume_claims = {each.metadata.key: each for each in manifests.of(PersistentVolumeClaim)}
        self.warnings: list[str] = []
        self._manifests, self._server, self._context, self._limit = manifests, server, context, max_objects
        self._refusals: dict[str, str] = {}  # By UID. What is below a refused object shares its reason.
        self._unreadable: set[str] = set()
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
                ready = self._admitted(self._apply_policies(obj, with_policies)) if is_new else self._completed(obj)
                self._add(ready, is_new=is_new)
        every_pod = [*self.pods, *(pod for pod, _ in self.refused)]
        self.warnings += left_out(manifests, self.workloads, every_pod, self._unreadable)
        self.workloads = [each for each in self.workloads if each.metadata.uid not in self._refusals]
        self.claims = [*manifests.of(ResourceClaim), *(claim for pod in self.pods for claim in self._claims_for(pod))]

    def _claims_for(self, pod: Pod) -> Iterable[ResourceClaim]:
        """Those that Kubernetes would make from the pod's templates."""
        made = {status.name for status in pod.status.resource_claim_statuses}
        for each in (each for each in pod.spec.resource_claims if each.name not in made):
            key = f"{pod.metadata.namespace}/{each.resource_claim_template_name}"
            if template := self._manifests.get(ResourceClaimTemplate, key):
                name = f"{pod.metadata.name}-{each.name}"
                pod.status.resource_claim_statuses.append(PodResourceClaim(name=each.name, resource_claim_name=name))
                yield child_of(pod, ResourceClaim, name, spec=template.spec.spec)

    def _below_replaced(self) -> set[str]:
        uids = []
        for workload in self._manifests.workloads():
            if workload.metadata.uid in self._manifests.replaced:
                uids.append(workload.metadata.uid)
                self.warnings.append(f"{_title(workload)} is given twice, so it is planned as if submitted anew")
        dropped = set()
        for uid in uids:
            below = [child.metadata.uid for child in self._children.pop(uid, ())]
            dropped.update(below)
            uids += below
        return dropped

    def _add(self, obj: Object, *, is_new: bool) -> None:
        if isinstance(obj, Pod) and (refusal := self._refusals.get(obj.metadata.uid)):
            self.refused.append((obj, refusal))
        elif isinstance(obj, Pod):
            self.pods.append(obj)
            for claim in _ephemeral_claims(obj):
                self._add(claim, is_new=True)
        elif isinstance(obj, PersistentVolumeClaim):
            self.volume_claims.setdefault(obj.metadata.key, obj)
        elif isinstance(obj, Workload):
            self.workloads.append(obj)
            before = len(self.pods)
            try:
                self._add_children(obj, self._expand(obj, is_new=is_new))
            except InvalidFieldError as error:
                self._unreadable.add(obj.metadata.uid)
                self.warnings.append(f"{_title(obj)}: {error}; its pods are left out")
            if made := self.pods[before:]:
                self.sequences += obj.start_order(self._live_pods(obj), made)

    def _live_pods(self, workload: Workload) -> list[Pod]:
        pods = (child for child in self._children.get(workload.metadata.uid, ()) if isinstance(child, Pod))
        return [pod for pod in pods if not pod.finished and not pod.metadata.deletion_timestamp]

    def _expand(self, workload: Workload, *, is_new: bool) -> Iterable[Object]:
        stopped = workload.suspended and not waits_for_quota(workload)
        if stopped or workload.outcome or workload.metadata.deletion_timestamp:
            return ()
        children = self._children.get(workload.metadata.uid, [])
        ended = [child for child in children if isinstance(child, Pod) and child.finished]
        if isinstance(workload, Job) and len(ended) == len(children):
            return workload.next_pods(ended)
        if isinstance(workload, DaemonSet):
            return daemon_pods(workload, self._manifests.of(Node), self._live_pods(workload))
        if children and type(workload) in (ReplicaSet, StatefulSet):
            assert isinstance(workload, ReplicaSet)
            taken = {pod.metadata.name for pod in self._live_pods(workload)}
            missing = (obj for obj in workload.expand(self._manifests.get) if obj.metadata.name not in taken)
            lacks = max(workload.spec.replicas - len(taken), 0)
            return missing if isinstance(workload, StatefulSet) else islice(missing, lacks)
        return () if children or (workload.IS_RECURRING and not is_new) else workload.expand(self._manifests.get)

    def _add_children(self, workload: Workload, made: Iterable[Object]) -> None:
        admitted: dict[int, tuple[Pod, Pod]] = {}  # The pods of one template share their containers.
        for obj in made:
            if len(self.pods) + len(self.refused) + len(self.workloads) >= self._limit:
                raise ManifestError(f"{_title(workload)}: with its pods there are more than the limit of {self._limit}")
            if refusal := self._refusals.get(workload.metadata.uid):
                self._refusals[obj.metadata.uid] = refusal
            if not isinstance(obj, Pod):
                self._add(self._admitted(obj) if isinstance(obj, Workload) else obj, is_new=True)
                continue
            if id(obj.spec.containers) not in admitted:
                admitted[id(obj.spec.containers)] = obj, self._admitted(obj)
            _, first = admitted[id(obj.spec.containers)]
            annotations = obj.metadata.annotations | first.metadata.annotations
            if refusal := self._refusals.get(first.metadata.uid):
                self._refusals[obj.metadata.uid] = refusal
            spec = replace(first.spec, volumes=obj.spec.volumes) if obj.spec.volumes else first.spec
            self._add(replace(obj, metadata=replace(obj.metadata, annotations=annotations), spec=spec), is_new=True)

    def _apply_policies(self, obj: T, context: Context | None) -> T:
        if (
            not context
            or isinstance(obj, DaemonSet)
            or not context.policy_set.policies
            or not (written := self._manifests.written.get(obj.metadata.uid))
        ):
            return obj
        manifest = plain(written) | {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name}
        manifest["metadata"] = msgspec.to_builtins(obj.metadata)
        try:
            apply_policies(manifest, context)
        except InvalidFieldError as error:
            self._refuse(obj, str(error))
            return obj
        note_gpu_limits(manifest)
        return convert(manifest, type(obj))[0]

    def _admitted(self, obj: T) -> T:
        obj = self._completed(obj)
        if isinstance(obj, Pod) and obj.spec.node_name:
            return obj
        manifest = {"apiVersion": obj.KIND.api_version, "kind": obj.KIND.name, **msgspec.to_builtins(obj)}
        try:
            admit(manifest, self._context)
        except InvalidFieldError as error:
            self._refuse(obj, str(error))
        admitted = msgspec.convert(manifest, type(obj))
        if limit := obj.metadata.annotations.get(GPU_LIMIT):  # Admission saw no environment to find it in.
            admitted.metadata.annotations[GPU_LIMIT] = limit
        return admitted

    def _completed(self, obj: T) -> T:
        """Every pod that has been through an API server has a priority, and is complete."""
        if not isinstance(obj, Pod) or (obj.metadata.creation_timestamp and obj.spec.priority is not None):
            return obj
        pod, refusal = self._server.complete(obj)
        if refusal:
            self._refuse(pod, refusal)
        return cast("T", pod)

    def _refuse(self, obj: Object, why: str) -> None:
        """Warn of a refusal. An object that the input shows running stays in the plan."""
        exists = obj.metadata.uid in self._children or (
            isinstance(obj, Pod) and obj.spec.node_name and self._manifests.get(Pod, obj.metadata.key)
        )
        if obj.metadata.uid not in self._refusals:
            self.warnings.append(refusal := f"{_title(obj)} would be refused: {why}")
            self._refusals |= {} if exists else {obj.metadata.uid: refusal}


def _ephemeral_claims(pod: Pod) -> Iterable[PersistentVolumeClaim]:
    for volume in pod.spec.volumes:
        if template := volume.ephemeral and volume.ephemeral.volume_claim_template:
            name, meta = f"{pod.metadata.name}-{volume.name}", template.metadata
            yield child_of(pod, PersistentVolumeClaim, name, meta.labels, meta.annotations, spec=template.spec)


def _title(obj: Object) -> str:
    return f"{obj.KIND.name} {obj.metadata.key}"
