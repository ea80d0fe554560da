"""The `muster` command, as one person with their own config would type it."""

import json
import os
import re
import shlex
import subprocess
import sys

from typer.testing import CliRunner

from muster.cli.main import app


class Cli:
    """Calling it runs a command line in this process, asserts the exit code, and returns the result."""

    def __init__(self, home, **env):
        self.home = home
        own = {"XDG_CONFIG_HOME": home / "config", "XDG_STATE_HOME": home / "state", **env}
        self.env = {name: None for name in os.environ if name.startswith("MUSTER_")}
        self.env |= {name: value and str(value) for name, value in own.items()}

    @property
    def config_file(self):
        return self.home / "config" / "muster" / "config.json"

    def with_env(self, **env):
        return Cli(self.home, **self.env | env)

    def __call__(self, line, code=0, stdin=None):
        words = shlex.split(line.removeprefix("muster "))
        result = CliRunner().invoke(app, words, input=stdin, env=self.env, prog_name="muster", catch_exceptions=False)
        assert code in (None, result.exit_code), f"{line} exits {result.exit_code}: {result.output}"
        return result

    def json(self, line, code=0):
        return json.loads(self(f"{line} -o json", code).stdout)

    def rows(self, line):
        """A table, as a dict for each row."""
        header, *rows = (re.split(r" {2,}", each) for each in self(line).stdout.splitlines() or [""])
        return [dict(zip(header, row, strict=False)) for row in rows]

    def spawn(self, line, python=("-m", "muster"), **pipes):
        """In a process of its own."""
        env = {name: value for name, value in (os.environ | self.env).items() if value is not None}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | pipes
        return subprocess.Popen([sys.executable, *python, *shlex.split(line)], env=env, **pipes)
