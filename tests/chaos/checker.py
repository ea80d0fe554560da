"""Judges Muster from pods and nodes alone. It imports none of Muster's code, and believes none of its reasons.

It is told each team's quota and limit, which gangs can never start, and which their owner has withdrawn. A pod's
template names its gang and that gang's size. All pods of a gang are alike.
"""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

GANG, SIZE = "chaos.test/gang", "chaos.test/size"
GPU = "nvidia.com/gpu"
RESERVATIONS = "runai-reservation"
NON_PREEMPTIBLE = 100
CLOCK_SLACK_SECONDS = 1.5
"""The watch may show a gang breaking later than Muster saw it, and Muster's mark of that has only whole seconds."""


class Team(NamedTuple):
    pool: str
    quota: int
    limit: int | None = None


class Life(NamedTuple):
    """All that history and usage should know of a pod. Times are those of its status."""

    name: str
    team: str
    gpus: float
    node: str
    started_at: float | None
    ended_at: float | None
    gone: bool
    seen_at: float = 0
    """When it last changed, by the checker's clock."""


class Pod(NamedTuple):
    name: str
    team: str
    gang: str
    size: int
    priority: int
    gpus: int
    fraction: Decimal
    node: str
    device: str
    """The UUID of the GPU that it shares or reserves."""
    phase: str
    leaving: bool
    explained: bool
    """Whether its condition says why it has no node."""

    @classmethod
    def parse(cls, manifest):
        meta, spec, status = manifest["metadata"], manifest["spec"], manifest.get("status", {})
        notes = meta.get("annotations", {})
        return cls(
            name=meta["name"],
            team=meta["namespace"],
            gang=notes.get(GANG, ""),
            size=int(notes.get(SIZE, 1)),
            priority=spec.get("priority", 0),
            gpus=sum(int(each.get("resources", {}).get("limits", {}).get(GPU, 0)) for each in spec["containers"]),
            fraction=_fraction(notes.get("gpu-fraction", 0)),
            node=spec.get("nodeName", ""),
            device=notes.get("muster.dev/gpu-uuids") or notes.get("run.ai/reserve_for_gpu_index", ""),
            phase=status.get("phase", "Pending"),
            leaving="deletionTimestamp" in meta,
            explained=any(
                (each["type"], each["status"]) == ("PodScheduled", "False") and each.get("message")
                for each in status.get("conditions", ())
            ),
        )

    @property
    def holds_room(self):
        return bool(self.node) and self.phase not in ("Succeeded", "Failed")

    @property
    def cost(self):
        return self.gpus + self.fraction


@dataclass
class Gang:
    size: int
    seen_at: float
    pods: dict[str, Pod] = field(default_factory=dict)
    """By UID, without those that are being deleted."""
    seen: set[str] = field(default_factory=set)
    """The UIDs of all pods that it has had."""
    started: bool = False
    evicted: bool = False
    half_since: float | None = None
    owed_room: bool = False
    """Others were evicted for it."""

    @property
    def placed(self):
        return [pod for pod in self.pods.values() if pod.node]

    @property
    def waiting(self):
        """Its pods that wait for a node, if enough exist for it to start."""
        return [pod for pod in self.pods.values() if not pod.node] if len(self.pods) >= self.size else []


