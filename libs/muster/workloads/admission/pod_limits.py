"""Rejects pods that could hold up other projects, through oversized lists or affinity to other namespaces' pods."""

from math import prod

import msgspec

from muster.pipeline.accounting.pod_limits import check_pod_limits, pod_affinity_terms, reaches_other_namespaces
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.k8s.pods import PodSpec
from muster.proto.manifests import ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.admission.context import Context
from muster.workloads.admission.policy_checks.sizes import size_of
from muster.workloads.admission.templates import Template, templates_of
from muster.workloads.kinds import RunaiJob, Workload
from muster.workloads.kinds.kubeflow import TrainingJob

MAX_TOTAL_BYTES = 2**27
CROSS_NAMESPACE_ANNOTATION = "muster.dev/cross-namespace-affinity"
"""An annotation that an administrator puts on a namespace."""

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_SIDES = ("podAffinity", "podAntiAffinity")
_JOBSET_KEY = "jobset.sigs.k8s.io/job-key"


def check(template: Template, before: Template | None, namespace: str, context: Context) -> None:
    """An object that was already over a limit may still be updated, so that it can be stopped, shrunk or deleted."""
    if (problem := _problem(template, namespace, context)) and not (before and _problem(before, namespace, context)):
        raise InvalidFieldError(problem)


def check_total_size(workload: ManifestMap, stored: ManifestMap | None, adapter: type[Workload]) -> None:
    """Limits pods times template size for the kinds that the API submits, or one request could fill etcd."""
    if not issubclass(adapter, RunaiJob | TrainingJob):
        return
    pods, size = _pods_and_bytes(workload, adapter)
    if pods * size > max(MAX_TOTAL_BYTES, prod(_pods_and_bytes(stored, adapter)) if stored else 0):
        limit = f"the limit of {MAX_TOTAL_BYTES // 2**20} MiB for one workload"
        raise InvalidFieldError(f"spec: {pods:,} pods of {size:,} bytes each are more than {limit}")


def _pods_and_bytes(workload: ManifestMap, adapter: type[Workload]) -> tuple[int, int]:
    parts = ((each.metadata.data, each.spec.data) for each in templates_of(workload, adapter).values())
    size = size_of(workload, adapter)
    return size.workers if size else 1, max((len(msgspec.json.encode(each)) for each in parts), default=0)


def confine_exclusive_placement(pod: Template, namespace: str, context: Context, warnings: list[str]) -> None:
    """Restricts JobSet's exclusive placement, which looks at every namespace, to its own unless that is allowed."""
    if not _is_confined(namespace, context):
        return
    for term in (each for side in _SIDES for each in pod.spec["affinity"][side].list_of_maps(_REQUIRED)):
        keys = {each.text("key") for each in term["labelSelector"].list_of_maps("matchExpressions")}
        if keys == {_JOBSET_KEY} and term.data.pop("namespaceSelector", None) is not None:
            warnings.append(f"{term.at('namespaceSelector')} is dropped: exclusive placement holds within a namespace")


def _is_confined(namespace: str, context: Context) -> bool:
    allowed = context.namespace_annotations.get(namespace, {}).get(CROSS_NAMESPACE_ANNOTATION) == "true"
    return not allowed and bool(context.enforces(namespace) or context.organisation.project_of(namespace))


def _problem(template: Template, namespace: str, context: Context) -> str:
    tags = {key: value for key in ("labels", "ownerReferences") if (value := template.metadata.data.get(key))}
    try:
        meta = msgspec.convert(tags | {"namespace": namespace}, ObjectMeta)
        spec = msgspec.convert(template.spec.data, PodSpec)
    except msgspec.ValidationError:
        return ""  # Only a custom resource's template can be malformed, and its pods are checked in their turn.
    holder = template.spec.path.removesuffix("spec")
    try:
        check_pod_limits(meta, spec)
    except InvalidFieldError as error:
        return f"{holder}{error}"
    terms = pod_affinity_terms(spec.affinity) if spec.affinity else []
    if any(reaches_other_namespaces(term, namespace) for term in terms) and _is_confined(namespace, context):
        return (
            f"{holder}spec.affinity: a term reaches other namespaces' pods, which it could find or keep off nodes; "
            "leave out its namespaces and namespaceSelector, or have an administrator annotate "
            f"namespace {namespace} with {CROSS_NAMESPACE_ANNOTATION}=true"
        )
    return ""
