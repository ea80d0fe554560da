"""Keeps an NFS mount out of other namespaces' volumes. To the server, every pod on a node is the same client."""

import ipaddress
import posixpath
from collections.abc import Collection
from typing import NamedTuple


class Export(NamedTuple):
    server: str
    path: str
    read_only: bool = False


def reaches_others(wanted: Export, own: Collection[Export], others: Collection[Export]) -> bool:
    """A server that none of the exports names could be another name for any of theirs."""
    path, server = _parts(wanted.path), _host(wanted.server)
    for each in own:
        is_inside = path[: len(_parts(each.path))] == _parts(each.path)
        if _host(each.server) == server and is_inside and (wanted.read_only or not each.read_only):
            return False
    is_known = any(_host(each.server) == server for each in (*own, *others))
    for each in others:
        volume, theirs = _parts(each.path), _host(each.server)
        if _is_same_host(server, theirs):
            reaches = _overlap(path, volume) or _contains(path, volume)
        elif volume:
            reaches = (not is_known or _is_address(server) != _is_address(theirs)) and _overlap(path, volume)
        else:  # Every path is inside `/`, so the path is no sign that the server is theirs.
            reaches = not is_known and _is_address(server) and not _is_address(theirs)
        if reaches:
            return True
    return False


def _host(server: str) -> str:
    name = server.strip().lower().strip("[]").rstrip(".")
    return str(ipaddress.ip_address(name)) if _is_address(name) else name


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_same_host(one: str, other: str) -> bool:
    """A DNS search path completes a short name."""
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _overlap(path: list[str], volume: list[str]) -> bool:
    """Whether one is inside the other. NFSv4 may leave out the first folders of a path."""
    tails = (volume[start:] for start in range(max(len(volume), 1)))
    return any(path[: len(tail)] == tail[: len(path)] for tail in tails)


def _contains(path: list[str], volume: list[str]) -> bool:
    """Whether `path` is inside a volume that is itself written without its first folders."""
    return f"/{'/'.join(volume)}/" in f"/{'/'.join(path)}/"


def _parts(path: str) -> list[str]:
    return [part for part in posixpath.normpath(f"/{path}").split("/") if part]
