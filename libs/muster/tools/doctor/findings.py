"""The result of one check."""

from typing import Literal

import msgspec

UPGRADE = "run `helm upgrade` with the chart of this version"


class Finding(msgspec.Struct):
    check: str
    verdict: Literal["ok", "warning", "failed"]
    message: str
    fix: str = ""


def ok(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def warning(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "warning", message, fix)


def failure(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "failed", message, fix)
