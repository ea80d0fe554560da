"""Validates Muster's own resources: Projects, Departments, Queues, NodePools, Topologies, PodGroups and the like.

Files are applied in any order, so a reference to a missing object is only a warning.
"""

import re

from muster.pipeline.gangs.options import option_fields
from muster.pipeline.gangs.pod_groups import group_tree
from muster.pipeline.queues import Organisation
from muster.pipeline.queues.config import org_unit_config, pool_config, queue_config
from muster.pipeline.queues.guarantees import overpromises
from muster.pipeline.queues.organisation import namespaces_for
from muster.pipeline.queues.scheduling_rules import check_rules
from muster.proto.labels import DEFAULT_POOL
from muster.proto.manifests import typed
from muster.proto.queues import MAX_QUEUE_DEPTH, UNLIMITED, QueueQuota
from muster.proto.resources import (
    DEFAULT_DEPARTMENT,
    Asset,
    Department,
    NodePool,
    PodGroup,
    Project,
    Queue,
    Resource,
    Topology,
    WorkloadPolicy,
)
from muster.proto.units import InvalidFieldError, errors_at
from muster.workloads import assets
from muster.workloads.admission import options, protected_annotations
from muster.workloads.admission.context import Context, Review
from muster.workloads.admission.policy_checks import definitions

_HOSTNAME = "kubernetes.io/hostname"


def admit_resource(review: Review, kind: type[Resource]) -> None:
    new, old, context, warnings = review.new, review.old, review.context, review.warnings
    match typed(new, kind):
        case Project() as project:
            _check_project(project, old is None, context, warnings)
        case Department() as department:
            _check_unit(department, context, warnings)
        case Queue() as queue:
            _check_queue(queue, context, warnings)
        case NodePool() as pool:
            _check_node_pool(pool, context, warnings)
        case Topology() as topology:
            _check_topology(topology)
        case WorkloadPolicy() as policy:
            warnings += definitions.check_policy(policy, context)
        case Asset() as asset:
            assets.validate(asset)
        case PodGroup() as group:
            protected_annotations.guard_pod_group(new["metadata"], old and old["metadata"], warnings)
            _check_pod_group(group, context, warnings)


def _check_node_pool(pool: NodePool, context: Context, warnings: list[str]) -> None:
    config = pool_config(pool)
    if config.topology and config.topology not in context.topologies:
        warnings.append(f"spec.topology: there is no Topology {config.topology[:63]} yet")
    for other in context.organisation.pools.values() if config.label_key else ():
        if other.name != config.name and (other.label_key, other.label_value) == (config.label_key, config.label_value):
            warnings.append(f"spec.labelKey: pool {other.name} has the same label; the first by name gets the nodes")


def _check_topology(topology: Topology) -> None:
    levels, seen = topology.spec.levels, set[str]()
    if not levels:
        raise InvalidFieldError("spec.levels: a Topology needs at least one level")
    for index, level in enumerate(levels):
        names = {level.node_label, level.alias} - {""}
        if repeated := names & seen:
            raise InvalidFieldError(f"spec.levels[{index}]: {min(repeated)[:63]!r} already names another level")
        if level.node_label == _HOSTNAME and level is not levels[-1]:
            raise InvalidFieldError(f"spec.levels[{index}]: levels go from widest to narrowest, so {_HOSTNAME} is last")
        seen |= names


def _check_pod_group(group: PodGroup, context: Context, warnings: list[str]) -> None:
    meta, spec = group.metadata, group.spec
    written = option_fields(meta, ("spec.queue", spec.queue), ("spec.preemptibility", spec.preemptibility))
    options.check([("PodGroup", written)], meta.namespace or "default", context, warnings)
    for each in group_tree(spec, {}):
        where = f"spec.subGroups[{each.name}]" if each.name else "spec"
        if rule := each.topology:
            with errors_at(f"{where}.topologyConstraint"):
                for level in filter(None, (rule.required, rule.preferred)):
                    options.check_level(rule, level, context, warnings)


def _check_project(project: Project, is_new: bool, context: Context, warnings: list[str]) -> None:
    name, department = project.metadata.name, project.department_name
    if is_new and name:
        _check_project_name(name, context)
    if name in context.queues:
        warnings.append(f"metadata.name: the Queue {name} is ignored while a Project has its name")
    if department != DEFAULT_DEPARTMENT and department not in context.departments:
        warnings.append(f"spec.department: there is no Department {department[:63]} yet; no work runs until there is")
    _check_unit(project, context, warnings)


