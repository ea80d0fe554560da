"""The console in real Chromium, against the shared sandbox. Its nodes and GPUs are simulated."""

import os

import pytest
from playwright.async_api import expect

from tests.support.api import ApiClient
from tests.support.browser import LAPTOP, chromium, signed_in

expect.set_options(timeout=30_000)


@pytest.fixture
async def api(sandbox):
    """An administrator's client. MUSTER_TEST_API_URL names a replica to use in place of the sandbox's own."""
    async with ApiClient.administrator(sandbox) as client:
        client.url = os.environ.get("MUSTER_TEST_API_URL", client.url)
        yield client


@pytest.fixture
async def browse(api):
    """Opens a page, as a client or as nobody. No page may fail, break its policy or load from another host."""
    faults = []

    async def open_page(client=None, also=()):
        if client:
            page = await signed_in(browser, api.url, client)
        else:
            page = await (await browser.new_context(base_url=api.url, viewport=LAPTOP)).new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith((api.url, "blob:", *also)) or faults.append(sent.url))
        return page

    async with chromium() as browser:
        yield open_page
    assert faults == []


@pytest.fixture
async def page(browse, api):
    return await browse(api)
