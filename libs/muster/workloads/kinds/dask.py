"""Dask's operator. A cluster is one gang: its scheduler is the minimum, and the workers of every group are elastic.

The operator makes a Deployment for each worker, but the work is training. A DaskJob's runner is a gang by itself.
"""

from collections.abc import Iterable

from msgspec import field

from muster.pipeline.gangs.adapter import GangInput, ObjectLookup, Outcome, Role, Workload
from muster.pipeline.gangs.members import Member, by_role, gang_from_roles
from muster.proto.gangs import Group
from muster.proto.k8s.meta import Fields, Kind, Object, ObjectMeta
from muster.proto.k8s.pods import PodTemplate
from muster.proto.labels import STOPPED_REPLICAS
from muster.proto.manifests import ManifestMap, Patch, typed
from muster.workloads.kinds.apps import Deployment, ReplicasSpec
from muster.workloads.kinds.expansion import checked_count, child_of, pod_of, with_metadata
from muster.workloads.kinds.suspend import Scalable, SuspendedByAnnotation

CLUSTER_NAME, COMPONENT = "dask.org/cluster-name", "dask.org/component"
_API = "kubernetes.dask.org/v1"


class Workers(PodTemplate, kw_only=True):
    replicas: int = 1


class DaskKind(Workload, kw_only=True):
    PRIORITY_CLASS = "train"
    USES_DISTRIBUTED_POLICIES = True
    MASTER_NAMES, MAX_MASTERS = ("scheduler", "job"), 2  # A job's runner is at `spec.job`, and labelled `job-runner`.
    # The scheduler and the workers hold the computation in memory, and a runner is not replaced.
    survives_eviction = False

    @property
    def workers(self) -> int:
        raise NotImplementedError

    @property
    def worker_group(self) -> tuple[str, str]:
        """The names of the cluster and the group that its `workers` are in. A job's cluster has the job's name."""
        return self.metadata.name, f"{self.metadata.name}-default"

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        *masters, workers = cls.TEMPLATE_PATHS
        return [*(Role(path, 1, path) for path in masters), Role(workers, typed(manifest, cls).workers)]

    def _template(self, template: PodTemplate, cluster: str, component: str) -> PodTemplate:
        """The operator copies an object's labels and annotations to what it makes."""
        own, meta = self.metadata, template.metadata
        labels = own.labels | meta.labels | {CLUSTER_NAME: cluster, COMPONENT: component}
        return with_metadata(template, labels, own.annotations | meta.annotations)


class WorkerGroupSpec(Fields, kw_only=True):
    cluster: str = ""
    worker: Workers = field(default_factory=Workers)


class DaskWorkerGroup(DaskKind, Scalable, kw_only=True):
    KIND = Kind(_API, "DaskWorkerGroup", "daskworkergroups", namespaced=True)
    TEMPLATE_PATHS = ("spec.worker",)
    SCALE_PATH = "spec.worker.replicas"
    spec: WorkerGroupSpec = field(default_factory=WorkerGroupSpec)

    @property
    def workers(self) -> int:
        return self.spec.worker.replicas

    @property
    def worker_group(self) -> tuple[str, str]:
        return self.spec.cluster, self.metadata.name

    def resume_patch(self) -> Patch | None:
        """A group that was empty when its cluster was suspended stays empty."""
        return super().resume_patch() if STOPPED_REPLICAS in self.metadata.annotations else {}

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        """The operator gives a group that is written by hand to the cluster that it names."""
        cluster = find(DaskCluster, f"{self.metadata.namespace}/{self.spec.cluster}")
        spec = ReplicasSpec(template=self._template(self.spec.worker, self.spec.cluster, "worker"))
        for index in range(checked_count(self.spec.worker.replicas, "spec.worker.replicas")):
            yield child_of(cluster or self, Deployment, f"{self.metadata.name}-worker-{index}", spec=spec)