def _check_unit(unit: Project | Department, context: Context, warnings: list[str]) -> None:
    check_rules(unit)
    for pool in [entry.name for entry in unit.spec.node_pools] or [DEFAULT_POOL]:
        config = org_unit_config(unit, pool, unit.metadata.name, "")
        where = f"spec.nodePools[{pool}]" if unit.spec.node_pools else "spec"
        _check_within_limit(config.gpu, f"{where}.deservedGpus", "gpuLimit")
        _check_within_limit(config.cpu, f"{where}.cpuQuota", "cpuLimit")
        _check_within_limit(config.memory, f"{where}.memoryQuota", "memoryLimit")
    _warn_of_overpromises(unit, context, warnings)


def _check_queue(queue: Queue, context: Context, warnings: list[str]) -> None:
    config = queue_config(queue)
    for resource, allowance in (("gpu", config.gpu), ("cpu", config.cpu), ("memory", config.memory)):
        _check_within_limit(allowance, f"spec.resources.{resource}.quota", "limit")
    if config.parent in context.projects:
        raise InvalidFieldError(f"spec.parentQueue: {config.parent} is a project, which has no queues below it")
    if config.name in context.projects:
        warnings.append(f"metadata.name: a Project is named {config.name}, so this Queue is ignored")
    parents = {name: each.spec.parent_queue for name, each in context.queues.items() if each.pool == queue.pool}
    _check_parents(config.name, parents | {config.name: config.parent}, context, warnings)
    _warn_of_overpromises(queue, context, warnings)


def _check_project_name(name: str, context: Context) -> None:
    _, made = namespaces_for(name)
    if context.is_system(name) or (context.is_system(made) and name not in context.namespace_labels):
        taken = name if context.is_system(name) else made
        raise InvalidFieldError(f"metadata.name: {taken} is a system namespace, which no project may govern")
    if not re.fullmatch(r"[a-z0-9-]{1,63}", name):
        raise InvalidFieldError("metadata.name: it also names a namespace, so it has at most 63 characters and no dots")
    if (other := context.organisation.project_of(name)) and other != name:
        raise InvalidFieldError(f"metadata.name: namespace {name} belongs to project {other}")


def _check_within_limit(allowance: QueueQuota, quota: str, limit: str) -> None:
    if allowance.limit != UNLIMITED and allowance.quota > allowance.limit:
        raise InvalidFieldError(f"{quota}: it is above its {limit}, so it could never be used; raise the {limit}")


def _check_parents(name: str, parents: dict[str, str], context: Context, warnings: list[str]) -> None:
    ancestors = [name]
    while (parent := parents.get(ancestors[-1], "")) and len(ancestors) <= MAX_QUEUE_DEPTH:
        if parent in ancestors:
            raise InvalidFieldError(f"spec.parentQueue: the parents form a cycle: {' -> '.join([*ancestors, parent])}")
        ancestors.append(parent)
    depth, level = len(ancestors), {name}
    while depth <= MAX_QUEUE_DEPTH and (level := {child for child, above in parents.items() if above in level}):
        depth += 1
    if depth > MAX_QUEUE_DEPTH:
        raise InvalidFieldError(f"spec.parentQueue: a queue tree is at most {MAX_QUEUE_DEPTH} levels deep")
    if ancestors[-1] not in parents and ancestors[-1] not in context.departments:
        warnings.append(f"spec.parentQueue: its pool has no queue {ancestors[-1][:63]} yet; no work runs until it has")


def _warn_of_overpromises(changed: Project | Department | Queue, context: Context, warnings: list[str]) -> None:
    name = changed.metadata.name
    organisation = Organisation(
        [*context.projects.values(), *([changed] if isinstance(changed, Project) else [])],
        [*context.departments.values(), *([changed] if isinstance(changed, Department) else [])],
        [*context.queues.values(), *([changed] if isinstance(changed, Queue) else [])],
    )
    for pool in organisation.pools.values():
        affected = {each for queue in pool.queues if queue.name == name for each in (name, queue.parent)}
        warnings += [str(each) for each in overpromises(pool) if each.parent in affected]
