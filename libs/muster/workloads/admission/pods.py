"""Admission of a new or updated pod."""

import copy

from muster.pipeline.accounting.container_memory import COMPUTE, DEVICES_SUFFIX
from muster.pipeline.gangs.options import SHIPPED_PRIORITIES, option_fields
from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import Manifest, ManifestMap, meta_of
from muster.proto.units import InvalidFieldError
from muster.workloads.admission import (
    fractions,
    gpus,
    grace_periods,
    options,
    pod_limits,
    protected_annotations,
    routing,
)
from muster.workloads.admission.context import Context
from muster.workloads.admission.templates import DEFAULT_SCHEDULER, template_of
from muster.workloads.kinds.pod_types import type_by_owner, type_of_pod

GPU_WORKER, CPU_WORKER = (f"node-role.kubernetes.io/runai-{kind}-worker" for kind in ("gpu", "cpu"))


def admit_pod(pod: ManifestMap, context: Context, warnings: list[str]) -> None:
    template = template_of(pod["metadata"], pod["spec"])
    meta = meta_of(template.metadata)
    if context.enforces(meta.namespace):
        routing.refuse_bypass(template, meta, context)
        if routing.uses_default_scheduler(template.spec.data, meta):
            template.spec.set("schedulerName", context.scheduler_names[0])
    elif template.scheduler not in context.scheduler_names:
        return
    pod_limits.confine_exclusive_placement(template, meta.namespace, context, warnings)
    pod_limits.check(template, None, meta.namespace, context)
    template.annotations.data.pop(labels.GPU_LIMIT, None)
    protected_annotations.strip(template.annotations, protected_annotations.PROTECTED_ON_PODS, warnings)
    devices = [key for key in gpus.share_annotations(template) if key.endswith(DEVICES_SUFFIX)]
    protected_annotations.strip(template.annotations, devices, warnings)
    protected_annotations.strip(tags := template.metadata["labels"], protected_annotations.gpu_groups(tags), warnings)
    if template.scheduler not in context.scheduler_names:
        return
    grace_periods.lower(template.spec, context, warnings)
    if _user_set_never_preempt(pod):
        template.annotations.set(labels.PREEMPTION_POLICY, "Never")
    gpu_request = gpus.normalize(template, None, warnings)
    if gpu_request.limit:
        template.annotations.set(labels.GPU_LIMIT, gpu_request.limit)
    if gpu_request.share:
        fractions.inject(template, meta, context)
    else:
        fractions.check_copy(template, bool(gpu_request.whole), warnings)
    if not meta.controller and labels.POD_GROUP not in meta.annotations:  # Else its owner or PodGroup decides.
        options.check([("metadata", option_fields(meta))], meta.namespace, context, warnings)
    _add_affinity(template.spec, _required_affinity(meta, gpu_request.wanted, context))


def _user_set_never_preempt(pod: ManifestMap) -> bool:
    """The chart's classes put Never on every pod, for kube-scheduler. Only `managedFields` shows who wrote it."""
    spec = pod["spec"]
    if spec.text("preemptionPolicy") != "Never" or spec.text("priorityClassName") not in SHIPPED_PRIORITIES:
        return False
    writers = pod["metadata"].list_of_maps("managedFields")
    return any("f:preemptionPolicy" in each["fieldsV1"]["f:spec"].data for each in writers)


def admit_pod_change(pod: ManifestMap, stored: ManifestMap, context: Context, warnings: list[str]) -> None:
    """Guards protected fields, and redoes admission's changes to the immutable spec if the file is applied again."""
    template, before = template_of(pod["metadata"], pod["spec"]), template_of(stored["metadata"], stored["spec"])
    meta, tags, earlier_tags = meta_of(template.metadata), template.metadata["labels"], before.metadata["labels"]
    protected_annotations.keep(
        template.annotations, before.annotations, protected_annotations.PROTECTED_ON_PODS, warnings
    )
    protected_annotations.keep(tags, earlier_tags, protected_annotations.gpu_groups(tags, earlier_tags), warnings)
    ours = before.scheduler in context.scheduler_names
    if ours or context.enforces(meta.namespace):
        pod_limits.check(template, before, meta.namespace, context)
    if ours and any(request.milli % 1000 for request in gpus.requests_of(template)):
        gpus.normalize(template, before, [])
    why = "a pod's part of a GPU cannot change; make a new pod"
    shared = gpus.share_annotations(before)
    fixed = [key for key in gpus.share_annotations(template) | shared if COMPUTE not in key]
    protected_annotations.keep(template.annotations, before.annotations, fixed, warnings, why)
    if not ours:
        return
    grace_periods.lower_as_before(template.spec, before.spec, context)
    if shared:
        fractions.restore_injected(template, before)
    options.check_queue_change(template.metadata, before.metadata, meta.namespace, context)
    if template.scheduler == DEFAULT_SCHEDULER:
        template.spec.set("schedulerName", before.scheduler)
    if template.spec.data.get("affinity") != (confined := before.spec.data.get("affinity")):
        has_gpus = bool(gpus.requests_of(before) or shared)
        trial = ManifestMap({"affinity": copy.deepcopy(template.spec.data.get("affinity"))}, "spec")
        _add_affinity(trial, _required_affinity(meta, has_gpus, context))
        if trial.data["affinity"] == confined:
            template.spec.set("affinity", confined)


def _required_affinity(meta: ObjectMeta, has_gpus: bool, context: Context) -> list[Manifest]:
    """The node affinity that a pod must have: its project's node types, and the GPU or CPU worker role."""
    by_kind = type_by_owner(meta)
    workload_type = context.organisation.type_with_rule(meta.namespace, type_of_pod(meta), by_kind, "node_types")
    types = context.organisation.limits(meta.namespace, workload_type).node_types
    if types == ():
        raise InvalidFieldError(
            f"project {context.organisation.project_of(meta.namespace)} and its department have no node type in common "
            f"in spec.schedulingRules.{workload_type}.nodeTypes"
        )
    found: list[Manifest] = [{"key": labels.NODE_TYPE, "operator": "In", "values": list(types)}] if types else []
    if context.restrict_scheduling:
        found.append({"key": GPU_WORKER if has_gpus else CPU_WORKER, "operator": "Exists"})
    return found


def _add_affinity(spec: ManifestMap, required: list[Manifest]) -> None:
    """Kubernetes ORs the terms, so each gets every requirement. An empty term matches no node, and stays empty."""
    if not required:
        return
    selector = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    if not (terms := selector.list_of_maps("nodeSelectorTerms")):
        selector.set("nodeSelectorTerms", [{"matchExpressions": required}])
    for term in terms:
        written = [each.data for each in term.list_of_maps("matchExpressions")]
        if written or term.data.get("matchFields"):
            term.set("matchExpressions", written + [each for each in required if each not in written])
