"""Policies through the API, with runapy, and through the CLI."""

from contextlib import suppress

import pytest
import yaml
from runai import models
from runai.api_client import ApiClient
from runai.configuration import Configuration
from runai.runai_client import RunaiClient

from muster.kube import ApiError
from muster.proto.resources.policies import WorkloadPolicy
from tests.support.cli import Cli
from tests.support.policies import EXAMPLE
from tests.support.waiting import eventually

PATH = "/api/v2/policy"


@pytest.fixture
async def project(api, site, kube):
    """In a department of its own, so that its policies bind no other test."""
    await site.apply("run.ai/v1", "Department", site.name("lab"), spec={})
    await site.apply("run.ai/v1", "Project", site.name("a"), spec={"department": site.name("lab")})
    await site.namespace("a")

    async def listed():
        rows = (await api.get("/org-unit/projects", params={"filterBy": f"name=={site.name('a')}"}))["projects"]
        return rows and rows[0]["parentId"] and rows[0]

    yield await eventually(listed)
    for each in await kube.list(WorkloadPolicy):
        if each.spec.scope.name.startswith(site.name("")):
            with suppress(ApiError):
                await kube.delete(WorkloadPolicy, each.metadata.name)


async def test_runapy_manages_a_policy_of_each_type(project, sandbox):
    settings = Configuration(sandbox.client_id, sandbox.client_secret, runai_base_url=sandbox.api_url)
    client = RunaiClient(ApiClient(settings)).policies.policy
    meta, where = {"scope": "project", "projectId": int(project["id"]), "name": "ours"}, {"project_id": project["id"]}
    for name in ("Training", "Workspace", "Inference", "Distributed"):

        def call(verb, name=name, **arguments):
            return getattr(client, f"{verb}_{name.lower()}_policy{'' if verb == 'delete' else '_v2'}")(**arguments).data

        def write(verb, policy, name=name, reset=None, **more):
            model = "Overwrite" if verb == "overwrite" else "Change"
            policy = {part: {"worker": said} for part, said in policy.items()} if name == "Distributed" else policy
            request = getattr(models, f"{name}Policy{model}RequestV2")
            body = request.from_dict({"meta": meta, "policy": policy, "reset": reset})
            answer = call(verb, **{f"{name.lower()}_policy_{model.lower()}_request_v2": body}, **more)
            rules = getattr(models, f"{name}PolicyV2").from_dict(answer).effective.rules
            return rules.worker if name == "Distributed" else rules

        assert write("overwrite", yaml.safe_load(EXAMPLE), validate_only=True).compute.gpu_devices_request.max == 8
        assert call("get", scope="project", **where)["policy"] is None
        write("overwrite", yaml.safe_load(EXAMPLE))
        rules = write("update", {"rules": {"compute": {"gpuDevicesRequest": {"min": 1}}}}, reset=["imagePullPolicy"])
        assert (rules.compute.gpu_devices_request.min, rules.compute.gpu_devices_request.max) == (1, 8)
        assert rules.image_pull_policy is None
        (entry,) = models.PolicyListResponse.from_dict(client.list_policies(**where).data).policies
        assert (entry.type.value, entry.meta.name) == (name.lower(), "ours")
        call("delete", scope="project", **where)
    assert client.list_policies(**where).data == {"policies": []}


async def test_a_wider_policy_binds_a_project_whose_people_can_read_it_but_not_loosen_it(api, project, site):
    def most(gpus, **meta):
        return {"meta": meta, "policy": {"rules": {"compute": {"gpuDevicesRequest": {"max": gpus}}}}}

    wide, near = {"scope": "department", "departmentId": project["parentId"]}, {"projectId": project["id"]}
    near["scope"], path = "project", f"{PATH}/trainings"
    await api.put(path, most(2, **wide))
    manager = await api.with_role("Department administrator", "project", project["id"])
    await manager.put(path, most(8, **wide), expect=403)
    assert "has no effect" in (await manager.put(path, most(8, **near)))["warnings"][0]

    researcher = await api.with_role("L1 researcher", "project", project["id"])
    await researcher.delete(path, params=near, expect=403)
    (origin,) = (await researcher.get(path, params=near))["origins"]
    assert (origin["value"], origin["scopeName"]) == (2, site.name("lab"))
    assert sorted(p["meta"]["scope"] for p in (await researcher.get(PATH))["policies"]) == ["department", "project"]
    request = {"name": "a", "projectId": project["id"], "spec": {"image": "a", "compute": {"gpuDevicesRequest": 3}}}
    assert (await researcher.post("/workloads/trainings", request, expect=400))["message"] == (
        "spec.compute.gpuDevicesRequest: 3 is above the maximum of 2 "
        f"(rule max, in the policy of department {site.name('lab')})"
    )
    lost = await api.patch(path, {"meta": near, "policy": {"imposedAssets": ["lost"]}}, expect=400)
    assert lost["message"].startswith("imposedAssets[0]: there is no data source 'lost'")


async def test_the_cli_sets_shows_lists_and_deletes(project, site, sandbox, tmp_path):
    muster, lab, team = Cli(tmp_path, MUSTER_SANDBOX=sandbox.folder), site.name("lab"), project["name"]
    (wide := tmp_path / "wide.yaml").write_text(EXAMPLE, encoding="utf-8-sig", newline="\r\n")
    muster(f"policy set -f {wide} -t training -d {lab} --dry-run")
    assert "No policy applies" in muster(f"policy show -p {team}").stderr
    muster(f"policy set -f {wide} -t training -d {lab}")
    (near := tmp_path / "near.yaml").write_text("defaults: {args: 1.10, tty: yes, compute: {cpuCoreLimit: 2}}")
    muster(f"policy set -f {near} -t training -p {team}")

    shown = {(r["Field"], r["Setting"]): (r["Value"], r["Set by"]) for r in muster.rows(f"policy show -p {team}")}
    assert shown["compute.cpuCoreLimit", "default"] == ("2", f"project {team}")
    assert shown["compute.cpuMemoryRequest", "max"] == ("16G", f"department {lab}")
    own = yaml.safe_load(muster(f"policy show -p {team} -t training --own").stdout)
    assert own == {"defaults": {"args": "1.10", "tty": True, "compute": {"cpuCoreLimit": 2}}}
    assert f"project {team}" in [row["Scope"] for row in muster.rows("policy list")]

    near.write_text("rules: {compute: {gpus: {max: 1}}}")
    assert "rules.compute.gpus" in muster(f"policy set -f {near} -t training -p {team}", code=2).stderr
    assert "for whom?" in muster("policy delete -t training", code=2).stderr
    muster(f"policy delete -t training -p {team}")
    muster(f"policy delete -t training -p {team}", code=5)
