"""Checks that nodes have their GPU labels, and that the quotas can be met."""

from collections import Counter
from contextlib import suppress

from muster.infra.kube import Client
from muster.pipeline.accounting.accelerators import offered_gpu_milli, replicas_of
from muster.pipeline.accounting.requests import node_allocatable
from muster.pipeline.accounting.sharing import device_memory_mib
from muster.pipeline.queues import Organisation
from muster.pipeline.queues.guarantees import quota_warnings
from muster.proto.k8s.nodes import Node
from muster.proto.labels import GPU, MIG_PREFIX, NODE_GPU_MEMORY, NODE_GPU_PRODUCT, NODE_POOL
from muster.proto.resources import Department, NodePool, Project, Queue
from muster.proto.units import InvalidFieldError
from muster.tools.doctor.findings import Finding, ok, warning
from muster.tools.text import some

_FIX_QUOTAS = "lower the quotas, or raise what they share; `muster quota` shows what each is guaranteed"
_DISCOVERY = "run NVIDIA's GPU Feature Discovery, which the GPU Operator includes, or label them"


async def labels(kube: Client, _namespace: str) -> list[Finding]:
    nodes = await kube.list(Node)
    offering = [node for node in nodes if _offers_gpus(node)]
    silent = [n for n in nodes if n.metadata.labels.get("nvidia.com/gpu.present") == "true" and not _offers_gpus(n)]
    sizeless = [node for node in offering if not device_memory_mib(node.metadata.labels)]
    nameless = [node for node in offering if NODE_GPU_PRODUCT not in node.metadata.labels]
    lacks = (
        (silent, f"GPUs but no {GPU} to offer", "check NVIDIA's device plugin there, unless ResourceClaims are used"),
        (sizeless, f"no usable {NODE_GPU_MEMORY}, so requests by GPU memory cannot go there", _DISCOVERY),
        (nameless, f"no {NODE_GPU_PRODUCT}, so reports cannot price their GPUs", _DISCOVERY),
    )
    findings = [
        warning("GPU labels", f"{some([node.metadata.name for node in found])}: {lack}", fix)
        for found, lack, fix in lacks
        if found
    ]
    if not findings and not offering and (others := sum(_gpu_milli(node) > 0 for node in nodes)):
        return [ok("GPU labels", f"none are needed on the {others} nodes with other accelerators")]
    if not findings and not offering:
        return [warning("GPU labels", f"no node offers {GPU}", "install NVIDIA's GPU Operator or device plugin")]
    return findings or [ok("GPU labels", f"all {len(offering)} GPU nodes have them")]


def _offers_gpus(node: Node) -> bool:
    names = GPU, f"{GPU}.shared"
    return any(count for name, count in _allocatable(node).items() if name in names or name.startswith(MIG_PREFIX))


def _gpu_milli(node: Node) -> int:
    replicas = replicas_of(node.metadata.labels, node.status.capacity or node.status.allocatable)
    return offered_gpu_milli(_allocatable(node), replicas)


def _allocatable(node: Node) -> dict[str, int]:
    with suppress(InvalidFieldError):
        return dict(node_allocatable(node))
    return {}


async def quotas(kube: Client, _namespace: str) -> list[Finding]:
    nodes = await kube.list(Node)
    labelled = (node.metadata.labels[NODE_POOL] for node in nodes if NODE_POOL in node.metadata.labels)
    projects, departments = await kube.list(Project), await kube.list(Department)
    organisation = Organisation(projects, departments, await kube.list(Queue), await kube.list(NodePool), labelled)
    offered: Counter[str] = Counter()
    for node in nodes:
        if node.ready and not node.spec.unschedulable:
            offered[organisation.pool_of_node(node.metadata.labels)] += _gpu_milli(node)
    findings = [warning("quotas", problem, "mend that object") for problem in organisation.problems]
    for pool in organisation.pools.values():
        findings += [warning("quotas", text, _FIX_QUOTAS) for text in quota_warnings(pool, offered[pool.name])]
    return findings or [ok("quotas", "every quota can be kept")]
