"""What bears on every workload: the projects' scheduling rules, and the size of each node's GPUs."""

from collections.abc import Callable

from muster.accounting.sharing import device_memory_mib
from muster.proto.k8s.nodes import NodeMetadata
from muster.proto.labels import NODE_GPU_MEMORY
from muster.queueing import Organisation
from muster.runtime import Runtime
from muster.runtime.organisation import OrganisationWatch


class Surroundings:
    def __init__(self, runtime: Runtime, on_change: Callable[[], object]) -> None:
        self.device_mib: dict[str, int] = {}
        self.organisation = Organisation()
        self._watch = OrganisationWatch(runtime, on_change)
        runtime.watch(NodeMetadata, self._put_node, self._delete_node, labels=NODE_GPU_MEMORY)

    def refresh(self) -> bool:
        """Whether the organisation has changed since this was last called."""
        before, self.organisation = self.organisation, self._watch.current
        return self.organisation is not before

    def project_uid(self, name: str) -> str:
        project = self._watch.projects.get(name)
        return project.metadata.uid if project else ""

    def _put_node(self, node: NodeMetadata) -> None:
        self.device_mib[node.metadata.name] = device_memory_mib(node.metadata.labels)

    def _delete_node(self, name: str, _uid: str) -> None:
        self.device_mib.pop(name, None)
