"""Plays the binder, the kubelets and the controllers, with the clock stopped, until the engine has no more plans."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from muster.engine import Cluster, State, explain, pool_reports, schedule
from muster.engine.state.budgets import Budget
from muster.manifests import Manifests
from muster.offline.loading import load
from muster.offline.result import PlanResult, PodResult, Quantities, QueueResult
from muster.proto.k8s.pods import Pod
from muster.proto.labels import SCHEDULER_NAMES
from muster.proto.plans import Bind, Eviction
from muster.proto.reasons import Explanation

MAX_CYCLES = 1000


def plan(manifests: Manifests, now_ms: int, scheduler_names: Sequence[str] = SCHEDULER_NAMES) -> PlanResult:
    loaded = load(manifests, scheduler_names, now_ms)
    cluster, world = loaded.cluster, StoppedClock(loaded.cluster, now_ms)
    settled = world.settle()
    explanations = explain(cluster, now_ms)
    live = (pod for pod in loaded.pods if not pod.finished and not pod.metadata.deletion_timestamp)
    queues = [
        QueueResult(
            name=queue.name,
            pool=pool.name,
            parent=queue.parent or None,
            quota=Quantities.of(queue.quota),
            limit=Quantities.of(queue.limit),
            fair_share=Quantities.of(queue.fair_share),
            allocated=Quantities.of(queue.allocated),
        )
        for pool in pool_reports(cluster)
        for queue in pool.queues
    ]
    pods = [world.fate(pod, explanations) for pod in live]
    pods.sort(key=lambda pod: (pod.namespace, pod.workload or pod.name, len(pod.name), pod.name))
    return PlanResult(settled=settled, pods=pods, queues=queues, warnings=loaded.warnings)


class StoppedClock:
    """Binds land at once, terminating pods vanish, and evicted pods return as pending under their name."""

    def __init__(self, cluster: Cluster, now_ms: int) -> None:
        self._cluster, self._now_ms = cluster, now_ms
        self._evictions: Counter[str] = Counter()
        self._messages: dict[str, str] = {}
        self._disrupted: dict[str, tuple[Budget, ...]] = {}

    def settle(self) -> bool:
        cluster = self._cluster
        leaving = [uid for uid, pod in cluster.pods.items() if pod.state is State.LEAVING]
        for _ in range(MAX_CYCLES):
            plans = schedule(cluster, self._now_ms).plans
            if not plans and not leaving:
                return True
            while leaving:
                cluster.remove_pod(leaving.pop())
            for each in plans:
                for eviction in each.evictions:
                    self._evict(eviction)
                for bind in each.binds:
                    self._bind(bind)
        return False

    def fate(self, manifest: Pod, explanations: dict[str, Explanation]) -> PodResult:
        meta, pod = manifest.metadata, self._cluster.pods.get(manifest.metadata.uid)
        result = PodResult(namespace=meta.namespace, name=meta.name, node=None)
        result.previous_node = manifest.spec.node_name or None
        result.evictions, result.eviction_reason = self._evictions[meta.uid], self._messages.get(meta.uid)
        if pod and pod.gang:
            result.workload = pod.gang.spec.name
            queue = pod.queue if pod.state is State.BOUND else next(iter(pod.gang.queues), None)
            result.queue = queue.name if queue else None
        if pod and pod.state is State.BOUND:
            result.node, result.devices = pod.facts.node, pod.devices
        elif pod and pod.gang:
            result.explanation = explanations[pod.gang.spec.id]
            result.reason = str(result.explanation)
        else:
            result.reason = f"Left to {manifest.spec.scheduler_name}; set spec.schedulerName to muster."
        return result

    def _bind(self, bind: Bind) -> None:
        facts = self._cluster.pods[bind.pod.uid].facts
        self._cluster.put_pod(
            replace(facts, state=State.BOUND, node=bind.node, devices=bind.devices, started_ms=self._now_ms)
        )
        for budget in self._disrupted.pop(facts.uid, ()):
            budget.spent.discard(facts.uid)  # It runs again, so its budget has recovered.
            self._cluster.open_up()

    def _evict(self, eviction: Eviction) -> None:
        pod = self._cluster.pods[eviction.pod.uid]
        facts = pod.facts
        self._evictions[facts.uid] += 1
        self._messages[facts.uid] = eviction.message
        self._disrupted[facts.uid] = self._cluster.budgets.covering(pod)
        self._cluster.remove_pod(facts.uid)
        problem = facts.problem if facts.controller else "it is evicted, and no controller would recreate it"
        self._cluster.put_pod(replace(facts, state=State.PENDING, node="", devices=(), started_ms=0, problem=problem))
