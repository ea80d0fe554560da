from muster.proto.k8s.pods import Pod
from muster.proto.k8s.storage import PersistentVolume, PersistentVolumeClaim


async def test_a_gang_and_its_replacement_keep_to_one_rack(site):
    await site.nodes("a0", "a1", rack="a")
    await site.nodes("b0", "b1", "b2", rack="b")
    await site.apply("kai.scheduler/v1alpha1", "Topology", site.name("dc"), spec={"levels": [{"nodeLabel": "rack"}]})
    await site.team("red", quota=40)
    rule = {"topology": site.name("dc"), "requiredTopologyLevel": "rack"}
    await site.gang("red", "train", 2, 8, group={"topologyConstraint": rule, "stalenessGracePeriod": "-1s"})
    first, second = await site.runs("red", "train-0", "train-1")
    assert {first, second} == {"a0", "a1"}

    await site.end("red", "train-1")
    await site.pod("red", "squatter", 8, nodeSelector={"rack": "a"}, priorityClassName="build")
    await site.runs("red", "squatter")
    await site.member("red", "train", 2, 8)
    await site.waits("red", "train-2", "within one rack")

    await site.end("red", "squatter")
    assert await site.runs("red", "train-2") == [second]


async def test_work_falls_back_to_its_next_pool_rather_than_evict(site):
    await site.nodes("fast", pool="h100")
    await site.nodes("slow", pool="a100")
    await site.team("red", quota=8, pools=("h100", "a100"))
    await site.team("guest", pools=("h100",))
    await site.pod("guest", "borrower", 8)
    await site.runs("guest", "borrower")

    await site.pod("red", "first", 8)
    assert await site.runs("red", "first") == ["slow"]
    assert await site.placements("guest") == {"borrower": "fast"}

    await site.pod("red", "second", 8)
    assert await site.runs("red", "second") == ["fast"]
    assert await site.placements("guest") == {}


async def test_fractions_fill_one_gpu_and_are_still_counted_after_a_restart(site, sandbox, kube):
    await site.nodes("n0", gpus=1)
    await site.team("red", quota=2)
    for name, fraction in (("half", "0.5"), ("most", "0.4"), ("rest", "0.1")):
        await site.pod("red", name, 0, annotations={"gpu-fraction": fraction})
    await site.runs("red", "half", "most", "rest")
    pods = await kube.list(Pod, site.name("red"))
    assert len({pod.metadata.annotations["muster.dev/devices"] for pod in pods}) == 1

    await sandbox.restart("scheduler")
    await site.pod("red", "more", 0, annotations={"gpu-fraction": "0.1"})
    await site.waits("red", "more", "0.1 GPUs")
    await site.end("red", "rest")
    assert await site.runs("red", "more") == ["n0"]


async def test_claims_that_wait_for_a_pod_are_settled_where_it_goes(site, kube):
    await site.nodes("n0", "n1")
    await site.team("red", quota=16)
    for name, provisioner in (("local", "kubernetes.io/no-provisioner"), ("made", "example.com/disks")):
        await site.apply(
            "storage.k8s.io/v1",
            "StorageClass",
            site.name(name),
            provisioner=provisioner,
            volumeBindingMode="WaitForFirstConsumer",
        )
        terms = {"storageClassName": site.name(name), "accessModes": ["ReadWriteOnce"]}
        spec = terms | {"resources": {"requests": {"storage": "1Gi"}}}
        await site.apply("v1", "PersistentVolumeClaim", name, {"namespace": site.name("red")}, spec=spec)
    on_n1 = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [site.name("n1")]}]}
    disk = terms | {
        "storageClassName": site.name("local"),
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [on_n1]}},
    }
    await site.apply("v1", "PersistentVolume", site.name("disk"), spec=disk)

    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("local", "made")]
    await site.pod("red", "reader", volumes=volumes)
    assert await site.runs("red", "reader") == ["n1"]
    assert (await kube.get(PersistentVolume, site.name("disk"))).spec.claim_ref.name == "local"
    claim = await kube.get(PersistentVolumeClaim, f"{site.name('red')}/made")
    assert claim.metadata.annotations["volume.kubernetes.io/selected-node"] == site.name("n1")
