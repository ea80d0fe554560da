"""Requests and responses for workload policies. `defaults` and `rules` mirror the fields of a workload's spec."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from muster.proto.api.bodies import Request, Response, StoredResponse
from muster.proto.workload_types import TypeName

PolicyScope = Literal["system", "tenant", "cluster", "department", "project"]

_Id = Annotated[str, Meta(max_length=64)]
_AssetIds = Annotated[list[Annotated[str, Meta(max_length=253)]], Meta(max_length=64)]


class PolicyPlace(Request, kw_only=True):
    scope: PolicyScope
    project_id: _Id | Annotated[int, Meta(ge=0, lt=2**31)] = ""
    department_id: _Id | Annotated[int, Meta(ge=0, lt=2**31)] = ""
    cluster_id: _Id = ""


class NamedPolicyPlace(PolicyPlace, kw_only=True):
    name: Annotated[str, Meta(max_length=253)] = ""


class PolicyQuery(Request, kw_only=True):
    scope: PolicyScope
    project_id: _Id = ""
    department_id: _Id = ""
    cluster_id: _Id = ""
    approve_cluster_deletion: Annotated[bool, Meta(description="Muster never needs it.")] = False


class PolicyChangeQuery(Request, kw_only=True):
    validate_only: Annotated[bool, Meta(description="Save nothing, and answer with what would be saved.")] = False
    approve_cluster_deletion: Annotated[bool, Meta(description="Muster never needs it.")] = False


class PolicyListQuery(Request, kw_only=True):
    workload_type: Annotated[str, Meta(max_length=32)] = ""
    scope: PolicyScope | None = None
    project_id: _Id = ""
    department_id: _Id = ""
    cluster_id: _Id = ""
    include_fallback_policies: Annotated[bool, Meta(description="Muster has none.")] = False


class ImposedByRole(Request, kw_only=True):
    worker: _AssetIds = []
    master: _AssetIds = []


class PolicyDocument(Request, kw_only=True):
    defaults: dict[str, Any] = {}
    rules: dict[str, Any] = {}
    imposed_assets: _AssetIds | ImposedByRole | None = None
    status: Annotated[dict[str, Any], Meta(description="Says what is wrong with a stored one. Not read.")] = {}


class PolicyOverwrite(Request, kw_only=True):
    meta: NamedPolicyPlace
    policy: PolicyDocument = field(default_factory=PolicyDocument)
    text: Annotated[str, Meta(max_length=65536, description="The policy as YAML, in place of `policy`.")] | None = None


class PolicyChange(PolicyOverwrite, kw_only=True):
    reset: Annotated[list[Annotated[str, Meta(max_length=256)]], Meta(max_length=256)] = []


class PolicyMeta(StoredResponse, kw_only=True):
    id: str
    name: str
    scope: PolicyScope
    scope_name: str
    tenant_id: int
    cluster_id: str | None
    department_id: str | None
    project_id: int | None


class PolicyOrigin(Response, kw_only=True):
    field: str
    setting: str
    value: Any
    scope: str
    scope_name: str


class PolicyBody(Response, kw_only=True):
    meta: PolicyMeta | None
    policy: PolicyDocument | None
    """Both are null where the scope has no policy of its own."""
    effective: PolicyDocument
    effective_updated_at: datetime | None
    origins: list[PolicyOrigin]
    warnings: list[str]
    text: str = ""
    """`policy` as YAML. These three are Muster's own."""


class PolicyEntry(Response, kw_only=True):
    type: TypeName
    meta: PolicyMeta
    status: dict[str, Any]


class PolicyList(Response, kw_only=True):
    policies: list[PolicyEntry]