class _Suspended(DaskKind, SuspendedByAnnotation, kw_only=True):
    """Dask cannot suspend, so each worker group is scaled to zero. The scheduler and a job's runner stay."""

    def suspends_with_it(self, other: Workload) -> bool:
        """A job's cluster has the job's name."""
        return self.metadata.name == (other.spec.cluster if isinstance(other, DaskWorkerGroup) else other.metadata.name)

    def pod_survives_suspend(self, pod: ObjectMeta) -> bool:
        """The operator removes no worker without asking the scheduler."""
        return pod.labels.get(COMPONENT) != "worker"


class ClusterSpec(Fields, kw_only=True):
    scheduler: PodTemplate = field(default_factory=PodTemplate)
    worker: Workers = field(default_factory=Workers)


class DaskCluster(_Suspended, kw_only=True):
    KIND = Kind(_API, "DaskCluster", "daskclusters", namespaced=True)
    TEMPLATE_PATHS = ("spec.scheduler", "spec.worker")
    ROLE_LABELS = TRACK_BINDING_TAGS = (COMPONENT,)
    SUSPENDED_WITH = (DaskWorkerGroup,)
    SCALE_PATH = DaskWorkerGroup.SCALE_PATH
    spec: ClusterSpec = field(default_factory=ClusterSpec)

    @property
    def workers(self) -> int:
        return self.spec.worker.replicas

    def gang_part(self, member: Member) -> str | None:
        return "" if member.tag(COMPONENT) in ("scheduler", "worker") else None

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        roles = by_role(gang.members, lambda member: member.tag(COMPONENT))
        self.check_not_suspended(roles.get("worker", ()))
        return gang_from_roles({"scheduler": 1, "worker": 0}, roles)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        meta = self.metadata
        scheduler = ReplicasSpec(template=self._template(self.spec.scheduler, meta.name, "scheduler"))
        yield child_of(self, Deployment, f"{meta.name}-scheduler", spec=scheduler)
        workers = WorkerGroupSpec(cluster=meta.name, worker=self.spec.worker)
        yield child_of(self, DaskWorkerGroup, f"{meta.name}-default", meta.labels, meta.annotations, spec=workers)


class ClusterTemplate(Fields, kw_only=True):
    spec: ClusterSpec = field(default_factory=ClusterSpec)


class DaskJobSpec(Fields, kw_only=True):
    job: PodTemplate = field(default_factory=PodTemplate)
    cluster: ClusterTemplate = field(default_factory=ClusterTemplate)


class DaskJobStatus(Fields, kw_only=True):
    job_status: str = ""


class DaskJob(_Suspended, kw_only=True):
    KIND = Kind(_API, "DaskJob", "daskjobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.job", "spec.cluster.spec.scheduler", "spec.cluster.spec.worker")
    SUSPENDED_WITH = (DaskCluster, DaskWorkerGroup)
    spec: DaskJobSpec = field(default_factory=DaskJobSpec)
    status: DaskJobStatus = field(default_factory=DaskJobStatus)

    @property
    def outcome(self) -> Outcome:
        state = self.status.job_status
        return "Completed" if state == "Successful" else "Failed" if state == "Failed" else ""

    @property
    def workers(self) -> int:
        return self.spec.cluster.spec.worker.replicas

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        meta = self.metadata
        yield child_of(self, DaskCluster, meta.name, meta.labels, meta.annotations, spec=self.spec.cluster.spec)
        yield pod_of(self, f"{meta.name}-runner", self._template(self.spec.job, meta.name, "job-runner"))


DASK_KINDS: tuple[type[DaskKind], ...] = (DaskJob, DaskCluster, DaskWorkerGroup)
"""Each makes the next."""


def other_workers(cluster: str, group: str, stored: Iterable[DaskKind]) -> int:
    """The workers in a cluster's other groups. A group that has yet to be made counts as its owner states it."""
    groups_last = sorted(stored, key=lambda each: isinstance(each, DaskWorkerGroup))
    sizes = {each.worker_group: each.workers for each in groups_last}
    return sum(max(size, 0) for (owner, name), size in sizes.items() if owner == cluster and name != group)
