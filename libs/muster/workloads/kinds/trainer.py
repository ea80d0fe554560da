"""Kubeflow Trainer's TrainJobs. The gang is their JobSet's; a runtime is read only to plan one that has none yet."""

from collections.abc import Iterable

from msgspec import field
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import Conditions, ObjectLookup, Outcome, Role, SchedulingFields, Workload
from muster.proto.k8s.meta import Fields, Kind, Object, ObjectMeta
from muster.proto.k8s.pods import Resources
from muster.proto.manifests import ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import child_of, with_metadata
from muster.workloads.kinds.jobsets import JobSet, JobSetSpec, ReplicatedJob
from muster.workloads.kinds.suspend import Suspendable

_API = "trainer.kubeflow.org/v1alpha1"
_NODE = "node"


class Mpi(Fields, kw_only=True):
    run_launcher_as_node: bool = False


class MlPolicy(Fields, kw_only=True):
    num_nodes: int = 1
    mpi: Mpi = field(default_factory=Mpi)


class JobSetTemplate(Fields, kw_only=True):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: JobSetSpec = field(default_factory=JobSetSpec)


class RuntimeSpec(Fields, kw_only=True):
    ml_policy: MlPolicy = field(default_factory=MlPolicy)
    template: JobSetTemplate = field(default_factory=JobSetTemplate)


class TrainingRuntime(Workload, kw_only=True):
    KIND = Kind(_API, "TrainingRuntime", "trainingruntimes", namespaced=True)
    OWNS_PODS = False
    spec: RuntimeSpec = field(default_factory=RuntimeSpec)


class ClusterTrainingRuntime(TrainingRuntime, kw_only=True):
    KIND = Kind(_API, "ClusterTrainingRuntime", "clustertrainingruntimes")


class RuntimeReference(Fields, kw_only=True):
    kind: str = "ClusterTrainingRuntime"
    name: str = ""


class Trainer(Fields, kw_only=True):
    num_nodes: int | None = None
    resources_per_node: Resources | None = None


class RuntimePatch(Fields, kw_only=True):
    training_runtime_spec: RuntimeSpec = field(default_factory=RuntimeSpec)


class TrainJobSpec(Fields, kw_only=True):
    suspend: bool = False
    active_deadline_seconds: int | None = None
    runtime_ref: RuntimeReference = field(default_factory=RuntimeReference)
    runtime_patches: list[RuntimePatch] = []
    trainer: Trainer = field(default_factory=Trainer)


class TrainJob(Suspendable, kw_only=True):
    KIND = Kind(_API, "TrainJob", "trainjobs", namespaced=True)
    READMIT_ON_CHANGE = ("spec.trainer",)
    USES_DISTRIBUTED_POLICIES = True
    spec: TrainJobSpec = field(default_factory=TrainJobSpec)
    status: Conditions = field(default_factory=Conditions)

    @property
    def outcome(self) -> Outcome:
        return self.status.outcome("Complete")

    @property
    def scheduling(self) -> SchedulingFields:
        return SchedulingFields(deadline_seconds=self.spec.active_deadline_seconds)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        reference = self.spec.runtime_ref
        if reference.kind == TrainingRuntime.KIND.name:
            runtime = find(TrainingRuntime, f"{self.metadata.namespace}/{reference.name}")
        else:
            runtime = find(ClusterTrainingRuntime, reference.name)
        if not isinstance(runtime, TrainingRuntime):
            raise InvalidFieldError(f"spec.runtimeRef: there is no {reference.kind[:63]} {reference.name[:253]!r}")
        meta, spec = runtime.spec.template.metadata, runtime.spec.template.spec
        jobs = [self._patched(self._sized(each, runtime.spec.ml_policy)) for each in spec.replicated_jobs]
        spec = replace(spec, replicated_jobs=jobs)
        yield child_of(self, JobSet, self.metadata.name, meta.labels, meta.annotations, spec=spec)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        return [Role("spec.trainer", manifest["spec"]["trainer"].integer("numNodes"))]

    def _sized(self, job: ReplicatedJob, policy: MlPolicy) -> ReplicatedJob:
        trainer, spec = self.spec.trainer, job.template.spec
        if job.name == _NODE:
            nodes = max((trainer.num_nodes or policy.num_nodes) - policy.mpi.run_launcher_as_node, 1)
            spec = replace(spec, parallelism=nodes, completions=nodes)
        trains = job.name == _NODE or (job.name == "launcher" and policy.mpi.run_launcher_as_node)
        if trains and (resources := trainer.resources_per_node):
            pod = spec.template.spec
            containers = [replace(each, resources=resources) if each.name == _NODE else each for each in pod.containers]
            spec = replace(spec, template=replace(spec.template, spec=replace(pod, containers=containers)))
        return replace(job, template=replace(job.template, spec=spec))

    def _patched(self, job: ReplicatedJob) -> ReplicatedJob:
        """Applies the placement fields of `runtimePatches`."""
        template = job.template.spec.template
        for patch in self.spec.runtime_patches:
            for each in patch.training_runtime_spec.template.spec.replicated_jobs:
                if each.name == job.name:
                    old, new = template.spec, each.template.spec.template
                    spec = replace(
                        old,
                        node_selector=old.node_selector | new.spec.node_selector,
                        tolerations=old.tolerations + new.spec.tolerations,
                        affinity=new.spec.affinity or old.affinity,
                    )
                    template = with_metadata(
                        replace(template, spec=spec), new.metadata.labels, new.metadata.annotations
                    )
        return replace(job, template=replace(job.template, spec=replace(job.template.spec, template=template)))
