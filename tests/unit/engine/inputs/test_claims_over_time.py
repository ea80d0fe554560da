"""Random claims in a changing cluster whose events come late, judged by a model that shares no code with the engine."""

import random
from collections import Counter

import msgspec
import pytest

from muster.engine import Cluster, State, schedule
from muster.engine.inputs import Feed
from muster.pipeline.gangs import Grouper
from muster.pipeline.queues import Organisation
from muster.proto.k8s.devices import DeviceClass, ResourceClaim, ResourceSlice
from muster.proto.k8s.nodes import Node
from muster.proto.k8s.pods import Pod
from muster.proto.resources import Queue
from muster.workloads.kinds import REGISTRY
from tests.support.devices import API, claim, device, gpu_class, named, resource_slice, selectors
from tests.support.manifests import kind, node, pod, queue
from tests.support.seeds import seeds

DRIVER = "gpu.nvidia.com"
MODELS = "AABC"


class Model:
    """Plays Kubernetes and the binder. Pods and claims reach the scheduler over separate watches."""

    def __init__(self, seed, limit=-1):
        self.random, self.now_ms = random.Random(seed), 1_000_000
        self.pods, self.claims, self.evicted = {}, {}, []
        self.watches = {Pod: [], ResourceClaim: []}
        queues = [queue(name, 4 if limit < 0 else limit) for name in "pq"]
        for each in queues:
            each["spec"]["resources"]["gpu"]["limit"] = limit
        self.organisation = Organisation([], [], msgspec.convert(queues, list[Queue]), [], set(), [])
        self.cluster, self.grouper = Cluster(), Grouper(["muster"], REGISTRY, now_ms=0)
        self.cluster.set_pools(self.organisation.pools)
        self.feed = Feed(self.cluster, ["muster"])
        self.feed.put(msgspec.convert(kind(API, "DeviceClass", "gpu", spec=gpu_class(DRIVER)), DeviceClass))
        for name in "mn":
            spec = resource_slice(DRIVER, name, [device(f"{m}{n}", model=m) for n, m in enumerate(MODELS)])
            self.feed.put(msgspec.convert(kind(API, "ResourceSlice", name, spec=spec), ResourceSlice))
            self.feed.put(msgspec.convert(node(name, gpus=0), Node))
        for name in ("s0", "s1"):
            self.add_claim(name)

    def send(self, what, manifest):
        self.watches[what].append((msgspec.convert(manifest, what), False))

    def add_claim(self, name, plain=False):
        models = "ABC" if plain else self.random.choice(["ABC", "A", "AB", "BC"])
        wanted = selectors(f"'{models}'.contains(device.attributes['{DRIVER}'].model)")
        spec = claim("gpu", 1 if plain else self.random.choice([1, 1, 2]), selectors=wanted)
        self.claims[name] = kind(API, "ResourceClaim", name, namespace="ns", spec=spec, status={}, models=models)
        self.send(ResourceClaim, self.claims[name])

    def submit(self, name, priority="", plain=False, team=""):
        """A `plain` pod has a claim of its own for any one GPU."""
        own = plain or self.random.random() < 0.6
        source = {"resourceClaimTemplateName": "t"} if own else {"resourceClaimName": self.random.choice(["s0", "s1"])}
        status = {"resourceClaimStatuses": [{"name": "c", "resourceClaimName": name}] if own else []}
        priority, team = (
            priority or self.random.choice(["low", "train", "medium"]),
            team or self.random.choice("pq"),
        )
        made = pod(
            name, queue=team, resourceClaims=[{"name": "c", **source}], status=status, priorityClassName=priority
        )
        made["metadata"]["uid"], made["claim"] = name, source.get("resourceClaimName", name)
        self.pods[name] = made
        if own:
            self.add_claim(name, plain)
        self.send(Pod, made)

    def end(self, name):
        gone = self.pods.pop(name)
        self.watches[Pod].append((msgspec.convert(gone, Pod), True))
        held = self.claims[gone["claim"]]
        users = [each for each in held["status"].get("reservedFor", ()) if each["uid"] != name]
        held["status"] = held["status"] | {"reservedFor": users} if users else {}
        self.send(ResourceClaim, held)

    def given(self, name):
        allocation = self.claims[name]["status"].get("allocation")
        return [(each["pool"], each["device"]) for each in allocation["devices"]["results"]] if allocation else []

    def bind(self, bind):
        """False where the binder would refuse."""
        if bind.pod.uid not in self.pods:
            return False
        bound, (planned,) = self.pods[bind.pod.uid], bind.allocations
        held, devices = self.claims[bound["claim"]], [(each.pool, each.device) for each in planned.devices]
        assert len(set(devices)) == held["spec"]["devices"]["requests"][0]["exactly"]["count"]
        assert all(pool == bind.node and name[0] in held["models"] for pool, name in devices)
        taken = {each for name in self.claims for each in self.given(name)}
        if self.given(bound["claim"]) != devices and (held["status"] or taken.intersection(devices)):
            return False
        allocation = msgspec.to_builtins(
            {"devices": {"results": planned.devices}, "nodeSelector": planned.node_selector}
        )
        users = [*held["status"].get("reservedFor", ()), {"name": bind.pod.name, "uid": bind.pod.uid}]
        held["status"], bound["spec"]["nodeName"] = {"allocation": allocation, "reservedFor": users}, bind.node
        self.send(ResourceClaim, held)
        self.send(Pod, bound)
        return True

    def cycle(self, *, lagging):
        """Returns how many binds were refused."""
        self.now_ms += 10_000
        for what, events in self.watches.items():
            for _ in range(self.random.randint(0, len(events)) if lagging else len(events)):
                obj, deleted = events.pop(0)
                self.feed.remove(what, obj.metadata.key, obj.metadata.uid) if deleted else self.feed.put(obj)
                if what is Pod:
                    self.grouper.remove(obj) if deleted else self.grouper.put(obj)
        for gang_id, gang in self.grouper.changes().items():
            self.cluster.put_gang(self.organisation.assign_queues(gang)) if gang else self.cluster.remove_gang(gang_id)
        self.feed.settle()
        plans, refused = schedule(self.cluster, self.now_ms).plans, 0
        for plan in plans:
            for victim in (each.pod.uid for each in plan.evictions if each.pod.uid in self.pods):
                self.evicted.append(victim)
                self.end(victim)
            for bind in (each for each in plan.binds if not self.bind(each)):
                self.cluster.refuse(bind.pod.uid, "refused", self.now_ms, at_fault=False)
                refused += 1
        return refused

    def could_start(self, waiting):
        held, taken = self.claims[waiting["claim"]], {each for name in self.claims for each in self.given(name)}
        free = Counter(
            at for at in "mn" for n, m in enumerate(MODELS) if m in held["models"] and (at, f"{m}{n}") not in taken
        )
        return (
            bool(held["status"])
            or max(free.values(), default=0) >= held["spec"]["devices"]["requests"][0]["exactly"]["count"]
        )


