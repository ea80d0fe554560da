"""The routes for policies: the list, and the same four for each workload type."""

from collections.abc import Sequence

import msgspec

from muster.api.assets.scopes import ResolvedScope, owner_references, resolve_scope, resolve_unit
from muster.api.organisation.clusters import check_cluster
from muster.api.policies import bodies
from muster.api.policies.store import policies_at, validate_at
from muster.api.web import ROUTES, Call, On, ProblemError, Right, kube_objects
from muster.api.web.access import overlap
from muster.proto.api.policies import (
    ImposedByRole,
    PolicyBody,
    PolicyChange,
    PolicyChangeQuery,
    PolicyDocument,
    PolicyEntry,
    PolicyList,
    PolicyListQuery,
    PolicyOverwrite,
    PolicyQuery,
)
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.resources.policies import WorkloadPolicy, WorkloadPolicySpec
from muster.proto.resources.scopes import ScopeRef
from muster.proto.units import InvalidFieldError
from muster.proto.validation import convert_field
from muster.proto.workload_types import TYPES, TYPES_BY_PLURAL
from muster.tools.manifests.documents import ManifestError, parse_documents
from muster.tools.manifests.policies import blank_warnings, policy_in
from muster.workloads.policies.documents import PolicySection, parse, unparse
from muster.workloads.policies.fields import Field, fields_of

_PATH = "/api/v2/policy"
_READ, _UPDATE, _DELETE = Right("policies", "read"), Right("policies", "update"), Right("policies", "delete")
_NAMES = {each.plural: each.name for each in TYPES.values()}


async def _requested_scope(call: Call) -> ResolvedScope:
    requested, org_units = call.body.meta if call.body else call.query, call.cluster.org_units
    check_cluster(call, requested.cluster_id)
    if requested.scope in ("project", "department"):
        if not (number := str(requested.project_id if requested.scope == "project" else requested.department_id)):
            raise ProblemError(400, f"{requested.scope}Id: it is required when the scope is {requested.scope}")
        return resolve_unit(call.cluster, org_units.get(requested.scope, number))
    if not (target := resolve_scope(call.cluster, ScopeRef(type=requested.scope))):
        raise ProblemError(400, "scope: Muster has no system policies; use tenant, cluster, department or project")
    return target


@ROUTES.get(_PATH, _READ, on=On.ROWS)
async def list_policies(call: Call, query: PolicyListQuery) -> PolicyList:
    """List the policies in the caller's scopes, and the wider ones that bind those."""
    check_cluster(call, query.cluster_id)
    if query.workload_type and query.workload_type.lower() not in TYPES:
        raise ProblemError(400, f"workloadType: use one of {', '.join(TYPES)}")
    rows, scopes = [], call.scopes
    for _, policy in sorted(call.cluster.policies.items()):
        target, kind = resolve_scope(call.cluster, policy.spec.scope), _NAMES.get(policy.spec.workload_type)
        if not (target and kind and any(overlap(target.scope, scope) for scope in scopes)):
            continue
        wanted = (query.workload_type.lower(), query.scope, query.department_id, query.project_id)
        found = (kind, target.ref.type, *(*target.scope, "", "", "")[1:3])
        if all(not one or one == other for one, other in zip(wanted, found, strict=True)):
            status = bodies.status(bodies.warnings_and_error(call.cluster, target, policy)[1])
            rows.append(PolicyEntry(type=kind, meta=bodies.meta_of(call.cluster, target, policy), status=status))
    return PolicyList(policies=rows)


def _declare(workload_type: str) -> None:
    path = f"{_PATH}/{workload_type}"

    @ROUTES.get(path, _READ, on=_requested_scope)
    async def get_policy(call: Call, target: ResolvedScope, query: PolicyQuery) -> PolicyBody:
        """Get a scope's policy, and the effective one there with the origin of each value."""
        own = policies_at(call.cluster, target, workload_type)
        return bodies.body_of(call.cluster, target, workload_type, own[-1] if own else None)

    @ROUTES.put(path, _UPDATE, on=_requested_scope)
    async def put_policy(
        call: Call, target: ResolvedScope, body: PolicyOverwrite, query: PolicyChangeQuery
    ) -> PolicyBody:
        """Set a scope's policy, in place of any that it has."""
        return await _save(call, target, workload_type, body, None)

    @ROUTES.patch(path, _UPDATE, on=_requested_scope)
    async def patch_policy(
        call: Call, target: ResolvedScope, body: PolicyChange, query: PolicyChangeQuery
    ) -> PolicyBody:
        """Change part of a scope's policy."""
        return await _save(call, target, workload_type, body, body.reset)

    @ROUTES.delete(path, _DELETE, on=_requested_scope, status=204)
    async def delete_policy(call: Call, target: ResolvedScope, query: PolicyQuery) -> None:
        """Delete a scope's policy."""
        if not (own := policies_at(call.cluster, target, workload_type)):
            raise ProblemError(404, f"{target.ref} has no policy for {workload_type}")
        for policy in own:
            await kube_objects.delete(call, policy, call.cluster.policies)


