"""An administrator's day, and signing in."""

import json
import webbrowser

import requests

from muster.cli.client import single_sign_on
from muster.proto.resources import Department
from muster.sandbox.loopback import reserve_port
from tests.support import oidc
from tests.support.cli import Cli
from tests.support.identity import replica
from tests.support.waiting import eventually

PASSWORD = "a password of my own"


async def test_a_new_user_signs_in_and_sees_only_their_project(sandbox, site, muster, teams, tmp_path):
    email, user = f"{site.name('user')}@example.com", Cli(tmp_path / "user")
    temporary = muster.json(f"user create {email}")["tempPassword"]
    muster(f"access grant l1-researcher --user {email} -p {teams[0]}")
    login = f"login --server {sandbox.api_url} -u {email} --password-stdin"
    user(login, stdin="not the password\n", code=3)
    assert "new password must be on the next line" in user(login, stdin=f"{temporary}\n", code=2).stderr
    user(login, stdin=f"{temporary}\r\n{PASSWORD}\r\n")
    assert PASSWORD not in user.config_file.read_text()

    assert "L1 researcher" in user("whoami").stdout
    assert [row["Project"] for row in user.rows("project list")] == teams[:1]
    assert teams[0] in user("training submit mine -i IMAGE").stdout
    user(f"training submit theirs -i IMAGE -p {teams[1]}", code=5)
    user("user list", code=4)

    # A login comes before the default sandbox, and survives the use of one.
    beside = user.with_env(XDG_STATE_HOME=muster.env["XDG_STATE_HOME"])
    assert beside.with_env(MUSTER_SANDBOX=sandbox.folder).json("whoami")["type"] == "app"
    assert beside.json("whoami")["name"] == email

    user("passwd --password-stdin", stdin=f"{PASSWORD}\n{PASSWORD}, changed\n")
    token = json.loads(user.config_file.read_text())["login"]["accessToken"]
    user.with_env(MUSTER_TOKEN=token)("whoami")
    user("logout")
    user("whoami", code=3)
    user.with_env(MUSTER_TOKEN=token)("whoami", code=3)

    assert ("mine", "Succeeded") in [(row["Name"], row["Result"]) for row in muster.rows(f"audit --subject {email}")]
    [rule] = muster.rows(f"access list --subject {email}")
    muster(f"access revoke {rule['ID']}")
    assert muster.json(f"user reset-password {email}")["tempPassword"] != temporary
    muster(f"user delete {email}")
    assert email not in muster("user list").stdout


def test_an_application_signs_in_until_it_is_disabled(sandbox, muster, tmp_path):
    app, script = muster.json("app create cli-test"), Cli(tmp_path / "script")
    muster("access grant Viewer --app cli-test --cluster")
    script(
        f"login application --server {sandbox.api_url} --name {app['clientId']} --password-stdin", stdin=app["secret"]
    )
    assert "L1 researcher" in script("role list").stdout
    assert "workload-access" in script("role describe 'ML engineer'").stdout
    muster("app disable cli-test")
    script("role list", code=3)
    muster("app delete cli-test")


def test_single_sign_on_goes_through_the_browser(sandbox, tmp_path, monkeypatch):
    with oidc.provider() as issuer, requests.Session() as browser:
        browser.trust_env, port = False, reserve_port()
        callback = f"http://127.0.0.1:{port}/api/v1/sso/callback"
        client = browser.post(f"{issuer}/oauth2/clients", json={"redirect_uris": [callback]}).json()
        email = f"cli-{port}@example.com"
        browser.put(f"{issuer}/users/{email}", json={"email": email})
        pages = []

        def sign_on(url):
            pages.append(browser.post(browser.get(url).url, data={"sub": email, "action": "authorize"}))

        monkeypatch.setattr(webbrowser, "open", sign_on)
        monkeypatch.setattr(single_sign_on, "TIMEOUT_SECONDS", 30)
        settings = {f"oidc_{name}": client[name] for name in ("client_id", "client_secret")}
        with replica(sandbox, tmp_path, port, oidc_issuer=issuer, **settings) as url:
            user = Cli(tmp_path / "user")
            assert user(f"login --server {url}", code=None).exit_code == 0, [(p.url, p.text) for p in pages]
            assert user.json("whoami")["name"] == email


