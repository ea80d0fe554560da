"""Runs a command that must succeed."""

import subprocess

from muster.sandbox import SandboxError


def run(*command, stdin="", cwd=None):
    done = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SandboxError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout
