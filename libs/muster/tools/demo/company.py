"""A made-up company in pools of its own, so that the console has something to show. Its GPUs are simulated."""

import asyncio
from typing import Any, NamedTuple

from muster.infra.kube import Client, Manifest, suppress_status
from muster.proto import labels
from muster.sandbox.nodes import simulated_node
from muster.tools.demo.client import DemoClient, job_spec

_LEVELS = ("topology.kubernetes.io/zone", "muster.dev/rack", "kubernetes.io/hostname")
_POOLS = {"training": (16, 8), "serving": (4, 4)}
"""Each one's nodes, and their GPUs."""
_DEPARTMENTS = {
    "research": {"language": {"training": 56}, "vision": {"training": 32}, "speech": {"training": 16, "serving": 2}},
    "product": {"search": {"training": 16, "serving": 8}, "assistant": {"training": 8, "serving": 6}},
}
"""Each project's quota, by pool."""


class _Work(NamedTuple):
    project: str
    name: str
    pods: int
    gpus: float
    """For each pod."""
    busy_percent: int
    workload_type: str = "training"


_RUNNING = (
    _Work("language", "pretrain-13b", 6, 8, 96),
    _Work("language", "reward-model", 2, 8, 81),
    _Work("language", "tokenizer-ablation", 1, 4, 64),
    _Work("vision", "diffusion-xl", 3, 8, 92),
    _Work("vision", "segmenter", 1, 4, 38),
    _Work("vision", "forgotten-notebook", 1, 2, 0, "workspace"),
    _Work("speech", "transcriber", 1, 8, 73),
    _Work("speech", "stalled-loader", 1, 4, 0),
    _Work("search", "embeddings", 1, 4, 55),
    _Work("search", "explore", 1, 0.25, 12, "workspace"),
    _Work("search", "debug-ranker", 1, 0.5, 30, "workspace"),
    _Work("search", "ranker", 3, 2, 47, "inference"),
    _Work("assistant", "chat", 2, 2, 68, "inference"),
    _Work("assistant", "moderation", 3, 0.3, 21, "inference"),
    _Work("speech", "voices", 2, 0.5, 35, "inference"),
)
_WAITING = (_Work("language", "pretrain-70b", 4, 8, 97), _Work("assistant", "distill-chat", 2, 8, 88))
_RECURRING = (_Work("vision", "nightly-eval", 1, 2, 85), _Work("search", "reindex", 2, 1, 60))


async def create_company(kube: Client) -> None:
    """Create its pools, nodes, projects and workloads. What an earlier demo has created stays as it is."""
    client, topology = DemoClient(kube), {"levels": [{"nodeLabel": level} for level in _LEVELS]}
    await _add(kube, _object("kai.scheduler/v1alpha1", "Topology", "racks", topology))
    for pool in _POOLS:
        await _add(kube, _object("run.ai/v1", "NodePool", pool, {"topology": "racks", "reserveAfter": "30s"}))
    await _add(kube, *(_node(pool, index, gpus) for pool, (nodes, gpus) in _POOLS.items() for index in range(nodes)))
    for department, projects in _DEPARTMENTS.items():
        total = {pool: sum(quotas.get(pool, 0) for quotas in projects.values()) for pool in _POOLS}
        await _add(kube, _object("run.ai/v1", "Department", department, _quotas(total)))
        specs = {name: _quotas(quotas) | {"department": department} for name, quotas in projects.items()}
        await asyncio.gather(*(client.add_project(name, spec) for name, spec in specs.items()))
    await _add(kube, *map(_workload, _RUNNING))
    await client.wait_for_pods(sum(work.pods for work in _RUNNING), {work.project for work in _RUNNING})
    await _add(kube, *map(_workload, _WAITING), *map(_every_minute, _RECURRING))


async def _add(kube: Client, *manifests: Manifest) -> None:
    for manifest in manifests:
        with suppress_status(409):
            await kube.create(manifest)


def _object(api_version: str, kind: str, name: str, spec: dict[str, Any], **metadata: Any) -> Manifest:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def _quotas(by_pool: dict[str, int]) -> dict[str, Any]:
    return {"nodePools": [{"name": pool, "deservedGpus": gpus} for pool, gpus in by_pool.items()]}


def _node(pool: str, index: int, gpus: int) -> Manifest:
    name, node = f"{pool}-{index + 1:02}", simulated_node(index, gpus)
    meta = node["metadata"]
    meta["name"] = name
    meta["labels"] |= dict(
        zip(_LEVELS, (f"zone-{'ab'[index // 8]}", f"{pool}-rack-{index // 4 + 1}", name), strict=True)
    )
    meta["labels"] |= {labels.NODE_POOL: pool, "app.kubernetes.io/managed-by": "muster-demo"}
    if name == "training-16":
        meta["annotations"]["muster.dev/gpu-faults"] = "5=XID 79"
    return node


def _spec(work: _Work, **annotations: str) -> dict[str, Any]:
    spec = job_spec(work.pods, work.gpus)
    use = {
        "muster.dev/gpu-utilization": str(work.busy_percent),
        "muster.dev/gpu-memory-used": str(work.busy_percent * 500),
    }
    spec["template"]["metadata"] = {"labels": {"app": work.name}, "annotations": use | annotations}
    spec["template"]["spec"]["nodeSelector"] = {
        labels.NODE_POOL: "serving" if work.workload_type == "inference" else "training"
    }
    return spec


def _workload(work: _Work) -> Manifest:
    spec = _spec(work)
    if work.workload_type == "inference":
        spec["template"]["spec"]["restartPolicy"] = "Always"
        spec = {"replicas": work.pods, "selector": {"matchLabels": {"app": work.name}}, "template": spec["template"]}
        return _object("apps/v1", "Deployment", work.name, spec, namespace=work.project)
    if work.workload_type == "workspace":
        spec, labelled = {"template": spec["template"]}, {labels.WORKLOAD_TYPE: "workspace"}
        return _object("run.ai/v1", "RunaiJob", work.name, spec, namespace=work.project, labels=labelled)
    return _object("batch/v1", "Job", work.name, spec, namespace=work.project)


def _every_minute(work: _Work) -> Manifest:
    job = {"spec": _spec(work, **{labels.RUN_SECONDS: str(work.busy_percent // 2)})}
    spec = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": job}
    return _object("batch/v1", "CronJob", work.name, spec, namespace=work.project)
