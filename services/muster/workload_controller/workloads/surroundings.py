"""What bears on every workload: the projects' scheduling rules, and the size of each node's GPUs."""

from collections.abc import Callable

from muster.accounting.sharing import device_memory_mib
from muster.proto.k8s.meta import Object
from muster.proto.k8s.nodes import Node
from muster.proto.labels import NODE_GPU_MEMORY
from muster.proto.resources import Department, Project
from muster.queueing import Organisation
from muster.runtime import Runtime


class _NodeMetadata(Object, kw_only=True):
    KIND = Node.KIND


class Surroundings:
    def __init__(self, runtime: Runtime, on_change: Callable[[], object]) -> None:
        self.device_mib: dict[str, int] = {}
        self.organisation = Organisation()
        self._on_change, self._stale = on_change, False
        self._specs: dict[str, object] = {}
        self._projects = runtime.cache(Project, self._put_unit, self._delete_unit)
        self._departments = runtime.cache(Department, self._put_unit, self._delete_unit)
        runtime.watch(_NodeMetadata, self._put_node, self._delete_node, labels=NODE_GPU_MEMORY)

    def refresh(self) -> bool:
        """Whether the rules have changed since this was last called."""
        stale, self._stale = self._stale, False
        if stale:
            self.organisation = Organisation(self._projects.objects.values(), self._departments.objects.values())
        return stale

    def _put_unit(self, unit: Project | Department) -> None:
        """Most changes are to the status or the quota, and are of no concern here."""
        rules = unit.spec.scheduling_rules, unit.spec.department if isinstance(unit, Project) else ""
        if self._specs.get(unit.metadata.uid) != rules:
            self._specs[unit.metadata.uid], self._stale = rules, True
            self._on_change()

    def _delete_unit(self, _name: str, uid: str) -> None:
        self._specs.pop(uid, None)
        self._stale = True
        self._on_change()

    def _put_node(self, node: _NodeMetadata) -> None:
        self.device_mib[node.metadata.name] = device_memory_mib(node.metadata.labels)

    def _delete_node(self, name: str, _uid: str) -> None:
        self.device_mib.pop(name, None)
