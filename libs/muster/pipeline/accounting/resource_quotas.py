"""What pods count towards a namespace's ResourceQuotas, by the API server's arithmetic."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from muster.pipeline.accounting.requests import pod_requests
from muster.proto.k8s.meta import Quantity
from muster.proto.k8s.pods import Container, Pod, PodSpec, Resources
from muster.proto.k8s.resource_quotas import ResourceQuota, ScopeRequirement
from muster.proto.units import InvalidFieldError, quantity_at

_COMPUTE = ("cpu", "memory")


class Key(NamedTuple):
    quota: str
    resource: str
    """As the quota writes it, such as `requests.cpu`."""


Usage = Counter[Key]
"""Millicores for CPU, and otherwise bytes or counts."""


class ResourceQuotas:
    """The ResourceQuotas of one namespace. Raises `InvalidFieldError` for a bad quantity."""

    def __init__(self, quotas: Iterable[ResourceQuota]) -> None:
        self._quotas = sorted(quotas, key=lambda quota: quota.metadata.name)
        self.hard = {key: n for quota in self._quotas for key, n in _parse(quota, quota.spec.hard).items()}
        self.used = Usage({key: n for quota in self._quotas for key, n in _parse(quota, quota.status.used).items()})

    def usage(self, spec: PodSpec) -> Usage:
        """What one pod counts towards them. Requests that cannot be read count as nothing."""
        amounts, usage = {"pods": 1, "count/pods": 1}, Usage()
        with suppress(InvalidFieldError):
            requests = pod_requests(Pod(spec=spec))
            amounts |= requests | {f"requests.{name}": amount for name, amount in requests.items()}
            amounts |= {f"limits.{name}": amount for name, amount in pod_requests(Pod(spec=_limits(spec))).items()}
        for quota in self._covering(spec):
            for resource in quota.spec.hard:
                # Kubernetes ignores an extended resource that is not written as a request.
                if "/" not in resource or resource.startswith(("requests.", "count/")):
                    usage[Key(quota.metadata.name, resource)] = amounts.get(resource, 0)
        return +usage

    def unstated(self, spec: PodSpec) -> Key | None:
        """A CPU or memory quota that refuses the pod for not stating its request or limit, if there is one."""
        whole = [spec.resources] if spec.resources else []
        stated = whole or [container.resources for container in (*spec.init_containers, *spec.containers)]
        for quota in self._covering(spec):
            for resource in quota.spec.hard:
                side, _, name = resource.rpartition(".")
                said = (each.limits if side == "limits" else each.limits | each.requests for each in stated)
                if name in _COMPUTE and side in ("", "requests", "limits") and any(name not in each for each in said):
                    return Key(quota.metadata.name, resource)
        return None

    def _covering(self, spec: PodSpec) -> Iterable[ResourceQuota]:
        for quota in self._quotas:
            scopes = [ScopeRequirement(scope_name=name) for name in quota.spec.scopes]
            if all(_in_scope(spec, scope) for scope in scopes + quota.spec.scope_selector.match_expressions):
                yield quota


def _in_scope(spec: PodSpec, scope: ScopeRequirement) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            stated = [spec.resources, *(each.resources for each in (*spec.init_containers, *spec.containers))]
            sized = any(name in each.limits or name in each.requests for each in stated if each for name in _COMPUTE)
            return sized == (scope.scope_name == "NotBestEffort")
        case "PriorityClass" if scope.operator in ("In", "NotIn"):
            return (spec.priority_class_name in scope.values) == (scope.operator == "In")
        case "PriorityClass":
            return bool(spec.priority_class_name) == (scope.operator == "Exists")
    return False


def _limits(spec: PodSpec) -> PodSpec:
    def only_limits(containers: list[Container]) -> list[Container]:
        return [replace(each, resources=Resources(limits=each.resources.limits)) for each in containers]

    return PodSpec(
        containers=only_limits(spec.containers),
        init_containers=only_limits(spec.init_containers),
        resources=spec.resources and Resources(requests=spec.resources.limits),
        overhead=spec.overhead,
    )


def _parse(quota: ResourceQuota, quantities: Mapping[str, Quantity]) -> dict[Key, int]:
    parsed = {}
    for resource, value in quantities.items():
        scale = 1000 if resource in ("cpu", "requests.cpu", "limits.cpu") else 1
        where = f"ResourceQuota {quota.metadata.key}: {resource}"
        parsed[Key(quota.metadata.name, resource)] = quantity_at(value, where, scale)
    return parsed
