"""A pod's workload type, read from the pod alone, for when its owners are not at hand."""

from muster.pipeline.gangs.options import labelled_type
from muster.proto.gangs import WorkloadType
from muster.proto.k8s.meta import ObjectMeta
from muster.proto.labels import WORKLOAD_TYPE
from muster.proto.workload_types import TYPES
from muster.workloads.kinds import dask, grove, leader_worker

TYPES_BY_KIND: dict[str, WorkloadType] = {}
"""The `TYPE` of each kind that makes its pods itself, by its name. `registry` fills it."""
_INTERMEDIATE_KINDS = ("ReplicaSet", "StatefulSet", "PodClique", "RayCluster")
"""Other kinds make their pods through these, and leave a label on them that says so."""
_SERVING_LABELS = (leader_worker.NAME, grove.POD_CLIQUE, "ray.io/serve")


def type_of_pod(meta: ObjectMeta) -> WorkloadType:
    return labelled_type(meta) or _type_by_controller(meta)


def type_by_owner(meta: ObjectMeta) -> WorkloadType:
    """The type that a pod's kind of owner gives it, whatever its labels claim."""
    kind = meta.controller.kind if meta.controller else ""
    if kind == "RunaiJob" and labelled_type(meta) == "workspace":  # A RunaiJob has no other way to say so.
        return "workspace"
    return _type_by_controller(meta) if kind in _INTERMEDIATE_KINDS else TYPES_BY_KIND.get(kind, "training")


def pod_defaults(meta: ObjectMeta) -> tuple[WorkloadType, str]:
    """Its type and priority class. Unless labelled, a server has the class `inference` only below a Deployment."""
    workload_type = type_of_pod(meta)
    is_other_server = workload_type == "inference" and not {WORKLOAD_TYPE, "pod-template-hash"} & meta.labels.keys()
    return workload_type, TYPES["training" if is_other_server else workload_type].priority_class


def _type_by_controller(meta: ObjectMeta) -> WorkloadType:
    kind, labels = owner.kind if (owner := meta.controller) else "", meta.labels
    if (workload_type := TYPES_BY_KIND.get(kind, "training")) != "training":
        return workload_type
    if kind == "StatefulSet" and "notebook-name" in labels:
        return "workspace"
    deployed = kind == "ReplicaSet" and "pod-template-hash" in labels and dask.CLUSTER_NAME not in labels
    return "inference" if deployed or any(key in labels for key in _SERVING_LABELS) else "training"
