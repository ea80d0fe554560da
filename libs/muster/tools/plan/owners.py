"""The owners of a set of pods, read once from a cluster, where the pod-grouper would watch them."""

from collections.abc import Iterable, Sequence

from muster.infra.kube import Client, suppress_status
from muster.pipeline.gangs import Grouper
from muster.proto.k8s.pods import Pod
from muster.workloads.kinds import REGISTRY, Workload, adapter_for, adapter_for_version


async def read_owners(
    kube: Client, namespace: str, known: Sequence[Pod | Workload], scheduler_names: Iterable[str]
) -> list[Workload]:
    """The owners of Muster's pods among `known`, and what describes their gangs, as far as the caller may read."""
    grouper = Grouper(scheduler_names, REGISTRY, await_owners=True)
    for obj in known:
        grouper.put(obj)
    found: list[Workload] = []
    listed: dict[tuple[str, str], dict[str, Workload]] = {}
    while True:
        grouper.changes()
        if not (awaited := grouper.awaited()):
            break
        for _, owner in awaited:
            if (kind := (owner.api_version, owner.kind)) not in listed:
                listed[kind] = {obj.metadata.uid: obj for obj in await list_workloads(kube, *kind, namespace)}
            if workload := listed[kind].get(owner.uid):
                found.append(workload)
                grouper.put(workload)
            else:
                grouper.mark_missing(owner.uid)
    for named in grouper.referenced_group_kinds:
        found += await list_workloads(kube, named.KIND.api_version, named.KIND.name, namespace)
    return found


async def list_workloads(kube: Client, api_version: str, kind: str, namespace: str) -> list[Workload]:
    """The workloads of a kind, or none if the kind is absent or forbidden."""
    with suppress_status(403, 404):
        adapter = adapter_for(api_version, kind) or adapter_for_version(await kube.discover(api_version, kind))
        return [] if adapter.KIND == Pod.KIND else await kube.list(adapter, namespace)
    return []
