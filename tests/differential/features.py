"""What random clusters have besides volumes. `FEATURES` lists everything, in the order in which it is added."""

from tests.differential import devices, volumes
from tests.differential.worlds import HOST, NAMESPACES, ZONE, name

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
NODE_LABELS = {ZONE: "abc", "rack": "1234", "speed": ("1", "5", "10", "fast")}
POD_LABELS = {"app": ("web", "db", "cache"), "track": ("stable", "canary")}
EFFECTS = "NoSchedule", "NoExecute", "PreferNoSchedule"
TERMINATING = "terminating"


def labels(world):
    for node in world.nodes:
        node["metadata"]["labels"] |= {key: world.pick(v) for key, v in NODE_LABELS.items() if world.chance(0.85)}
        if world.chance(0.3):
            node["metadata"]["labels"]["runai/node-pool"] = "other"
    for pod in world.running + world.nominated + world.probes:
        pod["metadata"]["labels"] |= {key: world.pick(v) for key, v in POD_LABELS.items() if world.chance(0.8)}
    for pod in world.terminating:
        pod["metadata"]["labels"][TERMINATING] = "yes"


def resources(world):
    for node in world.nodes:
        offer = {"cpu": world.pick(["4", "7900m", "16"]), "memory": world.pick(["16Gi", "30G"])}
        offer |= {"pods": world.pick(["4", "110", "110", "110"]), "nvidia.com/gpu": world.pick("0488")}
        offer |= {"ephemeral-storage": "10Gi", "example.com/nic": world.pick("024")}
        node["status"] = {"capacity": offer, "allocatable": offer}
    for pod in world.pods(probes=0.4, others=0.7):
        spec = pod["spec"]
        spec["containers"][0]["resources"] = _requests(world)
        for number in range(world.pick([0, 0, 0, 1, 2])):
            sidecar = {"restartPolicy": "Always"} if world.chance(0.5) else {}
            init = {"name": f"init-{number}", "image": "none", "resources": _requests(world), **sidecar}
            spec.setdefault("initContainers", []).append(init)
        if world.chance(0.15):
            spec["overhead"] = {"cpu": "900m", "memory": "1Gi"}
        if "initContainers" not in spec and world.chance(0.15):
            spec["resources"] = {"requests": {"cpu": "3"}}


def _requests(world):
    shared = {"cpu": ("0", "100m", "1", "2"), "memory": ("1Gi", "5G"), "ephemeral-storage": ("3Gi",)}
    devices = {key: world.pick("124") for key in ("nvidia.com/gpu", "example.com/nic") if world.chance(0.25)}
    return {"requests": {key: world.pick(v) for key, v in shared.items() if world.chance(0.6)}, "limits": devices}


def taints(world):
    for node in world.nodes:
        node["spec"]["unschedulable"] = world.chance(0.08)
        if world.chance(0.2):
            node["spec"]["taints"] = [
                {"key": key, "value": world.pick(["", "x"]), "effect": world.pick(EFFECTS)} for key in world.some("kl")
            ]
    for pod in world.pods(probes=0.5):
        pod["spec"]["tolerations"] = [_toleration(world) for _ in range(world.pick([1, 2, 3]))]


def _toleration(world):
    key, effect = world.pick(["k", "l", "", "node.kubernetes.io/unschedulable"]), world.pick(["", "", *EFFECTS])
    if not key or world.chance(0.4):
        return {"key": key, "effect": effect, "operator": "Exists"}
    return {"key": key, "effect": effect, "operator": world.pick(["", "Equal"]), "value": world.pick(["", "x"])}


