"""What the CLI remembers, in a file that only its user can read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from muster.cli.client import ClientError
from muster.sandbox.files import locked, write_private


class Login(msgspec.Struct, rename="camel", omit_defaults=True):
    """Credentials, with the one server that they may be sent to."""

    server: str
    ca_file: str = ""
    access_token: str = ""
    renew_at: float | None = None
    """Seconds since the epoch, a little before the access token expires."""
    refresh_token: str = ""
    client_id: str = ""
    client_secret: str = ""


class Config(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True):
    login: Login | None = None
    sandbox: Login | None = None
    """Kept apart, so that using a sandbox never costs a real login."""
    projects: dict[str, str] = {}
    """The default project, by server or sandbox folder."""


def config_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "muster" / "config.json"


def read_config() -> Config:
    path = config_path()
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig").strip() or "{}", type=Config)
    except (FileNotFoundError, NotADirectoryError):
        return Config()
    except OSError as error:
        raise ClientError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ClientError(f"{path} is damaged ({error}); mend it, or delete it and run `muster login`") from None


@contextmanager
def editing_config() -> Iterator[Config]:
    """One command edits at a time. Readers need no lock, since the file is replaced in one step."""
    path = config_path().resolve()
    try:
        with locked(path.with_suffix(".lock")):
            config = read_config()
            yield config
            write_private(path, msgspec.json.format(msgspec.json.encode(config)).decode() + "\n")
    except OSError as error:
        raise ClientError(f"cannot write {path}: {error.strerror}; set XDG_CONFIG_HOME to another folder") from None
