"""Enforces policies on objects that make no pods but set their priority, pools or number, such as a PodGroup."""

from collections.abc import Callable, Iterable

from muster.pipeline.gangs.options import labelled_type
from muster.proto import labels
from muster.proto.manifests import Section, meta_of
from muster.proto.workload_types import TYPES, TYPES_BY_PLURAL
from muster.workloads.admission.context import Context
from muster.workloads.admission.policy_checks.equivalent_fields import EquivalentField, check_new_fields
from muster.workloads.admission.policy_checks.sizes import check_size
from muster.workloads.admission.policy_checks.targets import is_checked_through_owner, targets_of
from muster.workloads.kinds.dask import other_workers
from muster.workloads.kinds.grove import PodGang
from muster.workloads.policies import PolicyError

_TRAINING = ("trainings", "distributed")


def enforce_on_dask_autoscaler(new: Section, old: Section | None, context: Context) -> None:
    most, targets = new["spec"].count("maximum", 0), targets_of(meta_of(new["metadata"]), ["distributed"], context)
    if targets and most > (old["spec"].count("maximum", 0) if old else 0):
        cluster = new["spec"].text("cluster")  # It sizes the default group.
        others = other_workers(cluster, f"{cluster}-default", context.dask_objects)
        check_size(most + others, context.policy_set.effective(targets[0]))


def enforce_on_group(
    new: Section,
    old: Section | None,
    explicit: Callable[[Section], Iterable[EquivalentField]],
    context: Context,
    *,
    by_controller: bool,
) -> None:
    """For a PodGroup or an unknown owner. Without a type label any pod may join it; with one, trainings still may."""
    meta = meta_of(new["metadata"])
    if is_checked_through_owner(meta, by_controller=by_controller):
        return
    is_pod_gang = new.text("kind") == PodGang.KIND.name
    workload_type = labelled_type(meta) or ("inference" if is_pod_gang else None)
    if old and labelled_type(meta_of(old["metadata"])) != labelled_type(meta):
        old = None
    if not workload_type:
        types = list(TYPES_BY_PLURAL)
    elif is_pod_gang and by_controller:
        types = [TYPES[workload_type].plural]
    else:
        types = [TYPES[workload_type].plural, *_TRAINING]
    for target in targets_of(meta, types, context):
        try:
            check_new_fields(
                explicit(new), explicit(old) if old else (), context.policy_set.effective(target), "worker"
            )
        except PolicyError as error:
            hint = f"; if its pods are of another type, name that in the label {labels.WORKLOAD_TYPE}"
            raise PolicyError(f"{error}{'' if workload_type or target.workload_type in _TRAINING else hint}") from None
