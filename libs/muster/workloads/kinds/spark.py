"""SparkApplications: the driver is the gang's minimum, and the executors that it makes are elastic."""

import re
from collections.abc import Iterable

from msgspec import field
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import UNBOUNDED, GangInput, ObjectLookup, Outcome, Role, SchedulingFields, Stages
from muster.pipeline.gangs.members import by_role, gang_from_roles
from muster.proto.gangs import Group
from muster.proto.k8s.meta import Fields, Kind, Object, Quantity
from muster.proto.k8s.pods import Container, Pod, PodTemplate, Resources
from muster.proto.manifests import ManifestMap
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import Placement, checked_count, pod_of
from muster.workloads.kinds.suspend import Suspendable

ROLE = "spark-role"
_LEAST_OVERHEAD_MIB = 384
_BOUNDS = ("initialExecutors", "minExecutors", "maxExecutors")


class Gpu(Fields, kw_only=True):
    name: str = ""
    quantity: int = 0


class Process(Placement, kw_only=True):
    instances: int | None = None
    cores: int = 1
    core_request: Quantity | None = None
    memory: str = "1g"
    memory_overhead: str = ""
    gpu: Gpu | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    priority_class_name: str = ""
    template: PodTemplate = field(default_factory=PodTemplate)


class DynamicAllocation(Fields, kw_only=True):
    initial_executors: int = 0
    min_executors: int = 0


class BatchOptions(Fields, kw_only=True):
    queue: str = ""
    priority_class_name: str = ""


class SparkSpec(Fields, kw_only=True):
    type: str = ""
    suspend: bool = False
    node_selector: dict[str, str] = {}
    driver: Process = field(default_factory=Process)
    executor: Process = field(default_factory=Process)
    dynamic_allocation: DynamicAllocation = field(default_factory=DynamicAllocation)
    batch_scheduler_options: BatchOptions = field(default_factory=BatchOptions)


class ApplicationState(Fields, kw_only=True):
    state: str = ""


class SparkStatus(Fields, kw_only=True):
    application_state: ApplicationState = field(default_factory=ApplicationState)


class SparkApplication(Suspendable, kw_only=True):
    KIND = Kind("sparkoperator.k8s.io/v1beta2", "SparkApplication", "sparkapplications", namespaced=True)
    TEMPLATE_PATHS = ("spec.driver.template", "spec.executor.template")
    READMIT_ON_CHANGE = ("spec.executor", "spec.dynamicAllocation", "spec.sparkConf", "spec.batchSchedulerOptions")
    USES_DISTRIBUTED_POLICIES = True
    ROLE_LABELS = (ROLE,)
    survives_eviction = False
    spec: SparkSpec = field(default_factory=SparkSpec)
    status: SparkStatus = field(default_factory=SparkStatus)

    @property
    def outcome(self) -> Outcome:
        state = self.status.application_state.state
        return "Completed" if state == "COMPLETED" else "Failed" if state == "FAILED" else ""

    @property
    def scheduling(self) -> SchedulingFields:
        options = self.spec.batch_scheduler_options
        return SchedulingFields(options.queue, options.priority_class_name)

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        return gang_from_roles({"driver": 1, "executor": 0}, by_role(gang.members, lambda member: member.tag(ROLE)))

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        name, dynamic, instances = self.metadata.name, self.spec.dynamic_allocation, self.spec.executor.instances
        executors = max(1 if instances is None else instances, dynamic.initial_executors, dynamic.min_executors)
        yield (driver := self._pod(self, f"{name}-driver", "driver", self.spec.driver))
        for index in range(checked_count(executors, "spec.executor.instances")):
            yield self._pod(driver, f"{name}-exec-{index + 1}", "executor", self.spec.executor)

    @classmethod
    def roles(cls, manifest: ManifestMap) -> list[Role] | None:
        return [Role("spec.driver", 1, "driver"), Role("spec.executor", _max_executors(manifest["spec"]))]

    def start_order(self, existing: list[Pod], made: list[Pod]) -> list[Stages]:
        return [[made[:1], made[1:]]]

    def _pod(self, owner: Object, name: str, role: str, process: Process) -> Pod:
        heap = _mib(process.memory, f"spec.{role}.memory")
        overhead = max(_LEAST_OVERHEAD_MIB, heap * (4 if self.spec.type in ("Python", "R") else 1) // 10)
        if process.memory_overhead:
            overhead = _mib(process.memory_overhead, f"spec.{role}.memoryOverhead")
        requests: dict[str, Quantity] = {"cpu": process.core_request or process.cores, "memory": f"{heap + overhead}Mi"}
        requests |= {process.gpu.name: process.gpu.quantity} if process.gpu else {}
        written = process.template.spec
        spec = replace(
            written,
            containers=[Container(name=role, resources=Resources(requests=requests)), *written.containers[1:]],
            scheduler_name=process.scheduler_name or written.scheduler_name,
            priority_class_name=process.priority_class_name or written.priority_class_name,
            node_selector=written.node_selector | self.spec.node_selector | process.node_selector,
            tolerations=written.tolerations + process.tolerations,
            affinity=process.affinity or written.affinity,
        )
        template = replace(process.template, spec=spec)
        return pod_of(owner, name, template, process.labels | {ROLE: role}, process.annotations)


def _mib(text: str, where: str) -> int:
    """Spark writes sizes as the JVM does, in MiB unless it says otherwise."""
    if not (match := re.fullmatch(r"([0-9]{1,12})([kmgt]?)i?b?", text.strip().lower())):
        raise InvalidFieldError(f"{where}: {text[:40]!r} is not a size; write one like 512m or 4g")
    return (int(match[1]) << 10 * "kmgt".index(match[2] or "m")) // 1024


def _max_executors(spec: ManifestMap) -> int:
    dynamic, settings = spec["dynamicAllocation"], spec["sparkConf"]
    keys = ("spark.executor.instances", *(f"spark.dynamicAllocation.{each}" for each in _BOUNDS))
    texts = [str(settings.data.get(key, "")).strip() for key in keys]
    numbers = [int(text) if re.fullmatch("[0-9]{1,10}", text) else UNBOUNDED * bool(text) for text in texts]
    numbers += [dynamic.integer(each, 0) for each in _BOUNDS]
    grows = dynamic.data.get("enabled") or str(settings.data.get("spark.dynamicAllocation.enabled")).lower() == "true"
    has_maximum = texts[-1] or dynamic.integer("maxExecutors", 0)
    return UNBOUNDED if grows and not has_maximum else max(spec["executor"].integer("instances"), *numbers)
