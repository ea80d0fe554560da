"""The answer of `muster why`, worked out from the objects of one namespace."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal

import msgspec

from muster.grouping import Grouper
from muster.proto import labels
from muster.proto.gangs import EvictionMark, Gang
from muster.proto.k8s.jobs import Job
from muster.proto.k8s.pods import Pod
from muster.proto.reasons import Explanation
from muster.proto.resources import PodGroup
from muster.proto.resources.pod_groups import PodGroupStatus
from muster.proto.units import format_time

Workload = Job | PodGroup | Pod
State = Literal["waiting", "running", "finished", "suspended", "empty", "foreign"]

MAX_NODES_SHOWN = 8
_KINDS: dict[str, type[Workload]] = {"job": Job, "podgroup": PodGroup, "pg": PodGroup, "pod": Pod, "po": Pod}
_HEADLINES = {
    "waiting": "is waiting",
    "running": "is running",
    "finished": "has finished",
    "suspended": "is suspended",
    "empty": "has no pod that runs or waits",
    "foreign": "is not scheduled by Muster",
}


class NotFoundError(Exception):
    """There is no such workload."""


class Standing(msgspec.Struct, rename="camel", kw_only=True):
    kind: str
    namespace: str
    name: str
    state: State
    queue: str = ""
    pool: str = ""
    pending: int = 0
    nodes: dict[str, int] = {}
    """Its running pods, by node."""
    message: str = ""
    explanation: Explanation | None = None
    last_eviction: EvictionMark | None = None


def standing_of(wanted: str, namespace: str, objects: Sequence[Workload], scheduler_names: Collection[str]) -> Standing:
    """A bare name means the first of `objects` that has it."""
    target = _find(wanted, namespace, objects)
    meta = target.metadata
    grouper = Grouper(scheduler_names)
    for obj in objects:
        grouper.put(obj)
    gangs = [gang for gang in grouper.changes().values() if gang]
    pods = [obj for obj in objects if isinstance(obj, Pod)]
    gang, pods = _gang_and_pods(target, gangs, pods)
    live = [pod for pod in pods if not pod.finished and not pod.metadata.deletion_timestamp]
    waiting = [pod for pod in live if not pod.spec.node_name]
    standing = Standing(
        kind=target.KIND.name,
        namespace=namespace,
        name=meta.name,
        state="waiting" if waiting else "running" if live else _resting_state(target, pods),
        pending=len(waiting),
        nodes=dict(sorted(Counter(pod.spec.node_name for pod in live if pod.spec.node_name).items())),
    )
    specs = [pod.spec for pod in pods] or ([target.spec.template.spec] if isinstance(target, Job) else [])
    if specs and all(spec.scheduler_name not in scheduler_names for spec in specs):
        standing.state = "foreign"
        standing.message = f"Its schedulerName is {specs[0].scheduler_name}, not one of {', '.join(scheduler_names)}."
    elif gang:
        status = _status(gang, objects)
        charged = next(filter(None, (pod.metadata.annotations.get(labels.BOUND_QUEUE) for pod in live)), "")
        pool, _, queue = charged.partition("/")
        standing.queue, standing.pool = status.queue or queue or gang.queue, status.pool or pool
        standing.last_eviction = gang.marks.eviction
        if waiting:
            standing.explanation = status.explanation
            standing.message = status.message or _said_by(waiting) or "Muster has not reported on it yet."
        elif standing.state == "empty" and isinstance(target, Job):
            standing.message = gang.problem or f"Its controller has made none; see `kubectl describe job {meta.name}`."
    return standing


def describe(standing: Standing) -> str:
    """Plain text. Control characters are dropped, since much of it comes from other people's objects."""
    s, explanation = standing, standing.explanation
    where = f" in queue {s.queue}" * bool(s.queue) + f" of pool {s.pool}" * bool(s.queue and s.pool)
    rows: list[tuple[str, object]] = []
    if s.nodes:
        shown = [f"{node} ({pods})" for node, pods in s.nodes.items()][:MAX_NODES_SHOWN]
        more = f" and {len(s.nodes) - len(shown)} more" * (len(s.nodes) > len(shown))
        rows.append(("Running", f"{_pods(sum(s.nodes.values()))} on {', '.join(shown)}{more}"))
    if s.pending:
        rows.append(("Waiting", _pods(s.pending)))
    if explanation:
        rows += [("" if index else "Why", reason) for index, reason in enumerate(explanation.reasons)]
        estimate = explanation.start_estimate_ms
        rows += [
            ("Position", explanation.position and f"{explanation.position} in its queue"),
            ("To start it", explanation.remedy),
            ("Estimated start", estimate and f"by {format_time(min(max(estimate, 0), 2**47))}"),
        ]
    else:
        rows.append(("Why", s.message))
    if s.last_eviction:
        rows.append(("Last displaced", f"{format_time(s.last_eviction.at_ms)}: {s.last_eviction.message}"))
    lines = [f"{s.kind} {s.namespace}/{s.name} {_HEADLINES[s.state]}{where}."]
    lines += [f"  {label:<16} {text}" for label, text in rows if text]
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


def _find(wanted: str, namespace: str, objects: Sequence[Workload]) -> Workload:
    word, _, name = wanted.rpartition("/")
    kind = _KINDS.get(word.lower().partition(".")[0].removesuffix("s"))
    if word and not kind:
        raise NotFoundError(f"{word!r} is not a kind to ask about; use job/, podgroup/ or pod/, and -n for a namespace")
    for obj in objects:
        if obj.metadata.name == name and (not kind or isinstance(obj, kind)):
            return obj
    what = kind.KIND.name if kind else "Job, PodGroup or pod"
    raise NotFoundError(f"there is no {what} {name!r} in namespace {namespace}; choose another with -n")


def _gang_and_pods(target: Workload, gangs: list[Gang], pods: list[Pod]) -> tuple[Gang | None, list[Pod]]:
    meta = target.metadata
    gang_id = _gang_id(target) if isinstance(target, PodGroup) else meta.uid
    own = [
        pod
        for pod in pods
        if gang_id in (pod.metadata.uid, *(owner.uid for owner in pod.metadata.owner_references))
        or (isinstance(target, PodGroup) and pod.metadata.annotations.get(labels.POD_GROUP) == meta.name)
    ]
    uids = {pod.metadata.uid for pod in own}
    found = (g for g in gangs if g.id == gang_id or any(not uids.isdisjoint(group.pod_uids) for group in g.groups))
    return next(found, None), own


def _gang_id(pod_group: PodGroup) -> str:
    return pod_group.metadata.labels.get(labels.GENERATED_FOR) or pod_group.metadata.uid


def _status(gang: Gang, objects: Sequence[Workload]) -> PodGroupStatus:
    found = (obj.status for obj in objects if isinstance(obj, PodGroup) and _gang_id(obj) == gang.id)
    return next(found, PodGroupStatus(message=gang.problem))


def _resting_state(target: Workload, pods: list[Pod]) -> State:
    if isinstance(target, Job):
        return "finished" if target.finished else "suspended" if target.spec.suspend else "empty"
    return "finished" if pods and all(pod.finished for pod in pods) else "empty"


def _said_by(pods: list[Pod]) -> str:
    conditions = (condition for pod in pods for condition in pod.status.conditions)
    return next((c.message for c in conditions if (c.type, c.status) == ("PodScheduled", "False")), "")


def _pods(count: int) -> str:
    return f"{count} pod{'s' * (count != 1)}"
