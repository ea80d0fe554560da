"""Other people's Python programs, each in a virtual environment of its own in the user's cache."""

import hashlib
import os
import subprocess
import sys
from functools import cache

from uv import find_uv_bin

from muster.sandbox import fetch
from muster.sandbox.programs import cache_folder

_NO_TELEMETRY_OR_PROBES = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": "1",
    "SCARF_ANALYTICS": "false",
    "OTEL_SDK_DISABLED": "true",
}


@cache
def virtual_environment(*requirements):
    """The folder of an environment with `requirements`, such as "metaflow==2.19.41". The first call installs them."""
    assert all("==" in each for each in requirements), f"pin a version for each of {requirements}"
    digest = hashlib.sha256(repr((sys.version, sys.base_prefix, requirements)).encode()).hexdigest()[:8]
    folder = cache_folder() / "programs" / f"{requirements[0].replace('==', '-')}-{digest}"

    def uv(*arguments):
        command = [find_uv_bin(), "--quiet", "--no-config", *arguments]
        subprocess.run(command, env={"UV_SYSTEM_CERTS": "true"} | os.environ, check=True)

    def install():
        uv("venv", "--python", sys.executable, folder)
        uv("pip", "install", "--python", folder / "bin" / "python", *requirements)

    fetch.once(folder, " ".join(requirements), install)
    return folder


def environment(sandbox, home, *installed, **variables):
    """Environment variables for a program that talks to the sandbox and to nothing else.

    Nothing is inherited, so the program finds no proxy, cloud credentials or cluster of the user's. `installed` are
    folders whose `bin` comes first on PATH.
    """
    path = os.pathsep.join([*(str(folder / "bin") for folder in installed), *os.get_exec_path()])
    own = {"PATH": path, "HOME": home, "USER": "tester", "LANG": "C.UTF-8", "KUBECONFIG": sandbox.kubeconfig}
    return {name: str(value) for name, value in (own | _NO_TELEMETRY_OR_PROBES | variables).items()}
