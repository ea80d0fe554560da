"""PodDisruptionBudgets, and what is left of each."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, islice, takewhile

import numpy as np

from muster.engine.amounts import Mask
from muster.engine.facts import BudgetFacts, Health
from muster.engine.selectors import matches
from muster.engine.state.label_index import SelectorIndex
from muster.engine.state.model import Pod

_NO_BUDGET, _SEVERAL = 0, 1
"""Numbers that no budget has. The first is never exhausted, and the second always."""
_MAX_REMEMBERED = 20_000
_MAX_REQUIREMENTS = 1024
"""That one pod is compared with. Further budgets are left to the Eviction API, which still honours them."""
_MAX_COVERING = 8
"""Kubernetes evicts no pod that two budgets cover, so more than a few change nothing."""


@dataclass(eq=False, slots=True)
class Budget:
    facts: BudgetFacts
    number: int
    """Its place in `Budgets.exhausted`."""
    spent: set[str] = field(default_factory=set)
    """The pods evicted since the budget's status was last read."""

    @property
    def left(self) -> int:
        return self.facts.disruptions_allowed - len(self.spent)


class _Namespace:
    """One namespace's budgets, indexed so that a pod is compared with few of them, and only once."""

    def __init__(self) -> None:
        self.budgets: dict[str, Budget] = {}
        self._index = SelectorIndex[str]()
        self._covering: dict[frozenset[tuple[str, str]], list[str]] = {}

    def put(self, name: str, budget: Budget | None) -> bool:
        """Returns whether budgets may now cover other pods than before."""
        old = self.budgets.pop(name, None)
        self.budgets |= {name: budget} if budget else {}
        if old and budget and old.facts.selector == budget.facts.selector:
            return False
        self._covering.clear()
        if old:
            self._index.remove(name)
        if budget:
            self._index.add(name, budget.facts.selector)
        return True

    def covering(self, labels: Mapping[str, str]) -> tuple[Budget, ...]:
        if (names := self._covering.get(key := frozenset(labels.items()))) is None:
            if len(self._covering) >= _MAX_REMEMBERED:
                self._covering.clear()
            nearby = sorted(self._index.candidates(labels))
            entries = accumulate(len(self.budgets[name].facts.selector) for name in nearby)
            nearby = nearby[: sum(1 for _ in takewhile(lambda total: total <= _MAX_REQUIREMENTS, entries))]
            found = (name for name in nearby if matches(self.budgets[name].facts.selector, labels))
            names = self._covering[key] = list(islice(found, _MAX_COVERING))
        return tuple(self.budgets[name] for name in names)


class Budgets:
    def __init__(self) -> None:
        self.exhausted: Mask = np.array([False, True])
        """By a budget's number, whether it allows no more evictions."""
        self.version = 0
        """Rises whenever `number_for` may give other answers."""
        self._by_namespace: dict[str, _Namespace] = {}
        self._unused_numbers: list[int] = []

    def put(self, facts: BudgetFacts, in_flight: set[str]) -> None:
        """`in_flight` are the evictions that Kubernetes has not seen yet, and so has not deducted."""
        namespace = self._by_namespace.setdefault(facts.namespace, _Namespace())
        old = namespace.budgets.get(facts.name)
        budget = Budget(facts, old.number, old.spent & in_flight) if old else Budget(facts, self._new_number())
        self.version += namespace.put(facts.name, budget)
        self.exhausted[budget.number] = budget.left <= 0

    def remove(self, namespace: str, name: str) -> None:
        if (found := self._by_namespace.get(namespace)) and name in found.budgets:
            self._unused_numbers.append(found.budgets[name].number)
            self.version += found.put(name, None)
            if not found.budgets:
                del self._by_namespace[namespace]

    def spend(self, pod: Pod) -> None:
        for budget in self.protecting(pod):
            budget.spent.add(pod.facts.uid)
            self.exhausted[budget.number] = budget.left <= 0

    def refund(self, pod: Pod) -> None:
        for budget in self.covering(pod):
            budget.spent.discard(pod.facts.uid)
            self.exhausted[budget.number] = budget.left <= 0

    def number_for(self, pod: Pod) -> int:
        """Where `exhausted` shows that the pod cannot be evicted. Of an unready pod, only `forbidding` knows."""
        budgets = self.covering(pod) if pod.facts.health is Health.READY else ()
        return _SEVERAL if len(budgets) > 1 else budgets[0].number if budgets else _NO_BUDGET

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
        namespace = self._by_namespace.get(pod.facts.namespace)
        return namespace.covering(pod.facts.labels) if namespace else ()

    def _new_number(self) -> int:
        if not self._unused_numbers:
            size = len(self.exhausted)
            self._unused_numbers += range(size, 2 * size)
            self.exhausted = np.pad(self.exhausted, (0, size))
        return self._unused_numbers.pop()
