"""Kubeflow's PyTorchJob, TFJob, XGBoostJob, JAXJob and MPIJob: one gang, with a sub-group per role."""

from collections.abc import Iterable
from typing import ClassVar

from msgspec import field

from muster.pipeline.gangs.adapter import Conditions, GangInput, ObjectLookup, Outcome, Role, SchedulingFields, Stages
from muster.pipeline.gangs.members import Member, by_role, gang_from_roles, minimum_of_deferred_pods, spread_minimum
from muster.proto.gangs import Group
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import Pod, PodTemplate
from muster.proto.manifests import ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import (
    checked_count,
    checked_minimum,
    child_of,
    pod_of,
    stages_by,
    with_metadata,
)
from muster.workloads.kinds.jobs import Job, JobSpec
from muster.workloads.kinds.suspend import Suspendable

JOB_NAME, JOB_ROLE, REPLICA_TYPE, REPLICA_INDEX = (
    f"training.kubeflow.org/{name}" for name in ("job-name", "job-role", "replica-type", "replica-index")
)


class Replicas(Fields, kw_only=True):
    replicas: int = 1
    restart_policy: str = ""
    template: PodTemplate = field(default_factory=PodTemplate)


class SchedulingPolicy(Fields, kw_only=True):
    min_available: int | None = None
    queue: str = ""
    priority_class: str = ""


class RunPolicy(Fields, kw_only=True):
    suspend: bool = False
    active_deadline_seconds: int | None = None
    scheduling_policy: SchedulingPolicy = field(default_factory=SchedulingPolicy)


class ElasticPolicy(Fields, kw_only=True):
    min_replicas: int | None = None


class TrainingSpec(Fields, kw_only=True):
    """Each kind keeps its roles in a field of its own."""

    run_policy: RunPolicy = field(default_factory=RunPolicy)
    elastic_policy: ElasticPolicy = field(default_factory=ElasticPolicy)
    launcher_creation_policy: str = ""
    pytorch_replica_specs: dict[str, Replicas] = {}
    tf_replica_specs: dict[str, Replicas] = {}
    xgb_replica_specs: dict[str, Replicas] = {}
    jax_replica_specs: dict[str, Replicas] = {}
    mpi_replica_specs: dict[str, Replicas] = {}


