"""Jobs."""

import msgspec

from muster.proto.k8s.meta import Condition, Fields, Kind, Object
from muster.proto.k8s.pods import PodTemplate


class PodFailureRule(Fields, kw_only=True):
    action: str = ""
    on_pod_conditions: list[Condition] = []


class PodFailurePolicy(Fields, kw_only=True):
    rules: list[PodFailureRule] = []


class JobSpec(Fields, kw_only=True):
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False
    backoff_limit: int = 6
    active_deadline_seconds: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    template: PodTemplate = msgspec.field(default_factory=PodTemplate)


class JobStatus(Fields, kw_only=True):
    succeeded: int = 0
    failed: int = 0
    conditions: list[Condition] = []


class Job(Object, kw_only=True):
    KIND = Kind("batch/v1", "Job", "jobs", namespaced=True)
    spec: JobSpec = msgspec.field(default_factory=JobSpec)
    status: JobStatus = msgspec.field(default_factory=JobStatus)

    @property
    def finished(self) -> bool:
        return any(c.type in ("Complete", "Failed") and c.status == "True" for c in self.status.conditions)