class Checker:
    def __init__(self, teams, broken_grace_seconds):
        self.violations = []
        self.counts = Counter()
        """Binds, and evictions by the cause that was found for them."""
        self.gangs, self.pods = {}, {}
        self.lives = {}
        """Of every pod of a gang that there has been, by UID."""
        self.half_run = set()
        """The gangs of which a pod succeeded while another still had no node, as when a binder dies between them."""
        self.nodes = {}
        """The pool and GPUs of each."""
        self._teams, self._grace_seconds = teams, broken_grace_seconds
        self._withdrawn, self._lost, self._hopeless = set(), set(), set()
        self._unused_since = {}

    def withdraw(self, gang):
        """Its owner is about to delete it."""
        self._withdrawn.add(gang)

    def never_starts(self, gang):
        """It is malformed, or has no right or room to start. It must wait, and say why."""
        self._hopeless.add(gang)

    def lose(self, node):
        """The node has failed, and its pods are about to be deleted for that."""
        self._lost.add(node)

    def see_node(self, manifest, deleted):
        meta = manifest["metadata"]
        if deleted:
            self.nodes.pop(meta["name"], None)
        else:
            self.nodes[meta["name"]] = meta["labels"]["runai/node-pool"], int(manifest["status"]["allocatable"][GPU])

    def see_pod(self, manifest, deleted, now):
        uid, pod = manifest["metadata"]["uid"], Pod.parse(manifest)
        before, going = self.pods.get(uid), deleted or pod.leaving
        if going and before and before.gang and not before.leaving:
            self._judge_removal(before, now)
        bound = bool(pod.gang and pod.node and not (before and before.node))
        owed = self._owed_room(besides=pod.gang) if bound else []
        if deleted:
            self.pods.pop(uid, None)
        else:
            self.pods[uid] = pod
        if pod.gang:
            self.lives[uid] = Life(pod.name, pod.team, float(pod.cost), pod.node, *_times(manifest), deleted, now)
            self._follow_gang(uid, pod, going, now)
        if bound:
            self._judge_bind(pod, owed)
        if pod.node in self.nodes:
            self._check_room(pod.node)
        self._follow_reservations(now)

    def unsettled(self, since):
        """What was wrong or unfinished at that moment, and still is."""
        found = []
        for name, gang in self.gangs.items():
            if name in self._withdrawn or gang.seen_at > since:
                continue
            if gang.half_since is not None:
                found.append(f"half gang: {len(gang.placed)} of the {gang.size} pods of {name} have a node")
            elif name in self._hopeless:
                found += [f"no reason: {pod.name} waits unexplained" for pod in gang.pods.values() if not pod.explained]
            elif gang.waiting:
                found.append(f"stuck: {name} has not started")
        unused = (self.pods[uid].name for uid, at in self._unused_since.items() if at <= since)
        return found + [f"stuck: {name} reserves a GPU that nobody uses" for name in unused]

    def _follow_gang(self, uid, pod, going, now):
        gang = self.gangs.setdefault(pod.gang, Gang(pod.size, now))
        gang.seen.add(uid)
        if going:
            gang.pods.pop(uid, None)
        else:
            gang.pods[uid] = pod
        placed = len(gang.placed)
        if pod.phase == "Succeeded" and placed < len(gang.pods):
            self.half_run.add(pod.gang)
        gang.started |= placed >= gang.size
        gang.owed_room &= not gang.started
        if not 0 < placed < gang.size:
            gang.half_since = None
        elif gang.half_since is None:
            gang.half_since = now
        if not gang.pods and pod.gang in self._withdrawn:
            del self.gangs[pod.gang]

    def _follow_reservations(self, now):
        used = {(pod.node, pod.device) for pod in self.pods.values() if pod.fraction and pod.holds_room}
        self._unused_since = {
            uid: self._unused_since.get(uid, now)
            for uid, pod in self.pods.items()
            if pod.team == RESERVATIONS and pod.holds_room and (pod.node, pod.device) not in used
        }

    def _check_room(self, node):
        pods = [pod for pod in self.pods.values() if pod.node == node and pod.holds_room]
        if (taken := _gpus_taken(pods)) > (capacity := self.nodes[node][1]):
            self._violate(f"over-filled: {taken} of the {capacity} GPUs of {node} are taken, by {_names(pods)}")
        for device in {pod.device for pod in pods if pod.fraction}:
            sharers = [pod for pod in pods if pod.fraction and pod.device == device]
            if not device:
                self._violate(f"over-filled: {_names(sharers)} on {node} got no GPU of their own to share")
            elif (total := sum(pod.fraction for pod in sharers)) > 1:
                self._violate(f"over-filled: {total} of GPU {device} on {node} is taken, by {_names(sharers)}")

    def _judge_bind(self, pod, owed):
        self.counts["binds"] += 1
        if pod.gang in self._hopeless:
            self._violate(f"started without a right: {pod.name}")
        if (gang := self.gangs.get(pod.gang)) and len(gang.seen) < gang.size:
            self._violate(f"half gang: {pod.name} was bound when only {len(gang.seen)} of its {gang.size} pods existed")
        team = self._teams[pod.team]
        if team.limit is not None and (used := self._used(pod.team)) > team.limit:
            self._violate(f"over-filled: {pod.team} holds {used} GPUs with {pod.name}, over its limit of {team.limit}")
        still_fit = self._owed_room(besides=pod.gang)
        for name in owed:
            if name not in still_fit:
                self._violate(f"freed room was taken: {pod.name} got what was evicted for {name}")

    def _owed_room(self, besides):
        """The waiting gangs that others were evicted for, and that fit now."""
        return [
            name
            for name, gang in self.gangs.items()
            if gang.owed_room and name != besides and name not in self._withdrawn and not gang.evicted
            if gang.waiting and self._fits(gang.waiting, self._teams[gang.waiting[0].team].pool)
        ]

    def _judge_removal(self, pod, now):
        gang = self.gangs[pod.gang]
        finishing = any(member.phase == "Succeeded" for member in gang.pods.values())
        if pod.gang in self._withdrawn or pod.node in self._lost or finishing or gang.evicted:
            return
        if cause := self._cause(pod, gang, now):
            self.counts[cause] += 1
        else:
            self._violate(f"eviction without cause: {pod.team}/{pod.name} from {pod.node or 'no node'}")
        gang.evicted = True

    def _cause(self, victim, gang, now):
        if not victim.node:
            return None
        if gang.half_since is not None and now - gang.half_since >= self._grace_seconds - CLOCK_SLACK_SECONDS:
            return "broken gangs"
        if victim.priority >= NON_PREEMPTIBLE:
            return None
        lender = self._teams[victim.team]
        for name, other in self.gangs.items():
            if not (waiting := other.waiting) or other.evicted or name in self._hopeless:
                continue
            claimant, team = waiting[0], self._teams[waiting[0].team]
            if team.pool != lender.pool or self._fits(waiting, team.pool):
                continue
            if claimant.team == victim.team:
                if claimant.priority > victim.priority:
                    other.owed_room = True
                    return "preemptions"
            elif self._used(claimant.team) + len(waiting) * claimant.cost <= team.quota:  # noqa: SIM102
                if self._used(victim.team) > lender.quota:
                    other.owed_room = True
                    return "reclaims"
        return None

    def _staying(self):
        evicted = {name for name, gang in self.gangs.items() if gang.evicted}
        return [pod for pod in self.pods.values() if pod.holds_room and not pod.leaving and pod.gang not in evicted]

    def _used(self, team):
        return sum(pod.cost for pod in self._staying() if pod.team == team)

    def _fits(self, pods, pool):
        """In room that is free, or is being freed."""
        staying = self._staying()
        free = (
            gpus - _gpus_taken([pod for pod in staying if pod.node == name])
            for name, (its_pool, gpus) in self.nodes.items()
            if its_pool == pool and name not in self._lost
        )
        return sum(gpus // (pods[0].gpus or 1) for gpus in free) >= len(pods)

    def _violate(self, text):
        if text not in self.violations:
            self.violations.append(text)


def _fraction(text):
    try:
        return Decimal(text)
    except InvalidOperation:
        return Decimal(0)


def _times(manifest):
    """When the pod started, and when its container ended."""
    status = manifest.get("status", {})
    ends = [each["state"].get("terminated", {}).get("finishedAt") for each in status.get("containerStatuses", ())]
    times = status.get("startTime"), max(ends) if ends and all(ends) else None
    return [datetime.fromisoformat(text).timestamp() if text else None for text in times]


def _gpus_taken(pods):
    """A shared GPU counts once, with or without its reservation."""
    reserved = {pod.device for pod in pods if pod.team == RESERVATIONS}
    return sum(pod.gpus for pod in pods) + len({pod.device for pod in pods if pod.fraction} - reserved)


def _names(pods):
    return ", ".join(sorted(pod.name for pod in pods))
