"""A workload as a policy sees it: its type, and for each pod template a role and a size."""

import re
from collections import ChainMap
from typing import NamedTuple, cast

from muster.admitting.fields import Manifest, Section, meta_of
from muster.admitting.governing.paths import get
from muster.admitting.resources import typed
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
from muster.kinds.dask import DaskKind, DaskWorkerGroup
from muster.kinds.described import Described
from muster.kinds.purposes import labelled_purpose
from muster.kinds.spark import SparkApplication
from muster.kinds.volcano import VolcanoJob
from muster.proto import labels
from muster.proto.k8s.meta import ObjectMeta

MAX_SCALE = "autoscaling.knative.dev/max-scale"
UNBOUNDED = 10_000
"""The most replicas that the API knows of, which stands for a Knative Service without a maximum."""

VOUCHING = frozenset(
    adapter.KIND.name
    for adapter in OWNERS
    if (adapter.TEMPLATES and adapter is not SparkApplication) or adapter is knative.Revision
)
"""The kinds whose templates tell all about their pods. Spark's have fields beside the templates, which count first."""

_TYPES = {"training": "trainings", "workspace": "workspaces", "inference": "inferences"}
_DISTRIBUTED = (
    *(kubeflow.TrainingJob, jobsets.JobSet, trainer.TrainJob, ray.RayCluster, ray.RayJob, SparkApplication),
    *(DaskKind, VolcanoJob),
)
_BY_KIND = {adapter.KIND.name: adapter for adapter in reversed(OWNERS)}
_LEADS = re.compile(r"\b(master|chief|launcher|head|leader|driver|scheduler)", re.IGNORECASE)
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
    if RunaiJob in (adapter, owner):
        by_kind = labelled or by_kind
    if owner and issubclass(owner, DaskKind):
        by_kind = "training"
    distributed = any(each and _is_distributed(each) for each in (adapter, owner)) or (
        get(workload.data, "spec.distributedTraining") is not None or (owner is RunaiJob and labels.ROLE in meta.labels)
    )
    types = _TYPES | {"training": "distributed"} if distributed else _TYPES
    return [types[purpose] for purpose in dict.fromkeys((labelled or by_kind, by_kind))]


def _adapter_called(kind: str) -> type[Workload] | None:
    return _BY_KIND.get(kind) or next((each for each in described_owners() if each.KIND.name == kind), None)


def _is_distributed(adapter: type[Workload]) -> bool:
    return adapter.DESCRIPTION.gang if issubclass(adapter, Described) else issubclass(adapter, _DISTRIBUTED)


def parts_of(workload: Section, adapter: type[Workload] | None, workload_type: str) -> list[Part]:
    if adapter is None or adapter is knative.Revision:
        template = template_of(workload["metadata"], workload["spec"])
        tags = template.metadata["labels"]
        parts = [Part(template, tags, workload, any(_LEADS.match(tags.text(key)) for key in _ROLE_LABELS))]
    elif adapter is RunaiJob and workload["spec"].data.get("distributedTraining") is not None:
        parts = _roles(workload)
    else:
        parts = [
            Part(each, each.metadata["labels"], workload, _leads(workload, path))
            for path, each in templates_of(workload, adapter).items()
        ]
    # Dask's clients scale a cluster through the worker groups that it owns.
    if adapter is DaskWorkerGroup or (adapter and not meta_of(workload["metadata"]).controller):
        parts = [_sized(part, parts, adapter, workload_type) for part in parts]
    return [part for part in parts if part.template.spec.items("containers")]


def _leads(workload: Section, path: str) -> bool:
    if path == "spec.job.spec":  # A DaskJob's runner.
        return True
    jobs = [*workload["spec"].items("replicatedJobs"), *workload["spec"].items("tasks")]
    return bool(_LEADS.search(next((job.text("name") for job in jobs if path.startswith(job.path)), path)))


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


def _sized(part: Part, parts: list[Part], adapter: type[Workload], workload_type: str) -> Part:
    spec, kind = part.owner["spec"], adapter.KIND.name
    if workload_type == "distributed":
        return part if part.leads else part._replace(sizes=_workers(part.owner, adapter, parts))
    if workload_type == "inferences":
        if issubclass(adapter, knative.Configuration | knative.Revision):
            tags = part.template.annotations
            fewest = _scale(tags, "min-scale", "minScale")
            most = _scale(tags, "max-scale", "maxScale") or UNBOUNDED
        else:
            most = max(fewest := _count(spec, "replicas"), 1)
        return part._replace(sizes={"autoscaling.minReplicas": fewest, "autoscaling.maxReplicas": most})
    if kind in ("Job", "CronJob", "RunaiJob") and spec.data.get("distributedTraining") is None:
        job = spec["jobTemplate"]["spec"] if kind == "CronJob" else spec
        at_once = _count(job, "parallelism")
        sizes = {"parallelism": at_once, "completions": _count(job, "completions", at_once)}
        return part._replace(sizes=sizes if workload_type == "trainings" else {}, job=job)
    if kind in ("StatefulSet", "ReplicaSet") and workload_type == "trainings":
        return part._replace(sizes={"parallelism": _count(spec, "replicas")})
    return part


def _workers(workload: Section, adapter: type[Workload], parts: list[Part]) -> Manifest:
    if issubclass(adapter, DaskKind | Described):
        return {"numWorkers": typed(workload, adapter).workers}
    spec, paths = workload["spec"], [part.template.spec.path for part in parts if not part.leads]
    if adapter is RunaiJob:
        groups = [spec["distributedTraining"]["workers"]]
    else:
        holders = (path.partition(".template")[0] for path in adapter.TEMPLATES)
        groups = [
            group
            for holder in holders
            for group in workload.find(holder)
            if any(path.startswith(f"{group.path}.template") for path in paths)
        ]
    count = sum(
        max(_count(each, "replicas", _count(each, "instances")), _count(each, "maxReplicas", 0))
        * _count(each["template"]["spec"], "parallelism")
        for each in groups
    )
    elastic = groups[0] if adapter is RunaiJob else spec["elasticPolicy"]
    most = max(count, _count(elastic, "maxReplicas", 0))
    sizes: Manifest = {"numWorkers": most}
    if fewest := _count(elastic, "minReplicas", 0):
        sizes |= {"minReplicas": fewest, "maxReplicas": most}
    if adapter is RunaiJob or issubclass(adapter, kubeflow.TrainingJob):
        sizes["distributedFramework"] = "PyTorch" if adapter is RunaiJob else adapter.KIND.name.removesuffix("Job")
    return sizes


def _count(section: Section, key: str, default: int = 1) -> int:
    value = section.data.get(key)
    return value if isinstance(value, int) else default


def _scale(annotations: Section, *keys: str) -> int:
    texts = (annotations.text(f"autoscaling.knative.dev/{key}") for key in keys)
    return next((int(text) for text in texts if re.fullmatch(r"\+?[0-9]{1,10}", text)), 0)
