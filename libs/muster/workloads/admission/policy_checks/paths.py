"""Reads and writes nested data by dotted paths."""

from collections.abc import Mapping
from typing import Any

from muster.proto.manifests import Manifest, Section


def get(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def put(section: Section, path: str, value: object) -> None:
    above, _, last = path.rpartition(".")
    (section.below(above) if above else section).set(last, value)


def nested(flat: Manifest) -> Manifest:
    tree = Section({})
    for path, value in flat.items():
        put(tree, path, value)
    return tree.data
