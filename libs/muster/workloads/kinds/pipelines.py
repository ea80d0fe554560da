"""Argo Workflows and Tekton. Each step's pod is a gang by itself, and nothing recreates it."""

from collections.abc import Iterable, Iterator

from msgspec import field
from msgspec.structs import replace

from muster.pipeline.gangs.adapter import Conditions, ObjectLookup, Outcome, Workload
from muster.proto.k8s.meta import Fields, Kind, Object, ObjectMeta
from muster.proto.k8s.pods import Container, PodSpec, PodTemplate
from muster.proto.units import InvalidFieldError
from muster.workloads.kinds.expansion import Placement, pod_of

_MAX_DEPTH = 16


class _Pipeline(Workload, kw_only=True):
    survives_eviction = False


class Step(Fields, kw_only=True):
    name: str = ""
    template: str = ""
    depends: str = ""
    dependencies: list[str] = []


class Dag(Fields, kw_only=True):
    tasks: list[Step] = []


class Template(Placement, kw_only=True):
    name: str = ""
    metadata: ObjectMeta = field(default_factory=ObjectMeta)
    priority_class_name: str = ""
    container: Container | None = None
    script: Container | None = None
    steps: list[list[Step]] = []
    dag: Dag = field(default_factory=Dag)


class WorkflowSpec(Placement, kw_only=True):
    entrypoint: str = ""
    pod_metadata: ObjectMeta = field(default_factory=ObjectMeta)
    pod_priority_class_name: str = ""
    templates: list[Template] = []


class WorkflowStatus(Fields, kw_only=True):
    phase: str = ""


class Workflow(_Pipeline, kw_only=True):
    """Suspending one lets its running steps go on, so Muster does not count it as suspended."""

    KIND = Kind("argoproj.io/v1alpha1", "Workflow", "workflows", namespaced=True)
    spec: WorkflowSpec = field(default_factory=WorkflowSpec)
    status: WorkflowStatus = field(default_factory=WorkflowStatus)

    @property
    def outcome(self) -> Outcome:
        phase = self.status.phase
        return "Completed" if phase == "Succeeded" else "Failed" if phase in ("Failed", "Error") else ""

    def expand(self, find: ObjectLookup) -> Iterable[Object]:
        """The steps that wait for no other."""
        templates = {template.name: template for template in self.spec.templates}

        def pods(name: str, path: tuple[str, ...]) -> Iterator[Object]:
            if name not in templates or len(path) > _MAX_DEPTH:
                raise InvalidFieldError(f"spec.templates: {name[:63]!r} is not there, or nests over {_MAX_DEPTH} deep")
            template = templates[name]
            if main := template.container or template.script:
                yield pod_of(self, "-".join(path), self._pod(template, main))
            free = [task for task in template.dag.tasks if not task.depends and not task.dependencies]
            for step in (*free, *(template.steps[0] if template.steps else ())):
                yield from pods(step.template, (*path, step.name.lower()))

        return pods(self.spec.entrypoint, (self.metadata.name,))

    def _pod(self, template: Template, main: Container) -> PodTemplate:
        spec, shared = self.spec, self.spec.pod_metadata
        pod = PodSpec(
            containers=[replace(main, name="main")],
            scheduler_name=template.scheduler_name or spec.scheduler_name or PodSpec().scheduler_name,
            priority_class_name=template.priority_class_name or spec.pod_priority_class_name,
            node_selector=template.node_selector or spec.node_selector,
            tolerations=template.tolerations or spec.tolerations,
            affinity=template.affinity or spec.affinity,
        )
        own = template.metadata
        meta = ObjectMeta(labels=shared.labels | own.labels, annotations=shared.annotations | own.annotations)
        return PodTemplate(metadata=meta, spec=pod)


class CronWorkflow(_Pipeline, kw_only=True):
    KIND = Kind("argoproj.io/v1alpha1", "CronWorkflow", "cronworkflows", namespaced=True)
    IS_RECURRING = True


class TaskRun(_Pipeline, kw_only=True):
    KIND = Kind("tekton.dev/v1", "TaskRun", "taskruns", namespaced=True)
    status: Conditions = field(default_factory=Conditions)

    @property
    def outcome(self) -> Outcome:
        ended = next((c.status for c in self.status.conditions if c.type == "Succeeded"), "")
        return "Completed" if ended == "True" else "Failed" if ended == "False" else ""


class PipelineRun(TaskRun, kw_only=True):
    KIND = Kind("tekton.dev/v1", "PipelineRun", "pipelineruns", namespaced=True)
