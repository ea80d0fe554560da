"""Answers `dryRun=true`: admits, expands and groups manifests here, and asks the scheduler what it would do."""

import asyncio
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from muster.api.cluster import Cluster
from muster.api.web import Call, ProblemError
from muster.infra import clock
from muster.infra.bus.request_reply import NoReplyError, ask
from muster.infra.kube import Manifest
from muster.pipeline.gangs import Grouper, GrouperInput
from muster.proto.api.dry_runs import AffectedWorkload, DryRun
from muster.proto.dry_runs import SUBJECT, DryRunEffect, DryRunRequest, DryRunResult
from muster.proto.k8s.meta import Object
from muster.proto.k8s.policy import PriorityClass
from muster.proto.resources import Department, Project
from muster.tools.manifests import ManifestError, Manifests, manifests_of
from muster.tools.plan import api_server
from muster.tools.plan.expansion import Expansion
from muster.workloads.admission import Context
from muster.workloads.admission.nvlink import CLAIM
from muster.workloads.kinds import REGISTRY

TIMEOUT_SECONDS = 30
MAX_PODS = 5000
MAX_BYTES = 2**26
"""The limit for all pods of a dry run together, each of which may be as large as its workload."""


async def dry_run_response(call: Call, manifests: list[Manifest]) -> DryRun:
    """`manifests` are workloads to submit, with their claims, or projects and departments as they would be."""
    try:
        forecast, pods = await _ask_scheduler(call.cluster, manifests)
    except ManifestError as error:
        raise ProblemError(400, str(error)) from None
    except NoReplyError as error:
        raise ProblemError(503, f"the scheduler cannot do a dry run: {error}", {"Retry-After": "2"}) from None
    if forecast.problem:
        raise ProblemError(503, forecast.problem)
    explanation = forecast.explanation and forecast.explanation.redacted(call.visibility.party)
    return DryRun(
        would_start=forecast.started_pods > 0,
        pods=pods,
        starting_pods=forecast.started_pods,
        node_pool=forecast.pool,
        nodes=list(forecast.nodes),
        borrowed_gpus=forecast.borrowed_gpu_milli / 1000,
        message=str(explanation or ""),
        explanation=explanation,
        evicts=[_affected(call, each) for each in forecast.evicts],
        starts=[_affected(call, each) for each in forecast.starts],
    )


async def _ask_scheduler(cluster: Cluster, manifests: list[Manifest]) -> tuple[DryRunResult, int]:
    """The scheduler's answer, and how many pods the manifests make. Raises `ManifestError` or `NoReplyError`."""
    given = manifests_of(("the request", manifest) for manifest in manifests)
    watch, units = cluster.org_units.watch, (given.of(Project), given.of(Department))
    organisation = watch.with_changes(*units) if any(units) else watch.current
    defaults = [obj for kind in api_server.KINDS if given.workloads() for obj in await cluster.kube.list(kind)]
    context = Context(organisation, cluster.scheduler_names, restrict_scheduling=cluster.restrict_scheduling)
    max_pods = min(MAX_PODS, MAX_BYTES // len(msgspec.json.encode(manifests)))
    request = await asyncio.to_thread(_request, given, context, defaults, max_pods)
    if any(units):
        request = replace(request, pools=tuple(organisation.pools.values()))
    return await ask(cluster.bus, SUBJECT, request, DryRunResult, TIMEOUT_SECONDS), len(request.pods)


def _request(given: Manifests, context: Context, defaults: Sequence[Object], max_pods: int) -> DryRunRequest:
    expansion = Expansion(given, api_server.ApiServer(defaults), context, max_pods)
    if expansion.refused:
        raise ManifestError(expansion.refused[0][1])
    classes = [obj for obj in defaults if isinstance(obj, PriorityClass)]
    for pod in expansion.pods:  # Its ComputeDomain is made only when the workload is.
        pod.spec.resource_claims = [claim for claim in pod.spec.resource_claims if claim.name != CLAIM]
    grouper = Grouper(context.scheduler_names, REGISTRY, now_ms=clock.now_ms())
    sources: list[GrouperInput] = [*classes, *expansion.workloads, *expansion.pods]
    for source in sources:
        grouper.put(source)
    gangs = tuple(context.organisation.assign_queues(gang) for gang in grouper.changes().values() if gang)
    return DryRunRequest(gangs=gangs, pods=tuple(expansion.pods), claims=tuple(expansion.volume_claims.values()))


def _affected(call: Call, effect: DryRunEffect) -> AffectedWorkload:
    """Without its names, if the caller may not see it."""
    project = call.cluster.org_units.project_of_namespace(effect.namespace)
    visible = call.visibility.namespace(effect.namespace)
    return AffectedWorkload(
        id=effect.workload.uid if visible else "",
        name=effect.workload.name if visible else "",
        project_name=project.name if project and visible else "",
        pods=effect.pods,
        gpus=effect.gpu_milli / 1000,
        moved=effect.restarts,
    )
