"""`muster sandbox up`, `status` and `down`."""

import json
import shutil
import stat
from subprocess import PIPE, Popen

import nats
import psutil
import pytest

from muster.sandbox import lifecycle
from muster.sandbox.services import SERVICES
from muster.sandbox.state import Identity, State
from tests.support.sandbox import Sandbox, fetch, query, running
from tests.support.waiting import eventually

SERVERS = {"etcd", "kube-apiserver", "kube-controller-manager", "nats", "postgres"}


def everyone(sandbox):
    supervisor = psutil.Process(sandbox.status()["supervisorPid"])
    return [supervisor, *supervisor.children(recursive=True)]


def gpus_by_node(sandbox):
    nodes = json.loads(sandbox.kubectl("get", "nodes", "-o", "json"))["items"]
    assert not any(node["spec"].get("taints") for node in nodes)
    return {node["metadata"]["name"]: int(node["status"]["allocatable"]["nvidia.com/gpu"]) for node in nodes}


async def test_status_leads_to_every_part(sandbox):
    status = sandbox.status()
    processes = {process["name"]: process for process in status["processes"]}
    assert set(processes) == SERVERS | set(SERVICES) | {"simulated-kubelet"}
    assert all(running(psutil.Process(process["pid"])) for process in processes.values())
    assert all("# TYPE" in fetch(processes[name]["metricsUrl"]) for name in SERVICES)
    assert await query(status["databaseUrl"], "SELECT 1") == 1
    async with await nats.connect(status["natsUrl"]) as client:
        await client.subscribe("muster.event.>")
        await client.flush()
        assert client.last_error is None
    assert sandbox.kubectl("get", "priorityclass", "train", "-o", "jsonpath={.value}") == "50"


def test_plain_status_shows_how_to_use_kubectl_and_no_password(sandbox):
    text = sandbox.run("status").stdout
    assert f"export KUBECONFIG={sandbox.kubeconfig}" in text
    assert "simulated" in text
    assert (sandbox.folder / "nats" / "password").read_text() not in text


def test_up_leaves_a_running_sandbox_as_it_is(sandbox):
    before = sandbox.status()
    sandbox.run("up")
    assert sandbox.status() == before


