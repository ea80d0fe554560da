"""Downloads programs into a folder of their own, without root."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from muster.sandbox import SandboxError

_MARKER = ".complete"
_GET_NATS = "install nats-server 2.9 or later from https://nats.io/download and put it on PATH"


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

    _once(prefix, f"{package} from conda-forge", lambda: asyncio.run(install()))


def nats_server(prefix: Path) -> None:
    """Unpack the system's nats-server package as `prefix/bin/nats-server`. conda-forge has none."""
    if not (shutil.which("apt-get") and shutil.which("dpkg")):
        raise SandboxError(f"nats-server is missing: {_GET_NATS}")

    def unpack() -> None:
        with tempfile.TemporaryDirectory() as scratch:

            def run(*command: str | Path) -> bool:
                return subprocess.run(command, cwd=scratch, capture_output=True, check=False).returncode == 0

            if not run("apt-get", "download", "nats-server"):
                # The machine's package lists are missing or stale, and are not ours to update.
                Path(scratch, "partial").mkdir()
                apt = ("apt-get", "-o", f"Dir::State::Lists={scratch}", "-o", f"Dir::Cache={scratch}")
                run(*apt, "update")
                run(*apt, "download", "nats-server")
            archive = next(Path(scratch).glob("nats-server*.deb"), None)
            if archive is None or not run("dpkg", "-x", archive, "files"):
                raise SandboxError(f"nats-server is missing, and apt-get cannot download it: {_GET_NATS}")
            (prefix / "bin").mkdir(parents=True)
            shutil.copy(next(Path(scratch).glob("files/usr/*bin/nats-server")), prefix / "bin")

    _once(prefix, "nats-server from the system's packages", unpack)


def _once(prefix: Path, what: str, fill: Callable[[], None]) -> None:
    """Fill `prefix`, unless another process does so first. An interrupted attempt is started afresh."""
    umask = os.umask(0o022)  # under root, another user runs PostgreSQL from here
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "fetch.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete(prefix):
                print(f"Fetching {what} into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                fill()
                (prefix / _MARKER).touch()
    finally:
        os.umask(umask)