for _workload_type in TYPES_BY_PLURAL:
    _declare(_workload_type)


async def _save(
    call: Call, target: ResolvedScope, workload_type: str, body: PolicyOverwrite, reset: Sequence[str] | None
) -> PolicyBody:
    """`reset` is None to replace the whole."""
    given, blanks = _document_in(body)

    def change(policy: WorkloadPolicy) -> None:
        if reset is None:
            policy.spec = WorkloadPolicySpec(scope=target.ref, workload_type=workload_type, name=policy.spec.name)
        policy.spec.name = body.meta.name or policy.spec.name
        _apply_document(policy.spec, given, reset or ())
        validate_at(call.cluster, target, policy)

    name = "-".join(filter(None, (workload_type, target.ref.type, target.ref.name)))
    blank = WorkloadPolicySpec(scope=target.ref, workload_type=workload_type)
    meta = ObjectMeta(name=name, owner_references=owner_references(call.cluster, target.ref))
    known = [WorkloadPolicy(metadata=meta, spec=blank), *policies_at(call.cluster, target, workload_type)][-1]
    written = await kube_objects.edit(call, known, change, call.cluster.policies, dry_run=call.query.validate_only)
    saved = bodies.body_of(call.cluster, target, workload_type, msgspec.convert(written, WorkloadPolicy))
    return msgspec.structs.replace(saved, warnings=blanks + saved.warnings)


def _document_in(body: PolicyOverwrite) -> tuple[PolicyDocument, list[str]]:
    """The policy in a request, with warnings about how its YAML text is written."""
    if body.text is None:
        return body.policy, []
    if body.policy != PolicyDocument():
        raise ProblemError(400, "text: give the policy either here or in policy")
    try:
        policy = policy_in(list(parse_documents(body.text)))
    except ManifestError as error:
        raise ProblemError(400, f"text: {error}") from None
    return convert_field(policy, PolicyDocument, "text"), blank_warnings(policy)


def _apply_document(spec: WorkloadPolicySpec, given: PolicyDocument, reset: Sequence[str]) -> None:
    change = WorkloadPolicySpec(workload_type=spec.workload_type, defaults=given.defaults, rules=given.rules)
    _patch(spec, change, reset)
    if isinstance(imposed := given.imposed_assets, ImposedByRole):
        if spec.workload_type != "distributed":
            raise ProblemError(400, "imposedAssets: write a list; only a distributed policy has worker and master")
        spec.imposed_assets, spec.master_imposed_assets = imposed.worker, imposed.master
    elif imposed is not None:
        spec.imposed_assets, spec.master_imposed_assets = imposed, None


def _patch(spec: WorkloadPolicySpec, change: WorkloadPolicySpec, reset: Sequence[str] = ()) -> None:
    """Clears the fields in `reset`, then lays the defaults and rules of `change` over what is left."""
    sections = parse(spec)
    for index, text in enumerate(reset):
        path = tuple(text.removeprefix("$").removeprefix(".").split("."))
        top = path[0] if spec.workload_type == "distributed" and path[0] in ("worker", "master") else ""
        path = path[bool(top) :]
        if not _has(fields_of(spec.workload_type), path):
            raise InvalidFieldError(f"reset[{index}]: there is no field {text[:100]!r}; write one like compute")
        for section in (each for role, each in sections.items() if top in ("", role)):
            section.defaults = {at: value for at, value in section.defaults.items() if at[: len(path)] != path}
            section.rules = {at: rule for at, rule in section.rules.items() if at[: len(path)] != path}
    for role, added in parse(change).items():
        section = sections.setdefault(role, PolicySection())
        section.defaults |= added.defaults
        section.rules |= {path: section.rules.get(path, {}) | rule for path, rule in added.rules.items()}
    spec.defaults, spec.rules = unparse(sections, spec.workload_type)


def _has(shape: Field, path: tuple[str, ...]) -> bool:
    return not path or (shape.kind == "group" and path[0] in shape.fields and _has(shape.fields[path[0]], path[1:]))