async def test_pools_departments_and_quotas(site, muster):
    racks, pool, lab, team = map(site.name, ("racks", "main", "lab", "team"))
    muster(f"topology create {racks} --levels zone,rack")
    muster(f"nodepool create {pool} --label runai/node-pool={pool} --topology {racks}")
    muster(f"nodepool update {pool} --gpu-placement spread")
    assert "nothing to change" in muster(f"nodepool update {pool}", code=2).stderr
    await site.nodes("node", gpus=4)
    described = muster(f"nodepool describe {pool}").stdout
    assert "spread" in described
    assert racks in described
    assert "0 of 4 allocated" in muster(f"node describe {site.name('node')}").stdout
    assert {"Topology": racks, "Pools": pool, "Levels": "zone,rack"} in muster.rows("topology list")
    assert pool in muster("nodepool list").stdout
    assert site.name("node") in muster("list nodes").stdout

    [listed] = muster.json(f"department create {lab} --node-pool {pool}")["resources"]
    assert listed["nodePool"]["name"] == pool
    muster(f"department update {lab} --node-pool {pool} --gpu-quota 4")
    muster(f"project create {team} --department {lab} --node-pool {pool} --gpu-quota 1 --training-time-limit 2h")
    muster(f"project update {team} --node-pool {pool} --gpu-limit 3 --cpu-quota 8 --workspace-idle-limit 30m")
    muster(f"project update {team} --node-pool {pool} --gpu-quota 2 --dry-run")
    for flag in ("--cpu-quota inf", "--gpu-limit inf"):
        assert "finite" in muster(f"project update {team} {flag}", code=2).stderr
    muster(f"project update {team} --node-pool default --default-node-pools {pool}")
    muster(f"project update {team} --description kept")
    assert muster.json(f"project describe {team}")["defaultNodePools"] == [pool]
    muster(f"project update {team} --default-node-pools ''")
    project = muster.json(f"project describe {team}")
    assert project["defaultNodePools"] == [pool, "default"]
    [quota] = [each for each in project["resources"] if each["nodePool"]["name"] == pool]
    assert (quota["gpu"]["deserved"], quota["gpu"]["limit"], quota["cpu"]["deserved"]) == (1, 3, 8000)
    assert sorted(project["schedulingRules"].values()) == [1800, 7200]
    assert "2h" in muster(f"project describe {team}").stdout
    assert team in muster(f"department describe {lab}").stdout
    assert team in muster("department list").stdout

    def promised():
        rows = muster.rows(f"quota --node-pool {pool}")
        return [(row["Name"], row["Quota"], row["Guaranteed"]) for row in rows if row.get("Kind") == "department"]

    assert f"└─ {team}" in muster(f"quota --node-pool {pool}").stdout
    muster(f"department update {lab} --node-pool {pool} --gpu-quota 6")
    await eventually(lambda: promised() == [(f"└─ {lab}", "6", "4")])
    muster(f"department update {lab} --node-pool {pool} --sum-of-projects gpu")
    muster(f"department update {lab} --node-pool {pool} --gpu-limit 9")
    assert (await site.kube.get(Department.KIND, lab))["spec"] == {"nodePools": [{"name": pool, "gpuLimit": 9}]}
    assert promised() == [(f"└─ {lab}", "1", "1")]
    assert "gpu,cpu,memory" in muster(f"department describe {lab}").stdout
    muster(f"department update {lab} --node-pool {pool} --gpu-quota 1")
    assert muster.json(f"department describe {lab}")["sumOfProjects"] == {pool: ["cpu", "memory"]}

    muster(f"department delete {lab}", code=6)
    await site.kube.delete(await site.kube.discover("v1", "Node"), site.name("node"))
    for line in (f"project delete {team}", f"department delete {lab}", f"nodepool delete {pool}"):
        await eventually(lambda line=line: muster(line), every=0.3)
    muster(f"topology delete {racks}")
    muster(f"project describe {team}", code=5)
