"""Keeps an update from lifting a time limit."""

import math
from contextlib import suppress

from muster.pipeline.gangs.options import labelled_type
from muster.proto.labels import MAX_RUNTIME
from muster.proto.manifests import ManifestMap, meta_of, typed
from muster.proto.units import InvalidFieldError, parse_duration_ms
from muster.workloads.admission.context import Context
from muster.workloads.admission.templates import templates_of
from muster.workloads.kinds import Workload
from muster.workloads.kinds.pod_types import type_of_pod


def check_max_runtime(new: ManifestMap, stored: ManifestMap, adapter: type[Workload] | None) -> None:
    """Rejects a longer declared run time, since the scheduler may have backfilled reserved nodes by the old one.

    A changed template is allowed, because it makes new pods. `adapter` is None for a pod or a PodGroup.
    """
    now, before = new["metadata"]["annotations"], stored["metadata"]["annotations"]
    if now.text(MAX_RUNTIME) == before.text(MAX_RUNTIME):
        return
    templates = templates_of(stored, adapter).values() if adapter else ()
    inherited = min((_ms(each.annotations) for each in templates), default=math.inf)
    declared, wanted = (_ms(each) if each.text(MAX_RUNTIME) else inherited for each in (before, now))
    if wanted <= declared:
        return
    if adapter and (workload := typed(stored, adapter)).suspend_patch("") is not None:
        if workload.suspended:
            return
        way_out = "suspend the workload first"
    elif new.text("kind") == "Pod" and not stored["spec"].text("nodeName"):
        return
    else:
        way_out = "make it anew"
    raise InvalidFieldError(
        f"{now.path}[{MAX_RUNTIME}]: other work is planned around it, so it can only be shortened; "
        f"to lengthen or remove it, {way_out}"
    )


def check_type_change(new: ManifestMap, stored: ManifestMap, adapter: type[Workload] | None, context: Context) -> None:
    """Rejects a change of the workload type label that would lift one of the project's time limits."""
    metas = [meta_of(each["metadata"]) for each in (stored, new)]
    if labelled_type(metas[0]) == labelled_type(metas[1]):
        return
    was, now = (labelled_type(each) or adapter.TYPE if adapter else type_of_pod(each) for each in metas)
    before, after = (context.organisation.limits(metas[1].namespace, each) for each in (was, now))
    for held, wanted in ((before.running_ms, after.running_ms), (before.idle_ms, after.idle_ms)):
        if held and (wanted or math.inf) > held:
            raise InvalidFieldError(
                f"metadata.labels: a change of type would lift the limits in schedulingRules.{was}; make it anew"
            )


def _ms(annotations: ManifestMap) -> float:
    with suppress(InvalidFieldError):
        return parse_duration_ms(annotations.text(MAX_RUNTIME)) or math.inf
    return math.inf
