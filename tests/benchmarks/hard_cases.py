"""Clusters that each use one feature heavily, as manifests. The work in each grows in step with its nodes."""

from random import Random

from tests.support import devices, storage
from tests.support.manifests import kind

GPU, HOST, ZONE = "nvidia.com/gpu", "kubernetes.io/hostname", "topology.kubernetes.io/zone"
RACK_NODES, REPLICAS, DRA_DRIVER = 20, 16, "gpu.nvidia.com"
CASES = {}


class Site:
    """Nodes of 8 GPUs in racks and four zones, and a queue `team` whose quota is all of them."""

    def __init__(self, nodes):
        self.size, self.random, self.objects = nodes, Random(0), []
        self.nodes = [self._node(number) for number in range(nodes)]
        self.queue("team", 8 * nodes)
        levels = [{"nodeLabel": label} for label in (ZONE, "rack", HOST)]
        self.add(kind("kai.scheduler/v1alpha1", "Topology", "site", spec={"levels": levels}))

    def add(self, *objects):
        self.objects += objects
        return objects[0]

    def queue(self, name, gpus, parent=None):
        resources = {each: {"quota": gpus if each == "gpu" else -1, "limit": -1} for each in ("gpu", "cpu", "memory")}
        spec = {"resources": resources} | ({"parentQueue": parent} if parent else {})
        self.add(kind("scheduling.run.ai/v2", "Queue", name, spec=spec))

    def pod(self, queue="team", gpus=1, cpu=2000, mib=4096, *, app="", on=None, annotations=None, ports=(), **spec):
        """One that is `on` a node runs, and would be made again."""
        resources = {"requests": {"cpu": f"{cpu}m", "memory": f"{mib}Mi"}, "limits": {GPU: gpus} if gpus else {}}
        container = {"name": "main", "resources": resources, "ports": [{"hostPort": port} for port in ports]}
        spec |= {"schedulerName": "muster", "containers": [container]}
        name, labels = f"pod-{len(self.objects)}", {"runai/queue": queue, "component": "worker", "app": app}
        pod = kind("v1", "Pod", name, namespace="ns", labels=labels, annotations=annotations, spec=spec)
        if on is not None:
            owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name + "-set"}
            pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
            spec |= {"nodeName": f"node-{on}", "priorityClassName": "train"}
        return self.add(pod)

    def gang(self, queue, pods, level=None, **terms):
        name, rule = f"gang-{len(self.objects)}", {"topology": "site", "requiredTopologyLevel": level}
        spec = {"minMember": pods, "queue": queue} | ({"topologyConstraint": rule} if level else {})
        self.add(kind("scheduling.run.ai/v2alpha2", "PodGroup", name, namespace="ns", spec=spec))
        for _ in range(pods):
            self.pod(queue, annotations={"pod-group-name": name}, **terms)

    def apps(self, per_node=4):
        """The name of each pod's app."""
        return [f"app-{number // REPLICAS}" for number in range(per_node * self.size)]

    def any_size(self):
        pick = self.random.randint
        return {"gpus": self.random.choice([1, 1, 1, 2, 4]), "cpu": pick(500, 16_000), "mib": pick(512, 65_536)}

    def borrow_everything(self, app_of=lambda number: ""):
        self.queue("guest", 0)
        for number in range(4 * self.size):
            self.pod("guest", 2, on=number // 4, app=app_of(number))

    def _node(self, number):
        name, room = f"node-{number}", {"cpu": 96, "memory": "768Gi", "pods": 110, GPU: 8}
        labels = {HOST: name, "rack": f"rack-{number // RACK_NODES}", ZONE: f"zone-{4 * number // self.size}"}
        labels[f"{GPU}.memory"] = "81920"
        return self.add(kind("v1", "Node", name, labels=labels, spec={}, status={"allocatable": room}))


def case(build):
    CASES[build.__name__.replace("_", "-")] = build
    return build


def term(app, key=HOST):
    return {"labelSelector": {"matchLabels": {"component": "worker", "app": app}}, "topologyKey": key}


def affinity(which, required=(), preferred=()):
    suffix = "DuringSchedulingIgnoredDuringExecution"
    rules = {f"required{suffix}": required, f"preferred{suffix}": preferred}
    return {which: {name: value for name, value in rules.items() if value}}


def spread(app, key, mode="DoNotSchedule"):
    return [term(app, key) | {"maxSkew": 1, "whenUnsatisfiable": mode}]


def node_term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


def local_volume(name, node, **more):
    spec = {"storageClassName": "disks", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Ti"}}
    return kind("v1", "PersistentVolume", name, spec=spec | {"nodeAffinity": storage.on_hosts(f"node-{node}")} | more)


def budget(app, allowed):
    spec = {"selector": term(app)["labelSelector"], "maxUnavailable": allowed}
    return kind("policy/v1", "PodDisruptionBudget", app, namespace="ns", spec=spec)


@case
def plain(site):
    for _ in range(4 * site.size):
        site.pod()


@case
def pod_sizes(site):
    """No two pods are alike, and nor is what is left of any two nodes."""
    for number in range(site.size):
        site.pod(on=number, **site.any_size())
    for _ in range(3 * site.size):
        site.pod(**site.any_size())


@case
def spread_placement(site):
    site.add(kind("run.ai/v1", "NodePool", "default", spec={"gpuPlacement": "spread"}))
    pod_sizes(site)


@case
def gpu_memory_sizes(site):
    for _ in range(4 * site.size):
        site.pod(gpus=0, annotations={"gpu-memory": str(128 * site.random.randint(8, 400))})


@case
def more_than_fits(site):
    """Fractions and whole GPUs of many sizes, for 130% of the GPUs."""
    sizes = [site.any_size() for _ in range(40)]
    sizes += [site.any_size() | {"gpus": 0, "annotations": {"gpu-fraction": f"0.{n}"}} for n in range(21, 100, 4)]
    wanted = 1.3 * 8 * site.size
    while wanted > 0:
        site.pod(**(size := site.random.choice(sizes)))
        wanted -= size["gpus"] or float(size["annotations"]["gpu-fraction"])


@case
def node_selectors_and_taints(site):
    """Each rack is for its own pods."""
    for node in site.nodes:
        node["spec"]["taints"] = [{"key": node["metadata"]["labels"]["rack"], "effect": "NoSchedule"}]
    for number in range(4 * site.size):
        rack = f"rack-{number % (site.size // RACK_NODES)}"
        site.pod(mib=1024 + number, nodeSelector={"rack": rack}, tolerations=[{"key": rack, "operator": "Exists"}])


@case
def node_affinity(site):
    """Each pod avoids one node and prefers another."""
    for _ in range(4 * site.size):
        bad, good = (f"node-{site.random.randrange(site.size)}" for _ in range(2))
        required = {"nodeSelectorTerms": [node_term(HOST, "NotIn", bad)]}
        site.pod(
            affinity=affinity("nodeAffinity", required, [{"weight": 9, "preference": node_term(HOST, "In", good)}])
        )


@case
def pod_affinity(site):
    for app in site.apps():
        site.pod(app=app, affinity=affinity("podAffinity", [term(app, "rack")]))


@case
def pod_anti_affinity(site):
    """Many small apps, and one with a pod for every node."""
    for app in site.apps(3) + ["everywhere"] * site.size:
        site.pod(app=app, affinity=affinity("podAntiAffinity", [term(app)]))


@case
def preferred_anti_affinity(site):
    for app in site.apps():
        site.pod(app=app, affinity=affinity("podAntiAffinity", (), [{"weight": 50, "podAffinityTerm": term(app)}]))


@case
def spread_over_zones(site):
    for app in site.apps(3) + ["large"] * site.size:
        site.pod(app=app, topologySpreadConstraints=spread(app, ZONE))


@case
def soft_spread_over_hosts(site):
    for app in site.apps():
        site.pod(app=app, topologySpreadConstraints=spread(app, HOST, "ScheduleAnyway"))


@case
def host_ports(site):
    for number in range(4 * site.size):
        site.pod(ports=[9000 + number // site.size])


@case
def bound_local_volumes(site):
    site.add(storage.storage_class(provisioner="kubernetes.io/no-provisioner"))
    for number in range(2 * site.size):
        name = f"data-{number}"
        site.add(*storage.bound(name, nodeAffinity=storage.on_hosts(f"node-{number // 2}")))
        site.pod(volumes=storage.mounts(name))


@case
def free_local_volumes(site):
    site.add(storage.storage_class(provisioner="kubernetes.io/no-provisioner"))
    for number in range(2 * site.size):
        site.add(local_volume(name := f"data-{number}", number // 2), storage.claim(name, size=f"{1 + number % 500}Gi"))
        site.pod(volumes=storage.mounts(name))


@case
def attach_limits(site):
    site.add(*(storage.attach_limit(node["metadata"]["name"], 2) for node in site.nodes))
    for number in range(2 * site.size):
        site.add(*storage.bound(name := f"data-{number}"))
        site.pod(volumes=storage.mounts(name))


@case
def resource_claims(site):
    """The GPUs come from ResourceSlices, and the pods have 50 sizes."""
    site.add(kind(devices.API, "DeviceClass", "gpu", spec=devices.gpu_class(DRA_DRIVER)))
    site.add(kind(devices.API, "ResourceClaimTemplate", "gpu", namespace="ns", spec={"spec": devices.claim("gpu", 2)}))
    for node in site.nodes:
        del node["status"]["allocatable"][GPU]
        name = node["metadata"]["name"]
        site.add(kind(devices.API, "ResourceSlice", name, spec=devices.resource_slice(DRA_DRIVER, name, 8)))
    for number in range(2 * site.size):
        site.pod(gpus=0, mib=1024 + number % 50, resourceClaims=devices.from_template("gpu"))


@case
def disruption_budgets(site):
    """Reclaim from apps of four pods, of which only one in eight may lose a pod."""
    site.borrow_everything(lambda number: f"app-{number % site.size}")
    site.add(*(budget(f"app-{number}", int(number % 8 == 0)) for number in range(site.size)))
    for _ in range(site.size // 8):
        site.pod(gpus=2)


@case
def many_queues(site):
    """A queue for every other node, in departments of ten. Each takes its quota back."""
    site.objects = [each for each in site.objects if each["kind"] != "Queue"]
    site.borrow_everything()
    for number in range(site.size // 2):
        if number % 10 == 0:
            site.queue(department := f"department-{number}", 20)
        site.queue(f"team-{number}", 2, department)
        site.pod(f"team-{number}", 2)


@case
def gangs_that_reclaim_racks(site):
    site.borrow_everything()
    site.gang("team", site.size // 8, ZONE, gpus=8)
    for _ in range(site.size // 100):
        site.gang("team", 16, "rack", gpus=8)


@case
def backlog(site):
    """One GPU is free on each node, and gangs of many sizes want two."""
    for number in range(site.size):
        site.pod(gpus=7, on=number)["metadata"]["labels"]["kai.scheduler/preemptibility"] = "non-preemptible"
    for _ in range(site.size // 2):
        site.gang(
            "team", site.random.randint(2, 8), site.random.choice([None, "rack"]), **site.any_size() | {"gpus": 2}
        )


@case
def mixed(site):
    """Each app has a size of its own, a budget, and some of the other features."""
    pick = site.random.choice
    site.add(storage.storage_class(provisioner="kubernetes.io/no-provisioner"))
    site.add(*(local_volume(f"disk-{number}", number) for number in range(site.size)))
    for app in dict.fromkeys(site.apps(3)):
        rules = pick([site.any_size(), {"gpus": 0, "annotations": {"gpu-memory": str(512 * pick(range(2, 80)))}}])
        rules |= pick(
            [{}, {"affinity": affinity("podAntiAffinity", [term(app)])}, {"ports": [pick(range(9000, 9009))]}]
        )
        rules |= pick([{}, {"topologySpreadConstraints": spread(app, pick(["rack", ZONE]), "ScheduleAnyway")}])
        rules |= pick([{}, {"nodeSelector": {ZONE: f"zone-{pick(range(4))}"}}])
        has_disks = site.random.random() < 0.15
        site.add(budget(app, 1))
        for _ in range(REPLICAS):
            claims = [site.add(storage.claim(f"data-{len(site.objects)}"))["metadata"]["name"]] if has_disks else []
            site.pod(app=app, volumes=storage.mounts(*claims), **rules)


def manifests(name, nodes):
    CASES[name](site := Site(nodes))
    return {"apiVersion": "v1", "kind": "List", "items": site.objects}
