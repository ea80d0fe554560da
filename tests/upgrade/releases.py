"""Muster's releases, each installed from Git's history into a virtual environment in the user's cache."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from muster.sandbox import fetch
from muster.sandbox.programs import cache_folder

RELEASES = ("f758b50",)
"""Add each release's commit here, and whatever it is the first to store to `contents.py`."""

_CHECKOUT = Path(__file__).parents[2]


def install(commit):
    """The command that runs that release, with the dependencies that it locked."""
    git = ["git", "-C", _CHECKOUT]
    if subprocess.run([*git, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True).returncode:
        pytest.skip(f"this checkout's history lacks the release {commit}: use a full clone, or `git fetch --unshallow`")
    folder = cache_folder() / "releases" / f"{commit}-{sys.implementation.cache_tag}"
    source, python = folder / "source", folder / "venv" / "bin" / "python"

    def uv(*arguments):
        command = [find_uv_bin(), "--quiet", *arguments]
        subprocess.run(command, env={"UV_SYSTEM_CERTS": "true"} | os.environ, check=True)

    def fill():
        source.mkdir(parents=True)
        archive = subprocess.run([*git, "archive", commit], capture_output=True, check=True).stdout
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        uv("venv", "--python", sys.executable, folder / "venv")
        uv("pip", "install", "--python", python, "--require-hashes", "--requirement", source / "requirements.lock")
        uv("pip", "install", "--python", python, "--no-deps", source)

    fetch.once(folder, f"Muster {commit}", fill)
    return (str(python), "-I", "-m", "muster")
