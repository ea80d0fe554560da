"""Finds the project and the workload types whose policies apply to an object."""

from muster.pipeline.gangs.options import labelled_type
from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import ManifestMap, get, meta_of
from muster.proto.workload_types import TYPES
from muster.workloads.admission.context import Context, Review
from muster.workloads.admission.policy_checks.role_templates import owner_of
from muster.workloads.admission.policy_checks.sizes import size_of
from muster.workloads.admission.policy_set import PolicyTarget
from muster.workloads.kinds import POD_OWNER_KINDS, RunaiJob, knative
from muster.workloads.kinds.dask import DaskKind
from muster.workloads.kinds.pod_types import type_by_owner
from muster.workloads.kinds.spark import SparkApplication

CHECKED_OWNER_KINDS = frozenset(
    adapter.KIND.name
    for adapter in POD_OWNER_KINDS
    if (adapter.TEMPLATE_PATHS and adapter is not SparkApplication) or adapter is knative.Revision
)
"""The kinds whose templates fully describe their pods. Spark's do not: fields beside them take precedence."""


def is_checked_through_owner(review: Review) -> bool:
    """Whether a controller made it from a template that was checked already, or that is older than the policy."""
    owner = meta_of(review.new["metadata"]).controller
    return review.by_controller and owner is not None and owner.kind in CHECKED_OWNER_KINDS


def targets_of_workload(workload: ManifestMap, review: Review) -> list[PolicyTarget]:
    """`workload` is the review's new object, or its old one."""
    meta = meta_of(workload["metadata"])
    if not review.context.organisation.project_of(meta.namespace):
        return []
    return targets_of(meta, _types_of(workload, meta, review), review.context)


def targets_of(meta: ObjectMeta, types: list[str], context: Context) -> list[PolicyTarget]:
    """A target for each of `types` that has a policy in the object's project."""
    if not (project := context.projects.get(context.organisation.project_of(meta.namespace) or "")):
        return []
    department = project.department_name
    targets = (PolicyTarget(department, project.metadata.name, each) for each in dict.fromkeys(types))
    return list(filter(context.policy_set.effective, targets))


def _types_of(workload: ManifestMap, meta: ObjectMeta, review: Review) -> list[str]:
    """The workload types whose policies apply.

    Anyone can write a label or name an owner, so these only add a type. An owner replaces the type only if a controller
    wrote it.
    """
    adapter, labelled, owner = review.adapter, labelled_type(meta), owner_of(meta)
    types = [each.TYPE for each in (adapter, owner) if each] + [type_by_owner(meta)] * bool(meta.controller)
    by_owner = next((each for each in types if each != "training"), "training")
    by_kind = adapter.TYPE if adapter else "training"
    if labelled == "workspace" and RunaiJob in (adapter, owner):  # A RunaiJob has no other way to say so.
        by_owner, by_kind = labelled, labelled if adapter is RunaiJob else by_kind
    if owner and issubclass(owner, DaskKind):
        by_owner = "training"
    distributed = bool(adapter and adapter.USES_DISTRIBUTED_POLICIES) or (
        adapter is RunaiJob and get(workload.data, "spec.distributedTraining") is not None
    )
    is_member = bool(owner and owner.USES_DISTRIBUTED_POLICIES) or (owner is RunaiJob and labels.ROLE in meta.labels)
    wanted = [
        _type(workload_type, distributed=distributed or is_member) for workload_type in (labelled or by_owner, by_owner)
    ]
    if not review.by_controller:
        wanted.append(_type(by_kind, distributed=distributed))
    if "workspaces" in wanted and adapter and (size := size_of(workload, adapter)) and size.workers > 1:
        wanted.append(_type("training", distributed=distributed))  # A workspace's policy has no field for a size.
    return list(dict.fromkeys(wanted))


def _type(workload_type: str, *, distributed: bool) -> str:
    return "distributed" if distributed and workload_type == "training" else TYPES[workload_type].plural
