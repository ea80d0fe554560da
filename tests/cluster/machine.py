"""Makes fresh namespaces look like a machine of their own, so that a kubelet changes nothing outside them."""

import socket
from pathlib import Path

from tests.cluster.namespaces import LOGS, ROOT, hierarchies
from tests.cluster.shell import run

NODE, BRIDGE = "node-0", "cni0"
ADDRESS, POD_RANGE, SERVICE_RANGE = "10.244.0.1", "10.244.0.0/24", "10.96.0.0/16"

# The kubelet sets these for the whole machine, unless they read so already.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def furnish():
    socket.sethostname(NODE)
    _mount_cgroups()
    for folder, private in {"/var/lib": ROOT / "lib", "/var/log": LOGS / "node", "/run": ROOT / "run"}.items():
        private.mkdir()
        run("mount", "--no-mtab", "--bind", private, folder)
    _cover(Path("/etc/resolv.conf"), f"nameserver {ADDRESS}\nsearch cluster.local\n")
    for name, value in _SYSCTLS.items():
        _cover(Path("/proc/sys", name), f"{value}\n")
    run("mount", "--make-rshared", "/")
    _connect()


def _mount_cgroups():
    run("mount", "--no-mtab", "-t", "sysfs", "sysfs", "/sys")
    run("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", "/sys/fs/cgroup")
    for controllers, name, _ in hierarchies():
        (folder := Path("/sys/fs/cgroup", name)).mkdir()
        options = f"none,{controllers}" if controllers.startswith("name=") else controllers
        run("mount", "--no-mtab", "-t", "cgroup", "-o", options, "cgroup", folder)


def _cover(path, text):
    (private := ROOT / path.name).write_text(text)
    if not path.exists():  # A link into /run, which is now empty.
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    run("mount", "--no-mtab", "--bind", private, path)


def _connect():
    steps = [
        "link set lo up",
        f"link add {BRIDGE} address 02:00:00:00:00:01 type bridge",
        f"address add {ADDRESS}/24 dev {BRIDGE}",
        f"link set {BRIDGE} up",
        f"route add {SERVICE_RANGE} dev {BRIDGE}",
    ]
    run("ip", "-batch", "-", stdin="\n".join(steps))
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
