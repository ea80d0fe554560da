"""Talking to Kubernetes: requests, one list-and-watch layer, and leader election.

Objects are addressed by key: `namespace/name`, or the name alone. A struct type reads structs; a `Kind` reads dicts.

    async with Client(kubeconfig) as kube:
        pod = await kube.get(Pod, "team-a/train-0")
        await kube.merge_patch(Pod, pod.metadata.key, {"status": {"phase": "Running"}}, subresource="status")

        await kube.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": ..., "spec": ...})
        jobs = await kube.list(await kube.discover("batch/v1", "Job"), "team-a")

        watch = Watch(kube, Pod, on_change=lambda pod: ..., on_delete=lambda key, uid: ...)
        tasks.create_task(watch.run())
        await watch.synced.wait()
"""

from muster.infra.kube.client import Client, Manifest
from muster.infra.kube.connection import ApiError, ConfigError, suppress_status
from muster.infra.kube.election import Election, LeadershipLostError
from muster.infra.kube.watch import Cache, OnDemand, Watch, WatchOptions

__all__ = [
    "ApiError",
    "Cache",
    "Client",
    "ConfigError",
    "Election",
    "LeadershipLostError",
    "Manifest",
    "OnDemand",
    "Watch",
    "WatchOptions",
    "suppress_status",
]
