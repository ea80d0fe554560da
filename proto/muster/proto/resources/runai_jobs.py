"""RunaiJobs: workloads whose pods Muster makes itself."""

from typing import Annotated

import msgspec

from muster.proto.gangs import MAX_GANG_PODS
from muster.proto.k8s.meta import Fields, Kind
from muster.proto.k8s.pods import PodTemplate
from muster.proto.resources.schema import Column, Resource, about


class Master(Fields, kw_only=True):
    template: Annotated[PodTemplate | None, about("Its pod. Omitted: the same as a worker's.")] = None


class Workers(Fields, kw_only=True):
    replicas: Annotated[int, about("How many workers.", minimum=0, maximum=MAX_GANG_PODS)] = 1
    min_replicas: Annotated[int | None, about("The fewest that it runs with. Omitted: all.", minimum=0)] = None
    template: Annotated[PodTemplate | None, about("A worker's pod. Omitted: spec.template.")] = None


class DistributedTraining(Fields, kw_only=True):
    master: Annotated[Master | None, about("A pod of rank 0 besides the workers. Omitted: worker 0 leads.")] = None
    workers: Annotated[Workers, about("The workers.")] = msgspec.field(default_factory=Workers)


class RunaiJobSpec(Fields, kw_only=True):
    template: Annotated[
        PodTemplate | None, about("The pod. With distributedTraining, what its templates leave out.")
    ] = None
    distributed_training: Annotated[
        DistributedTraining | None, about("A gang whose pods get MASTER_ADDR, MASTER_PORT, WORLD_SIZE and RANK.")
    ] = None
    completions: Annotated[int, about("How many pods must succeed.", minimum=1, maximum=MAX_GANG_PODS)] = 1
    parallelism: Annotated[int, about("How many of them run at once.", minimum=1, maximum=MAX_GANG_PODS)] = 1
    backoff_limit: Annotated[int, about("How many failures are retried. Evictions do not count.", minimum=0)] = 6
    suspend: Annotated[bool, about("While true, it has no pods.")] = False


class RunaiJobStatus(Fields, kw_only=True):
    phase: Annotated[str, about("Where it stands.")] = ""
    message: Annotated[str, about("What holds it up, or why it failed.")] = ""
    pods: Annotated[int, about("How many pods it has in all, over its life.")] = 0
    pending: Annotated[int | None, about("Pods that are yet to run.")] = None
    running: Annotated[int | None, about("Pods that run.")] = None
    succeeded: Annotated[int | None, about("Pods that succeeded, even if they have been deleted since.")] = None
    failures: Annotated[int | None, about("Failures that count towards backoffLimit.")] = None
    start_time: Annotated[str, about("When its first pod ran.", format="date-time")] = ""
    completion_time: Annotated[str, about("When it completed or failed.", format="date-time")] = ""
    retry_time: Annotated[str, about("When the pods that failed are replaced.", format="date-time")] = ""
    succeeded_indexes: Annotated[str, about("The ranks or sweep indexes that succeeded, such as 0-3,7.")] = ""
    counted_pods: Annotated[list[str], about("The UIDs of pods that still exist and are counted in failures.")] = []
    restarts: Annotated[int, about("How often a distributed job has started over, for any cause.")] = 0
    assembled: Annotated[bool, about("Whether all its pods have been made since it last started over.")] = False


class RunaiJob(Resource, kw_only=True):
    """A single-pod job, a sweep or a distributed training, with no other operator needed."""

    KIND = Kind("run.ai/v1", "RunaiJob", "runaijobs", namespaced=True)
    SHORT_NAMES = ("rj",)
    COLUMNS = (
        Column("Phase", ".status.phase"),
        Column("Pods", ".status.pods", "integer"),
        Column("Running", ".status.running", "integer"),
        Column("Succeeded", ".status.succeeded", "integer"),
        Column("Failures", ".status.failures", "integer"),
        Column("Message", ".status.message", wide=True),
    )
    spec: RunaiJobSpec = msgspec.field(default_factory=RunaiJobSpec)
    status: RunaiJobStatus = msgspec.field(default_factory=RunaiJobStatus)
