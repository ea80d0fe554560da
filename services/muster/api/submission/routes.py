"""The routes for workloads. The four workload types have the same ones, which `_declare` adds."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from aiohttp import web
from msgspec.structs import replace

from muster.api.assets.copies import copy_to_namespace
from muster.api.history.lookup import Workload, find_workload, note_submission, workload_in_path
from muster.api.submission import lifecycle
from muster.api.submission.context import submit_context_of, with_request_lookups
from muster.api.submission.creation import Creation
from muster.api.submission.resolver import SpecResolver
from muster.api.submission.secrets import referenced_secrets, with_labelled_secrets
from muster.api.submission.spans import traced_submission
from muster.api.web import ROUTES, Call, OrgUnit, ProblemError, Right
from muster.api.web.dry_runs import dry_run_response
from muster.api.web.routes import Finder
from muster.proto import workload_types
from muster.proto.api import submission as bodies
from muster.proto.api.submission import ASSET_IDS, Accepted, SubmitQuery, Submitted
from muster.proto.workload_types import TypeInfo
from muster.workloads import specs
from muster.workloads.specs import Submission, SubmitContext, with_whole_devices

_ROOT = "/api/v1/workloads"
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"


@dataclass(frozen=True)
class TypeRoutes:
    info: TypeInfo
    build: Callable[[Any, SubmitContext], Submission]

    async def in_path(self, call: Call) -> Workload:
        workload = await workload_in_path(call)
        if workload.type != self.info.title:
            raise ProblemError(404, f"there is no {self.info.name} workload with id {workload.id!r}")
        return workload

    async def to_change(self, call: Call) -> Workload:
        """Also a Job, a Deployment or the like of the same type: a role may have rights over this type alone."""
        workload = await workload_in_path(call)
        is_alike = workload.type == workload.ref.kind and workload.kind_of_right == self.info.resource
        return workload if is_alike else await self.in_path(call)


TRAINING = TypeRoutes(workload_types.TRAINING, lambda request, context: specs.training(request.spec, context))
WORKSPACE = TypeRoutes(workload_types.WORKSPACE, lambda request, context: specs.workspace(request.spec, context))
DISTRIBUTED = TypeRoutes(workload_types.DISTRIBUTED, specs.distributed)
INFERENCE = TypeRoutes(workload_types.INFERENCE, lambda request, context: specs.inference(request.spec, context))


async def _project_in_body(call: Call) -> OrgUnit:
    if call.body.cluster_id not in ("", call.cluster.id):
        raise ProblemError(404, f"clusterId: there is no cluster with id {call.body.cluster_id!r}")
    return call.cluster.org_units.project(str(call.body.project_id))


async def _submit(call: Call, kind: TypeRoutes, project: OrgUnit, request: Any, *, dry_run: bool) -> Any:
    name = specs.workload_name(request, "".join(secrets.choice(_SUFFIX_LETTERS) for _ in range(5)))
    context = await submit_context_of(call, project, name)
    resolver = SpecResolver(call.cluster, project, kind.info.plural)
    request = resolver.request(request)
    context = await with_request_lookups(call.cluster.kube, context, msgspec.to_builtins(request))
    submission = kind.build(request, context)
    creation = Creation(call.cluster.kube, submission)
    manifests = await creation.dry_run_all()
    if dry_run:
        return web.json_response(msgspec.to_builtins(await dry_run_response(call, manifests)))
    role_specs = {field: getattr(request, field, None) for field in ("spec", "master_spec")}
    record = replace(request, **{field: with_whole_devices(spec) for field, spec in role_specs.items() if spec})
    await copy_to_namespace(call.cluster, resolver.assets_to_copy(submission), context.namespace)
    record = msgspec.to_builtins(record) | {ASSET_IDS: sorted(resolver.used)}
    try:
        owner = await creation.create()
        await note_submission(call.cluster, owner, kind.info.title, record)
        call.about = workload = await find_workload(call.cluster, owner["metadata"]["uid"])
    except BaseException:
        await creation.undo()
        raise
    return _submitted_body(kind, workload, "Running")


def _submitted_body(kind: TypeRoutes, workload: Workload, desired_phase: str) -> Submitted:
    """A workload that was created with kubectl has an empty spec."""
    request = msgspec.json.decode(workload.spec or "{}")
    cluster, department, _ = (*workload.scope, "", "")[:3]
    facts = {
        "name": workload.name,
        "requestedName": request.get("name", workload.name),
        "workloadId": workload.id,
        "projectId": str(workload.row["project_id"] or ""),
        "departmentId": department,
        "clusterId": cluster,
        "createdBy": workload.submitted_by,
        "createdAt": workload.row["created_at"],
        "deletedAt": workload.row["deleted_at"],
        "desiredPhase": desired_phase,
        "actualPhase": workload.phase,
    }
    return msgspec.convert({"spec": {}} | request | facts, bodies.BODIES[kind.info].response)


async def _current_body(call: Call, kind: TypeRoutes, workload: Workload) -> Submitted:
    found = None if workload.deleted else await lifecycle.read_owner(call.cluster.kube, workload)
    desired_phase = "Deleted" if not found else "Stopped" if found.suspended else "Running"
    return _submitted_body(kind, workload, desired_phase)


def _declare(kind: TypeRoutes) -> None:
    path, rights = f"{_ROOT}/{kind.info.plural}", kind.info.resource
    _, request, response = bodies.BODIES[kind.info]
    types = {"body": request, "return": response}

    @ROUTES.post(path, Right(rights, "create"), on=_project_in_body, status=202, types=types)
    async def submit(call: Call, target: OrgUnit, body: Any, query: SubmitQuery) -> Any:
        """Submit a workload.

        With dryRun=true nothing is created, and the answer is a 200 that says whether it would start and at whose cost.
        """
        with traced_submission(call, target.name, dry_run=query.dry_run):
            return await _submit(call, kind, target, body, dry_run=query.dry_run)

    @ROUTES.get(f"{path}/{{workloadId}}", Right(rights, "read"), on=kind.in_path, types={"return": response})
    async def show(call: Call, target: Workload) -> Any:
        """Show a workload with the spec that it was submitted with."""
        return await _current_body(call, kind, target)

    _declare_changes(f"{path}/{{workloadId}}", rights, kind.to_change)


async def _check_secrets(call: Call, workload: Workload) -> None:
    """Checks its Secrets again before a resume. A workload from kubectl has no spec, and had its author's rights."""
    request = msgspec.json.decode(workload.spec or "{}")
    project = call.cluster.org_units.project_of_namespace(workload.namespace)
    if project and referenced_secrets(request):
        await with_labelled_secrets(call.cluster.kube, await submit_context_of(call, project, workload.name), request)