class TrainingJob(Suspendable, kw_only=True):
    SUSPEND_PATH = "spec.runPolicy.suspend"
    READMIT_ON_CHANGE = ("spec.elasticPolicy", "spec.runPolicy.schedulingPolicy")
    USES_DISTRIBUTED_POLICIES = True
    ROLE_LABELS = (REPLICA_TYPE, JOB_ROLE)
    INDEX_LABELS = (REPLICA_INDEX,)
    PREFIX: ClassVar[str]
    RESTART_POLICY: ClassVar[str] = "Never"
    spec: TrainingSpec = field(default_factory=TrainingSpec)
    status: Conditions = field(default_factory=Conditions)

    @property
    def replica_specs(self) -> dict[str, Replicas]:
        """Workers last, since a partial minimum must include their master."""
        written: dict[str, Replicas] = getattr(self.spec, f"{self.PREFIX}_replica_specs")
        return {name.lower(): written[name] for name in sorted(written, key=lambda n: (_RANKS.get(n.lower(), 0), n))}

    @property
    def outcome(self) -> Outcome:
        return self.status.outcome("Succeeded")

    @property
    def has_multi_pod_gang(self) -> bool:
        return sum(role.replicas for role in self.replica_specs.values()) > 1

    @property
    def survives_eviction(self) -> bool:
        return all((role.restart_policy or self.RESTART_POLICY) != "Never" for role in self.replica_specs.values())

    @property
    def scheduling(self) -> SchedulingFields:
        run, policy = self.spec.run_policy, self.spec.run_policy.scheduling_policy
        return SchedulingFields(policy.queue, policy.priority_class, run.active_deadline_seconds)

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        sizes, roles = self._sizes(), by_role(gang.members, _role)
        minimums = spread_minimum(self._minimum(sum(sizes.values()), gang), sizes)
        if self.spec.launcher_creation_policy == "WaitForWorkersReady" and "launcher" in minimums:
            launchers = roles.get("launcher", [])
            minimums["launcher"] = minimum_of_deferred_pods(minimums["launcher"], launchers, can_exist=False)
        # What runs on after the job has ended is its operator's to clean up, and is not a broken gang.
        return gang_from_roles(dict.fromkeys(minimums, 0) if self.outcome else minimums, roles)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        for role, size in self._sizes().items():
            for index in range(size):
                yield self._replica(role, index)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        roles, elastic = super().roles(manifest) or [], manifest["spec"]["elasticPolicy"]
        masters = cls.masters(roles)
        growth = elastic.integer("maxReplicas", 0) - sum(role.max_pods for role in roles if role not in masters)
        return [*roles, Role(elastic.path, growth)] if growth > 0 else roles

    def _replica(self, role: str, index: int) -> Object:
        labels = {JOB_NAME: self.metadata.name, REPLICA_TYPE: role, REPLICA_INDEX: str(index)}
        return pod_of(self, f"{self.metadata.name}-{role}-{index}", self.replica_specs[role].template, labels)

    def _sizes(self) -> dict[str, int]:
        where = f"spec.{self.PREFIX}ReplicaSpecs"
        if not (roles := self.replica_specs):
            raise InvalidFieldError(f"{where} is missing")
        return {name: checked_count(role.replicas, f"{where}[{name}].replicas") for name, role in roles.items()}

    def _minimum(self, pods: int, gang: GangInput) -> int | None:
        written = {
            "spec.runPolicy.schedulingPolicy.minAvailable": self.spec.run_policy.scheduling_policy.min_available,
            "spec.elasticPolicy.minReplicas": self.spec.elastic_policy.min_replicas,
        }
        for where, minimum in written.items():
            if minimum is not None:
                return checked_minimum(minimum, pods, where)
        return gang.requested_minimum(pods, f"its {pods} replicas")


_RANKS = {"worker": 1, "evaluator": 2}


def _role(member: Member) -> str:
    """An MPIJob's pods have no replica type."""
    return (member.tag(REPLICA_TYPE) or member.tag(JOB_ROLE)).lower()


class PyTorchJob(TrainingJob, kw_only=True):
    KIND = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.pytorchReplicaSpecs.*.template",)
    SCALE_PATH = "spec.pytorchReplicaSpecs.Worker.replicas"
    PREFIX = "pytorch"
    RESTART_POLICY = "OnFailure"


class TFJob(TrainingJob, kw_only=True):
    KIND = Kind("kubeflow.org/v1", "TFJob", "tfjobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.tfReplicaSpecs.*.template",)
    PREFIX = "tf"


class XGBoostJob(TrainingJob, kw_only=True):
    KIND = Kind("kubeflow.org/v1", "XGBoostJob", "xgboostjobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.xgbReplicaSpecs.*.template",)
    PREFIX = "xgb"


class JAXJob(TrainingJob, kw_only=True):
    KIND = Kind("kubeflow.org/v1", "JAXJob", "jaxjobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.jaxReplicaSpecs.*.template",)
    PREFIX = "jax"


class MPIJob(TrainingJob, kw_only=True):
    KIND = Kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.mpiReplicaSpecs.*.template",)
    PREFIX = "mpi"
    survives_eviction = False  # mpirun fails when it loses a worker.

    def start_order(self, existing: list[Pod], made: list[Pod]) -> list[Stages]:
        waits = self.spec.launcher_creation_policy == "WaitForWorkersReady"
        return [stages_by(made, lambda pod: pod.metadata.labels.get(JOB_ROLE) == "launcher")] if waits else []

    def _replica(self, role: str, index: int) -> Object:
        name, template = self.metadata.name, self.replica_specs[role].template
        labels = {JOB_NAME: name, JOB_ROLE: role}
        if role == "launcher":
            return child_of(self, Job, f"{name}-launcher", spec=JobSpec(template=with_metadata(template, labels)))
        return pod_of(self, f"{name}-{role}-{index}", template, labels | {REPLICA_INDEX: str(index)})
