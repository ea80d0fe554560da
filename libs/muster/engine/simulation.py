"""A simulated binder, kubelets and controllers, which run the engine at one instant until it has no more plans."""

from collections import Counter

from msgspec.structs import replace

from muster.engine.cluster import Cluster
from muster.engine.cycle import schedule
from muster.engine.facts import Health, State
from muster.proto.plans import Bind, Eviction

MAX_CYCLES = 1000


class Simulation:
    """Binds land at once, terminating pods vanish, and evicted pods return as pending under their name."""

    def __init__(self, cluster: Cluster, now_ms: int) -> None:
        self._cluster, self._now_ms = cluster, now_ms
        self.evictions: Counter[str] = Counter()
        self.messages: dict[str, str] = {}
        self.bound: set[str] = set()
        """These three are by the UID of a pod."""

    def settle(self) -> bool:
        cluster = self._cluster
        terminating = [uid for uid, pod in cluster.pods.items() if pod.state is State.TERMINATING]
        for _ in range(MAX_CYCLES):
            plans = schedule(cluster, self._now_ms).plans
            if not plans and not terminating:
                return True
            while terminating:
                cluster.remove_pod(terminating.pop())
            for each in plans:
                for eviction in each.evictions:
                    self._evict(eviction)
                for bind in each.binds:
                    self._bind(bind)
        return False

    def _bind(self, bind: Bind) -> None:
        facts = self._cluster.pods[bind.pod.uid].facts
        self.bound.add(facts.uid)
        devices = (*bind.devices, *bind.allocations)
        facts = replace(facts, state=State.BOUND, node=bind.node, devices=devices, health=Health.READY)
        self._cluster.put_pod(replace(facts, started_ms=self._now_ms))
        if self.evictions[facts.uid] and self._cluster.budgets.covering(pod := self._cluster.pods[facts.uid]):
            self._cluster.budgets.refund(pod)  # It runs again, so its budget has recovered.
            self._cluster.retry_unschedulable()

    def _evict(self, eviction: Eviction) -> None:
        pod = self._cluster.pods[eviction.pod.uid]
        facts = pod.facts
        self.evictions[facts.uid] += 1
        self.messages[facts.uid] = eviction.full_message
        self._cluster.remove_pod(facts.uid)
        problem = facts.problem if facts.controller else "it is evicted, and no controller would recreate it"
        self._cluster.put_pod(replace(facts, state=State.PENDING, node="", devices=(), started_ms=0, problem=problem))
