"""NVIDIA's NIM Operator. Its gangs are those of the Deployment or LeaderWorkerSet that it makes for a service."""

from collections.abc import Iterable

from msgspec import field
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import ObjectLookup, Role, Workload
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import Affinity, Container, PodAffinity, PodSpec, PodTemplate, Resources
from muster.proto.labels import GPU
from muster.proto.manifests import ManifestMap, Patch
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.apps import Deployment, ReplicasSpec
from muster.workloads.kinds.expansion import Placement, child_of, with_metadata
from muster.workloads.kinds.leader_worker import LeaderWorkerSet, LeaderWorkerSpec, Templates
from muster.workloads.kinds.suspend import Scalable

_API = "apps.nvidia.com/v1alpha1"


class Autoscaler(Fields, kw_only=True):
    min_replicas: int = 1


class Scale(Fields, kw_only=True):
    enabled: bool = False
    hpa: Autoscaler = field(default_factory=Autoscaler)


class Parallelism(Fields, kw_only=True):
    pipeline: int = 1
    """The nodes of a replica."""
    tensor: int = 0
    """The GPUs on each."""


class MultiNode(Fields, kw_only=True):
    parallelism: Parallelism = field(default_factory=Parallelism)


class NimSpec(Placement, kw_only=True):
    replicas: int = 1
    scale: Scale = field(default_factory=Scale)
    multi_node: MultiNode | None = None
    resources: Resources = field(default_factory=Resources)
    dra_resources: list[Fields] = []
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    pod_affinity: PodAffinity | None = None


class NIMService(Scalable, kw_only=True):
    KIND = Kind(_API, "NIMService", "nimservices", namespaced=True)
    TYPE = "inference"
    OWNS_PODS_INDIRECTLY = True
    PRIORITY_CLASS = "inference"
    READMIT_ON_CHANGE = ("spec.scale", "spec.multiNode")
    spec: NimSpec = field(default_factory=NimSpec)

    @property
    def scheduler_name(self) -> str:
        return self.spec.scheduler_name

    @property
    def suspended(self) -> bool:
        return not self.spec.scale.enabled and super().suspended

    def suspend_patch(self, now: str) -> Patch | None:
        """With autoscaling, the operator does not read `replicas`."""
        return None if self.spec.scale.enabled else super().suspend_patch(now)

    def resume_patch(self) -> Patch | None:
        return None if self.spec.scale.enabled else super().resume_patch()

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        name, spec, template = self.metadata.name, self.spec, self._template()
        replicas = spec.scale.hpa.min_replicas if spec.scale.enabled else spec.replicas
        if not spec.multi_node:
            return [child_of(self, Deployment, name, spec=ReplicasSpec(replicas=replicas, template=template))]
        templates = Templates(size=spec.multi_node.parallelism.pipeline, worker_template=template)
        replicated = LeaderWorkerSpec(replicas=replicas, leader_worker_template=templates)
        return [child_of(self, LeaderWorkerSet, f"{name}-lws", spec=replicated)]

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        return [_role(manifest["spec"])]

    def _template(self) -> PodTemplate:
        spec, resources = self.spec, self.spec.resources
        if spec.dra_resources:
            raise InvalidFieldError("spec.draResources: only the operator knows the claims that it makes of them")
        if GPU not in resources.limits | resources.requests:
            if not spec.multi_node or not spec.multi_node.parallelism.tensor:
                raise InvalidFieldError(f"spec.resources has no {GPU}, so the operator goes by the model's profile")
            resources = replace(resources, limits=resources.limits | {GPU: spec.multi_node.parallelism.tensor})
        pod = PodSpec(
            containers=[Container(name=f"{self.metadata.name}-ctr", resources=resources)],
            scheduler_name=spec.scheduler_name or PodSpec().scheduler_name,
            node_selector=spec.node_selector,
            tolerations=spec.tolerations,
            affinity=spec.affinity or (Affinity(pod_affinity=spec.pod_affinity) if spec.pod_affinity else None),
        )
        return with_metadata(PodTemplate(spec=pod), spec.labels | {"app": self.metadata.name}, spec.annotations)


class PipelineService(Fields, kw_only=True):
    name: str = ""
    enabled: bool = False
    spec: NimSpec = field(default_factory=NimSpec)


class PipelineSpec(Fields, kw_only=True):
    services: list[PipelineService] = []


class NIMPipeline(Workload, kw_only=True):
    KIND = Kind(_API, "NIMPipeline", "nimpipelines", namespaced=True)
    TYPE = "inference"
    OWNS_PODS_INDIRECTLY = True
    PRIORITY_CLASS = "inference"
    READMIT_ON_CHANGE = ("spec.services",)
    spec: PipelineSpec = field(default_factory=PipelineSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        return [child_of(self, NIMService, each.name, spec=each.spec) for each in self.spec.services if each.enabled]

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        return [_role(each["spec"]) for each in manifest["spec"].list_of_maps("services") if each.data.get("enabled")]


def _role(spec: ManifestMap) -> Role:
    scale, multi_node, replicas = spec["scale"], spec["multiNode"], spec.integer("replicas")
    if scale.data.get("enabled"):
        replicas = max(scale["hpa"].integer("minReplicas"), scale["hpa"].integer("maxReplicas", 0))
    return Role(spec.path, replicas * max(multi_node["parallelism"].integer("pipeline"), multi_node.integer("size"), 1))
