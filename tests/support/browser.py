"""Real Chromium, for the console's tests and its benchmark."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"]
LAPTOP = {"width": 1366, "height": 768}


@asynccontextmanager
async def chromium():
    program = os.environ.get("MUSTER_TEST_CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    assert program, "install Chromium (on Debian: apt-get install chromium), or name one in MUSTER_TEST_CHROMIUM"
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_FLAGS)
        yield browser
        await browser.close()


async def signed_in(browser, url, client):
    """A page in a context of its own, which has followed a link of the `ApiClient`'s."""
    page = await (await browser.new_context(base_url=url, viewport=LAPTOP)).new_page()
    code = (await client.post("/me/link"))["path"].partition("=")[2]
    answer = await page.request.post("/api/v1/session/link", data={"code": code}, headers={"X-Muster-Console": "1"})
    assert answer.ok, await answer.text()
    return page
