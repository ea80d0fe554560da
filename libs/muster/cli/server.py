"""Which server a command talks to, and as whom: the environment decides, then the stored login, then the sandbox."""

import os
from pathlib import Path

import msgspec

from muster.cli.client import ClientError
from muster.cli.client.config import Config, Login, read_config
from muster.cli.client.session import Session
from muster.cli.client.transport import Transport, server_url
from muster.cli.errors import warn


def connect(*, quiet: bool = False) -> Session:
    if not (session := find_session()):
        way_out = "run `muster login --server URL`, or start one here with `muster sandbox up`"
        raise ClientError(f"there is no server to talk to; {way_out}", 401)
    if not quiet:
        warn_if_exposed(session.transport)
    return session


def find_session() -> Session | None:
    config, project = read_config(), _setting("PROJECT")
    if (url := _setting("API_URL")) and not _setting("SANDBOX"):
        stored = config.login if config.login and config.login.server == server_url(url) else None
        session = Session(stored or Login(server=server_url(url)), "login" if stored else None, project=project)
    elif config.login and not _setting("SANDBOX"):
        session = Session(config.login, "login", project=project)
    elif sandbox := _sandbox_session(config, project):
        session = sandbox
    else:
        return None
    if login := _from_environment(session.login):
        session = Session(login, place=session.place, project=project)
    session.transport.ca_file = _setting("CA_FILE") or session.transport.ca_file
    return session


def warn_if_exposed(transport: Transport) -> None:
    if transport.server.startswith("http:") and not transport.on_loopback:
        warn(f"{transport.server} is plain HTTP, so anyone on the network can read your credentials; use https://")


def _setting(name: str) -> str:
    return os.environ.get(f"MUSTER_{name}", "").strip()


def _from_environment(found: Login) -> Login | None:
    """These credentials are never stored."""
    token, client_id, secret = _setting("TOKEN"), _setting("CLIENT_ID"), _setting("CLIENT_SECRET")
    if not (token.isascii() and token.isprintable()):
        raise ClientError("MUSTER_TOKEN is not a token: it has a line break or a character beyond ASCII", 401)
    if bool(client_id) != bool(secret):
        raise ClientError("set both MUSTER_CLIENT_ID and MUSTER_CLIENT_SECRET, or neither", 401)
    if not (token or secret):
        return None
    return Login(found.server, found.ca_file, access_token=token, client_id=client_id, client_secret=secret)


def _sandbox_session(config: Config, project: str) -> Session | None:
    from muster.sandbox.state import default_folder, running_status

    folder = Path(_setting("SANDBOX") or default_folder()).expanduser().resolve()
    if not (status := running_status(folder) if folder.is_dir() else None):
        if _setting("SANDBOX"):
            raise ClientError(f"no sandbox is running in {folder}; start it, or unset MUSTER_SANDBOX", 503)
        return None
    login = Login(server=server_url(status.api_url), client_id=status.client_id, client_secret=status.client_secret)
    if (last := config.sandbox) and msgspec.structs.replace(last, access_token="", renew_at=None) == login:
        login = last
    return Session(login, "sandbox", str(folder), project)
