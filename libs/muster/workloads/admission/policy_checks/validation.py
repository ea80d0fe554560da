"""Enforces policies on a pod, a workload, or an object that sets its pods' priority or number, such as a PodGroup."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace

from muster.pipeline.gangs.options import labelled_type
from muster.proto import labels
from muster.proto.manifests import Manifest, ManifestMap, meta_of, typed
from muster.proto.units import InvalidFieldError
from muster.proto.workload_types import TYPES, TYPES_BY_PLURAL
from muster.workloads.admission.context import Review
from muster.workloads.admission.policy_checks import bypasses, from_template, priorities
from muster.workloads.admission.policy_checks.equivalent_fields import EquivalentField, check_new_fields
from muster.workloads.admission.policy_checks.from_template import container_spec, pod_spec
from muster.workloads.admission.policy_checks.role_templates import RoleTemplate, role_templates_of
from muster.workloads.admission.policy_checks.sizes import check_size, size_of
from muster.workloads.admission.policy_checks.targets import is_checked_through_owner, targets_of, targets_of_workload
from muster.workloads.admission.policy_checks.template_check import TemplateCheck
from muster.workloads.admission.policy_set import PolicyTarget
from muster.workloads.kinds import Workload
from muster.workloads.kinds.dask import DaskKind, DaskWorkerGroup, other_workers
from muster.workloads.kinds.grove import PodGang
from muster.workloads.policies import PolicyError
from muster.workloads.specs import SubmitContext

_TRAINING = ("trainings", "distributed")


def enforce_policies(review: Review) -> None:
    """Give a workload or a pod its policy's defaults. Raises if it breaks a rule."""
    new, old, adapter = review.new, review.old, review.adapter
    if is_checked_through_owner(review):
        if old and adapter is DaskWorkerGroup:  # Its operator sizes it for any client or autoscaler that asks.
            enforce_size_limits(review)
        return
    is_leaving = old and old["metadata"].data.get("deletionTimestamp") and old["spec"].data == new["spec"].data
    if is_leaving:
        return
    targets = targets_of_workload(new, review)
    earlier = targets_of_workload(old, review) if old and targets else []
    # To a policy that did not apply before, the object is new.
    reviews = {target: review if target in earlier else replace(review, old=None) for target in targets}
    for target, each in reviews.items():
        _enforce_on_templates(each, target)
    for target, each in reviews.items():  # After every policy's defaults, which may name a class.
        _check_growth(each, target)
        now = priorities.of_workload_or_pod(new, adapter, target.workload_type)
        then = priorities.of_workload_or_pod(each.old, adapter, target.workload_type) if each.old else ()
        check_new_fields(now, then, review.context.policy_set.effective(target), "worker")


def enforce_size_limits(review: Review) -> None:
    """Raises if a workload grows past a policy's cap."""
    for target in targets_of_workload(review.new, review):
        _check_growth(review, target)


def enforce_on_dask_autoscaler(review: Review) -> None:
    new, old, context = review.new, review.old, review.context
    most, targets = new["spec"].integer("maximum", 0), targets_of(meta_of(new["metadata"]), ["distributed"], context)
    if targets and most > (old["spec"].integer("maximum", 0) if old else 0):
        cluster = new["spec"].text("cluster")  # It sizes the default group.
        others = other_workers(cluster, f"{cluster}-default", context.dask_objects)
        check_size(most + others, context.policy_set.effective(targets[0]))


def enforce_on_group(review: Review, explicit: Callable[[ManifestMap], Iterable[EquivalentField]]) -> None:
    """For a PodGroup or an unknown owner. Without a type label any pod may join it; with one, trainings still may."""
    if is_checked_through_owner(review):
        return
    new, old, meta = review.new, review.old, meta_of(review.new["metadata"])
    is_pod_gang = new.text("kind") == PodGang.KIND.name
    workload_type = labelled_type(meta) or ("inference" if is_pod_gang else None)
    if old and labelled_type(meta_of(old["metadata"])) != labelled_type(meta):
        old = None
    if not workload_type:
        types = list(TYPES_BY_PLURAL)
    elif is_pod_gang and review.by_controller:
        types = [TYPES[workload_type].plural]
    else:
        types = [TYPES[workload_type].plural, *_TRAINING]
    for target in targets_of(meta, types, review.context):
        policy = review.context.policy_set.effective(target)
        try:
            check_new_fields(explicit(new), explicit(old) if old else (), policy, "worker")
        except PolicyError as error:
            hint = f"; if its pods are of another type, name that in the label {labels.WORKLOAD_TYPE}"
            raise PolicyError(f"{error}{'' if workload_type or target.workload_type in _TRAINING else hint}") from None


