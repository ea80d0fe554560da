"""The storage of random clusters: drivers, classes, volumes and claims."""

from tests.differential.worlds import HOST, NAMESPACES, ZONE, name

STORAGE = "storage.k8s.io/v1"
DISKS, LOCAL, EBS, GCE = "disks.example.com", "local.example.com", "ebs.csi.aws.com", "pd.csi.storage.gke.io"
AZURE, CINDER, PORTWORX = "disk.csi.azure.com", "cinder.csi.openstack.org", "pxd.portworx.com"
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"
MIGRATED = {  # Each in-tree plugin, and the zone label of the driver that has taken it over.
    "kubernetes.io/aws-ebs": "topology.ebs.csi.aws.com/zone",
    "kubernetes.io/gce-pd": "topology.gke.io/zone",
    "kubernetes.io/azure-disk": "topology.disk.csi.azure.com/zone",
    "kubernetes.io/cinder": "topology.cinder.csi.openstack.org/zone",
    "kubernetes.io/portworx-volume": ZONE,
}
CLASSES = {
    "disks": DISKS,
    "zonal": DISKS,
    "local": LOCAL,
    "static": "kubernetes.io/no-provisioner",
    "in-tree": "kubernetes.io/aws-ebs",
    "at-once": DISKS,
}


def storage_classes(world):
    for class_name, provisioner in CLASSES.items():
        mode = "Immediate" if class_name == "at-once" else "WaitForFirstConsumer"
        made = world.add(STORAGE, "StorageClass", class_name, provisioner=provisioner, volumeBindingMode=mode)
        if class_name == "zonal" or (class_name == "local" and world.chance(0.3)):
            made["allowedTopologies"] = [{"matchLabelExpressions": [{"key": ZONE, "values": world.some("abc")}]}]


def attach_limits(world):
    migrated = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(MIGRATED)}
    for node in world.nodes:
        drivers = [{"name": each, "nodeID": name(node)} for each in (DISKS, LOCAL, EBS, GCE, AZURE, CINDER, PORTWORX)]
        for driver in drivers:
            driver |= {"allocatable": {"count": world.pick([0, 1, 1, 2, 2, 3])}} if world.chance(0.7) else {}
        if world.chance(0.85):
            world.add(STORAGE, "CSINode", name(node), annotations=migrated, spec={"drivers": drivers})
            if zone := node["metadata"]["labels"].get(ZONE):
                node["metadata"]["labels"] |= dict.fromkeys(MIGRATED.values(), zone)


def storage_capacity(world):
    world.add(STORAGE, "CSIDriver", LOCAL, spec={"storageCapacity": world.chance(0.9)})
    places = [{"matchLabels": {HOST: name(node)}} for node in world.nodes]
    places += [None, {"matchLabels": {ZONE: "a", "rack": "1"}}, *([{}] if world.chance(0.2) else [])]
    for number, place in enumerate(places):
        sizes = {"capacity": world.pick(["2Gi", "6Gi", "1Ti"])} if world.chance(0.8) else {}
        sizes |= {"maximumVolumeSize": world.pick(["0", "4Gi", "8Gi"])} if world.chance(0.3) else {}
        report = {"storageClassName": world.pick(["local"] * 5 + ["disks"]), "nodeTopology": place, **sizes}
        world.add(STORAGE, "CSIStorageCapacity", f"room-{number}", "blue", **report)


def bound_claims(world):
    claims = {namespace: [_bound_claim(world, namespace, f"bound-{n}") for n in range(8)] for namespace in NAMESPACES}
    for pod in world.pods(probes=0.25, others=0.4):
        for claim in world.some(claims[pod["metadata"]["namespace"]]):
            _mount(pod, persistentVolumeClaim={"claimName": name(claim)})


