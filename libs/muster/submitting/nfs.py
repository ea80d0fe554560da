"""Keeps an NFS mount out of other namespaces' volumes. To the server, every pod on a node is the same client."""

import posixpath
from collections.abc import Collection
from typing import NamedTuple


class Export(NamedTuple):
    server: str
    path: str
    read_only: bool = False


def reaches_others(wanted: Export, own: Collection[Export], others: Collection[Export]) -> bool:
    """A server that none of the exports names could be another name for any of theirs."""
    path = _parts(wanted.path)
    for each in own:
        is_inside = path[: len(_parts(each.path))] == _parts(each.path)
        if each.server == wanted.server and is_inside and (wanted.read_only or not each.read_only):
            return False
    is_known = any(each.server == wanted.server for each in (*own, *others))
    return any(_overlap(path, _parts(each.path)) for each in others if each.server == wanted.server or not is_known)


def _overlap(path: list[str], volume: list[str]) -> bool:
    """Whether one is inside the other. NFSv4 may leave out the first folders of a path."""
    tails = (volume[start:] for start in range(max(len(volume), 1)))
    return any(path[: len(tail)] == tail[: len(path)] for tail in tails)


def _parts(path: str) -> list[str]:
    return [part for part in posixpath.normpath(f"/{path}").split("/") if part]
