"""A file system that a test can fill, without root and without touching the machine's disk."""

import errno
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

SIZE_BYTES = 4 * 2**30
"""What it claims to hold. Only what is written takes memory."""


class NoSmallDiskError(Exception):
    pass


class SmallDisk:
    """A tmpfs in a mount namespace of its own. A shell holds it, and others reach it through that shell's /proc."""

    def __init__(self, folder):
        self._folder = folder

    def __enter__(self):
        if not shutil.which("unshare"):
            raise NoSmallDiskError("a small disk needs util-linux's unshare")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._shell = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.path = Path(f"/proc/{self._shell.pid}/root{self._folder}")
        try:
            self._mount(f"size={SIZE_BYTES}")
        except NoSmallDiskError:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._shell.communicate()

    def fill(self):
        """Shrink it to little more than it holds, and take the rest."""
        self._mount(f"remount,size={shutil.disk_usage(self.path).used + 2**20}")
        filler = os.open(self.path / "filler", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        try:
            while True:
                os.write(filler, bytes(4096))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        finally:
            os.close(filler)

    def free(self):
        self._mount(f"remount,size={SIZE_BYTES}")
        (self.path / "filler").unlink(missing_ok=True)

    def _mount(self, options):
        command = f"echo $(mount --options-mode=ignore -t tmpfs -o {options} tmpfs '{self._folder}' 2>&1 && echo done)"
        with suppress(BrokenPipeError):  # Then unshare has said why.
            print(command, file=self._shell.stdin, flush=True)
        if (answer := self._shell.stdout.readline().strip()) != "done":
            raise NoSmallDiskError(f"cannot mount a tmpfs in a user namespace: {answer}")
