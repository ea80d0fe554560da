"""Shares a data volume with a project, as a second PersistentVolume for the same storage and a claim bound to it.

The second volume is retained and has no storage class, so no provisioner ever deletes the data because of it.
"""

from muster.api.assets.scopes import resolve_scope
from muster.api.assets.secrets import owned_by
from muster.api.cluster import Cluster
from muster.api.web import ProblemError
from muster.api.web.kube_objects import delete_by_uid, find
from muster.infra.kube import Manifest, suppress_status
from muster.proto.k8s.meta import Kind
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim
from muster.proto.resources import Department, Project
from muster.proto.resources.assets import DATA_VOLUME_CLAIM_PREFIX, Asset, claim_name
from muster.workloads.assets import definition_of, shared_scopes

VOLUME, CLAIM = PersistentVolume.KIND, PersistentVolumeClaim.KIND
_SHAREABLE = ("csi", "nfs")
_UNITS = {"department": Department.KIND, "project": Project.KIND}


async def origin_of(cluster: Cluster, volume: Asset) -> Manifest:
    """The spec of the PersistentVolume that is shared."""
    name, project = definition_of(volume)["originPvcName"], cluster.org_units.watch.projects.get(volume.spec.scope.name)
    namespace, where = project.status.namespace if project else "", f"originPvcName of {volume.spec.name}"
    if name.startswith(DATA_VOLUME_CLAIM_PREFIX):
        raise ProblemError(400, f"{where}: a project cannot share what it has borrowed")
    claim = await find(cluster.kube, CLAIM, f"{namespace}/{name}") if namespace else None
    bound = claim and claim.get("status", {}).get("phase") == "Bound"
    found = await find(cluster.kube, VOLUME, claim["spec"]["volumeName"]) if claim and bound else None
    if not claim or not found or found["spec"].get("claimRef", {}).get("uid") != claim["metadata"]["uid"]:
        raise ProblemError(400, f"{where}: its project has no bound claim {name}")
    spec: Manifest = found["spec"]
    if spec.keys().isdisjoint(_SHAREABLE) or spec.get("volumeMode") == "Block":
        raise ProblemError(400, f"{where}: only CSI and NFS file systems can be shared")
    return spec


async def create_copy(cluster: Cluster, volume: Asset, namespace: str) -> str:
    """Returns the claim's UID."""
    name, copy_name = claim_name(volume.metadata.name), _copy_volume_name(volume, namespace)
    origin = await origin_of(cluster, volume)
    both = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
    spec = {key: origin[key] | {"readOnly": True} for key in _SHAREABLE if key in origin} | both
    spec |= {key: origin[key] for key in ("capacity", "nodeAffinity") if key in origin}
    spec |= {
        "mountOptions": [*(each for each in origin.get("mountOptions", ()) if each not in ("rw", "ro")), "ro"],
        "persistentVolumeReclaimPolicy": "Retain",
        "claimRef": {"namespace": namespace, "name": name},
    }
    await _ensure(cluster, VOLUME, volume, {"name": copy_name}, spec)
    wanted = both | {"volumeName": copy_name, "resources": {"requests": origin["capacity"]}}
    claim = await _ensure(cluster, CLAIM, volume, {"name": name, "namespace": namespace}, wanted)
    if claim["spec"].get("volumeName") != copy_name:
        raise ProblemError(409, f"{namespace} has a claim {name} that Muster did not make; delete it")
    return str(claim["metadata"]["uid"])


async def delete_copy(cluster: Cluster, volume: Asset, namespace: str, uid: str) -> None:
    """Kubernetes keeps both until the last pod that mounts them has ended."""
    await delete_by_uid(cluster.kube, CLAIM, f"{namespace}/{claim_name(volume.metadata.name)}", uid)
    await cluster.kube.delete(VOLUME, _copy_volume_name(volume, namespace))


async def drop_deleted_scopes(cluster: Cluster, volume: Asset) -> None:
    """Unshares it from deleted projects and departments, so that a later one of the same name does not inherit it."""
    kube, shares = cluster.kube, shared_scopes(volume)
    kept = [each for each in shares if resolve_scope(cluster, each) or await find(kube, _UNITS[each.type], each.name)]
    if kept != shares:
        definition = {"sharedWith": [{"type": share.type, "name": share.name} for share in kept]}
        patch = {"metadata": {"resourceVersion": volume.metadata.resource_version}, "spec": {"definition": definition}}
        await kube.merge_patch(Asset, volume.metadata.name, patch)


def _copy_volume_name(volume: Asset, namespace: str) -> str:
    return f"{claim_name(volume.metadata.name)}.{namespace}"


async def _ensure(cluster: Cluster, kind: Kind, volume: Asset, metadata: Manifest, spec: Manifest) -> Manifest:
    metadata = metadata | {"ownerReferences": owned_by(volume)}
    with suppress_status(409):
        return await cluster.kube.create({"apiVersion": "v1", "kind": kind.name, "metadata": metadata, "spec": spec})
    found = await cluster.kube.get(kind, f"{metadata.get('namespace', '')}/{metadata['name']}")
    released = found.get("status", {}).get("phase") == "Released"  # Its claim was deleted, and no other can bind it.
    if released:
        await cluster.kube.delete(kind, metadata["name"], uid=found["metadata"]["uid"])
    if released or found["metadata"].get("deletionTimestamp"):
        raise ProblemError(409, f"an earlier share of {volume.spec.name} is still being withdrawn; try again later")
    return found
