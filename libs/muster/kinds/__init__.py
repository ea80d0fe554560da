"""One adapter for each kind of workload: a struct of the fields that matter, and what they mean. Pure.

Grouping, `muster plan`, admission and the workload-controller all go by these. `workload.Workload` is the interface.
"""

from functools import lru_cache

import msgspec

from muster.kinds import (
    apps,
    dask,
    dynamo,
    grove,
    jobs,
    jobsets,
    knative,
    kubeflow,
    nim,
    other_schedulers,
    pipelines,
    ray,
    trainer,
    volcano,
)
from muster.kinds.jobs import Job
from muster.kinds.leader_worker import LeaderWorkerSet
from muster.kinds.purposes import purpose_of, purpose_of_pod
from muster.kinds.runai import RunaiJob
from muster.kinds.spark import SparkApplication
from muster.kinds.workload import Workload
from muster.proto.k8s.meta import Kind

OWNERS: tuple[type[Workload], ...] = (
    *(Job, jobs.CronJob, RunaiJob, apps.Deployment, apps.ReplicaSet, apps.StatefulSet, apps.Notebook),
    *(kubeflow.PyTorchJob, kubeflow.TFJob, kubeflow.XGBoostJob, kubeflow.JAXJob, kubeflow.MPIJob),
    *(jobsets.JobSet, trainer.TrainJob, ray.RayCluster, ray.RayJob, ray.RayService, LeaderWorkerSet),
    *(knative.KnativeService, knative.Configuration, knative.Revision, SparkApplication),
    *(grove.PodCliqueSet, grove.PodCliqueScalingGroup, grove.PodClique),
    *(dynamo.DynamoGraphDeployment, dynamo.DynamoComponentDeployment),
    *(pipelines.Workflow, pipelines.CronWorkflow, pipelines.TaskRun, pipelines.PipelineRun),
    *(dask.DaskJob, dask.DaskCluster, dask.DaskWorkerGroup, nim.NIMPipeline, nim.NIMService, volcano.VolcanoJob),
)
"""The kinds that own pods, directly or through others."""
NAMED: tuple[type[Workload], ...] = (
    grove.PodGang,
    other_schedulers.VolcanoPodGroup,
    other_schedulers.CoschedulingPodGroup,
)
"""The kinds that describe a gang which pods name."""
ADAPTERS: tuple[type[Workload], ...] = (*OWNERS, *NAMED, trainer.TrainingRuntime, trainer.ClusterTrainingRuntime)

_BY_NAME = {(adapter.KIND.group, adapter.KIND.name): adapter for adapter in ADAPTERS}


def adapter_for(api_version: str, kind: str) -> type[Workload] | None:
    """The adapter of a known kind, which reads and writes the version given."""
    adapter = _BY_NAME.get((api_version.rpartition("/")[0], kind))
    return adapter and adapter_at(adapter.KIND._replace(api_version=api_version), adapter)


@lru_cache(maxsize=1024)
def adapter_at(kind: Kind, adapter: type[Workload] = Workload) -> type[Workload]:
    """An adapter for a kind that the API server has described. By default it knows nothing of it."""
    if getattr(adapter, "KIND", None) == kind:
        return adapter
    made = msgspec.defstruct(adapter.__name__, [], bases=(adapter,), namespace={"KIND": kind}, kw_only=True)
    assert issubclass(made, Workload)
    return made


__all__ = [
    "ADAPTERS",
    "NAMED",
    "OWNERS",
    "Job",
    "RunaiJob",
    "Workload",
    "adapter_at",
    "adapter_for",
    "purpose_of",
    "purpose_of_pod",
]
