"""Assets, with Run:ai's own client where it has the call. The projects have no nodes, so their workloads wait."""

import asyncio
import json
from base64 import b64decode, b64encode
from types import SimpleNamespace

import pytest
from runai import models
from runai.api_client import ApiClient
from runai.configuration import Configuration
from runai.runai_client import RunaiClient

from muster.api.assets.secrets import SECRET
from muster.api.assets.volumes import CLAIM, VOLUME
from muster.api.submission.creation import find
from muster.proto.k8s.meta import Namespace
from muster.proto.resources import Asset
from muster.workloads.kinds import RunaiJob
from tests.support import volumes
from tests.support.cli import Cli
from tests.support.sandbox import query
from tests.support.waiting import eventually

GENERIC = "credentials/generic-secret"
NFS = {"server": "nas", "path": "/exports", "mountPath": "/data"}


class Team:
    def __init__(self, api, kube, project):
        self.api, self.kube, self.id, self.name = api, kube, project["id"], project["name"]
        self.namespace = f"runai-{self.name}"
        self.scope = {"scope": "project", "projectId": int(self.id)}

    async def make(self, path, name, spec, *, scope=None, by=None, expect=201):
        body = {"meta": {"name": name} | (scope or self.scope), "spec": spec}
        made = await (by or self.api).post(f"/asset/{path}", body, expect=expect)
        return made["meta"]["id"] if expect == 201 else made["message"]

    async def submit(self, name, *, by=None, expect=202, spec=None, **more):
        body = {"name": name, "projectId": self.id, "spec": {"image": "none"} if spec is None else spec} | more
        return await (by or self.api).post("/workloads/trainings", body, expect=expect)

    async def read(self, kind, name):
        return await find(self.kube, kind, f"{self.namespace}/{name}")

    async def token(self, credential):
        secret = await self.read(SECRET, f"muster-credential-{credential}")
        return secret and b64decode(secret["data"]["TOKEN"]).decode()

    async def lacks(self, kind, name):
        found = await self.read(kind, name)
        return not found or "deletionTimestamp" in found["metadata"]

    async def clear(self):
        for each in (await self.api.get("/workloads", params={"filterBy": f"projectName=={self.name}"}))["workloads"]:
            await self.api.send("DELETE", f"/workloads/{each['id']}")


@pytest.fixture
async def org(api, site):
    """Teams a and b are in a department, and c is not."""
    department = await api.post("/org-unit/departments", {"name": site.name("d")})
    teams = {}

    async def add(name, parent):
        project = await api.post("/org-unit/projects", {"name": site.name(name), "parentId": parent})
        teams[name] = Team(api, site.kube, project)

    await asyncio.gather(add("a", department["id"]), add("b", department["id"]), add("c", None))
    for team in teams.values():
        await eventually(lambda team=team: find(site.kube, Namespace.KIND, team.namespace))
    yield SimpleNamespace(**teams, scope={"scope": "department", "departmentId": department["id"]})
    for team in teams.values():
        await team.clear()
        await api.delete(f"/org-unit/projects/{team.id}")
    await api.delete(f"/org-unit/departments/{department['id']}")


@pytest.fixture
def runai(sandbox):
    return RunaiClient(
        ApiClient(Configuration(sandbox.client_id, sandbox.client_secret, runai_base_url=sandbox.api_url))
    )


def token(value):
    return {"keyValuePairs": [{"key": "TOKEN", "value": value}]}


async def deleted(api, path):
    async def goes():
        return (await api.send("DELETE", path)).status < 300

    await eventually(goes, every=0.2)