def _check_growth(review: Review, target: PolicyTarget) -> None:
    new, old, adapter, context = review.new, review.old, review.adapter, review.context
    if not adapter or not (size := size_of(new, adapter)):
        return
    others, has_moved = 0, False
    if issubclass(adapter, DaskKind):
        group = typed(new, adapter).worker_group
        others = other_workers(*group, context.dask_objects)
        has_moved = old is not None and typed(old, adapter).worker_group != group
    if has_moved or not (before := old and size_of(old, adapter)) or size.workers > before.workers:
        check_size(size.workers + others, context.policy_set.effective(target))


def _enforce_on_templates(review: Review, target: PolicyTarget) -> None:
    new, old, adapter, context = review.new, review.old, review.adapter, review.context
    meta = meta_of(new["metadata"])
    submit_context = SubmitContext(
        name=meta.name,
        project=target.project,
        namespace=meta.namespace,
        submitter="",
        administrator=True,
        git_image=context.git_image,
        s3_image=context.s3_image,
    )
    # A Deployment knows its ReplicaSet by the template, and makes another if that differs.
    is_fixed = bool(adapter and adapter.KIND.name == "ReplicaSet" and meta.controller)
    checked = ManifestMap(deepcopy(new.data)) if is_fixed else new
    stored = role_templates_of(ManifestMap(deepcopy(old.data)), adapter, target.workload_type) if old else []
    earlier = {(pod.template.spec.path, pod.is_master): pod for pod in stored}
    # A top owner's claim on a ComputeDomain is rewritten later, so it can be trusted too.
    trusted = review.by_controller or bool(adapter and not meta.controller)
    merged = context.policy_set.effective(target).of("worker")
    defaults = {path[0] for path in merged.defaults}
    defaults |= {path[0] for path, rule in merged.rules.items() if "options" in rule and "required" not in rule}
    has_server_defaults = adapter is None or adapter.KIND.group in ("apps", "batch", "serving.knative.dev")
    for pod in role_templates_of(checked, adapter, target.workload_type):
        fields = _checked_fields(pod, defaults, is_owned=bool(meta.controller))
        if before := earlier.get((pod.template.spec.path, pod.is_master)):
            fields = _fields_to_recheck(pod, before, fields, is_pod=adapter is None)
        # What a controller copies from a template got its defaults there, and a pod cannot change.
        defaulted = has_server_defaults and not meta.controller and not (before and adapter is None)
        checker = TemplateCheck(context.policy_set, target, submit_context, pod, fields, defaulted)
        if fields:
            checker.run()
        bypasses.check(checker, None if fields >= from_template.POD_FIELDS else before, context, trusted=trusted)
    if is_fixed and _all_specs(checked, adapter) != _all_specs(new, adapter):
        raise InvalidFieldError("spec.template: it lacks what a policy adds; change its owner's template instead")


def _checked_fields(pod: RoleTemplate, defaults: set[str], *, is_owned: bool) -> frozenset[str]:
    """The fields to check. An owned object's priority and pools count only if it sets them or they have defaults.

    Its owner may set them instead. It still gets the `defaults`, since the owner takes precedence but may set nothing.
    """
    whole = from_template.OWNER_FIELDS & {*defaults, *pod_spec(pod)} if is_owned else from_template.OWNER_FIELDS
    return from_template.POD_FIELDS | whole | {*pod.sizes, *(["backoffLimit"] if pod.job else [])}


def _fields_to_recheck(
    pod: RoleTemplate, before: RoleTemplate, fields: frozenset[str], *, is_pod: bool
) -> frozenset[str]:
    """A changed template is checked in full. Otherwise only changed fields are, and a size only if it grows."""
    now, then = _specs_by_container(pod), _specs_by_container(before)
    changed = {
        field
        for name in now.keys() | then.keys()
        for field in fields
        if now.get(name, {}).get(field) != then.get(name, {}).get(field)
    }
    not_grown = {field for field, size in pod.sizes.items() if size <= before.sizes.get(field, type(size)())}
    if is_pod or changed.isdisjoint(from_template.POD_FIELDS):
        fields = frozenset(changed)
    return fields - not_grown


def _specs_by_container(pod: RoleTemplate) -> dict[str, Manifest]:
    others = {each.text("name"): container_spec(pod, each) for each in pod.template.containers[1:]}
    return others | {"": pod_spec(pod)}


def _all_specs(workload: ManifestMap, adapter: type[Workload] | None) -> list[dict[str, Manifest]]:
    return [_specs_by_container(pod) for pod in role_templates_of(workload, adapter, "")]
