"""What the images are made of. It is fetched once, beforehand, since the cluster has no route out."""

import sys
from hashlib import sha256
from pathlib import Path

from muster.sandbox import fetch, programs
from tests.cluster.shell import run

PROJECT = Path(__file__).parents[2]
LOCK = PROJECT / "requirements.lock"
CACHE = programs.cache_folder() / "e2e"
DEBIAN = CACHE / "debian"
POSTGRESQL = CACHE / "postgresql-18"
WHEELS = CACHE / f"wheels-{sha256(LOCK.read_bytes()).hexdigest()[:12]}"


def fetch_all():
    fetch.once(DEBIAN, "Debian 12", _debian)
    fetch.once(WHEELS, "the locked wheels", _wheels)
    fetch.from_conda_forge("postgresql=18", POSTGRESQL)


def _debian():
    options = "--variant=minbase", "--include=python3,python3-venv"
    run("unshare", "--mount", "debootstrap", *options, "bookworm", DEBIAN, "http://deb.debian.org/debian")


def _wheels():
    download = sys.executable, "-m", "pip", "download", "--python-version=3.11", "--only-binary=:all:", "--dest", WHEELS
    run(*download, "--no-deps", "--requirement", LOCK)
    run(*download, "hatchling")
