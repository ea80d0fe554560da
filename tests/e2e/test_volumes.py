"""New volumes through every service. The provisioner is played by hand."""

from muster.proto.k8s.storage import PersistentVolume
from tests.support.storage import DRIVER, LATE, STORAGE, Provisioner, claim_spec, mounts, on_hosts


async def new_claim(site, name, mode="ReadWriteOnce", **storage_class):
    await site.apply(STORAGE, "StorageClass", site.name(name), **LATE | storage_class)
    metadata = {"namespace": site.name("red")}
    await site.apply("v1", "PersistentVolumeClaim", name, metadata, spec=claim_spec(site.name(name), mode))
    return Provisioner(site.kube, site.name("red"), name)


async def test_a_gang_starts_on_two_nodes_once_its_shared_volume_is_made(site, kube):
    await site.nodes("n0", "n1", "n2")
    await site.team("red", quota=24)
    provisioner = await new_claim(site, "shared", "ReadWriteMany")
    await site.gang("red", "train", 2, 8, volumes=mounts("shared"))
    await site.waits("red", "train-1", "waits for the volume of claim shared")
    await site.pod("red", "other", 8)
    await site.runs("red", "other")
    assert await site.placements("red") == {"other": "n2", "train-0": None, "train-1": None}

    await provisioner.provide()
    assert sorted(await site.runs("red", "train-0", "train-1")) == ["n0", "n1"]
    await kube.delete(PersistentVolume, provisioner.volume)


async def test_a_pod_moves_on_when_its_volume_cannot_be_made(site, kube):
    await site.nodes("n0", "n1", "n2")
    await site.team("red", quota=8)
    driver = {"name": DRIVER, "nodeID": "n0", "allocatable": {"count": 0}}
    await site.apply(STORAGE, "CSINode", site.name("n0"), spec={"drivers": [driver]})
    provisioner = await new_claim(site, "data")
    await site.pod("red", "reader", volumes=mounts("data"))
    assert await provisioner.asked() == site.name("n1")

    await provisioner.give_up()
    await site.event("red", f"the volume of claim data could not be made for node {site.name('n1')}")
    assert await provisioner.asked() == site.name("n2")
    await provisioner.provide(nodeAffinity=on_hosts(site.name("n2")))
    assert await site.runs("red", "reader") == ["n2"]
    await kube.delete(PersistentVolume, provisioner.volume)


async def test_a_pod_goes_to_a_free_local_volume(site, kube):
    await site.nodes("n0", "n1")
    await site.team("red", quota=8)
    await new_claim(site, "local", provisioner="kubernetes.io/no-provisioner")
    terms = claim_spec(site.name("local"))
    disk = {"capacity": terms.pop("resources")["requests"], "local": {"path": "/data"}}
    disk["nodeAffinity"] = on_hosts(site.name("n1"))
    await site.apply("v1", "PersistentVolume", site.name("disk"), spec=terms | disk)
    await site.pod("red", "reader", volumes=mounts("local"))
    assert await site.runs("red", "reader") == ["n1"]
    assert (await kube.get(PersistentVolume, site.name("disk"))).spec.claim_ref.name == "local"
