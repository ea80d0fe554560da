"""Storage manifests, and a stand-in for a CSI provisioner."""

from muster.proto.k8s.storage import PersistentVolumeClaim
from muster.proto.labels import SELECTED_NODE
from tests.support.manifests import kind
from tests.support.waiting import eventually

STORAGE, DRIVER = "storage.k8s.io/v1", "disks.example.com"
LATE = {"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"}


def storage_class(name="disks", annotations=None, **fields):
    return kind(STORAGE, "StorageClass", name, annotations=annotations, **LATE | fields)


def claim_spec(class_name="disks", mode="ReadWriteOnce", size="5Gi"):
    return {"storageClassName": class_name, "accessModes": [mode], "resources": {"requests": {"storage": size}}}


def claim(name, annotations=None, **terms):
    return kind("v1", "PersistentVolumeClaim", name, namespace="ns", annotations=annotations, spec=claim_spec(**terms))


def bound(name, mode="ReadWriteOnce", labels=None, **spec):
    """A claim and its volume."""
    made = claim(name, mode=mode)
    made["spec"]["volumeName"] = name
    source = spec or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    reserved = {"claimRef": {"namespace": "ns", "name": name}}
    return made, kind("v1", "PersistentVolume", name, labels=labels, spec=source | reserved)


def attach_limit(node, count, driver=DRIVER):
    return kind(STORAGE, "CSINode", node, spec={"drivers": [{"name": driver, "allocatable": {"count": count}}]})


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def on_hosts(*nodes):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": list(nodes)}]}
    return {"required": {"nodeSelectorTerms": [term]}}


class Provisioner:
    """Does by hand, for one claim, what a CSI driver's provisioner would. Kubernetes itself then binds the claim."""

    def __init__(self, kube, namespace, name):
        self._kube, self._key = kube, f"{namespace}/{name}"
        self.volume = f"{namespace}-{name}"

    async def selected(self):
        return (await self._kube.get(PersistentVolumeClaim, self._key)).selected_node

    def asked(self):
        """Wait until a node is selected, and return it."""
        return eventually(self.selected)

    async def give_up(self):
        patch = {"metadata": {"annotations": {SELECTED_NODE: None}}}
        await self._kube.merge_patch(PersistentVolumeClaim, self._key, patch)

    async def provide(self, **more):
        asking = await self._kube.get(PersistentVolumeClaim, self._key)
        meta, wish = asking.metadata, asking.spec
        spec = {"storageClassName": wish.storage_class_name, "accessModes": wish.access_modes}
        spec |= {"capacity": wish.resources.requests, "csi": {"driver": DRIVER, "volumeHandle": self.volume}}
        spec |= {"claimRef": {"namespace": meta.namespace, "name": meta.name, "uid": meta.uid}}
        await self._kube.create(kind("v1", "PersistentVolume", self.volume, spec=spec | more))