def _bound_claim(world, namespace, claim_name):
    volume = _volume(world, f"{namespace}-{claim_name}", "", "10Gi")
    modes = [world.pick(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"])]
    volume["spec"] |= {"accessModes": modes, "claimRef": {"namespace": namespace, "name": claim_name}}
    if world.chance(0.15):
        del volume["spec"]["csi"]
        volume["spec"] |= world.pick([_attachable_disk(world), {"nfs": {"server": "nas.invalid", "path": "/"}}])
        for term in volume["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", ()):
            if term["matchExpressions"][0]["key"] == ZONE and len(term["matchExpressions"][0]["values"]) > 1:
                term["matchExpressions"][0]["key"] = OLD_ZONE  # No node has it, so only a translation finds any.
    elif world.chance(0.3):
        volume["metadata"]["labels"][world.pick([ZONE, OLD_ZONE])] = "__".join(world.some("abc"))
    if "csi" in volume["spec"] and world.chance(0.4):
        node, source = name(world.pick(world.nodes)), {"persistentVolumeName": name(volume)}
        spec = {"attacher": DISKS, "nodeName": node, "source": source}
        world.add(STORAGE, "VolumeAttachment", name(volume), spec=spec)
    claim = _claim(world, namespace, claim_name, "", accessModes=modes, volumeName=name(volume))
    if world.chance(0.97):
        claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes"
        claim["status"] = {"phase": "Bound" if world.chance(0.97) else "Lost"}
    return claim


def unbound_claims(world):
    sizes = world.random.sample(range(1, 12), 8)  # Between two of one size, kube-scheduler chooses by chance.
    for number, size in enumerate(sizes):
        volume = _volume(world, f"free-{number}", world.pick(["static", "static", "local"]), f"{size}Gi", local=0.9)
        volume["metadata"]["labels"]["speed"] = world.pick(["fast", "slow"])
        volume["spec"] |= world.pick([{}] * 6 + [{"volumeMode": "Block"}, {"volumeAttributesClassName": "gold"}])
        volume["spec"]["accessModes"] += ["ReadWriteMany"] if world.chance(0.5) else []
        volume["status"] = {"phase": "Available" if world.chance(0.9) else "Failed"}
    for pod in world.pods(probes=0.2, others=0.1):
        for number in range(world.pick([1, 1, 2])):
            claim = _unbound_claim(world, pod["metadata"]["namespace"], f"{name(pod)}-new-{number}")
            _mount(pod, persistentVolumeClaim={"claimName": name(claim) if world.chance(0.98) else "missing"})


def _unbound_claim(world, namespace, claim_name):
    class_name = world.pick([*CLASSES, "disks", "zonal", "local", "local", "local", "static", "static", "static"])
    claim = _claim(world, namespace, claim_name, class_name)
    claim["spec"]["accessModes"] = [world.pick(["ReadWriteOnce"] * 3 + ["ReadWriteMany", "ReadWriteOncePod"])]
    if world.chance(0.15):
        claim["spec"]["selector"] = {"matchLabels": {"speed": "fast"}}
    if world.chance(0.1):
        claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"] = name(world.pick(world.nodes))
    elif class_name == "static" and world.chance(0.15):
        reserved = _volume(world, f"for-{claim_name}", "static", "4Gi", local=0.9)
        reserved["spec"]["claimRef"] = {"namespace": namespace, "name": claim_name}
    return claim


def ephemeral_volumes(world):
    for pod in world.pods(probes=0.06, others=0.05):
        claim_name = f"{name(pod)}-v{len(pod['spec']['volumes'])}"
        claim = _claim(world, pod["metadata"]["namespace"], claim_name, world.pick(["disks", "zonal", "local"]))
        _mount(pod, ephemeral={"volumeClaimTemplate": {"spec": claim["spec"]}})
        # Another pod's would stop kube-scheduler from counting volumes on its node at all.
        if pod not in world.probes or world.chance(0.85):
            owner = {"apiVersion": "v1", "kind": "Pod", "name": name(pod), "controller": True}
            claim["metadata"]["ownerReferences"] = [owner]


def in_tree_disks(world):
    for pod in world.pods(probes=0.12, others=0.3):
        shared = {"readOnly": world.chance(0.5)}
        iscsi = {"targetPortal": "192.0.2.1", "iqn": "iqn.2001-04.com.example:a", "lun": world.pick([0, 1])}
        rbd = {"monitors": world.some(["192.0.2.1", "192.0.2.2", "192.0.2.3"]), "image": "a"}
        rbd |= {"pool": "other"} if world.chance(0.2) else {}
        disks = [{"iscsi": iscsi | shared}, {"rbd": rbd | shared}, *(_attachable_disk(world) for _ in range(3))]
        _mount(pod, **world.pick(disks))
    # kube-scheduler overlooks a nominated pod's ReadWriteOncePod claim unless a disk has set that filter going.
    nominated = [volume.get("persistentVolumeClaim") for pod in world.nominated for volume in pod["spec"]["volumes"]]
    for pod in world.probes:
        if any(volume.get("persistentVolumeClaim", "") in nominated for volume in pod["spec"]["volumes"]):
            _mount(pod, iscsi={"targetPortal": "192.0.2.1", "iqn": "iqn.2001-04.com.example:unused", "lun": 0})


def _attachable_disk(world):
    disk, shared = world.pick("ab"), {"readOnly": world.chance(0.5)}
    ebs = {"awsElasticBlockStore": {"volumeID": f"{world.pick(['', 'aws://a/'])}vol-{disk}", **shared}}
    gce = {"gcePersistentDisk": {"pdName": disk, **shared}}
    azure = {"diskName": disk, "kind": "Managed", "diskURI": f"/subscriptions/s/resourceGroups/g/disks/{disk}"}
    rare = [{"azureDisk": azure}, {"cinder": {"volumeID": disk}}, {"portworxVolume": {"volumeID": disk}}]
    return world.pick([ebs, ebs, gce, gce, *rare])


def _volume(world, volume_name, class_name, size, local=0.3):
    spec = {"storageClassName": class_name, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]}
    spec["csi"] = {"driver": DISKS, "volumeHandle": volume_name}
    if world.chance(local):
        key, values = world.pick([(ZONE, "abc"), (HOST, map(name, world.nodes))])
        term = {"matchExpressions": [{"key": key, "operator": "In", "values": world.some(values, 3)}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    return world.add("v1", "PersistentVolume", volume_name, spec=spec)


def _claim(world, namespace, claim_name, class_name, **more):
    size = {"requests": {"storage": f"{world.pick([1, 3, 4, 6, 9])}Gi"}}
    spec = {"storageClassName": class_name, "accessModes": ["ReadWriteOnce"], "resources": size, **more}
    return world.add("v1", "PersistentVolumeClaim", claim_name, namespace, spec=spec)


def _mount(pod, **source):
    pod["spec"]["volumes"].append({"name": f"v{len(pod['spec']['volumes'])}", **source})


FEATURES = [
    storage_classes,
    attach_limits,
    storage_capacity,
    bound_claims,
    unbound_claims,
    ephemeral_volumes,
    in_tree_disks,
]
