"""A claim that is bound to a made-up NFS volume, which is what a data volume needs."""

from muster.api.assets.volumes import CLAIM, VOLUME
from tests.support.waiting import eventually

NFS = {"server": "nas", "path": "/corpus"}


async def is_bound(kube, namespace, name):
    return (await kube.get(CLAIM, f"{namespace}/{name}"))["status"]["phase"] == "Bound"


async def bound_claim(site, namespace, name):
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    await site.apply("v1", VOLUME.name, f"{namespace}.{name}", spec=modes | {"capacity": size, "nfs": NFS})

    async def is_available():
        return (await site.kube.get(VOLUME, f"{namespace}.{name}"))["status"]["phase"] == "Available"

    await eventually(is_available)  # A claim that comes too soon waits 15 s for Kubernetes to look again.
    claim = modes | {"volumeName": f"{namespace}.{name}", "resources": {"requests": size}}
    await site.apply("v1", CLAIM.name, name, {"namespace": namespace}, spec=claim)
    await eventually(lambda: is_bound(site.kube, namespace, name))
