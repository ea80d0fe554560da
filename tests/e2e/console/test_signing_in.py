"""The ways into the console."""

import pytest
from playwright.async_api import expect

from muster.sandbox.loopback import reserve_port
from tests.support import oidc
from tests.support.cli import Cli
from tests.support.identity import email, replica

pytestmark = pytest.mark.slow


async def test_a_new_user_changes_their_password_and_lands_on_the_shared_address(api, browse):
    user = await api.post("/users", {"email": email()})
    await api.grant("user", user["username"], "Viewer")
    page = await browse()
    await page.goto("/workloads?phase=Failed")
    await page.get_by_label("E-mail or client id").fill(user["username"])
    await page.get_by_label("Password or secret").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("password is wrong")
    await page.get_by_label("Password or secret").fill(user["tempPassword"])
    await page.keyboard.press("Enter")
    await page.get_by_label("Current password").fill(user["tempPassword"])
    await page.get_by_label("New password").fill("a long enough one")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Status")).to_have_value("Failed")
    assert await page.evaluate("document.cookie + localStorage.length") == "0"

    async def after_a_refused_load(route):
        await page.wait_for_event("response", lambda answer: answer.status == 401)
        await route.continue_()

    await page.route("**/api/v1/session", after_a_refused_load)
    await page.get_by_role("button", name="Change password").click()
    await page.get_by_label("Current password").fill("a long enough one")
    await page.get_by_label("New password").fill("and another long one")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await expect(page.get_by_label("Status")).to_have_value("Failed")
    await api.delete(f"/users/{user['id']}")
    await expect(page.get_by_role("heading", name="Sign in to Muster")).to_be_visible()


async def test_the_link_of_the_cli_signs_in_once(sandbox, browse, tmp_path):
    link = Cli(tmp_path, MUSTER_SANDBOX=sandbox.folder)("console").stdout.strip().removeprefix(sandbox.api_url)
    first, second = await browse(), await browse()
    await first.goto(link)
    await first.get_by_role("button", name="Switch between light and dark").click()
    assert "#" not in first.url
    await second.goto(link)
    await expect(second.get_by_role("alert")).to_contain_text("expired or been used")
    await first.get_by_role("button", name="Sign out").click()
    await expect(first.get_by_role("heading", name="Sign in to Muster")).to_be_visible()
    await expect(first.locator("html")).to_have_attribute("data-theme", "dark")


async def test_single_sign_on_comes_back_to_the_console(sandbox, api, browse, tmp_path):
    name, port = email(), reserve_port()
    with oidc.provider() as issuer:
        callback = {"redirect_uris": [f"http://127.0.0.1:{port}/api/v1/sso/callback"]}
        client = await (await api.http.post(f"{issuer}/oauth2/clients", json=callback)).json()
        settings = {f"oidc_{key}": client[key] for key in ("client_id", "client_secret")}
        with replica(sandbox, tmp_path, port, oidc_issuer=issuer, **settings) as url:
            page = await browse(also=(url, issuer))
            # The provider's own page loads its styles from elsewhere, so the test answers it in place of a person.
            await page.route(f"{url}/api/v1/sso/login?*", lambda route: _consent(route, api.http, name))
            await page.goto(f"{url}/quotas")
            await page.get_by_role("button", name="Continue with single sign-on").click()
            await expect(page.get_by_text(f"Ask an administrator to give {name} a role")).to_be_visible()
            assert page.url == f"{url}/quotas"


async def _consent(route, http, name):
    begun = await route.fetch(max_redirects=0)
    async with http.post(begun.headers["location"], data={"sub": name}, allow_redirects=False) as consented:
        await route.fulfill(response=begun, headers=begun.headers | {"location": consented.headers["Location"]})