def _declare_changes(path: str, rights: str, finder: Finder) -> None:
    @ROUTES.delete(path, Right(rights, "delete"), on=finder, status=202)
    async def delete(call: Call, target: Workload) -> Accepted:
        """Delete a workload, with its pods and whatever else it owns."""
        await lifecycle.delete(call.cluster, target)
        return Accepted(code=202, message=f"{target.name} is being deleted")

    @ROUTES.post(f"{path}/suspend", Right(rights, "update"), on=finder, status=202, audited_as="suspend")
    async def suspend(call: Call, target: Workload) -> Accepted:
        """Take a workload's pods away, and keep the workload."""
        await lifecycle.set_suspended(call.cluster.kube, target, suspended=True)
        return Accepted(code=202, message=f"{target.name} is being suspended")

    @ROUTES.post(f"{path}/resume", Right(rights, "update"), on=finder, status=202, audited_as="resume")
    async def resume(call: Call, target: Workload) -> Accepted:
        """Start a stopped workload again."""
        await _check_secrets(call, target)
        await lifecycle.set_suspended(call.cluster.kube, target, suspended=False)
        return Accepted(code=202, message=f"{target.name} is being resumed")


@ROUTES.patch(f"{_ROOT}/inferences/{{workloadId}}", Right("inferences", "update"), on=INFERENCE.in_path, status=202)
async def update_inference(call: Call, target: Workload, body: bodies.InferenceUpdate) -> bodies.SubmittedInference:
    """Change an inference by a rolling update. Fields that are left out stay as they are."""
    project = call.cluster.org_units.project_of_namespace(target.namespace)
    if not project or project.scope != target.scope:
        raise ProblemError(409, f"{target.name} is in no project, so change it with kubectl")
    context = await submit_context_of(call, project, target.name)
    resolver = SpecResolver(call.cluster, project, INFERENCE.info.plural)
    owner, spec = await lifecycle.update(call.cluster, target, body.spec, context, resolver)
    record = msgspec.json.decode(target.spec or "{}") | {"spec": with_whole_devices(spec)}
    record[ASSET_IDS] = sorted(resolver.used.union(record.get(ASSET_IDS, ())))
    await note_submission(call.cluster, owner, INFERENCE.info.title, record)
    shown = await _current_body(call, INFERENCE, await find_workload(call.cluster, target.id))
    assert isinstance(shown, bodies.SubmittedInference)
    return shown


for _kind in (TRAINING, WORKSPACE, DISTRIBUTED, INFERENCE):
    _declare(_kind)
_declare_changes(f"{_ROOT}/{{workloadId}}", "workloads", workload_in_path)
