"""KubeRay. A cluster is a gang. A RayJob's submitter comes once that is ready, so it is its own Job's gang."""

from collections.abc import Iterable

from msgspec import field

from muster.pipeline.gangs.adapter import GangInput, ObjectLookup, Outcome, Role, SchedulingFields, Stages, Workload
from muster.pipeline.gangs.members import Member, by_role, leaf
from muster.proto.gangs import Group
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import Container, Pod, PodSpec, PodTemplate, Resources
from muster.proto.manifests import ManifestMap, Patch
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import checked_count, child_of, pod_of, stages_by
from muster.workloads.kinds.jobs import Job, JobSpec
from muster.workloads.kinds.suspend import Suspendable

NODE_TYPE, GROUP, REPLICA = (f"ray.io/{name}" for name in ("node-type", "group", "worker-group-replica-name"))
_HEAD = "headgroup"


class HeadGroup(Fields, kw_only=True):
    template: PodTemplate = field(default_factory=PodTemplate)


class WorkerGroup(HeadGroup, kw_only=True):
    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = 2**31 - 1
    num_of_hosts: int = 1
    suspend: bool = False

    def size(self) -> int:
        """The replicas that KubeRay makes."""
        where = f"spec.workerGroupSpecs[{self.group_name}]"
        if checked_count(self.min_replicas, f"{where}.minReplicas") > self.max_replicas:
            raise InvalidFieldError(f"{where}.minReplicas: {self.min_replicas} is more than maxReplicas")
        replicas = 0 if self.suspend else max(self.min_replicas, min(self.replicas, self.max_replicas))
        hosts = checked_count(self.num_of_hosts, f"{where}.numOfHosts")
        checked_count(replicas * hosts, f"{where}: replicas x numOfHosts")
        return replicas


class ClusterSpec(Fields, kw_only=True):
    suspend: bool = False
    enable_in_tree_autoscaling: bool = False
    head_group_spec: HeadGroup | None = None
    worker_group_specs: list[WorkerGroup] = []


