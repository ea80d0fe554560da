"""Manifests, taken through the stages that the live services would: admission, grouping and queueing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from muster.engine import Cluster
from muster.engine.selectors import matches
from muster.grouping import Grouped, Grouper, expand
from muster.intake import KINDS, Feed, selector_of
from muster.manifests import ManifestError, Manifests
from muster.proto.k8s.jobs import Job
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod, PodSpec
from muster.proto.k8s.policy import PodDisruptionBudget, PriorityClass
from muster.proto.labels import NODE_POOL
from muster.proto.resources import Department, NodePool, PodGroup, Project, Queue
from muster.proto.units import InvalidFieldError
from muster.queueing import Organisation

MAX_PODS = 500_000


@dataclass
class Loaded:
    cluster: Cluster
    pods: list[Pod]
    warnings: list[str]


def load(manifests: Manifests, scheduler_names: Sequence[str], now_ms: int) -> Loaded:
    """Raises `ManifestError` for an object that cannot be used and is not a workload, which would get a reason."""
    labelled = {pool for node in manifests.of(Node) if (pool := node.metadata.labels.get(NODE_POOL))}
    organisation = Organisation(
        manifests.of(Project), manifests.of(Department), manifests.of(Queue), manifests.of(NodePool), labelled
    )
    pods = _with_expected_pods(manifests, organisation, scheduler_names[0])
    cluster = Cluster()
    cluster.set_pools(organisation.pools)
    grouper = Grouper(scheduler_names, now_ms=now_ms)
    sources: list[Grouped] = [*manifests.of(PriorityClass), *manifests.of(PodGroup), *manifests.of(Job), *pods]
    for source in sources:
        grouper.put(source)
    for gang in filter(None, grouper.changes().values()):
        cluster.put_gang(organisation.admit(gang))
    for budget in manifests.of(PodDisruptionBudget):
        if budget.status.disruptions_allowed is None:
            budget.status.disruptions_allowed = _disruptions_allowed(budget, pods)
    feed = Feed(cluster, scheduler_names, now_ms)
    try:
        for kind in KINDS:
            for obj in pods if kind is Pod else manifests.of(kind):
                feed.put(obj)
    except InvalidFieldError as error:
        raise ManifestError(str(error)) from None
    nothing = [] if pods else ["the input has no pods or Jobs to plan"]
    return Loaded(cluster, pods, [*manifests.warnings, *organisation.problems, *nothing])


def _with_expected_pods(manifests: Manifests, organisation: Organisation, scheduler_name: str) -> list[Pod]:
    """The pods in the manifests, and those that the Job controller would make."""

    def admit(namespace: str, spec: PodSpec) -> None:
        if spec.scheduler_name == "default-scheduler" and not spec.node_name and organisation.governs(namespace):
            spec.scheduler_name = scheduler_name

    pods = [pod for pod in manifests.of(Pod) if not _of_a_replaced_job(pod, manifests)]
    by_owner: dict[str, list[Pod]] = {}
    for pod in pods:
        if not pod.metadata.creation_timestamp:
            admit(pod.metadata.namespace, pod.spec)
        if owner := pod.metadata.controller:
            by_owner.setdefault(owner.uid, []).append(pod)
    for job in manifests.of(Job):
        if job.metadata.uid in manifests.replaced:
            manifests.warnings.append(f"Job {job.metadata.key} is given twice, so it is planned as if submitted anew")
        is_new = not job.metadata.creation_timestamp or job.metadata.uid in manifests.replaced
        if is_new and job.metadata.uid not in by_owner:
            admit(job.metadata.namespace, job.spec.template.spec)
        pods += expand(job, by_owner.get(job.metadata.uid, ()))
        if len(pods) > MAX_PODS:
            raise ManifestError(f"Job {job.metadata.key}: with its pods there are more than the limit of {MAX_PODS}")
    return pods


def _of_a_replaced_job(pod: Pod, manifests: Manifests) -> bool:
    owner = pod.metadata.controller
    return bool(owner and owner.kind == "Job" and owner.uid in manifests.replaced)


def _disruptions_allowed(budget: PodDisruptionBudget, pods: list[Pod]) -> int:
    """What Kubernetes would put in the status of a budget that has none."""
    selector, spec = selector_of(budget.spec.selector), budget.spec
    nearby = (pod for pod in pods if pod.metadata.namespace == budget.metadata.namespace and not pod.finished)
    covered = [pod for pod in nearby if not pod.metadata.deletion_timestamp and matches(selector, pod.metadata.labels)]
    field, value = ("minAvailable", spec.min_available or 0)
    if spec.max_unavailable is not None:
        field, value = "maxUnavailable", spec.max_unavailable
    if not (number := str(value).removesuffix("%")).isdecimal() or len(number) > 9:
        raise ManifestError(f"PodDisruptionBudget {budget.metadata.key}: spec.{field}: {value!r} is not a count or a %")
    count = math.ceil(int(number) * len(covered) / 100) if str(value).endswith("%") else int(number)
    needed = count if spec.max_unavailable is None else len(covered) - count
    return max(sum(bool(pod.spec.node_name) for pod in covered) - needed, 0)
