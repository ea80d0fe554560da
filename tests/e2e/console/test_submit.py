"""Submitting, with the policies and assets that shape a submission."""

import re

import pytest
from playwright.async_api import expect

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
async def project(api, site):
    await site.apply("run.ai/v1", "Project", site.name("a"), spec={})
    await site.namespace("a")

    async def listed():
        return (await api.get("/org-unit/projects", params={"filterBy": f"name=={site.name('a')}"}))["projects"]

    return (await eventually(listed))[0]


def field(page, label):
    return page.get_by_label(label, exact=True)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def submitted(page, api):
    await press(page, "Submit")
    await page.wait_for_url(re.compile("/workloads/"))
    return await api.get(f"/workloads/trainings/{page.url.rsplit('/', 1)[1]}")


async def test_a_policys_limit_shows_in_the_form_and_the_preview_refuses_past_it(api, browse, page, project):
    await page.goto(f"/admin/policies?scope=project:{project['id']}")
    await press(page, "New policy")
    await field(page, "Policy, as YAML").fill("rules: {compute: {gpus: {max: 2}}}")
    await expect(page.get_by_role("alert")).to_contain_text("rules.compute.gpus")
    await field(page, "Policy, as YAML").fill(
        "defaults: {image: trainer}\nrules: {image: {canEdit: false}, compute: {gpuDevicesRequest: {max: 2}}}"
    )
    await press(page, "Save")
    await expect(page.get_by_role("row").filter(has_text="At most 2")).to_contain_text(project["name"])

    form = await browse(await api.with_role("L1 researcher", "project", project["id"]))
    await form.goto("/submit")
    await expect(field(form, "Project").locator("option")).to_have_text([project["name"]])
    await expect(field(form, "Type").get_by_role("button")).to_have_text(["Training", "Workspace", "Distributed"])
    await expect(field(form, "Image")).to_be_disabled()
    gpus = form.locator(".field", has=field(form, "GPUs"))
    await expect(gpus).to_contain_text(f"At most 2 (project {project['name']})")
    await field(form, "GPUs").fill("3")
    await expect(form.locator(".preview")).to_contain_text("It would be refused")
    await expect(gpus).to_contain_text("3 is above the maximum of 2")
    await field(form, "GPUs").fill("2")
    await expect(form.locator(".preview")).to_contain_text(re.compile("It would (start now|wait)"))


async def test_a_template_is_submitted_and_cannot_be_deleted_while_it_is_in_use(api, page, project):
    meta = {"scope": "project", "projectId": project["id"]}
    named = {}
    for kind, spec in (("environment", {"image": "torch"}), ("compute", {"gpuPortionRequest": 0.25})):
        named[kind] = (await api.post(f"/asset/{kind}", {"meta": meta | {"name": "ours"}, "spec": spec}))["meta"]["id"]
    name = project["name"]
    await api.post("/asset/workload-template", {"meta": meta | {"name": name}, "spec": {"assets": named}})

    await page.goto(f"/submit?project={name}")
    await field(page, "Name").fill("tuned")
    await field(page, "Start from").select_option(label=f"Template: {name}")
    await field(page, "Arguments").fill("--epochs 3")
    spec = (await submitted(page, api))["spec"]
    assert (spec["image"], spec["args"], spec["compute"]["gpuPortionRequest"]) == ("torch", "--epochs 3", 0.25)

    await page.goto("/admin/assets?tab=templates")
    await press(page, f"Delete {name}")
    await press(page, "Delete")
    await expect(page.get_by_role("alert")).to_contain_text("It is still used by workload tuned")


async def test_a_copy_keeps_what_the_form_does_not_show(api, page, project):
    spec = {
        "image": "trainer",
        "workingDir": "/work",
        "compute": {"gpuDevicesRequest": 1, "gpuPortionRequest": 0.25, "gpuPortionLimit": 0.5},
        "environmentVariables": [{"name": "A", "value": "two\nlines"}, {"name": "B", "value": "x=y"}],
        "storage": {"emptyDirVolume": [{"name": "scratch", "path": "/scratch"}]},
    }
    first = await api.post("/workloads/trainings", {"name": "first", "projectId": project["id"], "spec": spec})
    await page.goto(f"/submit?copy={first['workloadId']}")
    await field(page, "Image").fill("trainer:2")
    copy = await submitted(page, api)
    assert (copy["name"], copy["projectId"]) == ("first-copy", project["id"])
    assert copy["spec"] == first["spec"] | {"image": "trainer:2"}
