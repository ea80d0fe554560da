"""A sandbox driven through the `muster sandbox` commands, as a user's script would drive it."""

import json
import os
import signal
import subprocess
import sys
import urllib.request
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import asyncpg
import msgspec
import psutil

from muster.sandbox.state import running_status
from tests.support.waiting import eventually

RECEIVERS_HOST = "127.0.0.77"
ONLY_OUR_RECEIVERS = {"MUSTER_NOTIFY_ALLOW": RECEIVERS_HOST, "MUSTER_NOTIFY_ONLY_ALLOWED": "true"}
"""Whatever a test or a fuzzer makes a channel of, no other host is looked up or connected to."""

SHORT_WAITS = {
    "MUSTER_LEASE_SECONDS": "10",
    "MUSTER_BROKEN_GRACE_SECONDS": "3",
    "MUSTER_USAGE_INTERVAL_SECONDS": "1",
    "MUSTER_USAGE_SAMPLE_SECONDS": "1",
    "MUSTER_STATUS_DELAY_SECONDS": "0.2",
    "MUSTER_STATUS_REFRESH_SECONDS": "1",
    "MUSTER_PROJECT_REFRESH_SECONDS": "0.5",
    "MUSTER_SAMPLE_SECONDS": "0.5",
    "MUSTER_STREAM_CHECK_SECONDS": "0.5",
    "MUSTER_LOAN_REVIEW_SECONDS": "0.5",
    "MUSTER_LOG_POLL_SECONDS": "0.2",
    "MUSTER_NOTIFY_DIGEST_SECONDS": "1",
    "MUSTER_NOTIFY_BATCH_SECONDS": "0.2",
    "MUSTER_NOTIFY_BACKOFF_SECONDS": "0.2",
    "MUSTER_NOTIFY_MAX_BACKOFF_SECONDS": "1",
    "MUSTER_NOTIFY_POLL_SECONDS": "0.2",
    "MUSTER_STALL_SECONDS": "3",
    "MUSTER_IDLE_EVENT_SECONDS": "1",
    "MUSTER_STARVED_EVENT_SECONDS": "1",
}


class Sandbox:
    """As a context manager, it is down after the block, even if pytest is killed inside it."""

    def __init__(self, folder, muster=(sys.executable, "-m", "muster"), env=None):
        self.folder = folder
        self.muster = muster
        self.env = os.environ | SHORT_WAITS | ONLY_OUR_RECEIVERS | (env or {})

    def __enter__(self):
        # However this process ends, the pipe closes, `read` returns and `down` runs.
        command = ["/bin/sh", "-c", 'read -r _; exec "$@"', "sh", *self.muster, "sandbox", "down", "--dir", self.folder]
        self._guard = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=self.env, start_new_session=True
        )
        return self

    def __exit__(self, *_):
        self._guard.communicate()
        assert self._guard.returncode == 0

    def run(self, *arguments, check=True):
        """Run `muster sandbox ARGUMENTS` on this sandbox."""
        command = [*self.muster, "sandbox", *arguments, "--dir", self.folder]
        result = subprocess.run(command, env=self.env, cwd="/", capture_output=True, text=True, check=False)
        assert not (check and result.returncode), result.stderr
        return result

    def up(self, *arguments):
        self.run("up", *arguments)
        status = self.status()
        self.kubeconfig = Path(status["kubeconfig"])
        self.nats_url, self.database_url, self._kubectl = status["natsUrl"], status["databaseUrl"], status["kubectl"]
        self.api_url, self.client_id, self.client_secret = status["apiUrl"], status["clientId"], status["clientSecret"]

    def status(self):
        return json.loads(self.run("status", "-o", "json").stdout)

    def process(self, name):
        """The `name`, `pid` and `metricsUrl` of one process."""
        processes = msgspec.to_builtins(running_status(self.folder))["processes"]  # The command is too slow to poll.
        return {process["name"]: process for process in processes}[name]

    def log(self, name):
        return (self.folder / "logs" / f"{name}.log").read_text()

    def kubectl(self, *arguments, stdin=""):
        env = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.folder / "kubernetes")}
        result = subprocess.run(
            [self._kubectl, *arguments], env=env, input=stdin, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    @asynccontextmanager
    async def without_admission(self):
        """Inside the block the webhook is not called, so a test can store objects as they were before Muster came."""
        pid = self.process("admission")["pid"]
        os.kill(pid, signal.SIGSTOP)  # Or it would mend its configuration at once.
        try:
            self.kubectl("patch", "mutatingwebhookconfiguration/muster-admission", "--type=merge", '-p={"webhooks":[]}')
            await eventually(lambda: self._probe() == "")
            yield
        finally:
            os.kill(pid, signal.SIGCONT)
            await eventually(lambda: "denied the request" in self._probe())

    def _probe(self):
        project = {"apiVersion": "run.ai/v1", "kind": "Project", "metadata": {"name": "kube-system"}, "spec": {}}
        try:
            self.kubectl("create", "--dry-run=server", "--request-timeout=1s", "-f-", stdin=json.dumps(project))
        except AssertionError as error:
            return str(error)
        return ""

    @contextmanager
    def paused(self, name):
        pid = self.process(name)["pid"]
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def kill(self, name):
        """Kill a process with SIGKILL and return its pid. The sandbox starts another by itself."""
        pid = self.process(name)["pid"]
        os.kill(pid, signal.SIGKILL)
        return pid

    async def restart(self, name):
        """Kill a process, and wait until another runs in its place and, if it is a service, is ready."""
        killed = self.kill(name)
        await eventually(lambda: self.process(name)["pid"] not in (killed, None), every=0.2)
        if url := self.process(name)["metricsUrl"]:
            await eventually(lambda: fetch(url.replace("/metrics", "/readyz")))
        if name == "api":
            await eventually(lambda: fetch(f"{self.api_url}/api/v1/openapi.json"))


def fetch(url):
    """The text at a loopback URL, or None unless it answers 200."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as response:
            return response.read().decode()
    except OSError:
        return None


async def query(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        await connection.close()


def running(process):
    """Whether a `psutil.Process` still runs. An orphan that has ended may stay a zombie for a while."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
