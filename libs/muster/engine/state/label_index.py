"""Indexes between labels and label selectors, so that neither is compared with all of the other."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from muster.proto.k8s.meta import Requirement

T = TypeVar("T", bound=Hashable)

_MAX_KEYS = 32
_Label = tuple[str, str | None]
"""A key with its value, or with None for any value."""
_UNLABELLED: _Label = ("", None)


class SelectorIndex(Generic[T]):
    """Objects that have a selector, each filed under the labels that one of its requirements insists on."""

    def __init__(self) -> None:
        self._by_label: dict[_Label, dict[T, None]] = {}
        self._filed_under: dict[T, set[_Label]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed_under)

    def add(self, item: T, selector: Iterable[Requirement]) -> None:
        """It takes the least crowded requirement: many selectors may share a label such as `component: server`."""
        options: list[set[_Label]] = [
            {(each.key, value) for value in each.values} if each.operator == "In" else {(each.key, None)}
            for each in selector
            if each.operator in ("In", "Exists")
        ]
        self._filed_under[item] = labels = min(options, key=self._crowding, default={_UNLABELLED})
        for label in labels:
            self._by_label.setdefault(label, {})[item] = None

    def remove(self, item: T) -> None:
        for label in self._filed_under.pop(item):
            del self._by_label[label][item]
            if not self._by_label[label]:
                del self._by_label[label]

    def candidates(self, labels: Mapping[str, str]) -> Iterator[T]:
        """At least the objects whose selectors match the labels, each once."""
        for label in (_UNLABELLED, *labels.items(), *((key, None) for key in labels)):
            yield from self._by_label.get(label, ())

    def _crowding(self, labels: set[_Label]) -> int:
        return sum(len(self._by_label.get(label, ())) for label in labels)


class LabelIndex(Generic[T]):
    """Objects that have labels. A label's key is indexed once a selector has asked for it."""

    def __init__(self) -> None:
        self._labels: dict[T, Mapping[str, str]] = {}
        self._by_key: dict[str, dict[str, dict[T, None]]] = {}

    def __bool__(self) -> bool:
        return bool(self._labels)

    def add(self, item: T, labels: Mapping[str, str]) -> None:
        self._labels[item] = labels
        for key in self._by_key.keys() & labels.keys():
            self._by_key[key].setdefault(labels[key], {})[item] = None

    def remove(self, item: T) -> None:
        labels = self._labels.pop(item)
        for key in self._by_key.keys() & labels.keys():
            by_value = self._by_key[key]
            del by_value[labels[key]][item]
            if not by_value[labels[key]]:
                del by_value[labels[key]]

    def candidates(self, selector: Iterable[Requirement]) -> list[T]:
        """At least the objects that the selector matches, each once."""
        options: list[list[Mapping[T, object]]] = [[self._labels]]
        for each in selector:
            if each.operator in ("In", "Exists") and len(options) < _MAX_KEYS:
                by_value = self._indexed(each.key)
                values = by_value if each.operator == "Exists" else dict.fromkeys(each.values)
                options.append([by_value[value] for value in values if value in by_value])
        return [item for items in min(options, key=lambda option: sum(map(len, option))) for item in items]

    def _indexed(self, key: str) -> dict[str, dict[T, None]]:
        if (by_value := self._by_key.pop(key, None)) is None:
            by_value = {}
            for item, labels in self._labels.items():
                if key in labels:
                    by_value.setdefault(labels[key], {})[item] = None
        self._by_key[key] = by_value
        if len(self._by_key) > _MAX_KEYS:
            del self._by_key[next(iter(self._by_key))]
        return by_value
