"""Checks of what the chart installs: the CRDs, and the services' permissions."""

import asyncio
from collections.abc import Iterator
from typing import Any

from muster.infra.kube import Client, suppress_status
from muster.proto.crds import definition
from muster.proto.k8s.meta import Kind
from muster.proto.resources import RESOURCES, Resource
from muster.tools.doctor.findings import UPGRADE, Finding, failure, ok
from muster.tools.text import some

_CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
_NEEDED = {
    "admission": ("watch projects.run.ai",),
    "pod-grouper": ("watch pods", "watch jobs.batch", "watch podgroups.scheduling.run.ai"),
    "queue-manager": ("watch projects.run.ai", "watch queues.scheduling.run.ai"),
    "scheduler": ("list pods", "watch pods", "watch nodes"),
    "binder": ("watch pods", "create pods/binding", "create pods/eviction"),
    "workload-controller": ("create pods", "patch pods/status", "create podgroups.scheduling.run.ai"),
    "node-agent": ("watch pods",),
}
"""Those without which nothing is scheduled. A leader that lacks any other says so itself."""
_FORBIDDEN = {"node-agent": ("create pods/eviction", "create pods/binding"), "scheduler": ("create pods/binding",)}


async def definitions(kube: Client, _namespace: str) -> list[Finding]:
    faults = await asyncio.gather(*(_crd_problem(kube, resource) for resource in RESOURCES))
    findings = [failure("CRDs", fault, UPGRADE) for fault in faults if fault]
    return findings or [ok("CRDs", f"all {len(faults)} are current")]


async def _crd_problem(kube: Client, resource: type[Resource]) -> str:
    wanted = definition(resource)
    name, [version] = wanted["metadata"]["name"], wanted["spec"]["versions"]
    stored = None
    with suppress_status(404):
        stored = await kube.get(_CRD, name)
    if not stored:
        return f"{name} is missing"
    versions = {each["name"]: each for each in stored["spec"]["versions"] if each["served"]}
    if not (served := versions.get(version["name"])):
        return f"{name} does not serve {version['name']}"
    dropped = list(_dropped(version["schema"]["openAPIV3Schema"], served["schema"]["openAPIV3Schema"], ""))
    return f"{name} is old, or another product's: it would drop {some(dropped)}" if dropped else ""


def _dropped(wanted: dict[str, Any], stored: dict[str, Any], path: str) -> Iterator[str]:
    """The fields of one schema that the API server would prune by the other."""
    for name, field in wanted.get("properties", {}).items():
        if (counterpart := stored.get("properties", {}).get(name)) is not None:
            yield from _dropped(field.get("items", field), counterpart.get("items", counterpart), f"{path}{name}.")
        elif not stored.get("x-kubernetes-preserve-unknown-fields"):
            yield path + name


async def permissions(kube: Client, namespace: str) -> list[Finding]:
    findings, restore = [], f"{UPGRADE}, which restores its ClusterRole and binding"
    for service, needed in _NEEDED.items():
        for action in (*needed, *_FORBIDDEN.get(service, ())):
            allowed = await _may(kube, namespace, service, action)
            if action in needed and not allowed:
                findings.append(failure("permissions", f"{service} may not {action}", restore))
            elif action not in needed and allowed:
                fix = "remove the binding that gives its ServiceAccount more"
                findings.append(failure("permissions", f"{service} may {action}", fix))
    return findings or [ok("permissions", "the services have what scheduling needs")]


async def _may(kube: Client, namespace: str, service: str, action: str) -> bool:
    verb, what = action.split()
    what, _, subresource = what.partition("/")
    resource, _, group = what.partition(".")
    spec = {
        "user": f"system:serviceaccount:{namespace}:muster-{service}",
        "groups": ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{namespace}"],
        "resourceAttributes": {"verb": verb, "group": group, "resource": resource, "subresource": subresource},
    }
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": spec}
    return bool((await kube.create(review))["status"]["allowed"])
