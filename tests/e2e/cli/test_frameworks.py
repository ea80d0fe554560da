"""Every framework, submitted with nothing but an image, GPUs and a command, as Run:ai's own examples are."""

import pytest

from tests.support.api import ApiClient
from tests.support.frameworks import KINDS, install

# The container that each operator looks for, and each role's GPUs from the command line and from the API.
FRAMEWORKS = {
    "PyTorch": ("main", {"master": 1, "workers": 1}, {"workers": 1}),
    "MPI": ("main", {"Launcher": 0, "Worker": 1}, {"Launcher": 0, "Worker": 1}),
    "TF": ("tensorflow", {"Chief": 1, "Worker": 1}, {"Worker": 1}),
    "XGBoost": ("xgboost", {"Master": 1, "Worker": 1}, {"Master": 1}),
    "JAX": ("jax", {"Worker": 1}, {"Worker": 1}),
}


def gpus_by_role(made, container_name):
    spec = made["spec"]
    (roles,) = (spec[key] for key in spec if key.endswith(("ReplicaSpecs", "distributedTraining")))
    gpus = {}
    for role, each in roles.items():
        (container,) = each["template"]["spec"]["containers"]
        assert (container["name"], each.get("replicas", 1)) == (container_name, 1)
        runs_sshd = made["kind"] == "MPIJob" and role == "Worker"
        assert container.get("command") == (None if runs_sshd else ["train"])
        gpus[role] = int(container.get("resources", {}).get("limits", {}).get("nvidia.com/gpu", 0))
    return gpus


@pytest.mark.slow
async def test_every_framework_is_made_with_its_defaults(sandbox, kube, muster, teams):
    project = muster.json(f"project describe {teams[0]}")
    async with ApiClient.administrator(sandbox) as api:
        for framework, (container, *expected) in FRAMEWORKS.items():
            name, kind = framework.lower(), KINDS.get(f"{framework}Job")
            if framework == "PyTorch":
                kind = KINDS["RunaiJob"]
            else:
                await install(kube, kind)
            muster(f"training {name} submit {name}-bare -p {teams[0]} -i ubuntu")
            muster(f"training {name} submit {name}-cli -p {teams[0]} -i ubuntu -g 1 --command -- train")
            spec = {"image": "ubuntu", "command": "train", "compute": {"gpuDevicesRequest": 1}}
            request = {"name": f"{name}-api", "projectId": str(project["id"]), "clusterId": project["clusterId"]}
            await api.post("/workloads/distributed", request | {"spec": spec | {"distributedFramework": framework}})
            made = [await kube.get(kind, f"runai-{teams[0]}/{name}-{way}") for way in ("cli", "api")]
            assert [gpus_by_role(each, container) for each in made] == expected
