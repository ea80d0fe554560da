"""What researchers and administrators do in the console every day."""

import csv

import pytest
from playwright.async_api import expect

from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


async def project_id(api, name):
    async def found():
        return (await api.get("/org-unit/projects", params={"filterBy": f"name=={name}"}))["projects"]

    return (await eventually(found))[0]["id"]


async def test_a_submission_waits_until_a_previewed_quota_change_evicts_for_it(site, api, browse, page):
    pool, a, b = site.name("main"), site.name("a"), site.name("b")
    await site.pool()
    await site.nodes("n", gpus=2)
    await site.team("a")
    await site.team("b", overQuotaWeight=0)
    await site.job("a", "borrower", 2)
    researcher = await browse(await api.with_role("L1 researcher", "project", await project_id(api, b)))
    await page.goto(f"/workloads?project={a}")
    borrower = page.get_by_role("row", name="borrower")
    await expect(borrower).to_contain_text("Running")

    await researcher.goto("/submit")
    await researcher.get_by_label("Name", exact=True).fill("mine")
    await researcher.get_by_label("Image", exact=True).fill("none")
    await researcher.get_by_label("GPUs", exact=True).fill("2")
    await researcher.get_by_role("button", name="Submit", exact=True).click()
    await expect(researcher.locator(".why")).to_contain_text("fair share")
    await expect(researcher.locator(".why")).to_contain_text(f"1 in queue {b}")

    editor = await browse(api)
    await editor.goto(f"/quotas?pool={pool}")
    await editor.get_by_role("button", name=f"Edit {b} in {pool}").press("Enter")
    await editor.keyboard.press("Control+a")
    await editor.keyboard.type("2")
    effects = editor.get_by_role("dialog").get_by_role("listitem")
    await expect(effects).to_contain_text(["Would be evictedborrower", "Would startmine"])
    assert list((await site.placements("a")).values()) == ["n"]
    await editor.keyboard.press("Enter")

    await expect(borrower).to_contain_text("Preempted")
    await expect(researcher.get_by_role("heading", level=1)).to_contain_text("Running")
    await borrower.get_by_role("link").click()
    await expect(page.locator(".timeline")).to_contain_text(f"Reclaimed by {b}/mine")
    victim = await browse(await api.with_role("L1 researcher", "project", await project_id(api, a)))
    await victim.goto(page.url)
    for part in (".why", ".timeline"):
        await expect(victim.locator(part)).to_contain_text("Reclaimed by another project's workload")
    await expect(victim.locator("body")).not_to_contain_text(b)

    await researcher.get_by_role("button", name="Logs").click()
    await expect(researcher.get_by_label("Output")).to_contain_text("simulated", ignore_case=True)
    await researcher.get_by_role("button", name="Suspend").click()
    await researcher.get_by_role("dialog").get_by_role("button", name="Suspend").click()
    await researcher.get_by_role("button", name="Resume").click()
    await expect(researcher.get_by_role("heading", level=1)).to_contain_text("Running")
    await researcher.get_by_role("button", name="Delete").click()
    await researcher.get_by_role("dialog").get_by_role("button", name="Delete").click()
    await expect(researcher.get_by_text("No workloads yet")).to_be_visible()


async def test_a_viewer_sees_markup_as_text_and_cannot_edit(site, api, browse):
    name = site.name("a")
    await site.pool()
    await site.team("a")
    number = await project_id(api, name)
    await api.put(f"/org-unit/projects/{number}", {"description": MARKUP})
    await site.pod("a", "waits", containers=[{"name": "main", "image": f"={MARKUP}"}])
    page = await browse(await api.with_role("Viewer", "project", number))

    await page.goto("/quotas")
    await expect(page.get_by_text(MARKUP)).to_be_visible()
    await expect(page.locator("main img, main b:not(.mark)")).to_have_count(0)
    await expect(page.get_by_role("button", name="Edit")).to_have_count(0)
    await expect(page.get_by_role("link", name="Submit")).to_have_count(0)
    path = f"org-unit/projects/{number}/resources"
    forced = "async (path) => (await import('/console/lib/api.js')).patch(path, []).catch((error) => error.status)"
    assert await page.evaluate(forced, path) == 403

    await page.get_by_role("link", name="Workloads").click()
    await expect(page.get_by_role("link", name="waits")).to_be_visible()
    async with page.expect_download() as saving:
        await page.get_by_role("button", name="Export CSV").click()
    [row] = csv.DictReader((await (await saving.value).path()).read_text().splitlines())
    assert (row["name"], row["images"]) == ("waits", f"'={MARKUP}")
    await page.keyboard.press("/")
    await page.keyboard.type("nothing")
    await expect(page.get_by_text("No workload matches")).to_be_visible()
    await page.get_by_role("button", name="Clear the filters").click()
    await page.get_by_role("link", name="waits").click()
    await expect(page.get_by_text(MARKUP)).to_be_visible()
    await expect(page.locator("main img, .heading button")).to_have_count(0)


async def test_a_page_says_when_it_is_disconnected_and_comes_back(page):
    await page.goto("/workloads/none")
    await expect(page.get_by_text("Not found", exact=True)).to_be_visible()
    await page.get_by_role("link", name="Quotas").click()
    await expect(page.get_by_role("heading", name="Quotas")).to_be_visible()
    await page.context.set_offline(True)
    await expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    await expect(page.get_by_text("Disconnected")).to_be_visible()
    await page.context.set_offline(False)
    await expect(page.get_by_text("Live", exact=True)).to_be_visible()
    await expect(page.get_by_role("alert")).to_have_count(0)
