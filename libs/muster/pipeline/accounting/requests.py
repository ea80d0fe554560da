"""The resources that Kubernetes sets aside for a pod, by the kubelet's own arithmetic."""

from collections.abc import Mapping

from muster.proto.k8s.meta import Quantity
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Container, ContainerStatus, Pod
from muster.proto.labels import GPU
from muster.proto.units import InvalidFieldError, parse_quantity

Requests = dict[str, int]
"""By resource name: millicores for `cpu`, bytes or counts for everything else."""


def node_allocatable(node: Node) -> Requests:
    """What the node offers to pods. Raises `InvalidFieldError` for a bad quantity."""
    field = "allocatable" if node.status.allocatable else "capacity"
    return _parse(node.status.allocatable or node.status.capacity, f"status.{field}")


def withdrawn_gpus(node: Node) -> int:
    """How many GPUs the device plugin has found unhealthy."""
    offered, present = (parse_quantity(each.get(GPU, 0)) for each in (node.status.allocatable, node.status.capacity))
    return max(present - offered, 0) if node.status.allocatable else 0


def pod_requests(pod: Pod) -> Requests:
    """Containers and sidecars, or the init peak if higher, plus overhead and one pod slot.

    Shared GPUs are not included; see `sharing`. Raises `InvalidFieldError` for a bad quantity.
    """
    statuses = {s.name: s for s in (*pod.status.container_statuses, *pod.status.init_container_statuses)}
    infeasible = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in pod.status.conditions)
    total: Requests = {}
    peak: Requests = {}
    for container in pod.spec.init_containers:
        requests = _container_requests(container, "initContainers", statuses.get(container.name), infeasible)
        _raise_to(peak, {name: total.get(name, 0) + value for name, value in requests.items()})
        if container.restart_policy == "Always":
            _add(total, requests)
    for container in pod.spec.containers:
        _add(total, _container_requests(container, "containers", statuses.get(container.name), infeasible))
    _raise_to(total, peak)
    if pod.spec.resources:
        total = _parse(pod.spec.resources.limits, "spec.resources.limits") | total
        total |= _parse(pod.spec.resources.requests, "spec.resources.requests")
    _add(total, _parse(pod.spec.overhead, "spec.overhead"))
    total["pods"] = 1
    return total


def _container_requests(container: Container, field: str, status: ContainerStatus | None, infeasible: bool) -> Requests:
    where = f"spec.{field}[{container.name}].resources"
    requests = _parse(container.resources.limits, f"{where}.limits")
    requests |= _parse(container.resources.requests, f"{where}.requests")
    if status and (status.resources or status.allocated_resources):
        granted = _parse(status.allocated_resources, "status.allocatedResources")
        if status.resources:
            _raise_to(granted, _parse(status.resources.requests, "status.resources.requests"))
        if infeasible:
            return requests | granted
        _raise_to(requests, granted)
    return requests


def _parse(quantities: Mapping[str, Quantity], where: str) -> Requests:
    parsed = {}
    for name, value in quantities.items():
        try:
            parsed[name] = parse_quantity(value, 1000 if name == "cpu" else 1)
            if name == GPU and parse_quantity(value, 1000) % 1000:
                raise InvalidFieldError(f"{value!r} is not whole; for part of a GPU use the annotation gpu-fraction")
        except InvalidFieldError as error:
            raise InvalidFieldError(f"{where}[{name}]: {error}") from None
    return parsed


def _add(total: Requests, more: Requests) -> None:
    for name, value in more.items():
        total[name] = total.get(name, 0) + value


def _raise_to(total: Requests, floor: Requests) -> None:
    for name, value in floor.items():
        total[name] = max(total.get(name, 0), value)