def node_affinity(world):
    for pod in world.pods(probes=0.15):
        if world.chance(0.3):
            pod["spec"]["nodeSelector"] = {key: world.pick(NODE_LABELS[key]) for key in world.some(NODE_LABELS, 1)}
        if world.chance(0.8):
            terms = [_node_term(world) for _ in range(world.pick([1, 2, 3]))]
            pod["spec"].setdefault("affinity", {})["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}


def _node_term(world):
    expressions = [_requirement(world, NODE_LABELS) for _ in range(world.pick([0, 1, 1, 2]))]
    if world.chance(0.2):
        expressions.append({"key": "speed", "operator": world.pick(["Gt", "Lt"]), "values": [world.pick("156")]})
    field = {"key": "metadata.name", "operator": world.pick(["In", "NotIn"]), "values": [name(world.pick(world.nodes))]}
    return {"matchExpressions": expressions, "matchFields": [field] if world.chance(0.2) else []}


def _requirement(world, labels):
    key, operator = world.pick(labels), world.pick(["In", "In", "NotIn", "Exists", "DoesNotExist"])
    return {"key": key, "operator": operator, "values": world.some(labels[key]) if "In" in operator else []}


def host_ports(world):
    for pod in world.pods(probes=0.15, others=0.4):
        spec, number = pod["spec"], world.pick([80, 443])
        port = {"containerPort": number, "protocol": world.pick(["TCP", "TCP", "UDP"])}
        if world.chance(0.2):
            spec["hostNetwork"] = True
        else:
            port |= {"hostPort": number, "hostIP": world.pick(["", "0.0.0.0", "::", "192.0.2.1", "192.0.2.2"])}
        world.pick(spec["containers"] + spec.get("initContainers", []))["ports"] = [port]


def pod_affinity(world):
    for pod in world.pods(probes=0.15, others=0.1):
        terms = [_pod_term(world) for _ in range(world.pick([1, 1, 2]))]
        for selector in (term["labelSelector"] for term in terms if "labelSelector" in term):
            # Muster departs here on purpose: it starts no pod for the company of one that is terminating.
            selector.setdefault("matchExpressions", []).append({"key": TERMINATING, "operator": "DoesNotExist"})
        pod["spec"].setdefault("affinity", {})["podAffinity"] = {REQUIRED: terms}


def pod_anti_affinity(world):
    for pod in world.pods(probes=0.15, others=0.08):
        terms = [_pod_term(world) for _ in range(world.pick([1, 1, 2]))]
        pod["spec"].setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: terms}
    # kube-scheduler overlooks a nominated pod's anti-affinity unless something else has set that filter going.
    if any("podAntiAffinity" in pod["spec"].get("affinity", {}) for pod in world.nominated):
        for pod in world.probes:
            pod["spec"].setdefault("affinity", {}).setdefault("podAntiAffinity", {REQUIRED: [{"topologyKey": HOST}]})


def _pod_term(world):
    term = {"topologyKey": world.pick([ZONE, "rack", HOST, HOST]), **_pod_selector(world)}
    if "matchLabelKeys" in term and world.chance(0.5):
        term["mismatchLabelKeys"] = term.pop("matchLabelKeys")
    if world.chance(0.25):
        term["namespaces"] = world.some(NAMESPACES)
    if world.chance(0.3):
        term["namespaceSelector"] = world.pick([{}, {"matchLabels": {"tier": "gold"}}, {"matchLabels": {"tier": "no"}}])
    return term


def _pod_selector(world):
    if world.chance(0.12):
        return world.pick([{}, {"labelSelector": {}}])
    if world.chance(0.3):
        return {"labelSelector": {"matchExpressions": [_requirement(world, POD_LABELS)]}}
    own_track = {"matchLabelKeys": ["track"]} if world.chance(0.2) else {}
    return {"labelSelector": {"matchLabels": {"app": world.pick(POD_LABELS["app"])}}, **own_track}


def topology_spread(world):
    for pod in world.pods(probes=0.25):
        constraints = pod["spec"]["topologySpreadConstraints"] = []
        for key in world.some([ZONE, "rack", HOST]):
            required = world.chance(0.85)
            constraint = {"topologyKey": key, "maxSkew": world.pick([1, 1, 2]), **_pod_selector(world)}
            constraint["whenUnsatisfiable"] = "DoNotSchedule" if required else "ScheduleAnyway"
            for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
                constraint |= {policy: world.pick(["Honor", "Ignore"])} if world.chance(0.4) else {}
            constraint |= {"minDomains": world.pick([2, 4])} if required and world.chance(0.2) else {}
            constraints.append(constraint)


FEATURES = [
    labels,
    resources,
    taints,
    node_affinity,
    host_ports,
    pod_affinity,
    pod_anti_affinity,
    topology_spread,
    *volumes.FEATURES,
    devices.resource_claims,
]
