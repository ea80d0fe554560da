"""The forms of assets, against what the API makes of them."""

import pytest
from playwright.async_api import expect

from tests.e2e.console.test_daily_work import project_id
from tests.e2e.console.test_submit import field, press, submitted
from tests.support.volumes import bound_claim

pytestmark = pytest.mark.slow

# The path of each kind, its label, and what is typed. A list is the label of an option to choose.
CREDENTIALS = {
    "generic-secret": ("Secret values", {"Key": "TOKEN", "Value": "two\nlines"}),
    "docker-registry": ("Image registry", {"Registry": "registry.example.com", "User": "u", "Password": "p"}),
    "access-key": ("Access key", {"Access key id": "id", "Secret access key": "s"}),
    "password": ("User and password", {"User": "u", "Password": "p"}),
}
SOURCES = {
    "pvc": ("Volume claim", {"Claim": "corpus", "Size": "1G"}),
    "nfs": ("NFS", {"Server": "nas", "Export": "/corpus"}),
    "s3": ("S3 bucket", {"Bucket": "corpus", "Credential": ["access-key"]}),
    "git": ("Git repository", {"Repository": "https://example.com/a.git", "Credential": ["password"]}),
    "host-path": ("Host path", {"Path on the node": "/scratch"}),
    "config-map": ("ConfigMap", {"ConfigMap": "settings"}),
    "secrets": ("Credential as files", {"Credential": ["generic-secret"]}),
}


async def save(page, verb, typed):
    dialog = page.get_by_role("dialog")
    for label, value in typed.items():
        control = field(dialog, label)
        await (control.select_option(label=value) if isinstance(value, list) else control.fill(value))
    await press(dialog, verb)
    await expect(dialog).to_have_count(0)


async def test_every_kind_of_credential_and_data_source_is_made_in_its_form(site, api, browse):
    await site.pool()
    await site.team("a")
    project = await project_id(api, site.name("a"))
    page = await browse(await api.with_role("Editor", "project", project))
    for tab, noun, kinds, common in (
        ("credentials", "credential", CREDENTIALS, {}),
        ("sources", "data source", SOURCES, {"Mount at": "/data"}),
    ):
        await page.goto(f"/admin/assets?tab={tab}&search={site.name('a')}")
        for name, (label, typed) in kinds.items():
            await press(page, f"New {noun}")
            await save(page, "Create", {"Name": name, "Kind": [label], **typed, **common})
        await expect(page.locator(".asset-name strong")).to_have_text(sorted(kinds))

    await press(page, "Edit pvc")
    await save(page, "Save", {"Size": ""})
    [claim] = (await api.get("/asset/datasource/pvc", params={"projectId": project}))["entries"]
    assert (claim["spec"]["claimName"], claim["spec"].get("claimInfo", {})) == ("corpus", {})


async def test_a_department_administrator_shares_a_data_volume_which_another_project_mounts(site, api, browse):
    a, b = site.name("a"), site.name("b")
    await site.pool()
    await site.team("a")
    await site.team("b")
    await bound_claim(site, a, "corpus")
    department = (await api.get(f"/org-unit/projects/{await project_id(api, b)}"))["parentId"]
    page = await browse(await api.with_role("Department administrator", "department", department))

    await page.goto("/admin/assets?tab=volumes")
    await press(page, "New data volume")
    await save(page, "Create", {"Name": a, "Project": [f"Project {a}"], "Claim": "corpus"})
    await press(page, f"Share {a}")
    await field(page, f"Project {b}").check()
    await press(page, "Save")
    await expect(page.get_by_role("row").filter(has_text=a)).to_contain_text(f"claim corpus, shared with {b}")

    await page.goto(f"/submit?project={b}")
    await field(page, "Name").fill("reader")
    await field(page, "Image").fill("none")
    await press(page, "CPU, memory, priority, pool, variables and data")
    await field(page, a).check()
    [mount] = (await submitted(page, api))["spec"]["storage"]["dataVolume"]
    assert mount["mountPath"] == f"/mnt/{a}"
