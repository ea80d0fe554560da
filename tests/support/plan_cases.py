"""Inputs that Kubernetes changes before the scheduler sees them, each with the nodes that its pods should get.

Packing alone would put a pod on `small`, which is in zone a. `large` is in zone b.
"""

from typing import NamedTuple

from tests.support.manifests import kind

GPU, ZONE = "nvidia.com/gpu", "topology.kubernetes.io/zone"
SMALL, LARGE = "plan-small", "plan-large"
REFUSED = "refused"


class Case(NamedTuple):
    setting: list
    workloads: list
    """In the order in which they are submitted."""
    expected: dict
    """By pod: its node, None if it waits, or REFUSED."""


def simulated_node(name, zone, gpus, *, conditions=(), **spec):
    allocatable = {"cpu": "8", "memory": "64Gi", "pods": "110", GPU: str(gpus)}
    labels, annotations = {ZONE: zone, "kubernetes.io/hostname": name}, {"muster.dev/simulated": "true"}
    status = {"allocatable": allocatable, "conditions": [{"type": each, "status": "True"} for each in conditions]}
    return kind("v1", "Node", name, labels=labels, annotations=annotations, spec=spec, status=status)


def objects(case, namespace):
    """The case's cluster and its workloads, in a project of this name."""

    def placed(obj):
        is_global = obj["kind"] in ("Node", "PersistentVolume") or obj["kind"].endswith("Class")
        meta = obj["metadata"] | {"namespace": "" if is_global else namespace}
        meta["name"] += f".{namespace}" * (obj["kind"] == "PersistentVolume")  # A bound one outlasts its test.
        return obj | {"metadata": meta}

    nodes = {SMALL: simulated_node(SMALL, "a", 2), LARGE: simulated_node(LARGE, "b", 8)}
    nodes |= {obj["metadata"]["name"]: obj for obj in case.setting if obj["kind"] == "Node"}
    project = kind("run.ai/v1", "Project", namespace, spec={"deservedGpus": 10})
    setting = [placed(obj) for obj in case.setting if obj["kind"] != "Node"]
    return [kind("v1", "Namespace", namespace), *setting, *nodes.values(), project], list(map(placed, case.workloads))


def pod_spec(gpus=1, resources=None, **spec):
    resources = {"limits": {GPU: str(gpus)}} if resources is None else resources
    containers = [{"name": "main", "image": "none", "resources": resources}]
    return {"schedulerName": "muster", "containers": containers, **spec}


def pod(name="p", gpus=1, **spec):
    return kind("v1", "Pod", name, spec=pod_spec(gpus, **spec))


def job(name, pods=1, gpus=1, *, suspend=False, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod_spec(gpus, restartPolicy="Never", **spec)}
    spec = {"parallelism": pods, "completions": pods, "suspend": suspend, "template": template}
    return kind("batch/v1", "Job", name, spec=spec)


def replicated(kind_name, name, template, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": template}
    return kind(
        "apps/v1", kind_name, name, spec={"selector": {"matchLabels": {"app": name}}, "template": template, **spec}
    )


def priority_class(name, value, **fields):
    return kind("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def runtime_class(**fields):
    return kind("node.k8s.io/v1", "RuntimeClass", "plan-vm", handler="vm", **fields)


def limit_range(type_name="Container", **limits):
    return kind("v1", "LimitRange", type_name.lower(), spec={"limits": [{"type": type_name, **limits}]})


def storage_class(name, mode, provisioner="kubernetes.io/no-provisioner", *, is_default=False, **fields):
    annotations = {"storageclass.kubernetes.io/is-default-class": str(is_default).lower()}
    fields |= {"provisioner": provisioner, "volumeBindingMode": mode}
    return kind("storage.k8s.io/v1", "StorageClass", name, annotations=annotations, **fields)


def volume(name, class_name, zone, size="10Gi", **spec):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
    spec |= {"storageClassName": class_name, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]}
    spec |= {"local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    return kind("v1", "PersistentVolume", name, spec=spec)


def claim_spec(class_name=None):
    named = {} if class_name is None else {"storageClassName": class_name}
    return {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}, **named}


def claim(name, class_name=None):
    return kind("v1", "PersistentVolumeClaim", name, spec=claim_spec(class_name))


def mounting(name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}


def store(replicas, class_name, **spec):
    templates = [{"metadata": {"name": "data"}, "spec": claim_spec(class_name)}]
    return replicated("StatefulSet", "store", pod_spec(), replicas=replicas, volumeClaimTemplates=templates, **spec)


LOCAL = storage_class("plan-local", "WaitForFirstConsumer")
SCRATCH = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("plan-local")}}}
IN_VM = {"runtimeClassName": "plan-vm"}
VM_ONLY = {"key": "example.com/vm", "effect": "NoSchedule"}
ON_SMALL = {"nodeSelector": {ZONE: "a"}}

