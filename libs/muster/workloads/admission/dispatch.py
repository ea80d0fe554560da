"""Admission's entry points, which choose the checks that an object of each kind goes through."""

from copy import deepcopy
from dataclasses import replace

from muster.proto.k8s.meta import Kind
from muster.proto.manifests import Manifest, ManifestMap, meta_of, put, typed
from muster.proto.resources import RESOURCES, PodGroup
from muster.workloads.admission import (
    protected_annotations,
    quota_waits,
    stopped_workloads,
    time_limits,
    withdrawn_fractions,
)
from muster.workloads.admission.context import Context, Review
from muster.workloads.admission.pods import admit_pod, admit_pod_change
from muster.workloads.admission.policy_checks import priorities, validation
from muster.workloads.admission.resources import admit_resource
from muster.workloads.admission.workloads import admit_workload
from muster.workloads.kinds import POD_GROUP_KINDS, Workload, owner_adapter
from muster.workloads.kinds.suspend import Scalable

DASK_AUTOSCALER = Kind("kubernetes.dask.org/v1", "DaskAutoscaler", "daskautoscalers", namespaced=True)

_POD = ("", "Pod")
_GROUPS = {(kind.group, kind.name) for kind in (PodGroup.KIND, *(each.KIND for each in POD_GROUP_KINDS))}
_RESOURCES = {(resource.KIND.group, resource.KIND.name): resource for resource in RESOURCES}


def admit(
    manifest: Manifest,
    context: Context,
    *,
    stored: Manifest | None = None,
    nonce: str = "",
    by_user: bool = True,
    by_controller: bool = False,
    field_manager: str | None = None,
) -> list[str]:
    """Give an object its defaults, in place, and return warnings. Raises `InvalidFieldError`, naming the field.

    `stored` is the object that it replaces, if any. `nonce` makes the names that are invented for it unique.
    `field_manager` is the request's, which is empty if its client names none. `Review` explains the rest.
    A workload's pods are to be admitted too: the scheduler name and node affinity are set only on them.
    """
    new, old = ManifestMap(manifest), None if stored is None else ManifestMap(stored)
    kind = _kind_of(new)
    review = Review(new, old, adapter := owner_adapter(*kind), context, by_user, by_controller)
    warnings = review.warnings
    if old and adapter and by_user and not by_controller and field_manager is not None:
        quota_waits.end_if_suspended(new, old, adapter, field_manager, warnings)
        withdrawn_fractions.drop(new, old, adapter, field_manager, warnings)
    if by_user:
        _check_user_write(review, kind)
    if old and adapter and context.policy_set.policies and not (by_controller and meta_of(new["metadata"]).controller):
        # A resume takes its size from an annotation that anyone can write.
        validation.enforce_size_limits(replace(review, by_controller=False))
    if kind == _POD and old:
        admit_pod_change(new, old, context, warnings)
    elif kind == _POD:
        admit_pod(new, context, warnings)
    elif kind == ("", "Namespace"):
        protected_annotations.guard_namespace(new["metadata"], old and old["metadata"], context, warnings)
    elif adapter:
        admit_workload(review, adapter, nonce)
        if old and by_user:
            quota_waits.keep_waiting(new, old, adapter, warnings)
    elif kind in _RESOURCES:
        admit_resource(review, _RESOURCES[kind])
    return list(dict.fromkeys(warnings))


def apply_policies(manifest: Manifest, context: Context) -> None:
    """Applies only the policies to a new pod or workload, in place."""
    new = ManifestMap(manifest)
    validation.enforce_policies(Review(new, None, owner_adapter(*_kind_of(new)), context))


def admit_scaling(
    scale: Manifest, workload: Manifest, adapter: type[Workload], context: Context, replicas: str = ""
) -> list[str]:
    """The same as `admit`, for a user's write to the `scale` subresource of a stored workload.

    `replicas` is the path of the field that it sets, where the adapter does not know that.
    """
    replicas = replicas or adapter.SCALE_PATH
    spec = ManifestMap(scale)["spec"]
    suspends_by_scale = issubclass(adapter, Scalable) and replicas == adapter.SCALE_PATH
    if suspends_by_scale and stopped_workloads.is_stopped_at_limit(stored := typed(ManifestMap(workload), adapter)):
        spec.set("replicas", 0)
        return [stopped_workloads.stopped_warning(stored)]
    scaled = ManifestMap(deepcopy(workload))
    put(scaled, replicas, spec.data.get("replicas", 0))
    validation.enforce_policies(Review(scaled, ManifestMap(workload), adapter, context))
    return []


def _check_user_write(review: Review, kind: tuple[str, str]) -> None:
    new, old, adapter = review.new, review.old, review.adapter
    is_workload = kind == _POD or adapter
    if is_workload:
        protected_annotations.guard_top_owner(new["metadata"], old and old["metadata"], review.warnings)
    if old and not review.by_controller and (is_workload or kind in _GROUPS):
        time_limits.check_max_runtime(new, old, adapter)
        time_limits.check_type_change(new, old, adapter, review.context)
    if review.context.policy_set.policies:
        if is_workload:
            validation.enforce_policies(review)
        elif kind == (DASK_AUTOSCALER.group, DASK_AUTOSCALER.name):
            validation.enforce_on_dask_autoscaler(review)
        elif kind in _GROUPS:
            validation.enforce_on_group(review, priorities.of_pod_group)
        elif kind not in _RESOURCES and new["metadata"].text("namespace"):
            validation.enforce_on_group(review, priorities.of_metadata)
    if old and adapter:
        stopped_workloads.keep_stopped(new, old, adapter, review.warnings)


def _kind_of(manifest: ManifestMap) -> tuple[str, str]:
    """Its API group and kind."""
    return manifest.text("apiVersion").rpartition("/")[0], manifest.text("kind")
