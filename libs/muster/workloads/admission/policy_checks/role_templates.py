"""Splits a workload into pod templates, each with its role and size, and finds its workload types."""

from typing import NamedTuple

from muster.pipeline.gangs.options import labelled_type
from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import Manifest, Section, meta_of
from muster.proto.workload_types import TYPES
from muster.workloads.admission.policy_checks.paths import get
from muster.workloads.admission.policy_checks.sizes import Size, size_of
from muster.workloads.admission.templates import Template, template_of, templates_of
from muster.workloads.kinds import POD_OWNER_KINDS, RunaiJob, Workload, extra_owners, knative, kubeflow
from muster.workloads.kinds.dask import DaskKind
from muster.workloads.kinds.jobs import CronJob, Job
from muster.workloads.kinds.pod_types import type_by_owner
from muster.workloads.kinds.registry import is_master_pod
from muster.workloads.kinds.runai import role_template
from muster.workloads.kinds.spark import SparkApplication

CHECKED_OWNER_KINDS = frozenset(
    adapter.KIND.name
    for adapter in POD_OWNER_KINDS
    if (adapter.TEMPLATES and adapter is not SparkApplication) or adapter is knative.Revision
)
"""The kinds whose templates fully describe their pods. Spark's do not: fields beside them take precedence."""

_BY_KIND = {adapter.KIND.name: adapter for adapter in reversed(POD_OWNER_KINDS)}


class RoleTemplate(NamedTuple):
    template: Template
    labels: Section
    owner: Section
    """The object that was sent, which for a pod is the pod."""
    is_master: bool = False
    sizes: Manifest = {}
    """The size fields of the API's spec, such as `numWorkers`."""
    job: Section | None = None
    """The spec that has `backoffLimit`."""


def types_of(workload: Section, adapter: type[Workload] | None, meta: ObjectMeta, *, by_controller: bool) -> list[str]:
    """The workload types whose policies apply. `adapter` is None for a pod.

    Anyone can write a label or name an owner, so these only add a type. An owner replaces the type only if a controller
    wrote it.
    """
    labelled, owner = labelled_type(meta), owner_of(meta)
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
    if not by_controller:
        wanted.append(_type(by_kind, distributed=distributed))
    if "workspaces" in wanted and adapter and (size := size_of(workload, adapter)) and size.workers > 1:
        wanted.append(_type("training", distributed=distributed))  # A workspace's policy has no field for a size.
    return list(dict.fromkeys(wanted))


def _type(workload_type: str, *, distributed: bool) -> str:
    return "distributed" if distributed and workload_type == "training" else TYPES[workload_type].plural


def owner_of(meta: ObjectMeta) -> type[Workload] | None:
    return _adapter_called(meta.controller.kind) if meta.controller else None


def _adapter_called(kind: str) -> type[Workload] | None:
    return _BY_KIND.get(kind) or next((each for each in extra_owners() if each.KIND.name == kind), None)


def role_templates_of(workload: Section, adapter: type[Workload] | None, workload_type: str) -> list[RoleTemplate]:
    size = size_of(workload, adapter) if adapter else None
    if adapter is None or adapter is knative.Revision:
        template = template_of(workload["metadata"], workload["spec"])
        tags = template.metadata["labels"]
        pods = [RoleTemplate(template, tags, workload, is_master_pod(tags.texts()))]
    elif adapter is RunaiJob and workload["spec"].data.get("distributedTraining") is not None:
        has_master = workload["spec"]["distributedTraining"].data.get("master") is not None
        pods = [_of_runai_job(workload, role) for role in (("worker", "master") if has_master else ("worker",))]
    else:
        masters = tuple(f"{path}.{below}" for path in (size.masters if size else ()) for below in ("template", "spec"))
        pods = [
            RoleTemplate(each, each.metadata["labels"], workload, path.startswith(masters))
            for path, each in templates_of(workload, adapter).items()
        ]
    if adapter and size and not meta_of(workload["metadata"]).controller:
        pods = [_with_sizes(each, size, adapter, workload_type) for each in pods]
    return [each for each in pods if each.template.spec.items("containers")]


def _of_runai_job(job: Section, role: str) -> RoleTemplate:
    metadata, tags, annotations, spec = role_template(job["spec"], role)
    return RoleTemplate(template_of(metadata, spec)._replace(annotations=annotations), tags, job, role == "master")


def _with_sizes(pod: RoleTemplate, size: Size, adapter: type[Workload], workload_type: str) -> RoleTemplate:
    spec, most, job = pod.owner["spec"], size.workers, None
    if adapter in (Job, CronJob, RunaiJob) and spec.data.get("distributedTraining") is None:
        job = spec["jobTemplate"]["spec"] if adapter is CronJob else spec
    sizes: Manifest = {}
    if workload_type == "distributed" and not pod.is_master:
        sizes = {"numWorkers": most}
        elastic = spec["distributedTraining"]["workers"] if adapter is RunaiJob else spec["elasticPolicy"]
        if fewest := elastic.count("minReplicas", 0):
            sizes |= {"minReplicas": fewest, "maxReplicas": most}
        if adapter is RunaiJob or issubclass(adapter, kubeflow.TrainingJob):
            sizes["distributedFramework"] = "PyTorch" if adapter is RunaiJob else adapter.KIND.name.removesuffix("Job")
    elif workload_type == "inferences":
        fewest = spec.count("replicas")
        if issubclass(adapter, knative.Configuration | knative.Revision):
            fewest = knative.scale(pod.template.annotations, knative.MIN_SCALE)
        return pod._replace(sizes={"autoscaling.minReplicas": fewest, "autoscaling.maxReplicas": max(most, 1)})
    elif workload_type == "trainings":
        sizes = {"parallelism": most} | ({"completions": job.count("completions", most)} if job else {})
    return pod._replace(sizes=sizes, job=job)