CASES = {
    "default priority class": Case(
        [priority_class("plan-usual", 80, globalDefault=True)],
        [job("busy", gpus=8, priorityClassName="medium-low"), pod(gpus=8)],
        {"busy-0": None, "p": LARGE},
    ),
    "a shipped class preempts": Case(
        [],
        [replicated("ReplicaSet", "busy", pod_spec(8)), pod(gpus=8, priorityClassName="high")],
        {"busy-0": None, "p": LARGE},
    ),
    "a class's value and policy": Case(
        [priority_class("plan-polite", 90, preemptionPolicy="Never")],
        [pod(priorityClassName="plan-polite"), pod("shipped", priorityClassName="build")],
        {"p": SMALL, "shipped": SMALL},
    ),
    "missing classes": Case(
        [],
        [pod("a", priorityClassName="plan-none"), pod("b", **IN_VM), pod("c", gpus=2)],
        {"a": REFUSED, "b": REFUSED, "c": SMALL},
    ),
    "runtime class": Case(
        [
            simulated_node(LARGE, "b", 8, taints=[VM_ONLY]),
            runtime_class(scheduling={"nodeSelector": {ZONE: "b"}, "tolerations": [VM_ONLY | {"operator": "Exists"}]}),
        ],
        [pod(**IN_VM), pod("elsewhere", **IN_VM, **ON_SMALL)],
        {"p": LARGE, "elsewhere": REFUSED},
    ),
    "overhead": Case(
        [runtime_class(overhead={"podFixed": {"cpu": "1"}})],
        [job("j", 2, resources={"limits": {"cpu": "4"}}, **IN_VM, **ON_SMALL)],
        {"j-0": SMALL, "j-1": None},
    ),
    "limit range defaults": Case(
        [limit_range(default={"cpu": "5", GPU: "4"}, min={"memory": "1Gi"})],
        [job("j", 2, resources={}), pod(resources={"requests": {"cpu": "6"}})],
        {"j-0": LARGE, "j-1": None, "p": REFUSED},
    ),
    "limit range bounds": Case(
        [limit_range(max={"cpu": "2"}, maxLimitRequestRatio={"cpu": "2"}), limit_range("Pod", max={GPU: "2"})],
        [
            pod("fits"),
            pod("gpus", gpus=3),
            pod("cpus", resources={"limits": {"cpu": "3", GPU: "1"}}),
            pod("ratio", resources={"limits": {"cpu": "2", GPU: "1"}, "requests": {"cpu": "500m"}}),
        ],
        {"fits": SMALL, "gpus": REFUSED, "cpus": REFUSED, "ratio": REFUSED},
    ),
    "refused by muster": Case(
        [], [pod("bypass", schedulerName="volcano"), pod(gpus=2)], {"bypass": REFUSED, "p": SMALL}
    ),
    "node pressure": Case([simulated_node(SMALL, "a", 2, conditions=["Ready", "DiskPressure"])], [pod()], {"p": LARGE}),
    "daemon set": Case(
        [simulated_node(SMALL, "a", 2, unschedulable=True)],
        [
            replicated(
                "DaemonSet",
                "agent",
                pod_spec(
                    affinity={
                        "nodeAffinity": {
                            "requiredDuringSchedulingIgnoredDuringExecution": {
                                "nodeSelectorTerms": [
                                    {
                                        "matchExpressions": [
                                            {
                                                "key": "kubernetes.io/hostname",
                                                "operator": "In",
                                                "values": [SMALL, LARGE],
                                            }
                                        ]
                                    }
                                ]
                            }
                        }
                    }
                ),
            ),
            pod(gpus=8),
        ],
        {f"agent-{SMALL}": SMALL, f"agent-{LARGE}": LARGE, "p": None},
    ),
    "suspended job": Case([], [job("later", gpus=8, suspend=True), pod(gpus=8)], {"p": LARGE}),
    "ephemeral volume": Case([LOCAL, volume("plan-b", "plan-local", "b")], [pod(volumes=[SCRATCH])], {"p": LARGE}),
    "claim templates": Case(
        [LOCAL, volume("plan-b", "plan-local", "b"), volume("plan-c", "plan-local", "b")],
        [store(3, "plan-local", ordinals={"start": 5})],
        {"store-5": LARGE, "store-6": LARGE, "store-7": None},
    ),
    "a stateful set starts in order": Case(
        [LOCAL, volume("plan-b", "plan-local", "b"), claim("data-store-0", "plan-none")],
        [store(2, "plan-local")],
        {"store-0": None, "store-1": None},
    ),
    "a stateful set starts in parallel": Case(
        [LOCAL, volume("plan-b", "plan-local", "b"), claim("data-store-0", "plan-none")],
        [store(2, "plan-local", podManagementPolicy="Parallel")],
        {"store-0": None, "store-1": LARGE},
    ),
    "immediate binding in the default class": Case(
        [
            storage_class("plan-now", "Immediate", is_default=True),
            *(volume("plan-tiny", "plan-now", "a", "1Gi"), volume("plan-huge", "plan-now", "a", "1Ti")),
            volume("plan-b", "plan-now", "b"),
        ],
        [claim("data"), pod(**mounting("data"))],
        {"p": LARGE},
    ),
    "a claim without a class": Case(
        [volume("plan-b", "", "b")],
        [claim("first", ""), pod("a", **mounting("first")), claim("second", ""), pod("b", **mounting("second"))],
        {"a": LARGE, "b": None},
    ),
}