@pytest.mark.parametrize("seed", seeds(20))
def test_the_books_follow_the_claims_and_nothing_that_fits_waits(seed):
    model = Model(seed)
    for number in range(40):
        model.submit(f"pod-{number}")
        if model.random.random() < 0.5:
            model.end(model.random.choice(list(model.pods)))
        refused = model.cycle(lagging=seed % 2)
        assert seed % 2 or not refused
    for _ in range(12):
        model.cycle(lagging=False)
    assert not any(model.watches.values())
    assert not any(model.could_start(each) for each in model.pods.values() if "nodeName" not in each["spec"])
    charged = sum(each.allocated[0] for each in model.cluster.pools["default"].queues.values() if not each.children)
    assert charged == 1000 * sum(len(model.given(name)) for name in model.claims) > 0

    for name in list(model.pods):
        model.end(name)
    model.cycle(lagging=False)
    assert not model.cluster.pods
    assert all(each.available.row() == each.allocatable.row() for each in model.cluster.nodes.values())


@pytest.mark.parametrize("seed", seeds(8))
def test_no_queue_passes_its_limit_as_the_users_of_shared_claims_come_and_go(seed):
    model = Model(seed, limit=2)
    for number in range(40):
        model.submit(f"pod-{number}")
        if model.random.random() < 0.7:
            model.end(model.random.choice(list(model.pods)))
        model.cycle(lagging=False)
        for team in "pq":
            own = (each for each in model.pods.values() if each["metadata"]["labels"]["runai/queue"] == team)
            assert len({d for each in own if "nodeName" in each["spec"] for d in model.given(each["claim"])}) <= 2


def test_a_victims_claim_that_is_slow_to_be_freed_costs_no_second_victim():
    model = Model(0)
    for number in range(9):
        model.submit(f"pod-{number}", priority="low" if number < 8 else "medium", plain=True, team="p")
        model.cycle(lagging=False)
    late, model.watches[ResourceClaim] = model.watches[ResourceClaim], []
    for _ in range(3):
        assert not model.cycle(lagging=False)
    assert model.cluster.pods["pod-8"].state is State.ASSUMED
    model.watches[ResourceClaim] = late
    model.cycle(lagging=False)
    assert model.pods["pod-8"]["spec"]["nodeName"]
    assert len(model.evicted) == 1


def test_a_pod_that_waits_long_for_a_shared_claims_devices_reserves_a_node():
    model = Model(0)
    for number, team in enumerate("ppppq"):
        model.submit(f"pod-{number}", priority="build", plain=True, team=team)
        model.cycle(lagging=False)
    model.send(ResourceClaim, kind(API, "ResourceClaim", "all", namespace="ns", spec=claim("gpu", 4)))
    waiting = pod("waits", queue="q", resourceClaims=named("all"))
    waiting["metadata"]["uid"] = "waits"
    model.send(Pod, waiting)
    for _ in range(33):
        model.cycle(lagging=False)
    assert list(model.cluster.pools["default"].reserved) == ["n"]
