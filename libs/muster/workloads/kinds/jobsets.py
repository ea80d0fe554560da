"""JobSets: one gang of every Job that can exist yet, with a sub-group for each."""

from collections.abc import Iterable

from msgspec import field
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import Conditions, GangInput, ObjectLookup, Outcome, Role, Stages
from muster.pipeline.gangs.members import Member, by_role, gang_from_roles, minimum_of_deferred_pods, spread_minimum
from muster.proto.gangs import MAX_GROUPS, Group
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import Pod
from muster.proto.manifests import ManifestMap, meta_of
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import checked_count, child_of, stages_by, with_metadata
from muster.workloads.kinds.jobs import Job, JobTemplate
from muster.workloads.kinds.suspend import Suspendable

SET_NAME, REPLICATED_JOB, JOB_INDEX = (
    f"jobset.sigs.k8s.io/{name}" for name in ("jobset-name", "replicatedjob-name", "job-index")
)
EXCLUSIVE, BY_SELECTOR = (f"alpha.jobset.sigs.k8s.io/{name}" for name in ("exclusive-topology", "node-selector"))
_INITIALIZERS = ("dataset-initializer", "model-initializer")
"""Kubeflow Trainer adds these Jobs to the JobSet of a TrainJob."""


class Dependency(Fields, kw_only=True):
    name: str = ""
    status: str = ""


class ReplicatedJob(Fields, kw_only=True):
    name: str = ""
    replicas: int = 1
    depends_on: list[Dependency] = []
    template: JobTemplate = field(default_factory=JobTemplate)


class StartupPolicy(Fields, kw_only=True):
    startup_policy_order: str = ""


class JobSetSpec(Fields, kw_only=True):
    suspend: bool = False
    startup_policy: StartupPolicy = field(default_factory=StartupPolicy)
    replicated_jobs: list[ReplicatedJob] = []


class JobSet(Suspendable, kw_only=True):
    KIND = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets", namespaced=True)
    TEMPLATE_PATHS = ("spec.replicatedJobs.*.template.spec.template",)
    JOB_PATH = "spec.replicatedJobs.*.template"
    USES_DISTRIBUTED_POLICIES = True
    ANNOTATIONS = (EXCLUSIVE, BY_SELECTOR)
    ROLE_LABELS = (REPLICATED_JOB,)
    INDEX_LABELS = (JOB_INDEX,)
    TAGS = (JOB_INDEX, EXCLUSIVE)
    TRACK_BINDING_TAGS = (EXCLUSIVE,)
    spec: JobSetSpec = field(default_factory=JobSetSpec)
    status: Conditions = field(default_factory=Conditions)

    @property
    def outcome(self) -> Outcome:
        return self.status.outcome("Completed")

    @property
    def has_multi_pod_gang(self) -> bool:
        return sum(each.replicas * each.template.spec.width for each in self.spec.replicated_jobs) > 1

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        self._check()
        roles = by_role(gang.members, lambda member: f"{member.tag(REPLICATED_JOB)}-{member.tag(JOB_INDEX) or 0}")
        jobs = {child.metadata.name: child for child in gang.children if isinstance(child, Job)}
        begun = {member.tag(REPLICATED_JOB) for member in gang.members}
        in_order, sizes, pods = self.spec.startup_policy.startup_policy_order == "InOrder", {}, 0
        for position, replicated in enumerate(self.spec.replicated_jobs):
            pods += replicated.replicas * replicated.template.spec.width
            if not (replicated.depends_on or (in_order and position)) or replicated.name in begun:
                for name in (f"{replicated.name}-{index}" for index in range(replicated.replicas)):
                    job = jobs.get(f"{self.metadata.name}-{name}")
                    sizes[name] = self._needed(replicated, job, roles.get(name, []))
        return gang_from_roles(spread_minimum(gang.requested_minimum(pods, f"its {pods} pods"), sizes), roles)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        """Every Job but those that wait for another to complete, which never run beside it."""
        self._check()
        later: set[str] = set()
        for replicated in self.spec.replicated_jobs:
            if any(each.status == "Complete" or each.name in later for each in replicated.depends_on):
                later.add(replicated.name)
                continue
            meta, spec = replicated.template.metadata, replicated.template.spec
            for index in range(replicated.replicas):
                labels = {SET_NAME: self.metadata.name, REPLICATED_JOB: replicated.name, JOB_INDEX: str(index)}
                name = f"{self.metadata.name}-{replicated.name}-{index}"
                made = replace(spec, template=with_metadata(spec.template, labels))
                yield child_of(self, Job, name, meta.labels, meta.annotations, spec=made)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        owner, roles = meta_of(manifest["metadata"]).controller, []
        helpers = _INITIALIZERS if owner and owner.kind == "TrainJob" else ()
        for job in manifest.find("spec.replicatedJobs.*"):
            name = job.text("name")
            pods = (job.integer("replicas") or 1) * job["template"]["spec"].integer("parallelism")
            roles.append(Role(job.path, pods, name, is_helper=pods <= 1 and name in helpers))
        return roles

    def start_order(self, existing: list[Pod], made: list[Pod]) -> list[Stages]:
        in_order = self.spec.startup_policy.startup_policy_order == "InOrder"
        late = [each.name for each in self.spec.replicated_jobs if in_order or each.depends_on]
        stages = {name: stage for stage, name in enumerate(late, 1)}
        return [stages_by(made, lambda pod: stages.get(pod.metadata.labels.get(REPLICATED_JOB, ""), 0))]

    def _needed(self, replicated: ReplicatedJob, job: Job | None, members: list[Member]) -> int:
        if self.outcome or (job and job.outcome):
            return 0
        needed = job.still_needed(job.spec.width, members) if job else replicated.template.spec.width
        annotations = self.metadata.annotations | replicated.template.metadata.annotations
        if EXCLUSIVE not in annotations or BY_SELECTOR in annotations:
            return needed
        # JobSet's webhook refuses a Job's other pods until its first is bound.
        followed = len(members) > 1 and any(member.bound for member in members)
        return max(min(needed, 1), minimum_of_deferred_pods(needed, members, can_exist=followed))

    def _check(self) -> None:
        jobs = 0
        for each in self.spec.replicated_jobs:
            jobs += checked_count(each.replicas, f"spec.replicatedJobs[{each.name}].replicas")
            checked_count(each.template.spec.width, f"spec.replicatedJobs[{each.name}].template.spec.parallelism")
        if not 0 < jobs <= MAX_GROUPS:
            raise InvalidFieldError(f"spec.replicatedJobs: it has {jobs} Jobs, and needs from 1 to {MAX_GROUPS}")
