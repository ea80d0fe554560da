"""Keeps a `Context` current from watches, and makes up for their lag where a whole file is applied at once."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from muster.admitting import Context
from muster.kube import ApiError
from muster.proto import labels
from muster.proto.k8s.meta import Kind, Namespace, Object
from muster.proto.k8s.nodes import Node
from muster.proto.resources import Department, NodePool, Project, Queue, Topology
from muster.queueing import Organisation
from muster.runtime import Runtime

LONGEST_LAG_SECONDS = 1
MAX_EXPECTED = 1000


class _NodeMetadata(Object, kw_only=True):
    KIND = Node.KIND


class _Definition(Object, kw_only=True):
    KIND = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")


class Knowledge:
    def __init__(self, runtime: Runtime, **settings: Any) -> None:
        """`settings` are the fields of `Context` that never change."""
        self._kube = runtime.kube
        self._inputs: dict[str, object] = {}
        self._expected: dict[str, asyncio.Event] = {}
        self._labels: dict[str, Mapping[str, str]] = {}
        self._annotations: dict[str, Mapping[str, str]] = {}
        self._stale = True
        runtime.watch(Namespace, self._put_namespace, self._delete_namespace)
        self._pools = runtime.cache(NodePool, self._put, self._delete)
        self._cliques = runtime.cache(_NodeMetadata, self._put, self._delete, labels=labels.NODE_CLIQUE)
        domains = "metadata.name=computedomains.resource.nvidia.com"
        self._domains = runtime.cache(_Definition, self._put, self._delete, fields=domains)
        self._context = Context(
            Organisation(),
            namespace_labels=self._labels,
            namespace_annotations=self._annotations,
            topologies=runtime.cache(Topology).objects,
            projects=runtime.cache(Project, self._put, self._delete).objects,
            departments=runtime.cache(Department, self._put, self._delete).objects,
            queues=runtime.cache(Queue, self._put, self._delete).objects,
            **settings,
        )

    @property
    def context(self) -> Context:
        if self._stale:
            self._stale, known = False, self._context
            organisation = Organisation(
                known.projects.values(),
                known.departments.values(),
                known.queues.values(),
                self._pools.objects.values(),
                clique_nodes=(node.metadata.labels for node in self._cliques.objects.values()),
            )
            self._context = replace(known, organisation=organisation, compute_domains=bool(self._domains.objects))
        return self._context

    def expect_project(self, name: str) -> None:
        """It has been admitted, and its first workload may get here before the watch tells of it."""
        if name not in self._context.projects and name not in self._expected and len(self._expected) < MAX_EXPECTED:
            self._expected[name] = arrival = asyncio.Event()
            asyncio.get_running_loop().call_later(LONGEST_LAG_SECONDS, arrival.set)
            asyncio.get_running_loop().call_later(LONGEST_LAG_SECONDS, self._expected.pop, name)

    async def catch_up(self, namespace: str) -> None:
        for name in (namespace, namespace.removeprefix("runai-")):
            if arrival := self._expected.get(name):
                await arrival.wait()
        if namespace not in self._labels:
            with suppress(ApiError):
                found = await self._kube.get(Namespace, namespace)
                if namespace not in self._labels:
                    self._put_namespace(found)

    def _put(self, obj: Object) -> None:
        """Statuses change often, and are no reason to work out the organisation again."""
        inputs = obj.metadata.labels, getattr(obj, "spec", None)
        if self._inputs.get(obj.metadata.uid) != inputs:
            self._inputs[obj.metadata.uid], self._stale = inputs, True
        if isinstance(obj, Project) and (arrival := self._expected.get(obj.metadata.name)):
            arrival.set()

    def _delete(self, _key: str, uid: str) -> None:
        self._inputs.pop(uid, None)
        self._stale = True

    def _put_namespace(self, namespace: Namespace) -> None:
        meta = namespace.metadata
        self._labels[meta.name], self._annotations[meta.name] = meta.labels, meta.annotations

    def _delete_namespace(self, name: str, _uid: str) -> None:
        self._labels.pop(name, None)
        self._annotations.pop(name, None)
