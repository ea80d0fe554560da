"""A reader for manifests whose shape nobody has checked: a custom resource may hold anything. Null is absent."""

from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, TypeVar

from muster.proto.k8s.meta import Object, ObjectMeta, OwnerReference
from muster.proto.units import InvalidFieldError
from muster.proto.validation import convert_field

T = TypeVar("T", bound=Object)
Manifest = dict[str, Any]
Patch = dict[str, Any]


class ManifestMap:
    """One map in a manifest, with the path that errors name. If it is absent, the first write makes it."""

    __slots__ = ("_key", "_parent", "data", "path")

    def __init__(self, data: Manifest, path: str = "", parent: "ManifestMap | None" = None, key: str = "") -> None:
        self.data, self.path, self._parent, self._key = data, path, parent, key

    def at(self, key: str) -> str:
        return f"{self.path}.{key}" if self.path else key

    def __getitem__(self, key: str) -> "ManifestMap":
        value = self.data.get(key)
        if value is not None and not isinstance(value, dict):
            raise InvalidFieldError(f"{self.at(key)}: expected a map")
        return ManifestMap({} if value is None else value, self.at(key), self, key)

    def list_of_maps(self, key: str) -> "list[ManifestMap]":
        if (value := self.data.get(key)) is None:
            return []
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise InvalidFieldError(f"{self.at(key)}: expected a list of maps")
        return [ManifestMap(item, f"{self.at(key)}[{index}]") for index, item in enumerate(value)]

    def text(self, key: str) -> str:
        value = self.data.get(key)
        if value is not None and not isinstance(value, str):
            raise InvalidFieldError(f"{self.path}[{key}]: expected text; put the value in quotes")
        return value or ""

    def integer(self, key: str, default: int = 1) -> int:
        value = self.data.get(key)
        return max(int(value), 0) if isinstance(value, int | float) else default

    def below(self, path: str) -> "ManifestMap":
        """The map at a dotted path, which may be absent."""
        return reduce(ManifestMap.__getitem__, path.split("."), self)

    def texts(self) -> dict[str, str]:
        return {key: self.text(key) for key in self.data}

    def set(self, key: str, value: object) -> None:
        self.data[key] = value
        self.attach()

    def merge(self, patch: Patch) -> None:
        """Apply a JSON merge patch."""
        for key, value in patch.items():
            if value is None:
                self.data.pop(key, None)
            elif isinstance(value, dict):
                self[key].merge(value)
            else:
                self.set(key, value)

    def attach(self) -> None:
        if self._parent:
            self._parent.set(self._key, self.data)

    def find(self, path: str) -> "Iterator[ManifestMap]":
        """The maps at a dotted path, in which `*` is each item of a list or map."""
        key, _, rest = path.partition(".")
        if not path:
            yield self
        elif self.data.get(key) is None:
            return
        elif not rest.startswith("*"):
            yield from self[key].find(rest)
        else:
            listed = isinstance(self.data[key], list)
            for item in self.list_of_maps(key) if listed else [self[key][name] for name in self[key].data]:
                yield from item.find(rest.partition(".")[2])


def meta_of(metadata: ManifestMap) -> ObjectMeta:
    owners = [owner for owner in metadata.list_of_maps("ownerReferences") if owner.data.get("controller")]
    return ObjectMeta(
        name=metadata.text("name") or metadata.text("generateName"),
        namespace=metadata.text("namespace") or "default",
        labels=metadata["labels"].texts(),
        annotations=metadata["annotations"].texts(),
        owner_references=[OwnerReference(kind=owner.text("kind"), controller=True) for owner in owners],
    )


def typed(manifest: ManifestMap, kind: type[T]) -> T:
    return convert_field({key: manifest[key].data for key in ("metadata", "spec")}, kind)


def get(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def put(section: ManifestMap, path: str, value: object) -> None:
    above, _, last = path.rpartition(".")
    (section.below(above) if above else section).set(last, value)


def nested(flat: Manifest) -> Manifest:
    tree = ManifestMap({})
    for path, value in flat.items():
        put(tree, path, value)
    return tree.data
