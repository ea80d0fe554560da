"""Who is offered which change of a quota, and what a change leaves alone."""

import pytest
from playwright.async_api import expect

from muster.proto.resources import Project
from tests.e2e.console.test_daily_work import project_id
from tests.e2e.console.test_submit import field, press

pytestmark = pytest.mark.slow


async def test_the_editor_of_a_project_is_not_offered_its_quota(site, api, browse):
    await site.pool()
    await site.team("a")
    page = await browse(await api.with_role("Editor", "project", await project_id(api, site.name("a"))))
    await page.goto("/quotas")
    await expect(page.get_by_role("link", name=site.name("a"))).to_be_visible()
    await expect(page.locator("main button:not(.segments button)")).to_have_count(0)


async def test_a_project_joins_a_pool_and_an_edit_keeps_what_another_saved_meanwhile(site, api, page):
    name, pool = site.name("a"), site.name("new")
    await site.pool()
    await site.pool("new")
    await site.team("a")
    resources = f"/org-unit/projects/{await project_id(api, name)}/resources"

    await page.goto(f"/quotas?pool={pool}")
    await press(page, f"Add a project to {pool}")
    await field(page, "Project").select_option(label=name)
    await press(page, "Next")
    await field(page, "Quota (GPUs)").fill("2")
    await press(page, "Save")

    await press(page, f"Edit {name} in {pool}")
    await api.patch(resources, [{"nodePool": {"name": pool}, "gpu": {"limit": 8}}])
    await field(page, "Weight").fill("3")
    await press(page, "Save")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    _, joined = (await site.kube.get(Project, name)).spec.node_pools
    assert (joined.name, joined.deserved_gpus, joined.gpu_limit, joined.over_quota_weight) == (pool, 2, 8, 3)