def _cluster_paths(cluster: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The `TEMPLATE_PATHS` and `READMIT_ON_CHANGE` of a cluster's spec at this path."""
    templates = f"{cluster}.headGroupSpec.template", f"{cluster}.workerGroupSpecs.*.template"
    return templates, (f"{cluster}.autoscalerOptions", f"{cluster}.enableInTreeAutoscaling")


class _Ray(Workload, kw_only=True):
    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        cluster = manifest.below(cls.TEMPLATE_PATHS[0].partition(".headGroupSpec")[0])
        # KubeRay fills in a maximum of 2**31 - 1 even without autoscaling.
        bound = "maxReplicas" if cluster.data.get("enableInTreeAutoscaling") else "minReplicas"
        roles = [Role(cluster.at("headGroupSpec"), 1, "head")]
        for group in cluster.list_of_maps("workerGroupSpecs"):
            replicas = max(group.integer("replicas"), group.integer("minReplicas", 0), group.integer(bound, 0))
            roles.append(Role(group.path, replicas * (group.integer("numOfHosts") or 1)))
        return roles


class RayCluster(_Ray, Suspendable, kw_only=True):
    KIND = Kind("ray.io/v1", "RayCluster", "rayclusters", namespaced=True)
    TEMPLATE_PATHS, READMIT_ON_CHANGE = _cluster_paths("spec")
    USES_DISTRIBUTED_POLICIES = True
    ROLE_LABELS = (NODE_TYPE,)
    TAGS = (GROUP, REPLICA)
    # Workers come and go, and a scale-up that does not fit must not end it.
    scheduling = SchedulingFields(runs_below_minimum=True)
    survives_eviction = False  # The head holds the cluster's state.
    spec: ClusterSpec = field(default_factory=ClusterSpec)

    @property
    def has_multi_pod_gang(self) -> bool:
        return bool(self.spec.worker_group_specs)

    def gang_part(self, member: Member) -> str | None:
        return "" if member.tag(NODE_TYPE) in ("head", "worker") else None

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        self._head()
        roles = by_role(gang.members, lambda m: _HEAD if m.tag(NODE_TYPE) == "head" else m.tag(GROUP) or "workers")
        groups = [Group(), leaf(_HEAD, 1, roles.pop(_HEAD, ()))]
        for workers in self.spec.worker_group_specs:
            groups += self._workers(workers, roles.pop(workers.group_name, []))
        return *groups, *(leaf(name, 0, members) for name, members in sorted(roles.items()))

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        name = self.metadata.name
        yield pod_of(self, f"{name}-head", self._head().template, {NODE_TYPE: "head", GROUP: _HEAD})
        for workers in self.spec.worker_group_specs:
            group, hosts = workers.group_name, workers.num_of_hosts
            for index in range(workers.size() * hosts):
                labels = {NODE_TYPE: "worker", GROUP: group} | ({REPLICA: f"{index // hosts}"} if hosts > 1 else {})
                yield pod_of(self, f"{name}-{group}-worker-{index}", workers.template, labels)

    def _head(self) -> HeadGroup:
        if not self.spec.head_group_spec:
            raise InvalidFieldError("spec.headGroupSpec is missing")
        return self.spec.head_group_spec

    def _workers(self, workers: WorkerGroup, members: list[Member]) -> list[Group]:
        """The API server writes an omitted minReplicas as 0, which only an autoscaled cluster means."""
        name, size, hosts = workers.group_name, workers.size(), workers.num_of_hosts
        needed = min(size, workers.min_replicas or (0 if self.spec.enable_in_tree_autoscaling else size))
        replicas = by_role(members, lambda member: member.tag(REPLICA))
        if hosts < 2 or "" in replicas or len(replicas) < max(needed, 1):
            return [leaf(name, needed * hosts, members)]
        whole = (leaf(f"{name}/{replica}", hosts, pods, parent=name) for replica, pods in sorted(replicas.items()))
        return [Group(name=name, min_groups=needed), *whole]


class RayJobSpec(Fields, kw_only=True):
    suspend: bool = False
    shutdown_after_job_finishes: bool = False
    active_deadline_seconds: int | None = None
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: PodTemplate | None = None
    ray_cluster_spec: ClusterSpec | None = None


class RayJobStatus(Fields, kw_only=True):
    job_deployment_status: str = ""


class RayJob(_Ray, Suspendable, kw_only=True):
    KIND = Kind("ray.io/v1", "RayJob", "rayjobs", namespaced=True)
    TEMPLATE_PATHS, READMIT_ON_CHANGE = _cluster_paths("spec.rayClusterSpec")
    TEMPLATE_PATHS += ("spec.submitterPodTemplate",)
    USES_DISTRIBUTED_POLICIES = True
    spec: RayJobSpec = field(default_factory=RayJobSpec)
    status: RayJobStatus = field(default_factory=RayJobStatus)

    @property
    def outcome(self) -> Outcome:
        state = self.status.job_deployment_status
        return "Completed" if state == "Complete" else "Failed" if state in ("Failed", "ValidationFailed") else ""

    @property
    def has_multi_pod_gang(self) -> bool:
        return bool(self.spec.ray_cluster_spec and self.spec.ray_cluster_spec.worker_group_specs)

    @property
    def scheduling(self) -> SchedulingFields:
        ends = self.spec.shutdown_after_job_finishes  # Otherwise the cluster outlasts the deadline.
        return SchedulingFields(deadline_seconds=self.spec.active_deadline_seconds if ends else None)

    def suspend_patch(self, now: str) -> Patch | None:
        """KubeRay suspends only a job whose cluster it may delete."""
        return {"spec": {"suspend": True, "shutdownAfterJobFinishes": True}} if self.spec.ray_cluster_spec else None

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        name, spec = self.metadata.name, self.spec
        if spec.ray_cluster_spec:
            yield child_of(self, RayCluster, name, spec=spec.ray_cluster_spec)
        if spec.submission_mode == "K8sJobMode":
            submitter = Container(resources=Resources(requests={"cpu": "500m", "memory": "200Mi"}))
            template = spec.submitter_pod_template or PodTemplate(spec=PodSpec(containers=[submitter]))
            yield child_of(self, Job, f"{name}-submitter", spec=JobSpec(template=template))

    def start_order(self, existing: list[Pod], made: list[Pod]) -> list[Stages]:
        return [stages_by(made, lambda pod: NODE_TYPE not in pod.metadata.labels)]


class RayServiceSpec(Fields, kw_only=True):
    ray_cluster_config: ClusterSpec = field(default_factory=ClusterSpec)


class RayService(_Ray, kw_only=True):
    KIND = Kind("ray.io/v1", "RayService", "rayservices", namespaced=True)
    TYPE = "inference"
    OWNS_PODS_INDIRECTLY = True
    REVISION_KIND = "RayCluster"
    TEMPLATE_PATHS, READMIT_ON_CHANGE = _cluster_paths("spec.rayClusterConfig")
    spec: RayServiceSpec = field(default_factory=RayServiceSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        yield child_of(self, RayCluster, self.metadata.name, spec=self.spec.ray_cluster_config)
