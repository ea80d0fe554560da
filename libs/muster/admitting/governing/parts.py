"""A workload as a policy sees it: its type, and for each pod template a role and a size."""

from collections import ChainMap
from typing import NamedTuple, cast

from muster.admitting.fields import Manifest, Section, meta_of
from muster.admitting.governing.paths import get
from muster.admitting.governing.sizes import KNATIVE, MASTER_NAMES, Size, count, knative_scale, size_of
from muster.admitting.templates import Template, template_of, templates_of
from muster.kinds import (
    OWNERS,
    RunaiJob,
    Workload,
    described_owners,
    jobsets,
    knative,
    kubeflow,
    purpose_of_pod,
    ray,
    trainer,
)
from muster.kinds.dask import DaskKind
from muster.kinds.described import Described
from muster.kinds.jobs import CronJob, Job
from muster.kinds.purposes import labelled_purpose
from muster.kinds.spark import SparkApplication
from muster.kinds.volcano import VolcanoJob
from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta

MAX_SCALE = f"{KNATIVE}max-scale"

VOUCHING = frozenset(
    adapter.KIND.name
    for adapter in OWNERS
    if (adapter.TEMPLATES and adapter is not SparkApplication) or adapter is knative.Revision
)
"""The kinds whose templates tell all about their pods. Spark's have fields beside the templates, which count first."""

TYPES = {"training": "trainings", "workspace": "workspaces", "inference": "inferences"}
_DISTRIBUTED = (
    *(kubeflow.TrainingJob, jobsets.JobSet, trainer.TrainJob, ray.RayCluster, ray.RayJob, SparkApplication),
    *(DaskKind, VolcanoJob),
)
_BY_KIND = {adapter.KIND.name: adapter for adapter in reversed(OWNERS)}
_ROLE_LABELS = (labels.ROLE, kubeflow.REPLICA_TYPE, kubeflow.JOB_ROLE, "ray.io/node-type", "spark-role")


class Part(NamedTuple):
    template: Template
    labels: Section
    owner: Section
    """The object that was sent, which for a pod is the pod."""
    leads: bool = False
    sizes: Manifest = {}
    """By the API's field, and None where the manifest could say it and does not."""
    job: Section | None = None
    """The spec that has `backoffLimit`."""


def types_of(workload: Section, adapter: type[Workload] | None, meta: ObjectMeta) -> list[str]:
    """The first that has a policy counts. `adapter` is None for a pod."""
    labelled, owner = labelled_purpose(meta), _adapter_called(meta.controller.kind) if meta.controller else None
    purposes = [each.PURPOSE for each in (adapter, owner) if each] + [purpose_of_pod(meta)] * bool(meta.controller)
    by_kind = next((each for each in purposes if each != "training"), "training")
    if RunaiJob in (adapter, owner) and labelled == "workspace":
        by_kind = labelled
    if owner and issubclass(owner, DaskKind):
        by_kind = "training"
    distributed = any(each and _is_distributed(each) for each in (adapter, owner)) or (
        get(workload.data, "spec.distributedTraining") is not None or (owner is RunaiJob and labels.ROLE in meta.labels)
    )
    types = TYPES | {"training": "distributed"} if distributed else TYPES
    wanted = [labelled or by_kind, by_kind]
    if "workspace" in wanted and adapter and (size := size_of(workload, adapter)) and size.workers > 1:
        wanted.insert(wanted.index("workspace"), "training")  # A workspace's policy has no field for a size.
    return [types[purpose] for purpose in dict.fromkeys(wanted)]


def _adapter_called(kind: str) -> type[Workload] | None:
    return _BY_KIND.get(kind) or next((each for each in described_owners() if each.KIND.name == kind), None)


def _is_distributed(adapter: type[Workload]) -> bool:
    return adapter.DESCRIPTION.gang if issubclass(adapter, Described) else issubclass(adapter, _DISTRIBUTED)


def parts_of(workload: Section, adapter: type[Workload] | None, workload_type: str) -> list[Part]:
    size = size_of(workload, adapter) if adapter else None
    if adapter is None or adapter is knative.Revision:
        template = template_of(workload["metadata"], workload["spec"])
        tags = template.metadata["labels"]
        parts = [Part(template, tags, workload, any(tags.text(key).lower() in MASTER_NAMES for key in _ROLE_LABELS))]
    elif adapter is RunaiJob and workload["spec"].data.get("distributedTraining") is not None:
        parts = _roles(workload)
    else:
        masters = tuple(f"{path}.{below}" for path in (size.masters if size else ()) for below in ("template", "spec"))
        parts = [
            Part(each, each.metadata["labels"], workload, path.startswith(masters))
            for path, each in templates_of(workload, adapter).items()
        ]
    if adapter and size and not meta_of(workload["metadata"]).controller:
        parts = [_sized(part, size, adapter, workload_type) for part in parts]
    return [part for part in parts if part.template.spec.items("containers")]


def _roles(job: Section) -> list[Part]:
    """A role has from `spec.template` what it leaves out, and a master without a template has the workers'."""
    base, training = job["spec"]["template"], job["spec"]["distributedTraining"]
    parts = []
    for role in ("workers", "master"):
        if role == "master" and training.data.get(role) is None:
            break
        own = next((each for each in (training[role]["template"], training["workers"]["template"]) if each.data), base)
        metadata, spec = own["metadata"], own["spec"]
        tags, annotations = metadata["labels"], metadata["annotations"]
        if own is not base and base.data:
            for key in [key for key, value in spec.data.items() if value in (None, "", [], {}, False)]:
                if base["spec"].data.get(key):
                    del spec.data[key]
            spec, tags = _over(spec, base["spec"]), _over(tags, base["metadata"]["labels"])
            annotations = _over(annotations, base["metadata"]["annotations"])
        parts.append(Part(template_of(metadata, spec)._replace(annotations=annotations), tags, job, role == "master"))
    return parts


def _over(own: Section, base: Section) -> Section:
    """Reads from both, and writes to the first."""
    if not base.data:
        return own
    own.attach()
    return Section(cast("Manifest", ChainMap(own.data, base.data)), own.path)


def _sized(part: Part, size: Size, adapter: type[Workload], workload_type: str) -> Part:
    spec, most, job = part.owner["spec"], size.workers, None
    if adapter in (Job, CronJob, RunaiJob) and spec.data.get("distributedTraining") is None:
        job = spec["jobTemplate"]["spec"] if adapter is CronJob else spec
    sizes: Manifest = {}
    if workload_type == "distributed" and not part.leads:
        sizes = {"numWorkers": most}
        elastic = spec["distributedTraining"]["workers"] if adapter is RunaiJob else spec["elasticPolicy"]
        if fewest := count(elastic, "minReplicas", 0):
            sizes |= {"minReplicas": fewest, "maxReplicas": most}
        if adapter is RunaiJob or issubclass(adapter, kubeflow.TrainingJob):
            sizes["distributedFramework"] = "PyTorch" if adapter is RunaiJob else adapter.KIND.name.removesuffix("Job")
    elif workload_type == "inferences":
        fewest = count(spec, "replicas")
        if issubclass(adapter, knative.Configuration | knative.Revision):
            fewest = knative_scale(part.template.annotations, "min-scale", "minScale")
        return part._replace(sizes={"autoscaling.minReplicas": fewest, "autoscaling.maxReplicas": max(most, 1)})
    elif workload_type == "trainings":
        sizes = {"parallelism": most} | ({"completions": count(job, "completions", most)} if job else {})
    return part._replace(sizes=sizes, job=job)
