"""Two tools and the console on sibling hosts, in real Chromium. The simulated kubelet plays the tools' servers."""

import asyncio
import json
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from playwright.async_api import expect
from yarl import URL

from muster.sandbox.loopback import connect_problem, reserve_port
from tests.support.browser import chromium
from tests.support.cli import Cli
from tests.support.identity import replica
from tests.support.streams import Lab
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

EXPOSED = {"muster.dev/exposed-urls": '[{"container": 8888}, {"container": 80}]'}
OPENS_SOCKET = """url => new Promise(done => {
    const socket = new WebSocket(url.replace("http", "ws"));
    socket.onopen = () => socket.send("x".repeat(70000));
    socket.onmessage = event => done(event.data.length === 70000);
    socket.onerror = () => done(false);
})"""
WHO_AM_I = "fetch('/api/v1/me', {headers: {'X-Muster-Console': '1'}}).then(r => r.json()).then(me => me.name ?? null)"


@pytest.fixture
async def lab(site, api):
    return await Lab(site, api).set_up()


async def seen(page):
    """The request, as the tool's server describes it."""
    await expect(page.locator("pre")).to_contain_text("no container runs here")
    return json.loads(await page.locator("pre").inner_text())


async def opened_from_console(console, path):
    await console.goto(str(URL(console.url).with_path(path)))
    await console.get_by_role("button", name="Connect").click()
    async with console.context.expect_page() as tab:
        await console.get_by_role("link", name="Open port-8888").click()
    await seen(page := await tab.value)
    return page


@pytest.fixture
async def tabs(lab, api, sandbox, tmp_path):
    """One person's browser. All three hosts are the same site, which is the worst that an administrator can choose."""
    paths, port = [await lab.running(name, annotations=EXPOSED) for name in ("hostile", "victim")], reserve_port()
    with replica(sandbox, tmp_path, tools_port=port, tools_url=f"http://*.example.localhost:{port}") as url:
        async with chromium() as browser:
            console = await (await browser.new_context()).new_page()
            await console.goto(
                url.replace("127.0.0.1", "muster.example.localhost") + (await api.post("/me/link"))["path"]
            )
            await expect(console.get_by_role("button", name="Sign out")).to_be_visible()
            hostile, victim = [await opened_from_console(console, path) for path in paths]
            yield SimpleNamespace(console=console, hostile=hostile, victim=victim)


async def test_a_script_in_one_tool_acts_neither_in_another_nor_in_the_console(tabs, api):
    hostile, victim, url = tabs.hostile, tabs.victim, tabs.victim.url
    assert URL(hostile.url).host != URL(url).host

    # The tool's server sets whatever cookie a request names, so any request that reaches it leaves a trace.
    def acting(name):
        return f"{url}?set-cookie={quote(f'{name}=1; Path=/')}"

    await victim.evaluate("url => fetch(url)", acting("own"))
    assert await victim.evaluate(OPENS_SOCKET, url)
    assert not await hostile.evaluate(OPENS_SOCKET, url)
    for method, mode in (("GET", "cors"), ("GET", "no-cors"), ("POST", "no-cors")):
        send = "([url, method, mode]) => fetch(url, {method, mode, credentials: 'include'}).catch(() => {})"
        await hostile.evaluate(send, [acting(f"{method}-{mode}"), method, mode])
    for tag in ("img", "script", "iframe"):
        embed = """([tag, src]) => new Promise(done =>
            document.body.append(Object.assign(document.createElement(tag), {src, onload: done, onerror: done})))"""
        await hostile.evaluate(embed, [tag, acting(tag)])
    async with hostile.context.expect_page() as opening:
        await hostile.evaluate("url => { window.other = window.open(url) }", acting("window"))
    popup = await opening.value
    await expect(popup.get_by_text("Another page has sent you")).to_be_visible()
    assert await popup.evaluate("window.opener") is None
    assert await victim.evaluate("document.cookie") == "own=1"

    await popup.get_by_role("link").click()
    assert "window" in (await seen(popup))["path"]

    cookie = next(each["name"] for each in await hostile.context.cookies() if "session" in each["name"])
    attacker = await api.with_role("Viewer")
    tossed = ["own=2", "planted=1", "muster-tool=" + "x" * 43, f"{cookie}={attacker.token}"]
    toss = "pairs => pairs.forEach(pair => document.cookie = `${pair}; domain=example.localhost; path=/`)"
    await hostile.evaluate(toss, tossed)
    await victim.reload()
    assert "planted=1" in await victim.evaluate("document.cookie")
    assert (await seen(victim))["headers"]["Cookie"] == "own=1; window=1"
    assert await tabs.console.evaluate(WHO_AM_I) is None

    await hostile.evaluate(toss, [f"{cookie}=; max-age=0"])
    sign_out = str(URL(tabs.console.url).with_path("/api/v1/me/logout"))
    for options in ({"mode": "no-cors"}, {"headers": {"X-Muster-Console": "1"}}):
        send = "([url, options]) => fetch(url, {method: 'POST', credentials: 'include', ...options}).catch(() => {})"
        await hostile.evaluate(send, [sign_out, options])
    assert await tabs.console.evaluate(WHO_AM_I) == api.name


async def test_the_sandbox_gives_each_tool_an_origin_of_its_own(lab, api, browse):
    paths = [await lab.running(name, annotations=EXPOSED) for name in ("one", "two")]
    console = await browse(api)
    await console.goto("/")
    one, two = [await opened_from_console(console, path) for path in paths]
    await one.evaluate("localStorage.secret = 1")
    assert await two.evaluate("localStorage.length") == 0
    assert await two.evaluate("url => fetch(url).then(answer => answer.status, () => 0)", one.url) == 0


async def test_on_a_single_host_the_console_and_the_cli_point_to_a_port_forward_that_works(lab, api, sandbox, tmp_path):
    path = await lab.running("nb", annotations=EXPOSED)
    command = f"muster port-forward nb -p {lab.namespace} 8888 8080:80"
    with replica(sandbox, tmp_path, tools_url="https://tools.example.localhost") as url:
        muster = Cli(tmp_path, MUSTER_API_URL=url, MUSTER_TOKEN=api.token)
        said = (await asyncio.to_thread(muster, f"connect nb -p {lab.namespace}", 6)).output
        assert command in said.splitlines()
        async with chromium() as browser:
            page = await (await browser.new_context()).new_page()
            await page.goto(url + (await api.post("/me/link"))["path"])
            await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
            await page.goto(url + path)
            await page.get_by_role("button", name="Connect").click()
            await expect(page.get_by_text(command, exact=True)).to_be_visible()
            address = URL(await page.get_by_role("link", name=":8888/").inner_text()).with_port(reserve_port())
            with muster.spawn(f"port-forward nb -p {lab.namespace} {address.port}:8888") as forwarding:
                try:
                    await eventually(lambda: not connect_problem(address.port))
                    await page.goto(str(address))
                    assert (await seen(page))["path"] == f"/{lab.namespace}/nb/"
                finally:
                    forwarding.terminate()
