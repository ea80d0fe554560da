"""Finds the workloads that lack pods in namespaces with a ResourceQuota, and what they need of it. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from muster.pipeline.accounting.resource_quotas import Key, ResourceQuotas, Usage
from muster.pipeline.queues.resource_quotas import QuotaRequest, QuotaWait
from muster.proto.gangs import MAX_GANG_PODS
from muster.proto.k8s.pods import Pod, PodSpec
from muster.proto.reasons import GangIncomplete
from muster.proto.reports import GangReport
from muster.proto.units import InvalidFieldError, to_ms
from muster.workload_controller.workloads.index import WorkloadIndex
from muster.workloads.kinds import Workload
from muster.workloads.kinds.suspend import Suspendable, waits_for_quota

_DEFAULT_PRIORITY = 50
_KUEUE = "kueue.x-k8s.io/queue-name"
_MAX_DEPTH = 4

Templates = list[tuple[PodSpec, int]]
"""Each with its number of pods."""


@dataclass
class Candidate:
    """The object that makes a workload's pods, while it lacks some."""

    workload_uid: str
    target: Workload | None
    gangs: list[GangReport] = field(default_factory=list)
    """Those that are incomplete."""
    runs: bool = False
    """Whether any of its pods has been on a node."""

    @property
    def suspended(self) -> bool:
        return self.target is not None and waits_for_quota(self.target)

    @property
    def can_yield(self) -> bool:
        """Kueue would resume a workload that it has admitted."""
        return isinstance(self.target, Suspendable) and not self.runs and _KUEUE not in self.target.metadata.labels


def candidates(index: WorkloadIndex, namespaces: Container[str]) -> dict[str, dict[str, Candidate]]:
    """By namespace, and by the UID of the target."""
    found: dict[str, dict[str, Candidate]] = defaultdict(dict)
    for uid, entry in index.entries.items():
        if not (parts := entry.parts) or parts.namespace not in namespaces:
            continue
        for gang in filter(_is_incomplete, parts.gangs):
            target, runs = parts.owner, any(pod.node for pod in parts.pods)
            if target and target.IS_RECURRING:
                target = index.objects.get(gang.made_from.uid) if gang.made_from else None
                runs = any(pod.node for pod in map(entry.pods.get, gang.pod_uids) if pod)
            if target and target.metadata.namespace != parts.namespace:
                target = None
            key = target.metadata.uid if target else gang.id
            if not (target and target.suspended):
                found[parts.namespace].setdefault(key, Candidate(uid, target, runs=runs)).gangs.append(gang)
    for uid, each in index.objects.items():
        meta = each.metadata
        if meta.namespace not in namespaces or uid in found[meta.namespace] or meta.deletion_timestamp or each.outcome:
            continue
        parts = index.entries[uid].parts if uid in index.entries else None
        if waits_for_quota(each) or (
            parts and not (any(pod.live for pod in parts.pods) or each.suspended or each.IS_RECURRING)
        ):
            found[meta.namespace][uid] = Candidate(meta.controller.uid if meta.controller else uid, each)
    return found


def _is_incomplete(gang: GangReport) -> bool:
    reasons = gang.explanation.reasons if gang.explanation else ()
    return not gang.running_pods and any(isinstance(reason, GangIncomplete) for reason in reasons)


def planned_pods(target: Workload, objects: Collection[Workload]) -> Templates:
    """The pods that its controller would make, before the API server has given them any defaults."""

    def find(kind: type[Workload], key: str) -> Workload | None:
        return next((each for each in objects if isinstance(each, kind) and each.metadata.key == key), None)

    def below(workload: Workload, depth: int) -> Iterator[PodSpec]:
        for made in workload.expand(find):
            if isinstance(made, Pod):
                yield made.spec
            elif isinstance(made, Workload) and depth:
                yield from below(made, depth - 1)

    with suppress(InvalidFieldError):
        specs = list(islice(below(target, _MAX_DEPTH), MAX_GANG_PODS))
        # The pods of a template share their containers.
        counts, first = Counter(id(spec.containers) for spec in specs), {id(spec.containers): spec for spec in specs}
        return [(first[template], count) for template, count in counts.items()]
    return []


def quota_request(
    uid: str,
    candidate: Candidate,
    quotas: ResourceQuotas,
    existing: Mapping[str, PodSpec],
    planned: Callable[[Workload], Templates],
) -> QuotaRequest:
    """`existing` has the unbound pods by UID. Missing pods count as the least that they can be."""
    target, gangs = candidate.target, candidate.gangs
    created = target and target.metadata.creation_timestamp
    created_ms = to_ms(created) if created else min((gang.created_ms for gang in gangs), default=0)
    name, holds = target.metadata.name if target else gangs[0].name, Usage()
    if target and candidate.suspended:
        wait = QuotaWait.of(target.metadata)
        needs = Usage({Key(quota, resource): amount for quota, resource, amount in wait.needs})
        return QuotaRequest(uid, wait.priority, created_ms, name, needs, holds, can_yield=True)
    templates = [(quotas.usage(spec), count) for spec, count in (planned(target) if target else ())]
    if not gangs:
        needs = _least(templates, sum(count for _, count in templates) if target and target.has_multi_pod_gang else 1)
        return QuotaRequest(uid, _DEFAULT_PRIORITY, created_ms, name, needs, holds, can_yield=False)
    made = [quotas.usage(existing[each]) for gang in gangs for each in gang.pending_pod_uids if each in existing]
    holds, missing = sum(made, holds), sum(map(_missing, gangs))
    # Pods that exist show what admission adds. They speak for the others only if all come from one template.
    like = [(each, missing) for each in made] if made and len(templates) <= 1 else templates
    cheapest = Usage({key: missing * min(each[key] for each, _ in like) for key in like[0][0]}) if like else Usage()
    needs = (holds + cheapest) | _least(templates, len(made) + missing)
    return QuotaRequest(uid, max(gang.priority for gang in gangs), created_ms, name, needs, holds, candidate.can_yield)


def _missing(gang: GangReport) -> int:
    reasons = gang.explanation.reasons if gang.explanation else ()
    short = (reason.needed - reason.existing for reason in reasons if isinstance(reason, GangIncomplete))
    return max(gang.min_pods - len(gang.pod_uids), *short, 0)


def _least(templates: list[tuple[Usage, int]], pods: int) -> Usage:
    """Of each resource, what the `pods` that ask for least of it come to."""
    least = Usage()
    for key in {key for usage, _ in templates for key in usage}:
        left = pods
        for amount, count in sorted((usage[key], count) for usage, count in templates):
            least[key] += amount * min(count, left)
            left -= min(count, left)
    return +least
