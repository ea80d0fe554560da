from random import Random

import pytest

from muster.engine.selectors import matches
from muster.engine.state.label_index import LabelIndex, SelectorIndex
from muster.proto.k8s.meta import Requirement
from tests.support.seeds import seeds
from tests.support.world import having


@pytest.mark.parametrize("seed", seeds(5))
def test_both_indexes_find_every_match_once(seed):
    random = Random(seed)

    def requirement():
        operator = random.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        return Requirement(key=random.choice("abc"), operator=operator, values=tuple(random.choices("123", k=2)))

    by_label, by_selector, items = LabelIndex(), SelectorIndex(), {}
    for number in range(60):
        labels = {key: random.choice("123") for key in random.sample("abc", random.randint(0, 3))}
        selector = [requirement() for _ in range(random.randint(0, 2))]
        items[number] = labels, selector
        by_label.add(number, labels)
        by_selector.add(number, selector)
        if random.random() < 0.3:
            del items[gone := random.choice(list(items))]
            by_label.remove(gone)
            by_selector.remove(gone)
        found = sorted(n for n in by_label.candidates(selector) if matches(selector, items[n][0]))
        assert found == [n for n in items if matches(selector, items[n][0])]
        found = sorted(n for n in by_selector.candidates(labels) if matches(items[n][1], labels))
        assert found == [n for n in items if matches(items[n][1], labels)]


def test_a_label_that_everything_shares_does_not_make_everything_a_candidate():
    by_label, by_selector = LabelIndex(), SelectorIndex()
    for number in range(50):
        labels = {"component": "server", "instance": str(number)}
        by_label.add(number, labels)
        by_selector.add(number, having(**labels))
    assert by_label.candidates(having(component="server", instance="7")) == [7]
    assert sorted(by_selector.candidates({"component": "server", "instance": "7"})) == [0, 7]
