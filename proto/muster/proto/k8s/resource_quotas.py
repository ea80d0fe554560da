"""ResourceQuotas, with which the API server caps what the pods of a namespace may ask for."""

import msgspec

from muster.proto.k8s.meta import Fields, Kind, Object, Quantity


class ScopeRequirement(Fields, kw_only=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: list[str] = []


class ScopeSelector(Fields, kw_only=True):
    match_expressions: list[ScopeRequirement] = []


class ResourceQuotaSpec(Fields, kw_only=True):
    hard: dict[str, Quantity] = {}
    scopes: list[str] = []
    scope_selector: ScopeSelector = msgspec.field(default_factory=ScopeSelector)


class ResourceQuotaStatus(Fields, kw_only=True):
    used: dict[str, Quantity] = {}


class ResourceQuota(Object, kw_only=True):
    KIND = Kind("v1", "ResourceQuota", "resourcequotas", namespaced=True)
    spec: ResourceQuotaSpec = msgspec.field(default_factory=ResourceQuotaSpec)
    status: ResourceQuotaStatus = msgspec.field(default_factory=ResourceQuotaStatus)
