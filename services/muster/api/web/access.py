"""The types of access control: callers, their rights, and the scopes in which they hold them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from muster.api.cluster.org_units import Scope

Action = Literal["create", "read", "update", "delete"]


class Right(NamedTuple):
    kind: str
    """One of Run:ai's resource types, such as `project` or `trainings`."""
    action: Action

    def __str__(self) -> str:
        return f"{self.action} {self.kind}"


ADMINISTER = Right("cluster", "update")
"""Holding it across the cluster makes an administrator, who may reach beyond projects, as with hostPath volumes."""


class Grant(NamedTuple):
    """The rights that one access rule gives, and where."""

    rights: frozenset[Right]
    scope: Scope


class Target(Protocol):
    """The object that a request is about. Its scope is authorised, and the audit log records its id and name."""

    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def scope(self) -> Scope: ...


class Named(NamedTuple):
    """A `Target` with no other data."""

    id: str
    name: str
    scope: Scope


@runtime_checkable
class Typed(Protocol):
    """A target whose kind has its own right, such as `trainings`. Changing it needs that right and the route's."""

    @property
    def kind_of_right(self) -> str: ...


class Caller(NamedTuple):
    name: str
    type: Literal["user", "app", "anonymous"]
    grants: tuple[Grant, ...] = ()
    groups: tuple[str, ...] = ()
    session: str = ""
    account_id: str = ""

    @property
    def key(self) -> str:
        """Identifies the caller in limits and saved reports. A user and an application may have the same name."""
        return f"{self.type}/{self.name}"

    def scopes(self, right: Right) -> list[Scope]:
        """The scopes in which the caller holds a right. Each includes everything below it."""
        return [grant.scope for grant in self.grants if right in grant.rights]

    def may(self, right: Right, scope: Scope) -> bool:
        return is_within(scope, self.scopes(right))


ANONYMOUS = Caller("", "anonymous")


def is_within(scope: Scope, others: Iterable[Scope]) -> bool:
    return any(scope[: len(other)] == other for other in others)


def overlap(one: Scope, other: Scope) -> bool:
    """Whether one of the two includes the other."""
    return one[: len(other)] == other[: len(one)]
