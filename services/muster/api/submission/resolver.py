"""Resolves a request into its final spec.

The order is: the template, named assets, the request's own fields, imposed assets, and last the policy.
"""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from muster.api.assets.copies import copy_names
from muster.api.assets.lookup import usable_in
from muster.api.cluster import Cluster
from muster.api.policies.store import effective_for
from muster.api.web import OrgUnit, ProblemError
from muster.proto.api.submission import CommonSpec, DistributedRequest, NamedAssets
from muster.proto.resources.assets import Asset
from muster.proto.validation import convert_field
from muster.workloads import assets, policies, specs

S = TypeVar("S", bound=CommonSpec)


class SpecResolver:
    """Resolves one submission or update, and records the assets that it uses."""

    def __init__(self, cluster: Cluster, project: OrgUnit, workload_type: str) -> None:
        self._usable = usable_in(cluster, project.scope)
        self._policy = effective_for(cluster, project, workload_type)
        self.used: set[str] = set()
        """The ids of the assets that the workload is made from."""

    def request(self, request: Any) -> Any:
        base = self._spec_from_assets(request.template_id, request.assets or NamedAssets())
        request = replace(request, spec=_overlay_spec(base, request.spec, "spec"))
        if not isinstance(request, DistributedRequest):
            return replace(request, spec=self.spec(request.spec))
        if own := request.master_spec:  # Assets also go under the fields that it sets, except compute.
            shared = {key: base[key] for key in msgspec.to_builtins(own) if key in base and key != "compute"}
            request = replace(request, master_spec=_overlay_spec(shared, own, "masterSpec"))
        self._use_imposed()
        return convert_field(
            policies.apply_to_distributed(self._policy, msgspec.to_builtins(request)), type(request), ""
        )

    def spec(self, spec: S) -> S:
        """With the policy's imposed assets and defaults, if it passes the rules."""
        self._use_imposed()
        resolved: S = convert_field(policies.apply(self._policy, msgspec.to_builtins(spec)), type(spec), "spec")
        return resolved

    def assets_to_copy(self, submission: specs.Submission) -> list[Asset]:
        """The credentials and data volumes that its pods refer to, by whatever route they got into the spec."""
        text = msgspec.json.encode([pod.template["spec"] for pod in submission.pods]).decode()
        return [self._use(self._usable[key]) for key, name in copy_names(self._usable).items() if f'"{name}"' in text]

    def _spec_from_assets(self, template: str | None, named: NamedAssets) -> dict[str, Any]:
        spec: dict[str, Any] = {}
        if template:
            found = self._use(assets.resolve(self._usable, "template", template, "templateId"))
            spec = assets.with_template(spec, found, self._usable)
        for field, group, names in (
            ("environment", "environment", [named.environment]),
            ("compute", "compute resource", [named.compute]),
            ("datasources", "data source", named.datasources),
            ("credentials", "credential", named.credentials),
        ):
            for name in filter(None, names):
                spec = assets.with_asset(spec, self._use(assets.resolve(self._usable, group, name, f"assets.{field}")))
        return spec

    def _use(self, asset: Asset) -> Asset:
        assets.check_references(asset, self._usable)
        self.used |= {asset.metadata.name, *(reference.id for reference in assets.references(asset))}
        return asset

    def _use_imposed(self) -> None:
        for asset_id in (*self._policy.imposed_on("worker"), *self._policy.imposed_on("master")):
            if asset_id not in self._usable:
                raise ProblemError(409, f"a policy imposes the asset {asset_id}, which the project does not have")
            self._use(self._usable[asset_id])


def _overlay_spec(base: dict[str, Any], own: S, where: str) -> S:
    if not base:
        return own
    known = type(own).__struct_encode_fields__
    if unknown := [key for key, value in base.items() if value and key not in known]:
        raise ProblemError(400, f"{where}.{unknown[0]}: an asset sets it, but this type of workload has no such field")
    fitting = {key: value for key, value in base.items() if key in known}
    merged: S = convert_field(assets.overlay(fitting, msgspec.to_builtins(own)), type(own), where)
    return merged
