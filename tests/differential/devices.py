"""Random ResourceSlices, DeviceClasses and ResourceClaims."""

from tests.differential.worlds import ZONE, name
from tests.support.devices import API, device, gpu_class, resource_slice, selectors

GATES = "--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true,DRAPartitionableDevices=true"
TAINT_RULES_API = "--runtime-config=resource.k8s.io/v1alpha3=true"
"""With device taints on, kube-scheduler does not start without it."""
GPUS, NICS, CARD, ROOT = "gpu.example.com", "net.example.com", "example.com/card", "example.com/root"

_GPU = f"device.attributes['{GPUS}']"
# None fails on a device, since kube-scheduler then gives up on the pod, and Muster only on the device.
_SELECTORS = (
    f"{_GPU}.model in ['L4', 'A100']",
    f"{_GPU}.model.lowerAscii().matches('^[ah].00$')",
    f"device.capacity['{GPUS}'].memory.compareTo(quantity('40Gi')) >= 0",
    f"device.capacity['{GPUS}'].memory.isLessThan(quantity('81920Mi'))",
    f"{_GPU}.cuda.isGreaterThan(semver('8.9.0'))",
    f"cel.bind(gpu, {_GPU}, gpu.cuda.major() < 10 && gpu.index % 2 == 0)",
    f"{_GPU}.?ecc.orValue(false)",
    f"!has({_GPU}.ecc) || {_GPU}.model.substring(1).startsWith('1')",
    "'root' in device.attributes['example.com'] && device.attributes['example.com'].root != 'b'",
)


def resource_claims(world):
    world.add(API, "DeviceClass", "gpu", spec=gpu_class(GPUS) | {"extendedResourceName": CARD})
    world.add(API, "DeviceClass", "mig", spec=gpu_class(GPUS, "mig"))
    world.add(API, "DeviceClass", "nic", spec=gpu_class(NICS, "nic"))
    free = {name(node): _offer(world, node) for node in world.nodes}
    fabric = _fabric(world)
    allocated = []
    for pod in (pod for pod in world.running if free[pod["spec"]["nodeName"]] and world.chance(0.35)):
        node = pod["spec"]["nodeName"]
        taken = free[node].pop(world.random.randrange(len(free[node])))
        allocated.append(_allocated(world, pod, GPUS, node, taken, _on(node)))
        if world.chance(0.7):  # The others are allocated, but used by no pod.
            _use(pod, allocated[-1])
    if world.chance(0.5):
        allocated.append(_allocated(world, world.running[-1], NICS, "fabric", "link-0", fabric))
    for pod in world.pods(probes=0.15):
        namespace = pod["metadata"]["namespace"]
        if (nearby := [it for it in allocated if it["metadata"]["namespace"] == namespace]) and world.chance(0.15):
            _use(pod, world.pick(nearby))
        for number, spec in enumerate(_specs(world)):
            _use(pod, world.add(API, "ResourceClaim", f"{name(pod)}-{number}", namespace, spec=spec))
        # Two faults of kube-scheduler 1.34 are avoided. It lets a class's implicit name onto nodes without devices,
        # and for a pod with claims it wants devices for a resource even where the device plugin provides it.
        if "resourceClaims" not in pod["spec"]:
            resources = pod["spec"]["containers"][0].setdefault("resources", {})
            resources.setdefault("limits", {})[CARD] = world.pick("123")


def _has_counters(world):
    """kube-scheduler 1.34 loses the counters of a device that a taint or constraint rules out, so they never meet."""
    return world.seed % 2


def _offer(world, node):
    """Returns the names of the node's GPUs."""
    if world.chance(0.3):
        node["status"]["allocatable"][CARD] = node["status"]["capacity"][CARD] = world.pick("12")
    gpus = [_gpu(world, index) for index in range(world.pick([0, 2, 4, 4, 6]))]
    spec = resource_slice(GPUS, name(node), gpus)
    names = [each["name"] for each in gpus]
    if gpus and _has_counters(world) and world.chance(0.6):
        spec["sharedCounters"] = [{"name": "first", "counters": {"cores": {"value": "7"}}}]
        parts = [_gpu(world, 10 + index, type="mig") for index in range(3)]
        for each, cores in zip([gpus[0], *parts], "7334", strict=True):
            each.pop("taints", None)
            each["consumesCounters"] = [{"counterSet": "first", "counters": {"cores": {"value": cores}}}]
        gpus += parts
    world.add(API, "ResourceSlice", f"{name(node)}-gpus", spec=spec)
    nics = [device(f"nic-{root}", type="nic", **{ROOT: root}) for root in world.some("abc")]
    if world.chance(0.6):
        world.add(API, "ResourceSlice", f"{name(node)}-nics", spec=resource_slice(NICS, name(node), nics))
    return names


