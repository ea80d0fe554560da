"""The organisation: the queue tree of every pool, and the admission of each gang to its queues."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from msgspec.structs import replace

from muster.pipeline.queues.config import org_unit_config, pool_config, queue_config
from muster.pipeline.queues.departments import summed_fields, with_sums
from muster.pipeline.queues.migration import migrated
from muster.pipeline.queues.past_usage import annotated_past_usage, with_past_usage
from muster.pipeline.queues.scheduling_rules import SchedulingLimits, check_rules, limits
from muster.pipeline.queues.tree import QueueTree
from muster.proto.gangs import AdmittedGang, Gang, QueueRef, TopologyRule, WorkloadType
from muster.proto.k8s.meta import Object, ObjectMeta
from muster.proto.labels import (
    AGENT_KEYS_NAMESPACE,
    CREDENTIALS_NAMESPACE,
    DEFAULT_POOL,
    NODE_POOL,
    QUEUE_LABELS,
    RESERVATION_NAMESPACES,
)
from muster.proto.queues import PoolConfig, QueueConfig
from muster.proto.reasons import Invalid, QueueMissing
from muster.proto.resources import DEFAULT_DEPARTMENT, Department, NodePool, Project, Queue
from muster.proto.units import InvalidFieldError

T = TypeVar("T", bound=Object)

NAMESPACE_PREFIX = "runai-"
SYSTEM_NAMESPACES = frozenset(
    {"muster", "muster-system", "runai", "runai-backend", CREDENTIALS_NAMESPACE, *RESERVATION_NAMESPACES}
    | {AGENT_KEYS_NAMESPACE, "kai-scheduler", "gpu-operator"}
)


def is_system_namespace(namespace: str) -> bool:
    """Whether the namespace is Kubernetes', Muster's or an operator's, and so belongs to no project."""
    return namespace in SYSTEM_NAMESPACES or namespace.startswith("kube-")


def namespaces_for(project: str) -> tuple[str, str]:
    """The namespaces that a project can have: the one it adopts, and the one that is made for it."""
    return project, NAMESPACE_PREFIX + project


def projects_for(namespace: str) -> tuple[str, str]:
    """The projects that a namespace can belong to: the one of its name, and the one it would be made for."""
    return namespace, namespace.removeprefix(NAMESPACE_PREFIX)


def governing_project(namespace: str, projects: Mapping[str, Project]) -> str | None:
    """The name of the project that a namespace belongs to, if any."""
    if is_system_namespace(namespace):
        return None
    if (namesake := projects.get(namespace)) and namesake.spec.adopt_namespace is not False:
        return namespace
    _, name = projects_for(namespace)
    return name if name != namespace and name in projects else None


class _RefusedError(Exception):
    """Why a gang has no queue."""


