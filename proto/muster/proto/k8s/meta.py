"""What every Kubernetes object has in common."""

from datetime import datetime
from typing import ClassVar, NamedTuple

import msgspec

Quantity = str | int | float


class Fields(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True):
    """The base class of the structs in a Kubernetes object, such as a spec. Names are camelCase on the wire."""


class FrozenFields(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True, frozen=True):
    """Like `Fields`, but hashable, for the pieces that the engine uses as keys."""


class Kind(NamedTuple):
    """Where the API server keeps one kind of object."""

    api_version: str
    name: str
    plural: str
    namespaced: bool = False
    older_versions: tuple[str, ...] = ()
    """What a cluster may serve in place of `api_version`, newest first."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class OwnerReference(Fields, kw_only=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False

    @property
    def is_possible(self) -> bool:
        """Whether an object could answer to it. Kubernetes lets these fields be of any length, and hold any text."""
        short = len(self.uid) <= 128 and len(self.name) <= 253 and len(self.kind) <= 63 and len(self.api_version) <= 317
        return short and f"{self.uid}{self.name}{self.kind}{self.api_version}".isprintable()


class ObjectMeta(Fields, kw_only=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[OwnerReference] = []

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for a cluster-scoped object."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller and owner.is_possible), None)


class Object(Fields, kw_only=True):
    """A whole object. Subclasses say which kind they decode."""

    KIND: ClassVar[Kind]
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)


class Condition(Fields, kw_only=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Requirement(FrozenFields, kw_only=True, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Fields, kw_only=True):
    match_labels: dict[str, str] = {}
    match_expressions: list[Requirement] = []


class Namespace(Object, kw_only=True):
    KIND = Kind("v1", "Namespace", "namespaces")
