"""PodDisruptionBudgets, and what is left of each."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from muster.engine.facts import BudgetFacts, Health
from muster.engine.selectors import matches
from muster.engine.state.pods import Pod


@dataclass(eq=False, slots=True)
class Budget:
    facts: BudgetFacts
    spent: set[str] = field(default_factory=set)
    """The pods evicted since the budget's status was last read."""

    @property
    def left(self) -> int:
        return self.facts.disruptions_allowed - len(self.spent)


class Budgets:
    def __init__(self) -> None:
        self._by_namespace: dict[str, dict[str, Budget]] = {}

    def put(self, facts: BudgetFacts, in_flight: set[str]) -> None:
        """`in_flight` are the evictions that Kubernetes has not seen yet, and so has not deducted."""
        budgets = self._by_namespace.setdefault(facts.namespace, {})
        old = budgets.get(facts.name)
        budgets[facts.name] = Budget(facts, old.spent & in_flight if old else set())

    def remove(self, namespace: str, name: str) -> None:
        budgets = self._by_namespace.get(namespace, {})
        budgets.pop(name, None)
        if not budgets:
            self._by_namespace.pop(namespace, None)

    def forbidding(self, pods: Iterable[Pod], spent: Mapping[Budget, int]) -> Budget | None:
        """A budget that does not allow these evictions on top of those that are `spent` tentatively."""
        wanted: Counter[Budget] = Counter()
        for pod in pods:
            budgets = self.protecting(pod)
            for budget in budgets:
                wanted[budget] += 1
                # Kubernetes refuses to evict a pod that several budgets cover.
                if len(budgets) > 1 or spent.get(budget, 0) + wanted[budget] > budget.left:
                    return budget
        return None

    def protecting(self, pod: Pod) -> tuple[Budget, ...]:
        """The budgets that the Eviction API would charge for the pod."""
        budgets, health = self.covering(pod), pod.facts.health
        if health is Health.UNREADY and len(budgets) == 1 and not budgets[0].facts.protects_unready:
            return ()
        return () if health is Health.STARTING else budgets

    def covering(self, pod: Pod) -> tuple[Budget, ...]:
        if not (budgets := self._by_namespace.get(pod.facts.namespace)):
            return ()
        return tuple(
            budget for _, budget in sorted(budgets.items()) if matches(budget.facts.selector, pod.facts.labels)
        )
