"""Deployments, ReplicaSets, StatefulSets and Kubeflow's Notebooks. Each of their pods is a gang by itself."""

from collections.abc import Iterable

from msgspec import field

from muster.pipeline.gangs.adapter import ObjectLookup, Role, Stages
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import ClaimSource, Pod, PodTemplate, Volume
from muster.proto.k8s.storage import ClaimTemplate, PersistentVolumeClaim
from muster.proto.manifests import ManifestMap
from muster.workloads.kinds.expansion import checked_count, child_of, pod_of, with_metadata
from muster.workloads.kinds.suspend import Scalable, SuspendedByAnnotation

POD_INDEX = "apps.kubernetes.io/pod-index"
NOTEBOOK_STOPPED = "kubeflow-resource-stopped"


class ReplicasSpec(Fields, kw_only=True):
    replicas: int = 1
    template: PodTemplate = field(default_factory=PodTemplate)


class ReplicaSet(Scalable, kw_only=True):
    KIND = Kind("apps/v1", "ReplicaSet", "replicasets", namespaced=True)
    TEMPLATE_PATHS = ("spec.template",)
    spec: ReplicasSpec = field(default_factory=ReplicasSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        for index in range(checked_count(self.spec.replicas, "spec.replicas")):
            yield pod_of(self, f"{self.metadata.name}-{index}", self.spec.template)


class Deployment(ReplicaSet, kw_only=True):
    KIND = Kind("apps/v1", "Deployment", "deployments", namespaced=True)
    TYPE = "inference"
    PRIORITY_CLASS = "inference"
    REVISION_KIND = "ReplicaSet"
    OWNS_PODS_INDIRECTLY = True

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        template = with_metadata(self.spec.template, {"pod-template-hash": "planned"})
        spec = ReplicasSpec(replicas=checked_count(self.spec.replicas, "spec.replicas"), template=template)
        yield child_of(self, ReplicaSet, self.metadata.name, spec=spec)


class Ordinals(Fields, kw_only=True):
    start: int = 0


class StatefulSetSpec(ReplicasSpec, kw_only=True):
    pod_management_policy: str = "OrderedReady"
    ordinals: Ordinals = field(default_factory=Ordinals)
    volume_claim_templates: list[ClaimTemplate] = []


class StatefulSet(ReplicaSet, kw_only=True):
    KIND = Kind("apps/v1", "StatefulSet", "statefulsets", namespaced=True)
    INDEX_LABELS = (POD_INDEX,)
    spec: StatefulSetSpec = field(default_factory=StatefulSetSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        """Each pod after its claims, which replace the template's volumes of the same names."""
        spec, first = self.spec, self.spec.ordinals.start
        claimed = {each.metadata.name: each for each in spec.volume_claim_templates}
        others = [volume for volume in spec.template.spec.volumes if volume.name not in claimed]
        for index in range(first, first + checked_count(spec.replicas, "spec.replicas")):
            name, volumes = f"{self.metadata.name}-{index}", []
            for volume, each in claimed.items():
                claim, meta = f"{volume}-{name}", each.metadata
                volumes.append(Volume(name=volume, persistent_volume_claim=ClaimSource(claim_name=claim)))
                yield child_of(self, PersistentVolumeClaim, claim, meta.labels, meta.annotations, spec=each.spec)
            labels = {"statefulset.kubernetes.io/pod-name": name, POD_INDEX: str(index)}
            pod = pod_of(self, name, spec.template, labels)
            pod.spec.volumes = volumes + others
            yield pod

    def start_order(self, existing: list[Pod], made: list[Pod]) -> list[Stages]:
        return [] if self.spec.pod_management_policy == "Parallel" else [[existing, *([pod] for pod in made)]]


class Notebook(SuspendedByAnnotation, kw_only=True):
    KIND = Kind("kubeflow.org/v1", "Notebook", "notebooks", namespaced=True)
    TYPE = "workspace"
    PRIORITY_CLASS = "build"
    OWNS_PODS_INDIRECTLY = True
    STAYS_STOPPED_AT_LIMIT = False  # Kubeflow's Start button removes the annotation, and applying a file does not.
    TEMPLATE_PATHS = ("spec.template",)
    SUSPEND_ANNOTATION = NOTEBOOK_STOPPED
    ANNOTATIONS = (NOTEBOOK_STOPPED,)
    spec: ReplicasSpec = field(default_factory=ReplicasSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        meta = self.metadata
        copied = {key: text for key, text in meta.annotations.items() if "kubectl" not in key and "notebook" not in key}
        template = with_metadata(self.spec.template, meta.labels | {"notebook-name": meta.name}, copied)
        yield child_of(self, StatefulSet, meta.name, spec=StatefulSetSpec(template=template))

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        return None
