"""The adapter for Jobs."""

from collections.abc import Iterable, Mapping
from itertools import count, islice
from typing import NamedTuple

from msgspec.structs import replace

from muster.grouping.asks import TOPOLOGY, Asks, Written, written_on
from muster.grouping.members import Draft, Member, Traits, created_ms, reference_to, traits_of
from muster.proto.gangs import MAX_GANG_PODS, Group, WorkloadRef
from muster.proto.k8s.jobs import Job
from muster.proto.k8s.meta import ObjectMeta, OwnerReference
from muster.proto.k8s.pods import Pod
from muster.proto.uids import derived_uid


class JobFacts(NamedTuple):
    """What is kept of a Job."""

    workload: WorkloadRef
    created_ms: int
    written: Written
    template: Traits
    scheduler_name: str
    width: int
    """How many pods it runs at once."""
    in_waves: bool
    indexed: bool
    succeeded: int
    deadline_seconds: int | None
    movable: bool
    finished: bool

    @property
    def source(self) -> tuple[str, Written]:
        return f"Job {self.template.namespace}/{self.workload.name}", self.written


def job_facts(job: Job, now_ms: int) -> JobFacts:
    meta, spec = job.metadata, job.spec
    width = spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)
    return JobFacts(
        workload=reference_to(job),
        created_ms=created_ms(meta, now_ms),
        written=written_on(meta),
        template=traits_of(meta.namespace, spec.template.metadata, spec.template.spec),
        scheduler_name=spec.template.spec.scheduler_name,
        width=width,
        in_waves=(spec.completions or 0) > width,
        indexed=spec.completion_mode == "Indexed",
        succeeded=job.status.succeeded,
        deadline_seconds=spec.active_deadline_seconds,
        movable=_survives_eviction(job, width),
        finished=job.finished,
    )


def draft_job(job: JobFacts, members: Mapping[str, Member], eldest: Member | None) -> Draft | None:
    succeeded = sum(member.succeeded for member in members.values())
    if job.finished and succeeded == len(members):
        return None
    traits = eldest.traits if eldest else job.template
    asks = Asks(job.source, (f"{job.source[0]}: spec.template", traits.written))
    minimum = asks.min_member(max(job.width, 1), f"the {job.width} pods that the Job runs at once")
    if minimum is None:
        minimum = job.width if job.indexed or asks.get(TOPOLOGY, bool) else 1
    if minimum > MAX_GANG_PODS:
        asks.note(f"{job.source[0]}: spec.parallelism: a gang has at most {MAX_GANG_PODS} pods")
    # A pod that succeeded counts as a member for good, so one that has been deleted since lowers the minimum.
    minimum = max(1, minimum - max(0, job.succeeded - succeeded))
    root = Group(min_pods=minimum, topology=asks.topology(), pod_uids=tuple(sorted(members)))
    deadline = job.deadline_seconds or (None if job.in_waves else traits.deadline_seconds)
    uid, name = job.workload.uid, job.workload.name
    return Draft(
        uid, traits.namespace, name, job.workload, job.created_ms, (root,), asks, traits, deadline, job.movable
    )


def expand(job: Job, existing_pods: Iterable[Pod]) -> list[Pod]:
    """The pods that the Job controller would make for `job`, unless some of `existing_pods` run or wait for it.

    A Job that is too wide gets one pod more than a gang may have, which is enough for it to be refused.
    """
    meta, spec = job.metadata, job.spec
    if spec.suspend or job.finished or meta.deletion_timestamp:
        return []
    neighbours = [pod for pod in existing_pods if pod.metadata.namespace == meta.namespace]
    own = [pod for pod in neighbours if any(owner.uid == meta.uid for owner in pod.metadata.owner_references)]
    done = max(job.status.succeeded, sum(pod.status.phase == "Succeeded" for pod in own))
    if not all(pod.finished for pod in own) or (done and spec.completions is None):
        return []
    wanted = spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions - done)
    taken = {pod.metadata.name for pod in neighbours}
    indexes = (index for index in count(done) if f"{meta.name}-{index}" not in taken)
    return [_pod(job, index) for index in islice(indexes, max(0, min(wanted, MAX_GANG_PODS + 1)))]


def _pod(job: Job, index: int) -> Pod:
    meta, template, name = job.metadata, job.spec.template, f"{job.metadata.name}-{index}"
    added = {"job-name": meta.name, "controller-uid": meta.uid}
    added |= {f"batch.kubernetes.io/{key}": value for key, value in added.items()}
    if job.spec.completion_mode == "Indexed":
        added["batch.kubernetes.io/job-completion-index"] = str(index)
    owner = OwnerReference(api_version="batch/v1", kind="Job", name=meta.name, uid=meta.uid, controller=True)
    return Pod(
        metadata=ObjectMeta(
            name=name,
            namespace=meta.namespace,
            uid=derived_uid("Pod", meta.namespace, name),
            creation_timestamp=meta.creation_timestamp,
            labels=template.metadata.labels | added,
            annotations=dict(template.metadata.annotations),
            owner_references=[owner],
        ),
        spec=replace(template.spec),
    )


def _survives_eviction(job: Job, pods: int) -> bool:
    """An evicted pod counts as a failure, unless the first rule about disruptions says otherwise."""
    for rule in job.spec.pod_failure_policy.rules if job.spec.pod_failure_policy else ():
        if any(c.type == "DisruptionTarget" and c.status in ("True", "") for c in rule.on_pod_conditions):
            if rule.action != "Count":
                return rule.action == "Ignore"
            break
    return job.status.failed + pods <= job.spec.backoff_limit
