"""NVIDIA Dynamo. Its gangs are those of the PodCliqueSet, Deployments or LeaderWorkerSets that it makes."""

from collections.abc import Iterable

from msgspec import field
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import ObjectLookup, Role, Workload
from muster.proto.k8s.meta import Fields, Kind, Object, Quantity
from muster.proto.k8s.pods import Container, PodSpec, PodTemplate, Resources
from muster.proto.labels import GPU
from muster.proto.manifests import ManifestMap
from muster.workloads.kinds import grove
from muster.workloads.kinds.apps import Deployment, ReplicasSpec
from muster.workloads.kinds.expansion import child_of
from muster.workloads.kinds.leader_worker import LeaderWorkerSet, LeaderWorkerSpec, Templates


class Amounts(Fields, kw_only=True):
    cpu: Quantity | None = None
    memory: Quantity | None = None
    gpu: Quantity | None = None
    gpu_type: str = GPU

    def named(self) -> dict[str, Quantity]:
        amounts = {"cpu": self.cpu, "memory": self.memory, self.gpu_type: self.gpu}
        return {name: amount for name, amount in amounts.items() if amount}


class ComponentResources(Fields, kw_only=True):
    requests: Amounts = field(default_factory=Amounts)
    limits: Amounts = field(default_factory=Amounts)


class Multinode(Fields, kw_only=True):
    node_count: int = 1


class Component(Fields, kw_only=True):
    replicas: int = 1
    multinode: Multinode = field(default_factory=Multinode)
    resources: ComponentResources = field(default_factory=ComponentResources)
    extra_pod_spec: PodSpec = field(default_factory=PodSpec)

    @property
    def pod(self) -> PodSpec:
        resources = Resources(requests=self.resources.requests.named(), limits=self.resources.limits.named())
        main = Container(name="main", resources=resources)
        return replace(self.extra_pod_spec, containers=[main, *self.extra_pod_spec.containers])


class GraphSpec(Fields, kw_only=True):
    services: dict[str, Component] = {}


class _Dynamo(Workload, kw_only=True):
    TYPE = "inference"
    OWNS_PODS_INDIRECTLY = True
    READMIT_ON_CHANGE = ("spec.services", "spec.multinode", "spec.autoscaling")

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        services = list(manifest.find("spec.services.*")) or [manifest["spec"]]
        return [Role(s.path, grove.max_replicas(s) * (s["multinode"].integer("nodeCount") or 1)) for s in services]


class DynamoGraphDeployment(_Dynamo, kw_only=True):
    KIND = Kind("nvidia.com/v1alpha1", "DynamoGraphDeployment", "dynamographdeployments", namespaced=True)
    spec: GraphSpec = field(default_factory=GraphSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        services = {name.lower(): service for name, service in self.spec.services.items()}
        if self.metadata.annotations.get("nvidia.com/enable-grove") == "false":
            return [self._without_grove(name, service) for name, service in services.items()]
        template = grove.SetTemplate()
        for name, service in services.items():
            nodes = service.multinode.node_count
            spec = grove.CliqueSpec(replicas=nodes if nodes > 1 else service.replicas, pod_spec=service.pod)
            template.cliques.append(grove.CliqueTemplate(name=name, spec=spec))
            if nodes > 1:
                group = grove.ScalingGroup(name=name, clique_names=[name], replicas=service.replicas)
                template.pod_clique_scaling_groups.append(group)
        set_spec = grove.SetSpec(replicas=1, template=template)
        return [child_of(self, grove.PodCliqueSet, self.metadata.name, spec=set_spec)]

    def _without_grove(self, name: str, service: Component) -> Object:
        name, template = f"{self.metadata.name}-{name}", PodTemplate(spec=service.pod)
        if (nodes := service.multinode.node_count) < 2:
            return child_of(self, Deployment, name, spec=ReplicasSpec(replicas=service.replicas, template=template))
        templates = Templates(size=nodes, worker_template=template)
        spec = LeaderWorkerSpec(replicas=service.replicas, leader_worker_template=templates)
        return child_of(self, LeaderWorkerSet, name, spec=spec)


class DynamoComponentDeployment(_Dynamo, kw_only=True):
    KIND = Kind("nvidia.com/v1alpha1", "DynamoComponentDeployment", "dynamocomponentdeployments", namespaced=True)
