"""Volcano's Job: one gang, with a sub-group per task. Volcano's controller makes the pods, and Muster places them."""

from collections.abc import Iterable

from msgspec import field
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import GangInput, ObjectLookup, Outcome, SchedulingFields
from muster.pipeline.gangs.members import by_role, gang_from_roles, minimum_of_deferred_pods, spread_minimum
from muster.proto.gangs import Group
from muster.proto.k8s.meta import Fields, Kind, Object
from muster.proto.k8s.pods import PodSpec, PodTemplate
from muster.proto.manifests import Patch
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import checked_count, checked_minimum, pod_of
from muster.workloads.kinds.suspend import SuspendedByAnnotation

SCHEDULER = "volcano"
"""What Volcano's webhook gives a Job that names no scheduler, and what clients such as TorchX always write."""
TASK = "volcano.sh/task-spec"
_COMMAND = Kind("bus.volcano.sh/v1alpha1", "Command", "commands", namespaced=True)
_OUTCOMES: dict[str, Outcome] = {"Completed": "Completed", "Failed": "Failed", "Terminated": "Failed"}


class DependsOn(Fields, kw_only=True):
    name: list[str] = []


class Task(Fields, kw_only=True):
    name: str = ""
    replicas: int = 0
    min_available: int | None = None
    depends_on: DependsOn = field(default_factory=DependsOn)
    template: PodTemplate = field(default_factory=PodTemplate)


class VolcanoSpec(Fields, kw_only=True):
    scheduler_name: str = ""
    min_available: int = 0
    queue: str = ""
    priority_class_name: str = ""
    tasks: list[Task] = []


class State(Fields, kw_only=True):
    phase: str = ""


class VolcanoStatus(Fields, kw_only=True):
    state: State = field(default_factory=State)


class VolcanoJob(SuspendedByAnnotation, kw_only=True):
    KIND = Kind("batch.volcano.sh/v1alpha1", "Job", "jobs", namespaced=True)
    TEMPLATE_PATHS = ("spec.tasks.*.template",)
    ROLE_LABELS = TRACK_BINDING_TAGS = (TASK,)
    READMIT_ON_CHANGE = ("spec.priorityClassName",)
    USES_DISTRIBUTED_POLICIES = True
    COMMAND_KIND = _COMMAND
    survives_eviction = False  # Its policies may restart or end the whole Job when it loses a pod.
    spec: VolcanoSpec = field(default_factory=VolcanoSpec)
    status: VolcanoStatus = field(default_factory=VolcanoStatus)

    @property
    def outcome(self) -> Outcome:
        return _OUTCOMES.get(self.status.state.phase, "")

    @property
    def has_multi_pod_gang(self) -> bool:
        return sum(task.replicas for task in self.spec.tasks) > 1

    @property
    def scheduler_name(self) -> str:
        return self.spec.scheduler_name or SCHEDULER

    @property
    def scheduling(self) -> SchedulingFields:
        return SchedulingFields(self.spec.queue, self.spec.priority_class_name)

    @property
    def suspended(self) -> bool:
        return super().suspended or self._aborted

    @property
    def _aborted(self) -> bool:
        return self.status.state.phase in ("Aborting", "Aborted")

    def suspend_command(self, *, suspend: bool) -> Patch | None:
        """What `vcctl job suspend` and `resume` send."""
        if suspend == self._aborted:
            return None
        meta, action = self.metadata, "AbortJob" if suspend else "ResumeJob"
        job = {"apiVersion": self.KIND.api_version, "kind": self.KIND.name, "name": meta.name, "uid": meta.uid}
        metadata = {"generateName": f"{meta.name}-{action.lower()}-", "namespace": meta.namespace}
        return {
            "apiVersion": _COMMAND.api_version,
            "kind": _COMMAND.name,
            "metadata": metadata | {"ownerReferences": [job]},
            "action": action,
            "target": job,
        }

    def groups(self, part: str, gang: GangInput) -> tuple[Group, ...] | None:
        self.check_not_suspended(gang.members)
        over = bool(self.outcome) or self.suspended
        if over and all(member.succeeded for member in gang.members):
            return None
        tasks, roles = self._tasks(), by_role(gang.members, lambda member: member.tag(TASK))
        minimums = {
            name: minimum_of_deferred_pods(minimum, roles.get(name, []), can_exist=not tasks[name].depends_on.name)
            for name, minimum in self._minimums(tasks).items()
        }
        return gang_from_roles(dict.fromkeys(minimums, 0) if over else minimums, roles)

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        for name, task in self._tasks().items():
            template = replace(task.template, spec=self._inheriting(task.template.spec))
            for index in range(task.replicas):
                yield pod_of(self, f"{self.metadata.name}-{name}-{index}", template, {TASK: name})

    def _inheriting(self, own: PodSpec) -> PodSpec:
        unnamed = own.scheduler_name == PodSpec().scheduler_name
        return replace(
            own,
            scheduler_name=self.scheduler_name if unnamed else own.scheduler_name,
            priority_class_name=own.priority_class_name or self.spec.priority_class_name,
        )

    def _tasks(self) -> dict[str, Task]:
        tasks = {task.name or f"default{index}": task for index, task in enumerate(self.spec.tasks)}
        if not tasks or len(tasks) < len(self.spec.tasks):
            raise InvalidFieldError("spec.tasks: it needs at least one, each with a name of its own")
        for name, task in tasks.items():
            replicas = checked_count(task.replicas, f"spec.tasks[{name}].replicas")
            checked_minimum(task.min_available or 0, replicas, f"spec.tasks[{name}].minAvailable")
        return tasks

    def _minimums(self, tasks: dict[str, Task]) -> dict[str, int]:
        """The Job's minimum is made up in the order of the tasks: from their own minimums, then from the rest."""
        pods = sum(task.replicas for task in tasks.values())
        total = checked_minimum(self.spec.min_available, pods, "spec.minAvailable")
        own = {
            name: task.replicas if task.min_available is None else task.min_available for name, task in tasks.items()
        }
        first = spread_minimum(total or None, own)
        spare = {name: task.replicas - first[name] for name, task in tasks.items()}
        rest = spread_minimum(max(total - sum(first.values()), 0), spare)
        return {name: first[name] + rest[name] for name in tasks}
