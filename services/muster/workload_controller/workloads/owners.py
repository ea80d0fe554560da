"""Watches the kinds that top owners are of.

These are the known kinds, as soon as they are installed, and any other that has owned a gang before. A ConfigMap
remembers the latter, so that their workloads are found after a restart even if they have no pods.
"""

import asyncio
import time

import structlog

from muster.infra.kube import ApiError, OnDemand, Watch
from muster.infra.kube.lookups import served_kinds
from muster.infra.runtime import Runtime
from muster.proto.gangs import WorkloadRef
from muster.proto.k8s.meta import Kind, Object, ObjectMeta
from muster.workload_controller.workloads.index import WorkloadIndex
from muster.workloads.kinds import POD_OWNER_KINDS, Workload, adapter_for, adapter_for_version, extra_owners

KINDS_CONFIG_MAP = "muster-workload-kinds"
MAX_KINDS = 1000
RETRY_SECONDS = 30
DISCOVERY_SECONDS = 3
LOADING_SECONDS = 30
"""How long one kind that cannot be listed may hold up the rest."""

KindName = tuple[str, str]
"""An API version and a kind."""

log = structlog.get_logger()


class _ConfigMap(Object, kw_only=True):
    KIND = Kind("v1", "ConfigMap", "configmaps", namespaced=True)
    data: dict[str, str] = {}


class Owners:
    def __init__(self, runtime: Runtime, index: WorkloadIndex, namespace: str) -> None:
        self._runtime, self._namespace = runtime, namespace
        self._watches: OnDemand[Workload] = OnDemand(
            runtime.kube,
            runtime.spawn,
            index.put_object,
            lambda _kind, _key, uid: index.delete_object(uid),
            lambda kind, meta, _error: index.put_object(adapter_for_version(kind.KIND)(metadata=meta)),
        )
        self._followed: set[KindName] = {("v1", "Pod")}
        self._remembered: set[KindName] = set()
        self._tried_at: dict[KindName, float] = {}

    async def load(self) -> None:
        self._remembered = await self._load_remembered()
        names = self._remembered | await self._newly_installed()
        watches = await asyncio.gather(*map(self._watch, names), return_exceptions=True)
        self._runtime.spawn(self._follow_installations())
        waits = [self._runtime.spawn(watch.answered.wait()) for watch in watches if isinstance(watch, Watch)]
        if waits:
            await asyncio.wait(waits, timeout=LOADING_SECONDS)

    def follow(self, ref: WorkloadRef) -> None:
        name, now = (ref.api_version, ref.kind), time.monotonic()
        if name in self._followed or now - self._tried_at.get(name, -RETRY_SECONDS) < RETRY_SECONDS:
            return
        if len(self._tried_at) >= MAX_KINDS:
            self._tried_at.clear()
        self._runtime.spawn(self._add(name, first_try=name not in self._tried_at))
        self._tried_at[name] = now

    async def _follow_installations(self) -> None:
        while True:
            await asyncio.sleep(DISCOVERY_SECONDS)
            await asyncio.gather(*map(self._watch, await self._newly_installed()), return_exceptions=True)

    async def _newly_installed(self) -> set[KindName]:
        """The known kinds that are served and not yet watched, in their adapter's version if the cluster has that."""
        followed = {(api_version.rpartition("/")[0], kind) for api_version, kind in self._followed}
        missing = {
            (each.KIND.group, each.KIND.name): each.KIND.api_version for each in (*POD_OWNER_KINDS, *extra_owners())
        }
        missing = {key: api_version for key, api_version in missing.items() if key not in followed}
        found: dict[tuple[str, str], str] = {}
        for api_version, kind in await served_kinds(self._runtime.kube, {group for group, _ in missing}):
            key = api_version.rpartition("/")[0], kind
            if key in missing and (key not in found or api_version == missing[key]):
                found[key] = api_version
        return {(api_version, kind) for (_, kind), api_version in found.items()}

    async def _add(self, name: KindName, first_try: bool) -> None:
        try:
            await self._watch(name)
            self._remembered.add(name)
            kinds = "\n".join(map(" ".join, sorted(self._remembered)))
            meta = ObjectMeta(name=KINDS_CONFIG_MAP, namespace=self._namespace)
            await self._runtime.kube.apply(_ConfigMap(metadata=meta, data={"kinds": kinds}))
        except ApiError as error:
            if first_try:
                log.warning("cannot follow a kind of workload", kind=" ".join(name), error=str(error))

    async def _watch(self, name: KindName) -> Watch[Workload]:
        kind = await self._runtime.kube.discover(*name)
        self._followed.add(name)
        return self._watches.watch(adapter_for(*name) or adapter_for_version(kind))

    async def _load_remembered(self) -> set[KindName]:
        try:
            found = await self._runtime.kube.get(_ConfigMap, f"{self._namespace}/{KINDS_CONFIG_MAP}")
        except ApiError as error:
            if error.status != 404:
                log.warning("cannot read the kinds of workload seen before", error=str(error))
            return set()
        lines = (line.partition(" ") for line in found.data.get("kinds", "").splitlines()[:MAX_KINDS])
        return {(api_version, kind) for api_version, _, kind in lines}
