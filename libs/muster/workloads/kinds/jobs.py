"""Kubernetes' Jobs and CronJobs. A Job is one gang, whose minimum is all its pods if it is indexed."""

import re
from collections.abc import Collection, Iterable
from itertools import count, islice

from msgspec import field

from muster.pipeline.gangs.adapter import Conditions, GangInput, ObjectLookup, Outcome, Role, SchedulingFields
from muster.pipeline.gangs.members import Member, leaf
from muster.proto.gangs import MAX_GANG_PODS, ROOT, Group
from muster.proto.k8s.meta import Condition, Fields, Kind, Object, ObjectMeta
from muster.proto.k8s.pods import Pod, PodTemplate
from muster.proto.manifests import ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import child_of, pod_of
from muster.workloads.kinds.suspend import Suspendable

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"


class ExitCodes(Fields, kw_only=True):
    operator: str = "In"
    values: list[int] = []

    @property
    def match_eviction(self) -> bool:
        """Whether they match a container that SIGKILL or SIGTERM ended."""
        return any((code in self.values) == (self.operator == "In") for code in (137, 143))


class PodFailureRule(Fields, kw_only=True):
    action: str = ""
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: list[Condition] = []


class PodFailurePolicy(Fields, kw_only=True):
    rules: list[PodFailureRule] = []


class JobSpec(Fields, kw_only=True):
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    active_deadline_seconds: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    template: PodTemplate = field(default_factory=PodTemplate)

    @property
    def width(self) -> int:
        """How many pods it runs at once."""
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


class JobTemplate(Fields, kw_only=True):
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    spec: JobSpec = field(default_factory=JobSpec)


class JobStatus(Conditions, kw_only=True):
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""

    @property
    def given_up(self) -> int:
        """How many indexes have used up their `backoffLimitPerIndex`. They are written like `1,3-5`."""
        spans = re.findall(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", self.failed_indexes)
        return sum(int(last or first) - int(first) + 1 for first, last in spans)


class Job(Suspendable, kw_only=True):
    KIND = Kind("batch/v1", "Job", "jobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.template",)
    GANG_BY_DEFAULT = True
    JOB_PATH = ""
    READMIT_ON_CHANGE = ("spec.podReplacementPolicy",)
    INDEX_LABELS = (COMPLETION_INDEX,)
    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)

    @property
    def outcome(self) -> Outcome:
        return self.status.outcome("Complete")

    @property
    def has_multi_pod_gang(self) -> bool:
        return self.spec.completion_mode == "Indexed" and self.spec.width > 1

    @property
    def survives_eviction(self) -> bool:
        """An evicted pod counts as a failure, unless the first rule about disruptions says otherwise."""
        for rule in self.spec.pod_failure_policy.rules if self.spec.pod_failure_policy else ():
            if rule.action.startswith("Fail") and rule.on_exit_codes and rule.on_exit_codes.match_eviction:
                return False
            if any(c.type == "DisruptionTarget" and c.status in ("True", "") for c in rule.on_pod_conditions):
                if rule.action != "Count":
                    return rule.action == "Ignore"
                break
        if (per_index := self.spec.backoff_limit_per_index) is not None and self.status.failed >= per_index:
            return False  # The status does not say which indexes the failures were of.
        return self.status.failed + self.spec.width <= self.spec.backoff_limit

    @property
    def scheduling(self) -> SchedulingFields:
        return SchedulingFields(deadline_seconds=self.spec.active_deadline_seconds)

    @property
    def replaces_finished_pods(self) -> bool:
        return (self.spec.completions or 0) > self.spec.width

    @property
    def placeholder_template(self) -> PodTemplate | None:
        return self.spec.template

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        width = self.spec.width
        minimum = gang.requested_minimum(max(width, 1), f"the {width} pods that the Job runs at once")
        if minimum is None:
            minimum = width if self.spec.completion_mode == "Indexed" or gang.has_topology else 1
        if minimum > MAX_GANG_PODS:
            raise InvalidFieldError(f"spec.parallelism: a gang has at most {MAX_GANG_PODS} pods")
        return (leaf(ROOT, max(1, self.still_needed(minimum, gang.members)), gang.members),)

    def still_needed(self, minimum: int, members: Iterable[Member]) -> int:
        """Lowers a minimum by the pods that will not be made again. One that succeeded counts while it exists."""
        if self.spec.completions is not None:
            minimum = min(minimum, self.spec.completions - self.status.given_up)
        elif self.status.succeeded:  # A work queue replaces no pod once one has succeeded.
            minimum = min(minimum, 1)
        return max(0, minimum - max(0, self.status.succeeded - sum(member.succeeded for member in members)))

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        return self.next_pods(())

    def next_pods(self, ended: Collection[Pod]) -> list[Pod]:
        """A Job that is too wide gets one pod more than a gang may have, which is enough for it to be refused."""
        name, spec = self.metadata.name, self.spec
        done = max(self.status.succeeded, sum(pod.status.phase == "Succeeded" for pod in ended))
        if done and spec.completions is None:
            return []
        left = spec.parallelism if spec.completions is None else spec.completions - done - self.status.given_up
        wanted = min(spec.parallelism, left)
        taken = {pod.metadata.name for pod in ended}
        indexes = (index for index in count(done) if f"{name}-{index}" not in taken)
        return [self._pod(index) for index in islice(indexes, max(0, min(wanted, MAX_GANG_PODS + 1)))]

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        return [Role("spec", manifest["spec"].integer("parallelism"))]

    def _pod(self, index: int) -> Pod:
        added = {"job-name": self.metadata.name, "controller-uid": self.metadata.uid}
        added |= {f"batch.kubernetes.io/{key}": value for key, value in added.items()}
        if self.spec.completion_mode == "Indexed":
            added[COMPLETION_INDEX] = str(index)
        return pod_of(self, f"{self.metadata.name}-{index}", self.spec.template, added)


class CronJobSpec(Fields, kw_only=True):
    suspend: bool = False
    job_template: JobTemplate = field(default_factory=JobTemplate)


class CronJob(Suspendable, kw_only=True):
    KIND = Kind("batch/v1", "CronJob", "cronjobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.jobTemplate.spec.template",)
    IS_RECURRING = True
    JOB_PATH = "spec.jobTemplate"
    READMIT_ON_CHANGE = ("spec.jobTemplate.spec",)
    spec: CronJobSpec = field(default_factory=CronJobSpec)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        meta, spec = self.spec.job_template.metadata, self.spec.job_template.spec
        yield child_of(self, Job, f"{self.metadata.name}-next", meta.labels, meta.annotations, spec=spec)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        return [Role("spec.jobTemplate", manifest.below("spec.jobTemplate.spec").integer("parallelism"))]