def _gpu(world, index, **attributes):
    model, memory, cuda = world.pick([("L4", "24Gi", "8.9.0"), ("A100", "80Gi", "8.0.0"), ("B200", "180Gi", "10.0.0")])
    attributes |= {ROOT: world.pick("ab")} if world.chance(0.9) else {}
    attributes |= {"ecc": world.chance(0.7)} if world.chance(0.7) else {}
    taints = (
        {"taints": [{"key": "xid", "effect": world.pick(["NoSchedule", "NoExecute"])}]} if world.chance(0.3) else {}
    )
    return device(f"gpu-{index}", memory, taints, model=model, index=index, cuda={"version": cuda}, **attributes)


def _fabric(world):
    """Adds a NIC on the network, and returns the selector of the nodes that reach it."""
    spec = resource_slice(NICS, "fabric", [device("link-0", type="nic")])
    del spec["nodeName"]
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": world.some("abc")}]}
    reach = {"nodeSelectorTerms": [term]} if world.chance(0.7) else None
    world.add(API, "ResourceSlice", "fabric", spec=spec | ({"nodeSelector": reach} if reach else {"allNodes": True}))
    return reach


def _on(node):
    return {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}


def _allocated(world, pod, driver, pool, taken, reach):
    spec = {
        "devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu" if driver == GPUS else "nic"}}]}
    }
    results = [{"request": "r", "driver": driver, "pool": pool, "device": taken}]
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": reach}}
    # Without a consumer, kube-scheduler would free the claim as soon as a probe that names it is refused.
    status["reservedFor"] = [{"resource": "pods", "name": name(pod), "uid": "00000000-0000-0000-0000-000000000000"}]
    return world.add(API, "ResourceClaim", f"{pool}-{taken}", pod["metadata"]["namespace"], spec=spec, status=status)


def _use(pod, claim):
    used = pod["spec"].setdefault("resourceClaims", [])
    used.append({"name": f"claim-{len(used)}", "resourceClaimName": name(claim)})


def _specs(world):
    """Those of one pod's claims. Partitions get no constraints: one that is passed over would use up counters."""
    specs = [_spec(world) for _ in range(world.pick([0, 1, 1, 1, 1, 2]))]
    requests = (request for spec in specs for request in spec["devices"]["requests"])
    options = (option for request in requests for option in request.get("firstAvailable") or [request["exactly"]])
    if any(option["deviceClassName"] == "mig" for option in options):
        for spec in specs:
            spec["devices"]["constraints"] = []
    return specs


def _spec(world):
    requests = [{"name": f"r{number}"} for number in range(world.pick([1, 1, 1, 2]))]
    constraint = {"matchAttribute": ROOT, "requests": ["r0"] if world.chance(0.3) else []}
    constraints = [constraint] if not _has_counters(world) and world.chance(0.4) else []
    for request in requests:
        if world.chance(0.2):
            request["firstAvailable"] = [{"name": option, **_wanted(world)} for option in "xy"]
        else:
            request["exactly"] = _wanted(world) | ({"adminAccess": True} if world.chance(0.15) else {})
            # Where `All` fails among alternatives or under a constraint, kube-scheduler tries nothing else.
            if not constraints and len(requests) == 1 and world.chance(0.2):
                request["exactly"] |= {"allocationMode": "All", "count": None}
    return {"devices": {"requests": requests, "constraints": constraints}}


def _wanted(world):
    wanted = {"deviceClassName": world.pick(["gpu", "gpu", "gpu", "gpu", "nic", "mig"])}
    wanted["count"] = world.pick([1, 1, 2])
    if wanted["deviceClassName"] != "nic" and world.chance(0.6):
        wanted["selectors"] = selectors(world.pick(_SELECTORS))
    if world.chance(0.2):
        wanted["tolerations"] = [{"key": "xid", "operator": "Exists", "effect": world.pick(["", "NoSchedule"])}]
    return wanted