@pytest.mark.slow
async def test_runais_client_makes_each_kind_and_a_template_becomes_a_workload(org, api, runai):
    client, team = runai.workload_assets, org.a

    def make(create, request, shape, name, spec):
        answer = create(request.from_dict({"meta": {"name": name} | team.scope, "spec": spec}))
        return shape.from_dict(answer.data).meta.id

    m, secrets, login = models, client.credentials, {"user": "ada", "password": "hunter2"}
    password = make(secrets.create_password, m.PasswordCreationRequest, m.Password, "git", login)
    key = {"accessKeyId": "AK", "secretAccessKey": "hunter2"}
    key = make(secrets.create_access_key, m.AccessKeyCreationRequest, m.AccessKey, "aws", key)
    hub = login | {"url": "registry.example.com"}
    make(secrets.create_docker_registry, m.DockerRegistryCreationRequest, m.DockerRegistry, "hub", hub)
    generic = make(
        secrets.create_generic_secret, m.GenericSecretCreationRequest, m.GenericSecret, "w", token("hunter2")
    )
    torch = {
        "image": "torch",
        "environmentVariables": [{"name": "T", "credential": {"assetId": generic, "key": "TOKEN"}}],
    }
    torch = make(
        client.environment.create_environment_asset, m.EnvironmentCreationRequest, m.EnvironmentAsset, "e", torch
    )
    gpus = make(
        client.compute.create_compute_asset, m.ComputeCreationRequest, m.ComputeAsset, "c", {"gpuDevicesRequest": 1}
    )
    git = {"repository": "https://example.com/a.git", "path": "/code", "passwordAssetId": password}
    git = make(client.git.create_git_asset, m.GitCreationRequest, m.GitAsset, "code", git)
    claim = {"path": "/work", "claimName": "work", "claimInfo": {"size": "1G"}}
    for create, request, shape, name, spec in (
        (client.nfs.create_nfs_asset, m.NFSCreationRequest, m.NFSAsset, "nfs", NFS),
        (client.pvc.create_pvc_asset, m.PVCCreationRequest, m.PVCAsset, "pvc", claim),
        (
            client.s3.create_s3_asset,
            m.S3CreationRequest,
            m.S3Asset,
            "s3",
            {"bucket": "bkt", "path": "/s3", "accessKeyAssetId": key},
        ),
        (
            client.config_map.create_config_map_asset,
            m.ConfigMapCreationRequest,
            m.ConfigMapAsset,
            "map",
            {"configMap": "c", "mountPath": "/map"},
        ),
        (
            client.secret.create_secret_asset,
            m.SecretAssetCreationRequest,
            m.SecretAsset,
            "files",
            {"credentialAssetId": generic, "mountPath": "/files"},
        ),
    ):
        make(create, request, shape, name, spec)
    named = {"environment": torch, "compute": gpus, "datasources": [{"id": git, "kind": "git"}]}
    template = {"assets": named, "specificEnv": {"args": "--lr 1"}}
    template = make(
        client.template.create_template, m.WorkloadTemplateCreationRequest, m.WorkloadTemplate, "t", template
    )
    change = m.ComputeUpdateRequest.from_dict({"meta": {"name": "c"}, "spec": {"gpuDevicesRequest": 2}})
    client.compute.update_compute_asset_by_id(gpus, change)

    credentials = secrets.list_credentials_assets(project_id=int(team.id)).data
    assert len(m.CredentialsListResponse.from_dict(credentials).entries) == 4
    sources = client.datasources.list_datasource_assets(project_id=int(team.id)).data
    assert len(m.DatasourceListResponse.from_dict(sources).entries) == 6
    environments = m.EnvironmentListResponse.from_dict(client.environment.list_environment_assets().data)
    assert {"e", "jupyter", "vscode", "tensorboard"} <= {entry.meta.name for entry in environments.entries}

    more = {"datasources": ["nfs", "pvc", "s3", "map", "files"], "credentials": ["hub"]}
    answer = await team.submit("t1", templateId=template, assets=more, spec={"command": "train"})
    pod = (await team.read(RunaiJob.KIND, "t1"))["spec"]["template"]["spec"]
    (main,) = pod["containers"]
    assert (main["image"], main["command"], main["args"]) == ("torch", ["train"], ["--lr", "1"])
    assert main["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert {each["mountPath"] for each in main["volumeMounts"]} == {"/code", "/data", "/work", "/s3", "/map", "/files"}
    pull = await team.read(SECRET, pod["imagePullSecrets"][0]["name"])
    assert json.loads(b64decode(pull["data"][".dockerconfigjson"]))["auths"][hub["url"]]["password"] == "hunter2"
    assert "hunter2" not in json.dumps([credentials, answer, await team.kube.list(Asset.KIND)])

    assert "template t, workload t1" in (await api.delete(f"/asset/compute/{gpus}", expect=409))["message"]
    assert "data source code" in (await api.delete(f"/asset/credentials/password/{password}", expect=409))["message"]
    await team.clear()
    await deleted(api, f"/asset/workload-template/{template}")
    client.compute.delete_compute_asset_by_id(gpus)
    await api.get(f"/asset/compute/{gpus}", expect=404)


@pytest.mark.slow
async def test_a_credential_reaches_only_its_scope_and_its_copies_follow_it(org, api, site):
    a, b, c = org.a, org.b, org.c
    key = await a.make(GENERIC, "wandb", token("first"), scope=org.scope)
    path, name, named = f"/asset/{GENERIC}/{key}", f"muster-credential-{key}", {"credentials": ["wandb"]}
    assert await a.token(key) is None
    await a.submit("one", assets=named)
    await a.submit("two", assets=named)
    await c.submit("one", assets=named, expect=400)
    by_hand = {"image": "none", "storage": {"secretVolume": [{"secret": name, "mountPath": "/s"}]}}
    await c.submit("one", spec=by_hand, expect=403)
    await b.submit("one", spec=by_hand)
    await site.kube.delete(SECRET, f"{b.namespace}/{name}")
    namesake = {"metadata": {"name": name, "namespace": b.namespace}, "stringData": {"TOKEN": "theirs"}}
    await site.kube.create({"apiVersion": "v1", "kind": "Secret"} | namesake)
    await b.submit("two", assets=named, expect=409)

    await api.put(path, {"spec": token("second")})
    assert [await team.token(key) for team in (a, b, c)] == ["second", "theirs", None]
    assert "workload one" in (await api.delete(path, expect=409))["message"]
    await a.clear()
    await b.clear()
    await deleted(api, path)
    assert [await team.token(key) for team in (a, b, c)] == [None, "theirs", None]


async def test_an_imposed_asset_is_lent_unasked_cannot_be_deleted_and_is_taken_back(org, api, site):
    a, b, c = org.a, org.b, org.c
    key = await a.make(GENERIC, "key", token("hunter2"), scope=org.scope)
    files = await a.make("datasource/secrets", "files", {"credentialAssetId": key, "mountPath": "/s"}, scope=org.scope)
    policy = {"meta": org.scope, "policy": {"imposedAssets": [files]}}
    await api.put("/api/v2/policy/trainings", policy)
    assert [await eventually(lambda team=team: team.token(key)) for team in (a, b)] == ["hunter2"] * 2
    assert await c.token(key) is None
    assert "policy for trainings" in (await api.delete(f"/asset/datasource/secrets/{files}", expect=409))["message"]

    elsewhere = (await api.get(f"/org-unit/projects/{c.id}"))["parentId"]
    await api.put(f"/org-unit/projects/{b.id}", {"parentId": elsewhere})
    await eventually(lambda: b.lacks(SECRET, f"muster-credential-{key}"))
    assert await a.token(key) == "hunter2"
    await api.delete("/api/v2/policy/trainings", params=org.scope)
    await deleted(api, f"/asset/datasource/secrets/{files}")


async def test_a_refused_change_to_a_credential_loses_nothing_and_shows_no_value(org, api, sandbox):
    a, value = org.a, "hunter2-never-shown"
    key = await a.make(GENERIC, "key", token(value))
    variable = {"name": "T", "credential": {"assetId": key, "key": "TOKEN"}}
    await a.make("environment", "torch", {"image": "torch", "environmentVariables": [variable]})
    said = []
    for pairs, status, reason in (
        ([{"key": "OTHER", "value": value}], 409, "TOKEN is used by environment torch"),
        ([{"key": "TOKEN", "value": value}, {"key": "..", "value": value}], 400, "names a file"),
        ([{"key": "TOKEN", "value": [value]}], 400, "value"),
        ([{"key": "TOKEN", "value": value + "\0"}], 400, ""),
        ([{"key": "TOKEN", "value": value * 5000}], 400, "value"),
    ):
        said.append(await api.put(f"/asset/{GENERIC}/{key}", {"spec": {"keyValuePairs": pairs}}, expect=status))
        assert reason in said[-1]["message"]
    await a.submit("t", assets={"environment": "torch"})
    assert await a.token(key) == value
    assert (await api.get(f"/asset/{GENERIC}/{key}"))["spec"]["keys"] == ["TOKEN"]
    audit = await query(sandbox.database_url, "SELECT string_agg(audit_log::text, '') FROM audit_log")
    assert key in audit
    for text in (json.dumps(said), audit, sandbox.log("api"), sandbox.log("admission")):
        assert value not in text
        assert b64encode(value.encode()).decode() not in text


async def test_assets_are_seen_from_below_made_at_home_and_no_way_round_allow(org, api):
    a, b = org.a, org.b
    ada = await api.with_role("L1 researcher", "project", a.id)
    above, theirs = (
        await a.make("datasource/nfs", "above", NFS, scope=org.scope),
        await b.make("datasource/nfs", "b", NFS),
    )
    seen = {entry["meta"]["id"] for entry in (await ada.get("/asset/datasource/nfs"))["entries"]}
    assert seen & {above, theirs} == {above}
    await ada.get(f"/asset/datasource/nfs/{above}")
    await ada.get(f"/asset/datasource/nfs/{theirs}", expect=403)
    await ada.put(f"/asset/datasource/nfs/{above}", {"spec": NFS}, expect=403)
    await a.make("datasource/nfs", "up", NFS, scope=org.scope, by=ada, expect=403)
    await a.make("datasource/nfs", "above", NFS, scope=org.scope, expect=409)
    await a.submit("t", by=ada, assets={"datasources": [theirs]}, expect=400)
    borrowed = {"credentialAssetId": await b.make(GENERIC, "b", token("x")), "mountPath": "/s"}
    assert "spec.credentialAssetId" in await a.make("datasource/secrets", "s", borrowed, by=ada, expect=400)

    scratch, named = {"path": "/scratch", "mountPath": "/s"}, {"datasources": ["scratch"]}
    path = f"/asset/datasource/host-path/{await a.make('datasource/host-path', 'scratch', scratch)}"
    await a.submit("vouched", by=ada, assets=named)
    await ada.put(path, {"spec": scratch | {"path": "/etc"}})
    assert "hostPath" in (await a.submit("changed", by=ada, assets=named, expect=403))["message"]


@pytest.mark.slow
async def test_a_data_volume_is_shared_read_only_and_its_data_is_never_deleted(org, api, site, runai):
    a, b = org.a, org.b
    await volumes.bound_claim(site, a.namespace, "corpus")
    client, named = runai.datavolumes.datavolumes, {"datasources": ["corpus"]}
    fields = models.DatavolumeCreationFields.from_dict({"name": "corpus", "originPvcName": "corpus", "projectId": a.id})
    volume = models.Datavolume.from_dict(client.create_datavolume(fields).data).id
    await b.submit("early", assets=named, expect=400)
    share = models.SharedScopesPatchRequest.from_dict({"add": [{"scopeType": "project", "scopeId": b.id}]})
    client.patch_datavolume_shared_scopes(volume, share)
    await b.submit("reader", assets=named)
    await eventually(lambda: volumes.is_bound(site.kube, b.namespace, f"muster-volume-{volume}"))
    twin = (await b.read(CLAIM, f"muster-volume-{volume}"))["spec"]["volumeName"]
    spec = (await site.kube.get(VOLUME, twin))["spec"]
    assert spec["nfs"] == volumes.NFS | {"readOnly": True}
    assert (spec["persistentVolumeReclaimPolicy"], spec["mountOptions"]) == ("Retain", ["ro"])

    async def lent_again():
        await b.submit("again", assets=named)
        return not await is_released()

    async def is_released():
        return (await site.kube.get(VOLUME, twin))["status"]["phase"] == "Released"

    await site.kube.delete(CLAIM, f"{b.namespace}/muster-volume-{volume}")
    await eventually(is_released)
    await eventually(lent_again, every=0.2)

    async def is_shared_with_b_alone():
        return [each["scopeId"] for each in (await api.get(f"/datavolumes/{volume}"))["sharedScopes"]] == [b.id]

    brief = (await api.post("/org-unit/projects", {"name": site.name("brief")}))["id"]
    await api.patch(f"/datavolumes/{volume}/shared-scopes", {"add": [{"scopeType": "project", "scopeId": brief}]})
    await api.delete(f"/org-unit/projects/{brief}")
    await eventually(is_shared_with_b_alone)

    place, unshare = {"scope": "project", "projectId": b.id}, {"remove": [{"scopeType": "project", "scopeId": b.id}]}
    await api.put("/api/v2/policy/workspaces", {"meta": place, "policy": {"imposedAssets": [volume]}})
    refusal = await api.patch(f"/datavolumes/{volume}/shared-scopes", unshare, expect=409)
    assert f"imposed there by policy for workspaces in project {b.name}" in refusal["message"]
    assert await is_shared_with_b_alone()
    await api.delete("/api/v2/policy/workspaces", params=place)

    await api.delete(f"/datavolumes/{volume}", expect=409)
    await b.clear()
    await deleted(api, f"/datavolumes/{volume}")
    left = await find(site.kube, VOLUME, twin)
    assert not left or left["metadata"]["deletionTimestamp"]
    assert await volumes.is_bound(site.kube, a.namespace, "corpus")


async def test_the_command_line_makes_assets_and_submits_with_them(org, sandbox, tmp_path):
    muster, a = Cli(tmp_path, MUSTER_SANDBOX=sandbox.folder, MUSTER_PROJECT=org.a.name), org.a
    muster("asset create compute half -f -", stdin="\ufeffgpuPortionRequest: 0.5\r\n")
    muster("asset create password git -f -", stdin="user: no\npassword: 0123")
    assert "hunter2" not in muster("asset create password bad -f -", 2, stdin="password: [hunter2").output
    assert "hunter2" not in muster("asset create generic-secret bad --key TOKEN=hunter2", 2).output
    assert "holds no spec" in muster("asset update compute half -f -", 2, stdin="# empty").output
    listed = muster.json("asset list")
    assert {"half", "git", "jupyter"} <= {entry["meta"]["name"] for entry in listed}
    muster("asset create generic-secret wandb --key TOKEN=-", stdin="first")
    said = muster("workspace submit nb --environment-asset jupyter --compute half --credential wandb").output
    assert "muster connect nb" in said
    muster(f"asset update generic-secret wandb -p {a.name} --key TOKEN=-", stdin="second")
    assert await a.token(muster.json(f"asset describe generic-secret wandb -p {a.name}")["meta"]["id"]) == "second"
    assert "workload nb" in muster("asset delete compute half", 6).output
    muster(f"asset delete password git -p {a.name}")
    muster("asset volume list")