class Organisation:
    """An immutable snapshot: make a new one when an input changes. An invalid object loses only its own queues."""

    def __init__(
        self,
        projects: Iterable[Project] = (),
        departments: Iterable[Department] = (),
        queues: Iterable[Queue] = (),
        node_pools: Iterable[NodePool] = (),
        labelled_pools: Iterable[str] = (),
        clique_nodes: Iterable[Mapping[str, str]] = (),
    ) -> None:
        """`clique_nodes` are the labels of the nodes that are in an NVLink clique."""
        self._projects, self._departments = _by_name(projects), _by_name(map(migrated, departments))
        self._queues, self._node_pools = _by_name(queues), _by_name(node_pools)
        self._problems: set[str] = set()
        self._department_queues = self._name_department_queues()
        self._trees = {pool: QueueTree(pool) for pool in self._pool_names(labelled_pools)}
        for tree in self._trees.values():
            self._add_departments(tree)
            self._add_projects(tree)
        for queue in self._queues.values():
            self._add_queue(queue)
        for tree in self._trees.values():
            tree.prune()
            self._sum_departments(tree)
            self._problems.update(tree.errors.values())
        self._nvlink_pools = set(map(self.pool_of_node, clique_nodes))
        self.pools: dict[str, PoolConfig] = {name: self._pool(tree) for name, tree in self._trees.items()}
        self.problems: list[str] = sorted(self._problems)

    def project_of(self, namespace: str) -> str | None:
        return governing_project(namespace, self._projects)

    def queue_of_department(self, name: str) -> str:
        """It has another name if a project or Queue has the department's."""
        return self._department_queues.get(name, name)

    def queue(self, pool: str, name: str) -> QueueConfig | None:
        return self._trees[pool].queues.get(name)

    def pool_of_node(self, labels: Mapping[str, str]) -> str:
        specs = ((name, self._node_pools[name].spec) for name in sorted(self._node_pools))
        by_label = (name for name, spec in specs if labels.get(spec.label_key) == spec.label_value)
        return labels.get(NODE_POOL) or next(by_label, DEFAULT_POOL)

    def limits(self, namespace: str, workload_type: WorkloadType) -> SchedulingLimits:
        """The scheduling rules in a namespace. Invalid ones give no limits, and their queue takes no work."""
        if not (project := self._projects.get(self.project_of(namespace) or "")):
            return SchedulingLimits()
        department = self._departments.get(project.department_name)
        try:
            return limits([project, department] if department else [project], workload_type)
        except InvalidFieldError:
            return SchedulingLimits()

    def type_with_rule(
        self, namespace: str, workload_type: WorkloadType, default: WorkloadType, rule: str
    ) -> WorkloadType:
        """The workload type whose `rule`, a field of `SchedulingLimits`, applies.

        A label must not lift a rule, so `default`, the type of the workload's kind, counts where its own has none.
        """
        if workload_type == default or getattr(self.limits(namespace, workload_type), rule) is not None:
            return workload_type
        return default

    def ignores_project_label(self, namespace: str, text: str) -> bool:
        """In a project's namespace, a `project` label that names no queue is somebody else's, such as Flyte's."""
        return bool(self.project_of(namespace)) and text not in self._projects and text not in self._queues

    def assign_queues(self, gang: Gang) -> AdmittedGang:
        """A gang with a `problem` gets its queues too, so that any pods of it that run are still charged."""
        project = self.project_of(gang.namespace)
        ignored = gang.fallback_queue is not None and self.ignores_project_label(gang.namespace, gang.queue)
        name = (gang.fallback_queue if ignored else gang.queue) or project or gang.foreign_queue
        try:
            self._check_ownership(name, project, gang.namespace)
            queues = self._leaves(name, gang.pools)
            return AdmittedGang(gang=self._with_pool_topology(gang, queues), queues=queues)
        except _RefusedError as error:
            refusal = Invalid(detail=gang.problem) if gang.problem else QueueMissing(queue=name, detail=str(error))
            return AdmittedGang(gang=gang, refusal=refusal)

    def _with_pool_topology(self, gang: Gang, queues: tuple[QueueRef, ...]) -> Gang:
        """Add the gang's topology preferences, if one of its pools can meet them. Any rule makes placement slower."""
        pools = [self.pools[queue.pool] for queue in queues]
        close = gang.pool_topology and any(pool.topology for pool in pools)
        clique = gang.clique if gang.clique == "Required" or any(pool.nvlink for pool in pools) else "None"
        if not close and clique == "None":
            return gang
        root, *others = gang.groups
        rule = replace(root.topology or TopologyRule(), pool_topology=close, clique=clique)
        return replace(gang, groups=(replace(root, topology=rule), *others))

    def _check_ownership(self, name: str, project: str | None, namespace: str) -> None:
        if not name:
            raise _RefusedError(
                f"namespace {namespace} has no project, and the workload names no queue; "
                f"create a Project for it or set the label {QUEUE_LABELS[1]}"
            )
        if project and name != project:
            raise _RefusedError(f"namespace {namespace} belongs to project {project} and cannot use queue {name}")
        if not project and name in self._projects:
            raise _RefusedError(f"queue {name} takes work only from the namespace of project {name}")
        if not project and name not in self._queues:
            if name in self._departments:
                raise _RefusedError(f"{name} is a department; only its projects take work")
            raise _RefusedError(f"queue {name} does not exist")

    def _leaves(self, name: str, pools: tuple[str, ...]) -> tuple[QueueRef, ...]:
        """The queue in each pool that the gang asks for and may use. Raises the first refusal if there is none."""
        if project := self._projects.get(name):
            own = [entry.name for entry in project.spec.node_pools]
            pools = pools or tuple(project.spec.default_node_pools)
        else:
            own = [self._queues[name].pool]
        refusals = {pool: self._refusal(name, pool, own) for pool in pools or own or [DEFAULT_POOL]}
        if all(refusals.values()):
            raise _RefusedError(next(iter(refusals.values())))
        return tuple(QueueRef(pool=pool, name=name) for pool, refusal in refusals.items() if not refusal)

    def _refusal(self, name: str, pool: str, own_pools: list[str]) -> str:
        if (tree := self._trees.get(pool)) is None:
            return f"node pool {pool} does not exist"
        if name in tree.errors:
            return f"queue {name} cannot be used: {tree.errors[name]}"
        if name not in tree.queues:
            return f"queue {name} is not in pool {pool}, only in {', '.join(own_pools)}"
        if name in tree.parents:
            return f"queue {name} has queues below it; only a leaf takes work"
        return ""

    def _pool_names(self, labelled: Iterable[str]) -> list[str]:
        """A pool that is only mentioned exists without nodes, so that an autoscaler can grow it from nothing."""
        known = {DEFAULT_POOL, *self._node_pools, *labelled}
        units: list[Project | Department] = [*self._projects.values(), *self._departments.values()]
        mentions: list[tuple[str, Object]] = [(entry.name, unit) for unit in units for entry in unit.spec.node_pools]
        mentions += [(queue.pool, queue) for queue in self._queues.values()]
        self._problems.update(
            f"{_title(obj)}: pool {pool} has neither a NodePool nor a node"
            for pool, obj in mentions
            if pool not in known
        )
        return sorted(filter(None, known | {pool for pool, _ in mentions}))

    def _name_department_queues(self) -> dict[str, str]:
        departments = sorted({*self._departments, DEFAULT_DEPARTMENT})
        clashing = self._projects.keys() | self._queues.keys()
        taken, names = clashing | {*departments}, {}
        for department in departments:
            name = department
            while department in clashing and name in taken:
                name += "-department"
            taken.add(name)
            names[department] = name
        return names

    def _add_departments(self, tree: QueueTree) -> None:
        for department in self._departments.values():
            name = self._department_queues[department.metadata.name]
            with _recording_errors(department, tree, name):
                check_rules(department)
                tree.queues[name] = org_unit_config(department, tree.pool, name, "")

    def _add_projects(self, tree: QueueTree) -> None:
        for name, project in self._projects.items():
            if project.spec.node_pools and all(entry.name != tree.pool for entry in project.spec.node_pools):
                continue
            with _recording_errors(project, tree, name):
                department = project.department_name
                if (parent := self._department_queues.get(department)) is None:
                    raise InvalidFieldError(f"spec.department: there is no Department {department}")
                check_rules(project)
                tree.queues[name] = org_unit_config(project, tree.pool, name, parent)
                if department not in self._departments:
                    tree.queues[parent] = QueueConfig(name=parent)

    def _sum_departments(self, tree: QueueTree) -> None:
        children = defaultdict(list)
        for queue in tree.queues.values():
            children[queue.parent].append(queue)
        for name, queue_name in self._department_queues.items():
            if config := tree.queues.get(queue_name):
                department = self._departments.get(name) or Department(metadata=ObjectMeta(name=name))
                tree.queues[queue_name] = with_sums(config, summed_fields(department, tree.pool), children[queue_name])

    def _add_queue(self, queue: Queue) -> None:
        name, parent, tree = queue.metadata.name, queue.spec.parent_queue, self._trees[queue.pool]
        if name in self._projects:
            self._problems.add(f"{_title(queue)}: metadata.name: a Project has this name, so the Queue is ignored")
            return
        with _recording_errors(queue, tree, name):
            if parent in self._projects:
                raise InvalidFieldError(f"spec.parentQueue: {parent} is a project, which has no queues below it")
            tree.queues[name] = queue_config(queue)

    def _pool(self, tree: QueueTree) -> PoolConfig:
        """A pool with a bad setting keeps its nodes and queues, and takes the defaults."""
        config, queues = PoolConfig(name=tree.pool), tuple(tree.queues.values())
        nvlink = tree.pool in self._nvlink_pools
        if node_pool := self._node_pools.get(tree.pool):
            config = replace(config, label_key=node_pool.spec.label_key, label_value=node_pool.spec.label_value)
            try:
                config = pool_config(node_pool)
                usage = annotated_past_usage(node_pool.metadata.annotations)
                return with_past_usage(replace(config, queues=queues, nvlink=nvlink), usage)
            except InvalidFieldError as error:
                self._problems.add(f"{_title(node_pool)}: {error}")
        return replace(config, queues=queues, nvlink=nvlink)


@contextmanager
def _recording_errors(obj: Object, tree: QueueTree, name: str) -> Iterator[None]:
    try:
        yield
    except InvalidFieldError as error:
        tree.errors[name] = f"{_title(obj)}: {error}"


def _by_name(objects: Iterable[T]) -> dict[str, T]:
    return {obj.metadata.name: obj for obj in objects}


def _title(obj: Object) -> str:
    return f"{obj.KIND.name} {obj.metadata.name}"
