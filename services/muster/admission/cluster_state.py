"""Keeps admission's `Context` current from watches, and waits out their lag when a whole file is applied at once."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from muster.infra.kube import ApiError
from muster.infra.runtime import Runtime
from muster.pipeline.queues import Organisation
from muster.pipeline.queues.organisation import projects_for
from muster.pipeline.queues.watch import OrganisationWatch
from muster.proto.k8s.devices import DeviceClass
from muster.proto.k8s.meta import Kind, Namespace, Object
from muster.proto.resources import Asset, Topology, WorkloadPolicy
from muster.proto.resources.scopes import ScopeRef
from muster.workloads.admission import Context, PolicySet

LONGEST_LAG_SECONDS = 1
MAX_EXPECTED = 1000


class Crd(Object, kw_only=True):
    KIND = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")


class _Pending(NamedTuple):
    scope: ScopeRef
    arrival: asyncio.Event


class ClusterState:
    def __init__(self, runtime: Runtime, **settings: Any) -> None:
        """`settings` are the fields of `Context` that never change."""
        self._kube = runtime.kube
        self._expected: dict[str, asyncio.Event] = {}
        self._pending: dict[tuple[str, str], _Pending] = {}
        self._labels: dict[str, Mapping[str, str]] = {}
        self._annotations: dict[str, Mapping[str, str]] = {}
        runtime.watch(Namespace, self._put_namespace, self._delete_namespace)
        self._watch = watch = OrganisationWatch(runtime, self._on_projects)
        domains = "metadata.name=computedomains.resource.nvidia.com"
        self._domains = runtime.cache(Crd, fields=domains)
        self._class_resources: set[str] = set()
        self._classes = runtime.cache(DeviceClass, self._read_classes, self._read_classes, optional=True).objects
        policy_set = PolicySet(assets=runtime.cache(Asset, self._on_policy_or_asset).objects)
        policy_set.policies = runtime.cache(WorkloadPolicy, self._put_policy, policy_set.clear_cache).objects
        self._context = Context(
            Organisation(),
            policy_set=policy_set,
            class_resources=self._class_resources,
            namespace_labels=self._labels,
            namespace_annotations=self._annotations,
            topologies=runtime.cache(Topology).objects,
            projects=watch.projects,
            departments=watch.departments,
            queues=watch.queues,
            **settings,
        )

    @property
    def context(self) -> Context:
        organisation, domains = self._watch.current, bool(self._domains.objects)
        if organisation is not self._context.organisation or domains != self._context.compute_domains:
            self._context = replace(self._context, organisation=organisation, compute_domains=domains)
        return self._context

    def expect_project(self, name: str) -> None:
        """Notes an admitted Project, whose first workload may arrive before the watch reports the Project."""
        if name not in self._context.projects and name not in self._expected and len(self._expected) < MAX_EXPECTED:
            self._expected[name] = arrival = asyncio.Event()
            asyncio.get_running_loop().call_later(LONGEST_LAG_SECONDS, arrival.set)
            asyncio.get_running_loop().call_later(LONGEST_LAG_SECONDS, self._expected.pop, name)

    def expect_policy_or_asset(self, kind: str, name: str, scope: ScopeRef) -> None:
        """Notes an admitted policy or asset, since the next objects in its file may depend on it."""
        if len(self._pending) < MAX_EXPECTED:
            pending = self._pending.setdefault((kind, name), _Pending(scope, asyncio.Event()))
            asyncio.get_running_loop().call_later(LONGEST_LAG_SECONDS, self._arrived, (kind, name), pending)

    async def wait_for_policies_and_assets(self, namespace: str) -> None:
        """Waits for the watch to report those that were just admitted and could apply in the namespace."""
        for scope, arrival in list(self._pending.values()):
            if not namespace or self._may_apply(scope, namespace):
                await arrival.wait()

    def _may_apply(self, scope: ScopeRef, namespace: str) -> bool:
        for name in projects_for(namespace):
            if project := self._context.projects.get(name):
                if scope.covers(project.department_name, name):
                    return True
            elif name in self._expected:
                return True
        return False

    async def catch_up(self, namespace: str) -> None:
        for name in projects_for(namespace):
            if arrival := self._expected.get(name):
                await arrival.wait()
        if namespace not in self._labels:
            with suppress(ApiError):
                found = await self._kube.get(Namespace, namespace)
                if namespace not in self._labels:
                    self._put_namespace(found)

    def _read_classes(self, *_: object) -> None:
        self._class_resources.clear()
        self._class_resources.update(each.spec.extended_resource_name for each in self._classes.values())

    def _put_policy(self, policy: WorkloadPolicy) -> None:
        self._context.policy_set.clear_cache()
        self._on_policy_or_asset(policy)

    def _on_policy_or_asset(self, stored: Object) -> None:
        if pending := self._pending.get(key := (stored.KIND.name, stored.metadata.name)):
            self._arrived(key, pending)

    def _arrived(self, key: tuple[str, str], pending: _Pending) -> None:
        pending.arrival.set()
        if self._pending.get(key) is pending:
            del self._pending[key]

    def _on_projects(self) -> None:
        for name in self._expected.keys() & self._watch.projects.keys():
            self._expected[name].set()

    def _put_namespace(self, namespace: Namespace) -> None:
        meta = namespace.metadata
        self._labels[meta.name], self._annotations[meta.name] = meta.labels, meta.annotations

    def _delete_namespace(self, name: str, _uid: str) -> None:
        self._labels.pop(name, None)
        self._annotations.pop(name, None)
