"""Decides whether Muster schedules a pod, and rejects pods that would get GPUs from another scheduler."""

from collections.abc import Collection

from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import Manifest, ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.admission.context import Context, Review
from muster.workloads.admission.gpus import requests_of, share_annotations
from muster.workloads.admission.templates import DEFAULT_SCHEDULER, Template
from muster.workloads.kinds import RunaiJob, Workload, volcano


def uses_default_scheduler(spec: Manifest, meta: ObjectMeta) -> bool:
    """Whether a pod spec leaves the choice of scheduler to the cluster, so that admission may set it to Muster."""
    on_every_node = meta.controller is not None and meta.controller.kind == "DaemonSet"
    return (spec.get("schedulerName") or DEFAULT_SCHEDULER) == DEFAULT_SCHEDULER and not (
        on_every_node or spec.get("nodeName")
    )


def is_routed(
    adapter: type[Workload],
    meta: ObjectMeta,
    specs: Collection[Manifest],
    scheduler_names: Collection[str],
    *,
    enforced: bool,
) -> bool:
    """Whether Muster schedules a workload with these pod specs. `enforced` is `Context.enforces` for its namespace."""
    if issubclass(adapter, RunaiJob) or any(spec.get("schedulerName") in scheduler_names for spec in specs):
        return True
    return enforced and (not specs or any(uses_default_scheduler(spec, meta) for spec in specs))


def wants_gpus(template: Template, context: Context) -> bool:
    """Devices from a DeviceClass count too: a claim can be made, or replaced, after its pod has been admitted."""
    shares = share_annotations(template).keys() - {labels.GPU_DEVICES, labels.GPU_CONTAINER}
    names = (name for each in template.containers for name in each["resources"]["limits"].data)
    claims = template.spec.data.get("resourceClaims") or any(map(context.is_class_resource, names))
    return bool(requests_of(template) or shares or claims)


def refuse_bypass(template: Template, meta: ObjectMeta, context: Context) -> None:
    """Rejects a pod that goes round Muster in an enforced namespace, if it could take GPUs or evict others."""
    if template.spec.text("nodeName"):
        field, remedy = "nodeName", "remove it, or select the node by its label kubernetes.io/hostname"
    elif template.scheduler not in context.scheduler_names and not uses_default_scheduler(template.spec.data, meta):
        field, remedy = "schedulerName", f"set it to {context.scheduler_names[0]}"
    else:
        return
    if (name := template.spec.text("priorityClassName")).startswith("system-"):
        raise InvalidFieldError(
            f"{template.spec.at(field)}: outside Muster, the priority class {name[:63]} would evict other projects' "
            f"pods; {remedy}"
        )
    if wants_gpus(template, context):
        raise InvalidFieldError(
            f"{template.spec.at(field)}: in namespace {meta.namespace}, GPUs come only through Muster; {remedy}"
        )


def route_volcano_job(review: Review, templates: Collection[Template]) -> None:
    """Sets Muster as the Job's scheduler where that is enforced, and in each template that would inherit it.

    Its pods inherit the Job's scheduler, which is Volcano's unless it names one.
    """
    job, stored, context, warnings = review.new, review.old, review.context, review.warnings
    spec, ours, namespace = job["spec"], context.scheduler_names, job["metadata"].text("namespace") or "default"
    name = spec.text("schedulerName")
    if stored:
        _route_as_before(job, stored, templates, context)
        return
    if name not in ours and context.enforces(namespace):
        inheriting = (each for each in templates if not each.spec.text("schedulerName"))
        has_gpus = any(wants_gpus(each, context) for each in inheriting)
        if has_gpus and name not in ("", DEFAULT_SCHEDULER, volcano.SCHEDULER):
            raise InvalidFieldError(
                f"spec.schedulerName: in namespace {namespace}, GPUs come only through Muster; set it to {ours[0]}"
            )
        if has_gpus and name == volcano.SCHEDULER:
            warnings.append(f"spec.schedulerName is now {ours[0]}: in namespace {namespace}, GPUs come through Muster")
        if has_gpus or name in ("", DEFAULT_SCHEDULER):
            spec.set("schedulerName", name := ours[0])
    for template in templates:
        if name in ours and not template.spec.text("schedulerName"):
            template.spec.set("schedulerName", name)


def _route_as_before(job: ManifestMap, stored: ManifestMap, templates: Collection[Template], context: Context) -> None:
    """Restores the stored scheduler names. Volcano refuses a change to them, which a second apply would be."""
    if (name := stored["spec"].text("schedulerName")) not in context.scheduler_names:
        return
    if job["spec"].text("schedulerName") in ("", DEFAULT_SCHEDULER, volcano.SCHEDULER):
        job["spec"].set("schedulerName", name)
    before = {spec.path: spec.text("schedulerName") for spec in stored.find("spec.tasks.*.template.spec")}
    for template in templates:
        if not template.spec.text("schedulerName") and before.get(template.spec.path) == name:
            template.spec.set("schedulerName", name)
