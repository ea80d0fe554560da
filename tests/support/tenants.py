"""Two teams with one of everything that a route can be about, for tests that go through every route."""

import re
from dataclasses import dataclass

SPECS = {
    "trainings": {},
    "workspaces": {"exposedUrls": [{"container": 8888}]},
    "distributed": {"distributedFramework": "PyTorch", "numWorkers": 1},
    "inferences": {"servingPort": {"container": 8000}},
}


@dataclass
class Tenant:
    name: str
    ids: dict[str, str]
    """By the name of a path's parameter."""
    workloads: dict[str, str]

    def path(self, template):
        kind = next((kind for kind in SPECS if f"/{kind}/" in template), "trainings")
        ids = self.ids | {"workloadId": self.workloads[kind]}
        return re.sub(r"\{(\w+)\}", lambda found: ids[found[1]], template)


async def shared_ids(api, name):
    """What belongs to no team."""
    pool = await api.post("/node-pools", {"name": name, "labelKey": "example.com/pool", "labelValue": name})
    topology = await api.post("/network-topologies", {"name": name, "levels": ["rack"]})
    ids = {"nodepoolId": pool["id"], "topologyId": topology["id"], "roleId": "1"}
    return ids | {"clusterId": (await api.get("/clusters"))[0]["uuid"]}


async def tenant(api, name, shared):
    """Its workloads wait, since it has no nodes."""
    department = await api.post("/org-unit/departments", {"name": f"{name}-department"})
    project = await api.post("/org-unit/projects", {"name": name, "parentId": department["id"]})
    user, app = await api.post("/users", {"email": f"{name}@example.com"}), await api.post("/apps", {"name": name})
    rule = await api.grant("user", user["username"], "Viewer", "project", project["id"])
    ids = {"departmentId": department["id"], "projectId": project["id"], "userId": user["id"], "appId": app["id"]}
    workloads = {}
    for kind, spec in SPECS.items():
        request = {"name": f"{name}-{kind}", "projectId": project["id"], "spec": {"image": "none", **spec}}
        workloads[kind] = (await api.post(f"/workloads/{kind}", request))["workloadId"]
    return Tenant(name, shared | ids | {"accessRuleId": str(rule["id"])}, workloads)


async def remove(api, *tenants):
    for each in tenants:
        for workload in each.workloads.values():
            await api.delete(f"/workloads/{workload}")
    for template in ("users/{userId}", "apps/{appId}", "org-unit/projects/{projectId}"):
        for each in tenants:
            await api.delete(each.path(template))
    for each in tenants:
        await api.delete(each.path("org-unit/departments/{departmentId}"))
    for template in ("node-pools/{nodepoolId}", "network-topologies/{topologyId}"):
        await api.delete(tenants[0].path(template))
