"""A cache of what all workloads depend on: projects' scheduling rules, and each node's pool and GPUs."""

from collections import Counter
from collections.abc import Callable
from sys import intern

from muster.infra.runtime import Runtime
from muster.pipeline.accounting.accelerators import gpu_milli_of
from muster.pipeline.accounting.cost import NodeGpus
from muster.pipeline.queues import Organisation
from muster.pipeline.queues.watch import OrganisationWatch
from muster.proto.k8s.meta import Namespace, ObjectMeta
from muster.proto.labels import NODE_GPU_PRODUCT
from muster.workload_controller.events.hardware import NodeHealth
from muster.workload_controller.events.health_watcher import HealthWatcher
from muster.workload_controller.settings import ControllerSettings
from muster.workloads.admission import Context


class ClusterCache:
    def __init__(
        self, runtime: Runtime, settings: ControllerSettings, on_change: Callable[[], object], health: HealthWatcher
    ) -> None:
        self._health_watcher, self._enforce_scheduler_name = health, settings.enforce_scheduler_name
        self._namespaces = runtime.cache(Namespace).objects
        self.gpus: dict[str, NodeGpus] = {}
        """By node. Under the empty name, the fewest replicas that an unbound pod may find."""
        self._offers: dict[str, list[tuple[str, int]]] = {}  # Each node's accelerators, with their replicas.
        self._offer_counts = Counter[tuple[str, int]]()
        self.organisation = Organisation()
        self._watch = OrganisationWatch(runtime, on_change)
        self._labels: dict[str, dict[str, str]] = {}  # By node.
        runtime.watch(NodeHealth, self._put_node, self._delete_node)

    def refresh(self) -> bool:
        """Whether the organisation has changed since this was last called."""
        before, self.organisation = self.organisation, self._watch.current
        return self.organisation is not before

    def is_enforced(self, meta: ObjectMeta) -> bool:
        """Whether admission sends an object's pods to Muster. One older than its project may have pods elsewhere."""
        project = self._watch.projects.get(self.organisation.project_of(meta.namespace) or "")
        since = project and project.metadata.creation_timestamp
        if not since or not meta.creation_timestamp or meta.creation_timestamp < since:
            return False
        namespace = self._namespaces.get(meta.namespace)
        annotations = {meta.namespace: namespace.metadata.annotations} if namespace else {}
        context = Context(
            self.organisation, namespace_annotations=annotations, enforce_scheduler_name=self._enforce_scheduler_name
        )
        return context.enforces(meta.namespace)

    def project_uid(self, name: str) -> str:
        project = self._watch.projects.get(name)
        return project.metadata.uid if project else ""

    def department(self, project_name: str) -> str:
        project = self._watch.projects.get(project_name)
        return project.department_name if project else ""

    def pool_and_model(self, node: str) -> tuple[str, str]:
        if (labels := self._labels.get(node)) is None:
            return "", ""
        return self.organisation.pool_of_node(labels), labels.get(NODE_GPU_PRODUCT, "")

    def _put_node(self, node: NodeHealth) -> None:
        name, labels = node.metadata.name, node.metadata.labels
        self._labels[name] = {intern(key): intern(value) for key, value in labels.items()}
        capacity = node.status.capacity or node.status.allocatable
        gpus = self.gpus[name] = NodeGpus.of(labels, capacity)
        offered = (resource for resource, count in capacity.items() if gpu_milli_of(resource) and str(count) != "0")
        self._put_offer(name, [(resource, dict(gpus.replicas).get(resource, 1)) for resource in offered])
        self._health_watcher.put_node(node, self.organisation.pool_of_node(labels))

    def _put_offer(self, node: str, offer: list[tuple[str, int]]) -> None:
        self._offer_counts -= Counter(self._offers.pop(node, ()))
        self._offer_counts.update(offer)
        self._offers |= {node: offer} if offer else {}
        fewest = dict(sorted(self._offer_counts, reverse=True))
        self.gpus[""] = NodeGpus(replicas=tuple(pair for pair in fewest.items() if pair[1] > 1))

    def _delete_node(self, name: str, _uid: str) -> None:
        self._labels.pop(name, None)
        self.gpus.pop(name, None)
        self._put_offer(name, [])
        self._health_watcher.delete_node(name)
