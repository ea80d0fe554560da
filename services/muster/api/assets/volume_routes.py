"""The routes for data volumes, whose bodies differ from those of other assets."""

from functools import partial

from muster.api.assets import copies, store, volumes
from muster.api.assets.lookup import AssetTarget, as_target, assets_of, in_path, usable_in, visible_scope
from muster.api.assets.scopes import scope_of, scope_ref
from muster.api.web import ROUTES, Call, On, OrgUnit, ProblemError, Right
from muster.api.web.access import overlap
from muster.api.web.kube_objects import provenance
from muster.api.web.listing import Field, paged
from muster.proto.api import assets as bodies
from muster.proto.api.assets import DataVolumeBody, SharedScopes
from muster.proto.resources.assets import Asset, AssetSpec
from muster.proto.resources.scopes import ScopeRef
from muster.workloads.assets import shared_scopes

_KIND, _RIGHTS = "data-volume", "datavolumes"
_ROOT = "/api/v1/datavolumes"
_ONE = f"{_ROOT}/{{assetId}}"
_FIELDS = {"name": Field("name", searched=True), "projectId": Field("project_id"), "projectName": Field("project_name")}
_in_path = partial(in_path, _KIND)


async def _project_in_body(call: Call) -> OrgUnit:
    return call.cluster.org_units.project(str(call.body.project_id))


@ROUTES.get(_ROOT, Right(_RIGHTS, "read"), on=On.ROWS)
async def list_volumes(call: Call, query: bodies.DataVolumeQuery) -> bodies.DataVolumeList:
    """List the data volumes of the caller's projects, and those shared with them."""
    found = assets_of(call.cluster)
    if query.usable_in_project_id:
        project = call.cluster.org_units.project(query.usable_in_project_id)
        found = usable_in(call.cluster, project.scope) if call.visible([project]) else {}
    seen = [each for each in found.values() if each.spec.kind == _KIND and visible_scope(call, each) is not None]
    if query.request_type == "Originated":
        seen = [each for each in seen if call.visible([as_target(call.cluster, each)])]
    page, next_offset = paged([_body(call, each) for each in seen], query, _FIELDS)
    return bodies.DataVolumeList(datavolumes=page, next=next_offset)


@ROUTES.post(_ROOT, Right(_RIGHTS, "create"), on=_project_in_body, status=201)
async def create_volume(call: Call, target: OrgUnit, body: bodies.DataVolumeCreation) -> DataVolumeBody:
    """Make a project's claim one that can be shared."""
    if body.should_delete_original_volume or not body.use_original_volume:
        field = "shouldDeleteOriginalVolume" if body.should_delete_original_volume else "useOriginalVolume"
        raise ProblemError(400, f"{field}: Muster shares the original volume, and never deletes it")
    spec = AssetSpec(kind=_KIND, name=body.name, description=body.description)
    spec.scope, spec.definition = ScopeRef(type="project", name=target.name), {"originPvcName": body.origin_pvc_name}
    await volumes.origin_of(call.cluster, Asset(spec=spec))
    return _body(call, await store.create(call, spec))


@ROUTES.get(_ONE, Right(_RIGHTS, "read"), on=_in_path)
async def show_volume(call: Call, target: AssetTarget) -> DataVolumeBody:
    """Show a data volume."""
    return _body(call, target.asset)


@ROUTES.patch(_ONE, Right(_RIGHTS, "update"), on=_in_path)
async def describe_volume(call: Call, target: AssetTarget, body: bodies.DataVolumePatch) -> DataVolumeBody:
    """Change a data volume's description."""
    volume = await store.edit(call, target.asset, lambda spec: setattr(spec, "description", body.description))
    return _body(call, volume)


@ROUTES.delete(_ONE, Right(_RIGHTS, "delete"), on=_in_path, status=204)
async def delete_volume(call: Call, target: AssetTarget) -> None:
    """Stop sharing a volume. The claim and its data stay."""
    await store.delete(call, target.asset)


@ROUTES.get(f"{_ONE}/shared-scopes", Right(_RIGHTS, "read"), on=_in_path)
async def show_shares(call: Call, target: AssetTarget) -> SharedScopes:
    """Show where a data volume is offered."""
    return SharedScopes(shared_scopes=_shares(call, target.asset))


@ROUTES.patch(f"{_ONE}/shared-scopes", Right(_RIGHTS, "update"), on=_in_path)
async def share(call: Call, target: AssetTarget, body: bodies.SharedScopesPatch) -> SharedScopes:
    """Offer a data volume in more scopes, or in fewer. Adding a scope takes the right there too."""
    added = [scope_ref(call, each.scope_type, each.scope_id, "add.scopeId") for each in body.add]
    removed = [scope_ref(call, each.scope_type, each.scope_id, "remove.scopeId") for each in body.remove]
    if not all(call.caller.may(Right(_RIGHTS, "update"), scope_of(call.cluster, ref)) for ref in added):
        raise ProblemError(403, f"add: {call.caller.name} may not update {_RIGHTS} there; ask an administrator")

    def change(spec: AssetSpec) -> None:
        shares = {(ref.type, ref.name) for ref in (*shared_scopes(Asset(spec=spec)), *added) if ref not in removed}
        spec.definition["sharedWith"] = [{"type": scope_type, "name": name} for scope_type, name in sorted(shares)]

    volume = await store.edit(call, target.asset, change)
    await copies.remove_unavailable(call.cluster, volume)
    return SharedScopes(shared_scopes=_shares(call, volume))


def _shares(call: Call, volume: Asset) -> list[bodies.SharedScope]:
    """Where it is shared. Only its owner sees all the scopes; other callers see just their own."""
    scopes = [(ref, scope_of(call.cluster, ref)) for ref in shared_scopes(volume)]
    is_owner = call.visible([as_target(call.cluster, volume)])
    return [
        bodies.SharedScope(scope_type=ref.type, scope_id=scope[-1], scope_name=ref.name or "cluster")
        for ref, scope in scopes
        if is_owner or any(overlap(own, scope) for own in call.scopes)
    ]


def _body(call: Call, volume: Asset) -> DataVolumeBody:
    return DataVolumeBody(
        id=volume.metadata.name,
        name=volume.spec.name,
        description=volume.spec.description,
        origin_pvc_name=str(volume.spec.definition.get("originPvcName", "")),
        project_id="".join(scope_of(call.cluster, volume.spec.scope)[2:]),
        project_name=volume.spec.scope.name,
        cluster_id=call.cluster.id,
        shared_scopes=_shares(call, volume),
        status={"phase": "Ready"},
        **provenance(volume.metadata),
    )
