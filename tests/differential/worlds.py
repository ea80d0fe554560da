"""Random clusters, as manifests. A feature is a function that adds its objects, and gives some pods its fields."""

import random
from collections import defaultdict

PROBE_SCHEDULER = "probes"
"""The scheduler of the pods whose feasible nodes are compared. The others belong to `default-scheduler`."""
NAMESPACES = {"red": {"tier": "gold"}, "green": {"tier": "gold"}, "blue": {}}
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


class World:
    def __init__(self, seed, probes):
        self.seed, self.random = seed, random.Random(seed)
        self.objects = []
        """In the order in which they must be created. A `status` is written after its object."""
        self.features = defaultdict(list)
        """The names of the features that each probe has."""
        self.feature = ""
        self.nodes = [self.add("v1", "Node", f"n{n}", spec={}, status={}) for n in range(self.random.randint(6, 12))]
        for node in self.nodes:
            node["metadata"]["labels"][HOST] = name(node)
        self.running = [self._pod(f"running-{n}", nodeName=name(self.pick(self.nodes))) for n in range(24)]
        self.terminating = self.running[:3]
        self.nominated = [self._pod(f"nominated-{n}") for n in range(self.pick([0, 3, 6]))]
        for pod in self.nominated:
            # The gate keeps kube-scheduler from placing it, or from withdrawing the nomination.
            pod["spec"]["schedulingGates"] = [{"name": "example.com/stay"}]
            pod["status"] = {"nominatedNodeName": name(self.pick(self.nodes))}
        self.probes = [self._pod(f"probe-{n}", schedulerName=PROBE_SCHEDULER) for n in range(probes)]

    def add(self, api_version, kind, name, namespace="", *, labels=None, annotations=None, **body):
        metadata = {"name": name, "namespace": namespace, "labels": labels or {}, "annotations": annotations or {}}
        self.objects.append({"apiVersion": api_version, "kind": kind, "metadata": metadata, **body})
        return self.objects[-1]

    def pods(self, *, probes, others=0.0):
        """The pods that get the current feature: these parts of the probes, and of the running and nominated pods."""
        chosen = [pod for pod in self.probes if self.chance(probes)]
        for pod in chosen:
            self.features[name(pod)].append(self.feature)
        return chosen + [pod for pod in self.running + self.nominated if self.chance(others)]

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, choices):
        return self.random.choice(list(choices))

    def some(self, choices, most=2):
        """At least one."""
        choices = list(choices)
        return self.random.sample(choices, self.random.randint(1, min(most, len(choices))))

    def _pod(self, name, **spec):
        spec |= {"containers": [{"name": "main", "image": "none"}], "volumes": []}
        spec["priority"] = self.pick([0, 0, 50, 100])
        return self.add("v1", "Pod", name, self.pick(["red", "red", "green", "blue"]), spec=spec)


def generate(seed, probes, features):
    world = World(seed, probes)
    for feature in features:
        world.feature = feature.__name__
        feature(world)
    return world


def name(manifest):
    return manifest["metadata"]["name"]
