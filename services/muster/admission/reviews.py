"""Answers the API server's AdmissionReviews."""

import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec
import structlog
from aiohttp import web
from prometheus_client import Counter

from muster.admission.cluster_state import ClusterState, Crd
from muster.admission.cpu_budgets import BusyError, CpuBudgets
from muster.admission.operators import Operators
from muster.admission.patches import json_patch
from muster.admission.webhooks import scalable_kinds
from muster.infra.kube import ApiError, Client, Manifest
from muster.infra.kube.client import decode
from muster.infra.metrics import declare_stage, timed
from muster.infra.runtime import SettingsError
from muster.pipeline.queues.organisation import namespaces_for
from muster.proto.k8s.meta import Fields, Namespace, Object
from muster.proto.k8s.pods import Pod
from muster.proto.manifests import ManifestMap
from muster.proto.resources.scopes import ScopeRef
from muster.proto.units import InvalidFieldError
from muster.workloads.admission import Context, admit, admit_scaling, grace_periods
from muster.workloads.admission.context import KUBE_CONTROLLER_MANAGER
from muster.workloads.admission.policy_checks.definitions import check_asset_deletion
from muster.workloads.kinds import POD_OWNER_KINDS, Workload
from muster.workloads.kinds.dask import DASK_KINDS, DaskKind

MAX_BODY_BYTES = 7 * 2**20
"""Two objects of the largest size that the API server takes, and the envelope."""
MAX_WARNINGS = 16

log = structlog.get_logger()
_REVIEWS = Counter("muster_admission_reviews", "Requests that the webhook has answered", ["outcome"])
_ALLOWED, _CHANGED, _REFUSED = map(_REVIEWS.labels, ("allowed", "changed", "refused"))
declare_stage("review")
_NULL = msgspec.Raw(b"null")
_decode_manifest = msgspec.json.Decoder(Manifest).decode


class _GroupKind(Fields):
    kind: str
    group: str = ""


class _Resource(Fields):
    group: str = ""
    version: str = ""
    resource: str = ""


class _User(Fields):
    username: str = ""
    groups: list[str] = []


class _Request(Fields, kw_only=True):
    uid: str
    operation: str
    kind: _GroupKind
    resource: _Resource = msgspec.field(default_factory=_Resource)
    name: str = ""
    namespace: str = ""
    dry_run: bool = False
    user_info: _User = msgspec.field(default_factory=_User)
    object: msgspec.Raw = _NULL
    old_object: msgspec.Raw = _NULL
    options: Manifest | None = None


class _Review(Fields):
    request: _Request