def test_everything_listens_on_loopback_only(sandbox):
    processes = [psutil.Process(process["pid"]) for process in sandbox.status()["processes"]]
    addresses = [c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"]
    assert len(addresses) > len(SERVICES)
    assert set(addresses) == {"127.0.0.1"}


def test_other_users_can_read_no_secret(sandbox):
    readable = [p.name for p in sandbox.folder.iterdir() if p.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]
    assert readable == ["sandbox.lock"]
    secrets = [
        (sandbox.folder / name).read_text() for name in ("nats/password", "postgres/password", "kubernetes/admin.token")
    ]
    command_lines = str([psutil.Process(process["pid"]).cmdline() for process in sandbox.status()["processes"]])
    assert not any(secret in command_lines for secret in secrets)


def test_each_service_runs_under_its_own_account_with_the_settings_of_up(sandbox):
    for process in sandbox.status()["processes"]:
        if process["name"] in SERVICES:
            env = psutil.Process(process["pid"]).environ()
            whoami = ("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
            user = sandbox.kubectl("--kubeconfig", env["MUSTER_KUBECONFIG"], *whoami)
            account = "simulated-agent" if process["name"] == "node-agent" else process["name"]
            assert user == f"system:serviceaccount:muster-system:muster-{account}"
            assert env["MUSTER_BROKEN_GRACE_SECONDS"] == "3"


@pytest.mark.slow
async def test_a_killed_service_comes_back_at_the_same_address(sandbox):
    before = sandbox.process("metrics-exporter")
    await sandbox.restart("metrics-exporter")
    assert sandbox.process("metrics-exporter")["pid"] != before["pid"]
    assert "# TYPE" in fetch(before["metricsUrl"])


@pytest.mark.slow
async def test_a_sandbox_keeps_its_data_and_leaves_nothing_behind(tmp_path):
    own_kubeconfig = tmp_path / "own-kubeconfig"
    own_kubeconfig.write_text("mine")
    with Sandbox(tmp_path / "it's a folder", env={"KUBECONFIG": str(own_kubeconfig)}) as sandbox:
        sandbox.up()
        assert gpus_by_node(sandbox) == {"node-0": 8, "node-1": 8}
        sandbox.up("--nodes=1", "--gpus-per-node=4")
        await query(sandbox.database_url, "CREATE TABLE kept AS SELECT 7")

        processes = everyone(sandbox)
        sandbox.run("down")
        assert not any(map(running, processes))
        assert "no sandbox is running" in sandbox.run("status", check=False).stderr

        sandbox.up()
        assert gpus_by_node(sandbox) == {"node-0": 4}
        assert await query(sandbox.database_url, "SELECT * FROM kept") == 7

        supervisor, *_ = processes = everyone(sandbox)
        supervisor.kill()
        await eventually(lambda: not any(map(running, processes)))
    assert own_kubeconfig.read_text() == "mine"


@pytest.mark.slow
async def test_a_sandbox_outlives_the_death_of_every_server_but_not_its_folder(tmp_path):
    with Sandbox(tmp_path) as sandbox:
        sandbox.up()
        for name in SERVERS:
            await sandbox.restart(name)
        await eventually(lambda: sandbox.kubectl("get", "--raw=/readyz") == "ok", seconds=60, every=0.5)
        for name in SERVICES:
            url = sandbox.process(name)["metricsUrl"].replace("/metrics", "/readyz")
            await eventually(lambda url=url: fetch(url), seconds=60)
        assert gpus_by_node(sandbox) == {"node-0": 8, "node-1": 8}
        assert await query(sandbox.database_url, "SELECT 1") == 1

        processes = everyone(sandbox)
        shutil.rmtree(sandbox.folder, ignore_errors=True)
        await eventually(lambda: not any(map(running, processes)), seconds=60)


def test_down_ends_what_a_dead_supervisor_left_but_not_a_stranger_with_the_same_pid(tmp_path):
    with Popen(["cat"], stdin=PIPE) as left, Popen(["cat"], stdin=PIPE) as stranger:
        earlier_owner = Identity(stranger.pid, Identity.of(stranger.pid).start_seconds - 1)
        State(supervisor=earlier_owner, children=[Identity.of(left.pid)]).write(tmp_path)
        (tmp_path / "sandbox.lock").touch()
        assert lifecycle.down(tmp_path)
        assert left.poll() is not None
        assert stranger.poll() is None


def test_down_without_a_sandbox_succeeds_and_creates_nothing(tmp_path):
    assert "No sandbox is running" in Sandbox(tmp_path).run("down").stdout
    assert not any(tmp_path.iterdir())


def test_up_refuses_a_folder_where_it_would_overwrite_a_users_file(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")
    with Sandbox(tmp_path) as sandbox:
        assert f"{tmp_path}/kubeconfig is not a sandbox's" in sandbox.run("up", check=False).stderr
    assert (tmp_path / "kubeconfig").read_text() == "mine"


def test_a_folder_that_cannot_be_made_is_named_in_one_line(tmp_path):
    (tmp_path / "file").touch()
    result = Sandbox(tmp_path / "file" / "sandbox").run("up", check=False)
    assert result.returncode == 1
    assert result.stderr == f"muster: cannot use {tmp_path}/file/sandbox: Not a directory\n"


@pytest.mark.slow
def test_a_service_that_cannot_start_is_named_and_nothing_stays_running(tmp_path):
    with Sandbox(tmp_path, env={"MUSTER_LEASE_SECONDS": "soon"}) as sandbox:
        result = sandbox.run("up", check=False)
        assert result.returncode == 1
        assert "admission exited while starting" in result.stderr
        assert "MUSTER_LEASE_SECONDS" in result.stderr
        assert result.stderr.count("\n") == 1
        assert not any(child.process() for child in State.read(tmp_path).children)
