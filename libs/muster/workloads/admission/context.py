"""What admission reads: the cluster's state and settings, and the write under review."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from muster.pipeline.accounting.accelerators import gpu_milli_of
from muster.pipeline.accounting.devices import CLASS_RESOURCE_PREFIX
from muster.pipeline.queues import Organisation
from muster.pipeline.queues.organisation import is_system_namespace
from muster.proto import labels
from muster.proto.k8s.pods import MAX_GRACE_SECONDS
from muster.proto.manifests import ManifestMap
from muster.proto.resources import Department, Project, Queue, Topology
from muster.workloads.admission.policy_set import PolicySet
from muster.workloads.kinds import Workload
from muster.workloads.kinds.dask import DaskKind
from muster.workloads.specs.context import GIT_IMAGE, S3_IMAGE

KUBE_CONTROLLER_MANAGER = "system:kube-controller-manager"
ENFORCE_SCHEDULER_ANNOTATIONS = ("muster.dev/enforce-scheduler-name", "runai/enforce-scheduler-name")


@dataclass(frozen=True)
class Context:
    organisation: Organisation
    scheduler_names: Sequence[str] = labels.SCHEDULER_NAMES
    """The names that Muster answers to. Admission gives pods the first."""
    namespace_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    topologies: Mapping[str, Topology] = field(default_factory=dict)
    restrict_scheduling: bool = False
    namespace_annotations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    enforce_scheduler_name: bool = True
    compute_domains: bool = False
    """Whether the cluster has the ComputeDomain CRD."""
    own_namespace: str = "muster-system"
    fraction_runtime_class: str = ""
    max_grace_seconds: int = MAX_GRACE_SECONDS
    policy_set: PolicySet = field(default_factory=PolicySet)
    git_image: str = GIT_IMAGE
    s3_image: str = S3_IMAGE
    controller_namespaces: Sequence[str] = ()
    """Where operators run. Their service accounts are trusted to create only what an owner's template says."""
    class_resources: Collection[str] = ()
    """The `extendedResourceName` of every DeviceClass."""
    dask_objects: Sequence[DaskKind] = ()
    """The namespace's stored Dask objects. It is filled only while a Dask object is being admitted."""
    # What `organisation` was made from, by name. Only objects of these three kinds are checked against them.
    projects: Mapping[str, Project] = field(default_factory=dict)
    departments: Mapping[str, Department] = field(default_factory=dict)
    queues: Mapping[str, Queue] = field(default_factory=dict)

    @cached_property
    def queue_names(self) -> frozenset[str]:
        return frozenset(queue.name for pool in self.organisation.pools.values() for queue in pool.queues)

    def is_system(self, namespace: str) -> bool:
        return is_system_namespace(namespace) or namespace == self.own_namespace

    def is_controller(self, user: str) -> bool:
        """Whether the user name is a controller's. Outside `kube-system`, the webhook also checks the user's rights."""
        if not user.startswith("system:serviceaccount:"):
            return user == KUBE_CONTROLLER_MANAGER
        namespace = user.split(":")[2]
        return namespace in self.controller_namespaces and not self.organisation.project_of(namespace)

    def is_class_resource(self, name: str) -> bool:
        """Whether a resource stands for a claim on a DeviceClass, and is not counted as an accelerator."""
        return name.startswith(CLASS_RESOURCE_PREFIX) or (name in self.class_resources and not gpu_milli_of(name))

    def enforces(self, namespace: str) -> bool:
        """Whether a namespace's pods go to Muster even if they do not name it as their scheduler."""
        labelled = self.namespace_labels.get(namespace, {}).get(labels.NAMESPACE_ENFORCED) == "true"
        if self.is_system(namespace) or not (labelled or self.organisation.project_of(namespace)):
            return False
        annotations = self.namespace_annotations.get(namespace, {})
        value = next((annotations[key] for key in ENFORCE_SCHEDULER_ANNOTATIONS if key in annotations), "").lower()
        return value == "true" or (self.enforce_scheduler_name and value != "false")


@dataclass(frozen=True)
class Review:
    """One write that is being admitted. Checks change `new` in place, and add to `warnings`."""

    new: ManifestMap
    old: ManifestMap | None
    """The stored object that it replaces."""
    adapter: type[Workload] | None
    """None for a pod, and for whatever else is no known owner of pods."""
    context: Context
    by_user: bool = True
    """False for the writes of Muster's own services, which apply policies themselves."""
    by_controller: bool = False
    """A controller can be believed about the owner of what it makes."""
    warnings: list[str] = field(default_factory=list)