class Reviewer:
    def __init__(self, kube: Client, cluster_state: ClusterState, is_muster: Callable[[str], bool]) -> None:
        self._kube, self._cluster_state, self._is_muster = kube, cluster_state, is_muster
        self._operators, self._budgets = Operators(kube), CpuBudgets()

    async def handle(self, http: web.BaseRequest) -> web.Response:
        try:
            request = decode(await http.clone(client_max_size=MAX_BODY_BYTES).read(), _Review).request
        except (msgspec.DecodeError, UnicodeError) as error:
            return web.Response(status=400, text=f"not an AdmissionReview: {error}\n")
        with timed("review"):
            response = {"uid": request.uid, **await self._answer(request)}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.Response(body=msgspec.json.encode(review), content_type="application/json")

    async def _answer(self, request: _Request) -> Manifest:
        patch: list[Manifest] = []
        warnings: list[str] = []
        await self._cluster_state.wait_for_policies_and_assets(request.namespace)
        try:
            if request.kind.kind == "Scale":
                patch, warnings = await self._admit_scale(request)
            elif request.resource.resource == "pods" and request.kind.kind == "Eviction":
                written, eviction = _decode_manifest(request.object), _decode_manifest(request.object)
                warnings = grace_periods.lower_eviction(eviction, self._cluster_state.context)
                patch = list(json_patch(written, eviction))
            elif request.operation == "DELETE" and request.kind.kind == "Pod":
                grace_periods.check_deletion(request.options or {}, self._cluster_state.context)
            elif request.operation == "DELETE" and request.kind.kind == "Asset":
                check_asset_deletion(_stored_name(request), self._cluster_state.context.policy_set)
            elif request.operation == "DELETE":
                warnings = await self._check_project_deletion(_stored_name(request))
            else:
                patch, warnings = await self._admit(request)
        except BusyError as error:
            return _refusal(request, str(error), code=429, reason="TooManyRequests", details={"retryAfterSeconds": 2})
        except RecursionError:
            return _refusal(request, "the object is nested too deeply")
        except (InvalidFieldError, msgspec.DecodeError, UnicodeError) as error:
            return _refusal(request, str(error))
        (_CHANGED if patch else _ALLOWED).inc()
        changes = {"patchType": "JSONPatch", "patch": msgspec.json.encode(patch)} if patch else {}
        return {"allowed": True, "warnings": warnings[:MAX_WARNINGS], **changes}

    async def _admit(self, request: _Request) -> tuple[list[Manifest], list[str]]:
        kind = request.kind.group, request.kind.kind
        if request.namespace and kind != ("", "Namespace"):
            await self._cluster_state.catch_up(request.namespace)
        by_user, by_controller = not self._is_muster(request.user_info.username), await self._is_controller(request)
        await self._budgets.wait(sender := _sender(request))
        context = await self._context_for(request)
        field_manager = (request.options or {}).get("fieldManager", "")
        with self._budgets.spending(sender):
            # Decoding twice is quicker than copying.
            written, manifest = _decode_manifest(request.object), _decode_manifest(request.object)
            stored = _decode_manifest(request.old_object) if request.operation == "UPDATE" else None
            warnings = admit(
                manifest,
                context,
                stored=stored,
                nonce=request.uid,
                by_user=by_user,
                by_controller=by_controller,
                field_manager=field_manager,
            )
            patch = list(json_patch(written, manifest))
        if kind in (("muster.dev", "WorkloadPolicy"), ("muster.dev", "Asset")) and not request.dry_run:
            scope = msgspec.convert(ManifestMap(manifest)["spec"]["scope"].data, ScopeRef)
            self._cluster_state.expect_policy_or_asset(request.kind.kind, request.name, scope)
        if kind == ("run.ai", "Project") and not request.dry_run:
            self._cluster_state.expect_project(request.name)
        return patch, warnings

    async def _context_for(self, request: _Request) -> Context:
        """Dask's objects are listed, not watched, since a cluster's groups often come in one file."""
        context, found = self._cluster_state.context, list[DaskKind]()
        has_policies = context.policy_set.policies and context.organisation.project_of(request.namespace)
        if not has_policies or request.resource.group != DASK_KINDS[0].KIND.group:
            return context
        for kind in DASK_KINDS:
            try:
                found += await self._kube.list(kind, request.namespace)
            except ApiError as error:
                if error.status != 404:
                    raise InvalidFieldError(f"cannot tell whether a policy allows this size: {error}") from None
        return replace(context, dask_objects=found)

    async def _scaled_field(self, adapter: type[Workload], version: str) -> str:
        """For a described kind, only its CRD says what the `scale` subresource sets."""
        if adapter in POD_OWNER_KINDS:
            return adapter.SCALE_PATH
        definition = await self._kube.get(Crd.KIND, f"{adapter.KIND.plural}.{adapter.KIND.group}")
        served = next(each for each in definition["spec"]["versions"] if each["name"] == version)
        return str(served["subresources"]["scale"]["specReplicasPath"]).removeprefix(".")

    async def _is_controller(self, request: _Request) -> bool:
        user, context, resource = request.user_info, self._cluster_state.context, request.resource
        if not context.is_controller(user.username):
            return False
        if user.username == KUBE_CONTROLLER_MANAGER or user.username.startswith("system:serviceaccount:kube-system:"):
            return True
        return await self._operators.may_create_anywhere(user.username, user.groups, resource.group, resource.resource)

    async def _admit_scale(self, request: _Request) -> tuple[list[Manifest], list[str]]:
        """A `Scale` has only the replicas, so its workload is read if a policy or a stop at a limit could matter."""
        written, scale, stored = map(_decode_manifest, (request.object, request.object, request.old_object))
        resource, context = request.resource, self._cluster_state.context
        scaled = {(each.KIND.group, each.KIND.plural): each for each in scalable_kinds()}
        adapter = scaled.get((resource.group, resource.resource))
        has_policies = context.policy_set.policies and context.organisation.project_of(request.namespace)
        if not adapter or (ManifestMap(stored)["spec"].data.get("replicas") and not has_policies):
            return [], []
        served = adapter.KIND._replace(api_version=f"{resource.group}/{resource.version}")
        try:
            workload = await self._kube.get(served, f"{request.namespace}/{request.name}")
            replicas = await self._scaled_field(adapter, resource.version)
        except ApiError as error:
            if has_policies:
                raise InvalidFieldError(f"cannot tell whether a policy allows this size: {error}") from None
            return [], []  # If it was stopped at a limit, the workload-controller stops it again.
        await self._budgets.wait(sender := _sender(request))
        context = await self._context_for(request)
        with self._budgets.spending(sender):
            warnings = admit_scaling(scale, workload, adapter, context, replicas)
        return list(json_patch(written, scale)), warnings

    async def _check_project_deletion(self, name: str) -> list[str]:
        context, warnings = self._cluster_state.context, []
        for namespace in namespaces_for(name):
            if context.organisation.project_of(namespace) != name:
                continue
            pods = [
                pod for pod in await self._live_pods(namespace) if pod.spec.scheduler_name in context.scheduler_names
            ]
            if running := sum(bool(pod.spec.node_name) for pod in pods):
                raise InvalidFieldError(
                    f"project {name} has {running} running pod{'s' * (running > 1)} in namespace {namespace}; "
                    "stop or delete its workloads first"
                )
            if pods:
                warnings.append(f"the pods that wait in namespace {namespace} will not run")
        return warnings

    async def _live_pods(self, namespace: str) -> list[Pod]:
        try:
            if (await self._kube.get(Namespace, namespace)).metadata.deletion_timestamp:
                return []
            pods = await self._kube.list(Pod, namespace, fields="status.phase!=Succeeded,status.phase!=Failed")
        except ApiError as error:
            if error.status in (400, 404):
                return []
            raise InvalidFieldError(f"cannot tell whether workloads run in namespace {namespace}: {error}") from None
        return [pod for pod in pods if not pod.metadata.deletion_timestamp]


def _stored_name(request: _Request) -> str:
    return decode(request.old_object, Object).metadata.name


def _sender(request: _Request) -> str:
    return f"namespace {request.namespace}" if request.namespace else f"{request.kind.kind} {request.name}"


def _refusal(request: _Request, message: str, **status: object) -> Manifest:
    _REFUSED.inc()
    log.info("refused", kind=request.kind.kind, namespace=request.namespace, name=request.name, why=message[:1000])
    return {"allowed": False, "status": {"code": 400, "reason": "BadRequest", "message": message[:1000]} | status}


@asynccontextmanager
async def listening(reviewer: Reviewer, host: str, port: int, tls: ssl.SSLContext) -> AsyncIterator[None]:
    runner = web.ServerRunner(web.Server(reviewer.handle, access_log=None), shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            raise SettingsError(f"MUSTER_WEBHOOK_PORT: cannot listen on {host}:{port}: {error}") from None
        yield
    finally:
        await runner.cleanup()
