"""Finds the programs that the sandbox runs: in the cache, else on the machine, else by fetching them."""

import os
import re
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from muster.sandbox import SandboxError, fetch
from muster.sandbox.process import run, unprivileged


class Program(NamedTuple):
    """Which versions of a program will do, and the conda-forge package to fetch when none is here."""

    oldest: tuple[int, ...]
    too_new: tuple[int, ...]
    conda_package: str | None
    version_arguments: str = "--version"
    debian_release: str = ""
    """Where to look before the system's own packages, for a program that conda-forge lacks."""


_KUBERNETES_SERVER = Program((1, 33), (1, 36), "kubernetes-server=1.34")
_PROMETHEUS = Program((2, 34), (4,), None)
PROGRAMS = {
    "etcd": Program((3, 4, 16), (3, 7), "etcd=3.4"),
    "kube-apiserver": _KUBERNETES_SERVER,
    "kube-controller-manager": _KUBERNETES_SERVER,
    "kube-scheduler": _KUBERNETES_SERVER,
    "kubelet": _KUBERNETES_SERVER,
    "kube-proxy": _KUBERNETES_SERVER,
    "coredns": Program((1, 8, 4), (2,), "coredns"),
    "kubectl": Program((1, 33), (1, 36), "kubernetes-client=1.34", "version --client"),
    "helm": Program((3, 14), (5,), "kubernetes-helm=4", "version --short"),
    "postgres": Program((14,), (19,), "postgresql=18"),
    "nats-server": Program((2, 9), (3,), None, debian_release="forky"),
    "prometheus": _PROMETHEUS,
    "promtool": _PROMETHEUS,
}
# Debian keeps servers off an ordinary user's PATH.
OFF_PATH = ("/usr/sbin", *(f"/usr/lib/postgresql/{major}/bin" for major in range(18, 13, -1)))


def cache_folder() -> Path:
    """The user's cache. Root's is the system's, since PostgreSQL must run as a user who cannot enter /root."""
    if os.geteuid() == 0:
        return Path("/var/cache/muster")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "muster"


@cache
def find(name: str) -> Path:
    """The path of a suitable `name`, fetched now if need be."""
    package, release = PROGRAMS[name].conda_package, PROGRAMS[name].debian_release
    prefix = cache_folder() / (f"{name}-{release}" if release else package or name).replace("=", "-")
    fetched = prefix / "bin" / name
    if not fetch.complete(prefix):
        if installed := next((path for path in _candidates(name) if _suits(name, path)), None):
            return installed
        if package:
            fetch.from_conda_forge(package, prefix)
        else:
            try:
                fetch.from_debian(name, prefix, release)
            except SandboxError:
                if not release:
                    raise
                fetch.from_debian(name, prefix)  # Ubuntu, for one, lacks Debian's keys.
    if not _suits(name, fetched):
        raise SandboxError(f"{fetched} is too old or does not run here: delete {prefix}, and put a newer one on PATH")
    return fetched


def _candidates(name: str) -> Iterator[Path]:
    for folder in (*os.get_exec_path(), *OFF_PATH):
        path = Path(folder, name)
        # The Cloud SDK's kubectl is a dispatcher, which calls the user's own cluster to choose a version.
        if os.access(path, os.X_OK) and not re.search("google-cloud-(sdk|cli)", str(path.resolve())):
            yield path.resolve()


def _suits(name: str, path: Path) -> bool:
    return PROGRAMS[name].oldest <= version(name, path) < PROGRAMS[name].too_new


def version(name: str, path: Path) -> tuple[int, ...]:
    """Empty if the program does not run, or does not tell."""
    command = [str(path), *PROGRAMS[name].version_arguments.split()]
    user = unprivileged() if name == "postgres" else {}
    try:
        printed = run(command, f"{name} does not run", timeout=30, cwd="/", **user)
    except (OSError, SandboxError, subprocess.SubprocessError):
        return ()
    found = re.search(r"\d+(\.\d+)+", printed)
    return tuple(map(int, found[0].split("."))) if found else ()
