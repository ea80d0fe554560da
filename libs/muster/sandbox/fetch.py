"""Downloads programs into a folder of their own, without root."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from muster.sandbox import SandboxError
from muster.sandbox.files import locked

_MARKER = ".complete"
_GET_NATS = "install nats-server from https://nats.io/download and put it on PATH"
_GET_PROMETHEUS = "install Prometheus from https://prometheus.io/download and put it on PATH"
_DEBIAN = "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian"


def complete(prefix: Path) -> bool:
    return (prefix / _MARKER).exists()


def from_conda_forge(package: str, prefix: Path) -> None:
    """Install `package` and what it needs under `prefix`, with a progress bar on a terminal."""
    import rattler

    async def install() -> None:
        downloads = prefix.parent / "downloads"
        try:
            records = await rattler.solve(
                ["conda-forge"],
                [package],
                gateway=rattler.Gateway(cache_dir=downloads, show_progress=True),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(records, prefix, cache_dir=downloads, show_progress=True)
        except Exception as error:  # rattler's errors share no base class
            cause = " ".join(str(error).split())
            raise SandboxError(f"cannot fetch {package} from conda-forge, and it is not on PATH: {cause}") from error

    once(prefix, f"{package} from conda-forge", lambda: asyncio.run(install()))


def from_debian(name: str, prefix: Path, release: str = "") -> None:
    """Unpack a program that conda-forge lacks as `prefix/bin/NAME`, from the system's packages or another release's."""
    advice = _GET_NATS if name == "nats-server" else _GET_PROMETHEUS
    packages = (name, "prometheus") if name == "promtool" else (name,)  # It has its own only since Debian 13.
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise SandboxError(f"{name} is missing: {advice}")

    def unpack() -> None:
        with tempfile.TemporaryDirectory() as scratch:

            def run(*command: str | Path) -> bool:
                return subprocess.run(command, cwd=scratch, capture_output=True, check=False).returncode == 0

            if release or not any(run("apt-get", "download", package) for package in packages):
                # The machine's package lists will not do, and are not ours to update.
                Path(scratch, "lists", "partial").mkdir(parents=True)
                apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
                if release:
                    (sources := Path(scratch, "sources.list")).write_text(f"{_DEBIAN} {release} main\n")
                    apt += ["-o", f"Dir::Etc::SourceList={sources}", "-o", "Dir::Etc::SourceParts=-"]
                run(*apt, "update")
                any(run(*apt, "download", package) for package in packages)
            archive = next(Path(scratch).glob("*.deb"), None)
            if archive is None or not run("dpkg", "-x", archive, "files"):
                raise SandboxError(f"{name} is missing, and apt-get cannot download it: {advice}")
            (prefix / "bin").mkdir(parents=True)
            shutil.copy(next(Path(scratch).glob(f"files/usr/*bin/{name}")), prefix / "bin")

    once(prefix, f"{name} from Debian {release}" if release else f"{name} from the system's packages", unpack)


def once(prefix: Path, what: str, fill: Callable[[], None]) -> None:
    """Fill `prefix`, unless another process does so first. An interrupted attempt is started afresh."""
    umask = os.umask(0o022)  # under root, another user runs PostgreSQL from here
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with locked(prefix.parent / "fetch.lock"):
            if not complete(prefix):
                print(f"Fetching {what} into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                fill()
                (prefix / _MARKER).touch()
    finally:
        os.umask(umask)
