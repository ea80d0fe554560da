"""The response to a request with `dryRun=true`, without the names that the caller may not see."""

from collections.abc import Iterable

from muster.api.cluster.dry_runs import ask_scheduler
from muster.api.web import Call, ProblemError
from muster.infra.bus.request_reply import NoReplyError
from muster.infra.kube import Manifest
from muster.proto.api.dry_runs import AffectedWorkload, DryRun
from muster.proto.dry_runs import DryRunEffect
from muster.tools.manifests import ManifestError


async def dry_run_response(call: Call, manifests: list[Manifest]) -> DryRun:
    """`manifests` are workloads to submit, with their claims, or projects and departments as they would be."""
    try:
        forecast, pods = await ask_scheduler(call.cluster, manifests)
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
        evicts=_affected(call, forecast.evicts),
        starts=_affected(call, forecast.starts),
    )


def _affected(call: Call, effects: Iterable[DryRunEffect]) -> list[AffectedWorkload]:
    org_units, visibility, shown = call.cluster.org_units, call.visibility, []
    for effect in effects:
        project = org_units.project_of_namespace(effect.namespace)
        visible = visibility.namespace(effect.namespace)
        shown.append(
            AffectedWorkload(
                id=effect.workload.uid if visible else "",
                name=effect.workload.name if visible else "",
                project_name=project.name if project and visible else "",
                pods=effect.pods,
                gpus=effect.gpu_milli / 1000,
                moved=effect.restarts,
            )
        )
    return shown
