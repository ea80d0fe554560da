"""Validates a workload's scheduling options: the labels and annotations for its queue, pools, topology and the like."""

from collections.abc import Iterable

from muster.pipeline.gangs import options as fields
from muster.pipeline.gangs.options import OptionFields, SchedulingOptions, option_fields
from muster.pipeline.queues.organisation import namespaces_for
from muster.proto import labels
from muster.proto.gangs import TopologyRule
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.manifests import ManifestMap, meta_of
from muster.proto.units import InvalidFieldError
from muster.workloads.admission.context import Context
from muster.workloads.admission.templates import Template

CHECKED_ANNOTATIONS = (
    *(labels.TOPOLOGY, labels.TOPOLOGY_REQUIRED, labels.TOPOLOGY_PREFERRED),
    *(labels.MAX_RUNTIME, labels.NODE_POOLS, labels.MIN_MEMBER, labels.RETRY_PREEMPTED),
)


def sources(meta: ObjectMeta, template: Template) -> list[tuple[str, OptionFields]]:
    """Where options are read from, in order of precedence: the top owner, and then one of its templates."""
    pool = (fields.POOLS[1], template.spec["nodeSelector"].text(labels.NODE_POOL))
    return [
        ("metadata", option_fields(meta)),
        (template.metadata.path, option_fields(meta_of(template.metadata), pool)),
    ]


def check(objects: Iterable[tuple[str, OptionFields]], namespace: str, context: Context, warnings: list[str]) -> None:
    if not (objects := [each for each in objects if each[1]]):
        return
    options = SchedulingOptions(*objects)
    queue = options.get(fields.QUEUE, str) or ""
    ignored = options.fallback_queue() is not None and context.organisation.ignores_project_label(namespace, queue)
    queue_fields = fields.QUEUE[:-1] if ignored else fields.QUEUE
    options.get(queue_fields, lambda name: check_queue(name, namespace, context, warnings))
    options.get(fields.POOLS, fields.pool_names)
    options.get(fields.CLIQUE, fields.clique)
    options.get(fields.POOL_TOPOLOGY, fields.yes_or_no)
    options.get(fields.MIN_MEMBER, fields.pod_count)
    options.preemptible(0)
    options.max_runtime_ms(None)
    if rule := options.topology():
        for written in (fields.REQUIRED, fields.PREFERRED):
            options.get(written, lambda level: check_level(rule, level.strip(), context, warnings))
    if options.problem:
        raise InvalidFieldError(options.problem)


def check_queue_change(metadata: ManifestMap, before: ManifestMap, namespace: str, context: Context) -> None:
    for key in labels.QUEUE_LABELS:
        if name := metadata["labels"].text(key):
            if name != before["labels"].text(key):
                check([(metadata.path, ((f"label {key}", name),))], namespace, context, [])
            return


def check_queue(name: str, namespace: str, context: Context, warnings: list[str]) -> None:
    project = context.organisation.project_of(namespace)
    if project and name != project:
        raise InvalidFieldError(
            f"namespace {namespace} belongs to project {project} and cannot use queue {name[:63]}; "
            f"set the label {labels.QUEUE_LABELS[0]}={project}, which overrides the other queue labels"
        )
    if not project and name in map(context.organisation.project_of, namespaces_for(name)):
        raise InvalidFieldError(f"queue {name} takes work only from the namespace of project {name}")
    if not project and name not in context.queue_names:
        warnings.append(f"queue {name[:63]} does not exist or cannot be used; the workload waits until it can")


def check_level(rule: TopologyRule, level: str, context: Context, warnings: list[str]) -> None:
    if not (topology := context.topologies.get(rule.topology)):
        warnings.append(f"there is no Topology {rule.topology[:63]} yet; the workload waits until there is")
    elif not any(level in (each.node_label, each.alias) for each in topology.spec.levels):
        known = ", ".join(each.alias or each.node_label for each in topology.spec.levels)
        raise InvalidFieldError(f"{level[:63]!r} is not a level of Topology {rule.topology}, which has {known}")
