"""The namespaces and cgroups that hold the cluster, from the outside. Ending their first process ends everything."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from muster.sandbox import SandboxError, programs
from tests.cluster.downloads import PROJECT

ROOT = Path("/var/tmp/muster-e2e")
LOGS = ROOT.with_name("muster-e2e-logs")
READY = ROOT / "ready"

_RECORD = ROOT / "namespaces.json"
_KINDS = "--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup"


def hierarchies():
    """For each cgroup v1 hierarchy: its controllers, its folder's name, and this process's cgroup in it."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, own = line.split(":", 2)
        if controllers:
            yield controllers, controllers.removeprefix("name="), own


def up():
    """Start the cluster, unless it was kept."""
    if _holder():
        return
    down()
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(mode=0o700)
    ROOT.mkdir(mode=0o700)
    (ROOT / "logs").symlink_to(LOGS)
    cgroups = [_new_cgroup(Path(f"/sys/fs/cgroup/{folder}{own}")) for _, folder, own in hierarchies()]
    unshare = "unshare", *_KINDS, "--fork", "--kill-child", "--mount-proc"
    with (LOGS / "node.log").open("w") as log:
        holder = psutil.Popen(
            [*unshare, "catatonit", "--", sys.executable, "-m", "tests.cluster.node"],
            cwd=PROJECT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=lambda: _join(cgroups),
        )
    _RECORD.write_text(json.dumps({"pid": holder.pid, "cgroups": list(map(str, cgroups))}))
    while not READY.exists():
        if holder.poll() is not None:
            raise SandboxError(f"the cluster did not start:\n{(LOGS / 'node.log').read_text()}")
        time.sleep(0.2)


def enter(*command):
    """Run a command inside, with kubectl and helm set up, and return its exit code."""
    path = [Path(sys.executable).parent, programs.find("kubectl").parent, programs.find("helm").parent]
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env |= {"PATH": os.pathsep.join(map(str, [*path, *os.get_exec_path()])), "HOME": str(ROOT)}
    nsenter = "nsenter", f"--target={_holder().children()[0].pid}", *_KINDS, "--wd"
    env["KUBECONFIG"] = str(ROOT / "kubeconfig")
    return subprocess.call([*nsenter, *command], env=env, preexec_fn=lambda: _join(_recorded_cgroups()))


def down():
    if holder := _holder():
        holder.children()[0].kill()
        holder.wait(120)
    for cgroup in _recorded_cgroups():
        for folder, _, _ in os.walk(cgroup, topdown=False):
            Path(folder).rmdir()
    if ROOT.exists():
        shutil.rmtree(ROOT)


def _holder():
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        process = psutil.Process(json.loads(_RECORD.read_text())["pid"])
        if "tests.cluster.node" in process.cmdline():
            return process
    return None


def _recorded_cgroups():
    return json.loads(_RECORD.read_text())["cgroups"] if _RECORD.exists() else []


def _join(cgroups):
    for cgroup in cgroups:
        Path(cgroup, "cgroup.procs").write_text("0")


def _new_cgroup(parent):
    (cgroup := parent / "muster-e2e").mkdir(exist_ok=True)
    for name in ("cpuset.cpus", "cpuset.mems"):
        if (parent / name).exists():
            (cgroup / name).write_text((parent / name).read_text())
    if (cgroup / "cpu.shares").exists():  # On a busy machine, its thirty processes would otherwise weigh as one.
        (cgroup / "cpu.shares").write_text(str(30 * 1024))
    return cgroup
