"""The descriptions, bounds and printer columns from which a struct's CustomResourceDefinition is generated."""

from typing import Annotated, ClassVar, NamedTuple

import msgspec

from muster.proto.k8s.meta import Condition, Fields, Object

_SPANS = r"(0|([0-9]+(\.[0-9]+)?(ms|s|m|h|d|w))+)"
DURATION = f"^{_SPANS}$"
SIGNED_DURATION = f"^-?{_SPANS}$"
LABEL_VALUE = r"^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$"

CREATED_BY, UPDATED_BY, UPDATED_AT = (f"muster.dev/{key}" for key in ("created-by", "updated-by", "updated-at"))
"""The annotations with which the API signs the resources that it saves."""


class Column(NamedTuple):
    """A column of `kubectl get`. A wide one shows only with `-o wide`."""

    name: str
    path: str
    type: str = "string"
    wide: bool = False


class Resource(Object, kw_only=True):
    COLUMNS: ClassVar[tuple[Column, ...]]
    SHORT_NAMES: ClassVar[tuple[str, ...]] = ()


def about(description: str, **bounds: object) -> msgspec.Meta:
    """A field's description, and OpenAPI bounds for the API server to enforce.

    Decoding does not enforce them. An object from a file, or stored under a laxer definition, still reaches the
    code that uses it, which can tell the workloads concerned what is wrong.
    """
    return msgspec.Meta(description=description, extra_json_schema=bounds)


class ReadyCondition(Condition, kw_only=True):
    last_transition_time: Annotated[str, about("When its status last changed.", format="date-time")] = ""


class Readiness(Fields, kw_only=True):
    conditions: Annotated[list[ReadyCondition], about("Ready, whose message says what is wrong.")] = []


READY_COLUMNS = (
    Column("Ready", ".status.conditions[0].status"),
    Column("Message", ".status.conditions[0].message", wide=True),
)
