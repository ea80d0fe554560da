"""Splits a workload into pod templates, each with its role and size."""

from typing import NamedTuple

from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import Manifest, ManifestMap, meta_of
from muster.workloads.admission.policy_checks.sizes import Size, size_of
from muster.workloads.admission.templates import Template, template_of, templates_of
from muster.workloads.kinds import POD_OWNER_KINDS, RunaiJob, Workload, extra_owners, knative, kubeflow
from muster.workloads.kinds.jobs import CronJob, Job
from muster.workloads.kinds.registry import is_master_pod
from muster.workloads.kinds.runai import role_template


class RoleTemplate(NamedTuple):
    template: Template
    labels: ManifestMap
    owner: ManifestMap
    """The object that was sent, which for a pod is the pod."""
    is_master: bool = False
    sizes: Manifest = {}
    """The size fields of the API's spec, such as `numWorkers`."""
    job: ManifestMap | None = None
    """The spec that has `backoffLimit`."""


def owner_of(meta: ObjectMeta) -> type[Workload] | None:
    """The adapter of its controller, going by the name of the kind alone."""
    kind = meta.controller.kind if meta.controller else ""
    return next((each for each in (*POD_OWNER_KINDS, *extra_owners()) if each.KIND.name == kind), None)


def role_templates_of(workload: ManifestMap, adapter: type[Workload] | None, workload_type: str) -> list[RoleTemplate]:
    size = size_of(workload, adapter) if adapter else None
    if adapter is None or adapter is knative.Revision:
        template = template_of(workload["metadata"], workload["spec"])
        tags = template.metadata["labels"]
        is_master = is_master_pod(tags.texts(), owner_of(meta_of(workload["metadata"])))
        pods = [RoleTemplate(template, tags, workload, is_master)]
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
    return [each for each in pods if each.template.spec.list_of_maps("containers")]


def _of_runai_job(job: ManifestMap, role: str) -> RoleTemplate:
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
        if fewest := elastic.integer("minReplicas", 0):
            sizes |= {"minReplicas": fewest, "maxReplicas": most}
        if adapter is RunaiJob or issubclass(adapter, kubeflow.TrainingJob):
            sizes["distributedFramework"] = "PyTorch" if adapter is RunaiJob else adapter.KIND.name.removesuffix("Job")
    elif workload_type == "inferences":
        fewest = spec.integer("replicas")
        if issubclass(adapter, knative.Configuration | knative.Revision):
            fewest = knative.scale(pod.template.annotations, knative.MIN_SCALE)
        return pod._replace(sizes={"autoscaling.minReplicas": fewest, "autoscaling.maxReplicas": max(most, 1)})
    elif workload_type == "trainings":
        sizes = {"parallelism": most} | ({"completions": job.integer("completions", most)} if job else {})
    return pod._replace(sizes=sizes, job=job)
