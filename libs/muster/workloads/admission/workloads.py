"""Admission of an object that makes pods. What can wait for the pods does, so that templates stay as written."""

from collections.abc import Collection, Iterable

from muster.pipeline.gangs.options import option_fields
from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import ManifestMap, meta_of, typed
from muster.proto.units import InvalidFieldError
from muster.workloads.admission import (
    disruptions,
    gpus,
    grace_periods,
    nvlink,
    options,
    pod_limits,
    protected_annotations,
    routing,
)
from muster.workloads.admission.context import Context, Review
from muster.workloads.admission.templates import Template, templates_of
from muster.workloads.kinds import RunaiJob, Workload
from muster.workloads.kinds.volcano import VolcanoJob


def admit_workload(review: Review, adapter: type[Workload], nonce: str) -> None:
    workload, stored, context, warnings = review.new, review.old, review.context, review.warnings
    kind, meta, by_path = adapter.KIND, meta_of(workload["metadata"]), templates_of(workload, adapter)
    if kind.name == "ReplicaSet" and meta.controller:
        return  # A Deployment knows its ReplicaSet by the template, and makes another if that differs.
    templates = by_path.values()
    if adapter is VolcanoJob:
        routing.route_volcano_job(review, templates)
    enforced, specs = context.enforces(meta.namespace), [template.spec.data for template in templates]
    for template in templates if enforced else ():
        routing.refuse_bypass(template, meta, context)
    if adapter is VolcanoJob and specs:
        enforced = False  # Its templates inherit the Job's scheduler, which has been seen to above.
    if not routing.is_routed(adapter, meta, specs, context.scheduler_names, enforced=enforced):
        return
    before = templates_of(stored, adapter) if stored else {}
    for path, template in by_path.items():
        pod_limits.check(template, before.get(path), meta.namespace, context)
        gpus.normalize(template, before.get(path), warnings)
        # The API does not pass warnings on.
        grace_periods.check_template(template.spec, context, warnings, refuse=not (review.by_user or stored))
    if issubclass(adapter, RunaiJob):
        _check_runai_job(workload, meta, templates, context)
    pod_limits.check_total_size(workload, stored, adapter)
    if adapter.JOB_PATH is not None:
        disruptions.ignore_disruptions(workload, stored, adapter.JOB_PATH, warnings)
    if not meta.controller:
        _admit_top_owner(review, adapter, templates, nonce)


def _admit_top_owner(review: Review, adapter: type[Workload], templates: Collection[Template], nonce: str) -> None:
    """Checks its scheduling options, and decides whether it gets a ComputeDomain."""
    workload, stored, context, warnings = review.new, review.old, review.context, review.warnings
    meta = meta_of(workload["metadata"])
    for objects in [options.sources(meta, each) for each in templates] or [[("metadata", option_fields(meta))]]:
        options.check(objects, meta.namespace, context, warnings)
    annotations = workload["metadata"]["annotations"]
    if stored:
        protected_annotations.keep(annotations, stored["metadata"]["annotations"], [labels.COMPUTE_DOMAIN], [])
    elif nvlink.wants_domain(workload, adapter, meta, templates, context):
        annotations.set(labels.COMPUTE_DOMAIN, nvlink.domain_name(meta, nonce))
    else:
        protected_annotations.strip(annotations, [labels.COMPUTE_DOMAIN], warnings)
    nvlink.set_claims(templates, annotations.text(labels.COMPUTE_DOMAIN))


def _check_runai_job(workload: ManifestMap, meta: ObjectMeta, templates: Iterable[Template], context: Context) -> None:
    """Its pods are created with the workload-controller's rights, so they must be in a namespace with admission."""
    if context.is_system(meta.namespace):
        raise InvalidFieldError(f"metadata.namespace: {meta.namespace} is a system namespace, and runs no RunaiJobs")
    for template in templates:
        if template.metadata.text("namespace") not in ("", meta.namespace):
            raise InvalidFieldError(f"{template.metadata.at('namespace')}: pods run in their RunaiJob's namespace")
    typed(workload, RunaiJob).slots()
