"""Two teams with one of everything that a route can be about, for tests that go through every route."""

import re
from dataclasses import dataclass
from functools import partial

from tests.support.receivers import closed_url
from tests.support.volumes import bound_claim
from tests.support.waiting import eventually

SPECS = {
    "trainings": {},
    "workspaces": {"exposedUrls": [{"container": 8888}]},
    "distributed": {"distributedFramework": "PyTorch", "numWorkers": 1},
    "inferences": {"servingPort": {"container": 8000}},
}
_LOGIN = {"user": "u", "password": "p"}


def asset_specs(made):
    """By their path below /asset. Some name an earlier one, whose id is in `made`."""
    credential, environment = made.get("credentials/password"), made.get("environment")
    return {
        "credentials/password": _LOGIN,
        "credentials/access-key": {"accessKeyId": "a", "secretAccessKey": "s"},
        "credentials/docker-registry": _LOGIN | {"url": "registry.example.com"},
        "credentials/generic-secret": {"keyValuePairs": [{"key": "K", "value": "v"}]},
        "environment": {"image": "none"},
        "compute": {"gpuDevicesRequest": 1},
        "workload-template": {"assets": {"environment": environment}},
        "datasource/pvc": {"path": "/data", "claimName": "data", "existingPvc": True},
        "datasource/nfs": {"server": "nas", "path": "/exports", "mountPath": "/data"},
        "datasource/host-path": {"path": "/data", "mountPath": "/data"},
        "datasource/git": {"repository": "https://example.com/a.git", "path": "/code"},
        "datasource/s3": {"bucket": "bucket", "path": "/data"},
        "datasource/config-map": {"configMap": "map", "mountPath": "/data"},
        "datasource/secrets": {"credentialAssetId": credential, "mountPath": "/data"},
    }


@dataclass
class Tenant:
    name: str
    ids: dict[str, str]
    """By the name of a path's parameter."""
    workloads: dict[str, str]
    assets: dict[str, str]
    data_volume: str = "none"

    def ids_for(self, template):
        """A data volume takes a bound claim, so there is one only after `add_data_volume`."""
        kind = next((kind for kind in SPECS if f"/{kind}/" in template), "trainings")
        asset = next((made for path, made in self.assets.items() if f"/{path}/" in template), "none")
        asset = self.data_volume if "datavolumes" in template else asset
        return self.ids | {"workloadId": self.workloads[kind], "assetId": asset}

    def path(self, template):
        return re.sub(r"\{(\w+)\}", lambda found: self.ids_for(template)[found[1]], template)


async def shared_ids(api, name):
    """What belongs to no team."""
    pool = await api.post("/node-pools", {"name": name, "labelKey": "example.com/pool", "labelValue": name})
    topology = await api.post("/network-topologies", {"name": name, "levels": ["rack"]})
    ids = {"nodepoolId": pool["id"], "nodepoolName": name, "topologyId": topology["id"], "roleId": "1"}
    ids |= dict.fromkeys(("nodeId", "podId", "reportId"), "none")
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
    assets, scope = {}, {"scope": "project", "projectId": int(project["id"])}
    for number, path in enumerate(asset_specs({})):
        spec = asset_specs(assets)[path]
        made = await api.post(f"/asset/{path}", {"meta": scope | {"name": f"{name}-{number}"}, "spec": spec})
        assets[path] = made["meta"]["id"]
    await api.post("/notification-channels", {"name": name, "type": "webhook", "config": {"url": closed_url()}})
    subscription = await api.post("/subscriptions", {"events": [{"category": "workload"}], "channels": [name]})
    ids |= {"channelName": name, "subscriptionId": subscription["id"]}
    return Tenant(name, shared | ids | {"accessRuleId": str(rule["id"])}, workloads, assets)


async def add_data_volume(api, site, team):
    """It goes with the team's project."""
    await bound_claim(site, f"runai-{team.name}", "data")
    body = {"name": f"{team.name}-volume", "originPvcName": "data", "projectId": team.ids["projectId"]}
    team.data_volume = (await api.post("/datavolumes", body))["id"]


async def remove(api, *tenants):
    for each in tenants:
        await api.delete(each.path("notification-channels/{channelName}"))
        for workload in each.workloads.values():
            await api.delete(f"/workloads/{workload}")
        for path, asset in reversed(each.assets.items()):
            await api.delete(f"/asset/{path}/{asset}")
    for template in ("users/{userId}", "apps/{appId}"):
        for each in tenants:
            await api.delete(each.path(template))

    async def deleted(path):
        await api.delete(path)  # It is refused until the pods of the deleted workloads have ended.
        return True

    for each in tenants:
        await eventually(partial(deleted, each.path("org-unit/projects/{projectId}")), seconds=60, every=0.3)
    for each in tenants:
        await api.delete(each.path("org-unit/departments/{departmentId}"))
    for template in ("node-pools/{nodepoolId}", "network-topologies/{topologyId}"):
        await api.delete(tenants[0].path(template))
