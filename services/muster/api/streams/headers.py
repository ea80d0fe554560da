"""Which headers pass between a browser and a tool. Pure."""

import re

from multidict import CIMultiDict, MultiMapping

COOKIE = "muster-tool"

_OURS = re.compile(r"\s*(__host-|__secure-)?muster", re.IGNORECASE)
_COOKIE_NAME = re.compile(r"\s*[\w!#$&'*+.^`|~-]+\s*=", re.ASCII)
_PER_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect"}
_NOT_INWARD = {"authorization", "cookie", "forwarded", "x-real-ip"}
_NOT_OUTWARD = {"set-cookie", "service-worker-allowed", "clear-site-data", "strict-transport-security", "alt-svc"}
"""These would reach beyond the tool, to all that shares its host."""


def own_cookies(headers: MultiMapping[str]) -> list[str]:
    """A browser sends several where the paths of two tools nest."""
    return [value for name, _, value in (pair.partition("=") for pair in _cookies(headers)) if name == COOKIE][:16]


def inward(headers: MultiMapping[str], scheme: str) -> CIMultiDict[str]:
    """Cookies ignore ports, so those of a console on the same host arrive here too."""
    passed = _without(headers, _NOT_INWARD, ("x-forwarded-",))
    if cookies := [pair for pair in _cookies(headers) if not _OURS.match(pair)]:
        passed["Cookie"] = "; ".join(cookies)
    passed["X-Forwarded-Proto"] = scheme
    return passed


def outward(headers: MultiMapping[str], path: str) -> CIMultiDict[str]:
    """A tool's cookies are kept to its host and to `path`, and none can pass for Muster's."""
    passed = _without(headers, _NOT_OUTWARD, ("x-accel-",))
    for cookie in headers.getall("Set-Cookie", ()):
        pair, *attributes = cookie.split(";")
        if _COOKIE_NAME.match(pair) and not _OURS.match(pair):
            split = [(each, *map(str.strip, each.partition("="))) for each in attributes]
            kept = [each for each, name, _, _ in split if name.lower() not in ("domain", "path")]
            inside = [value for _, name, _, value in split if name.lower() == "path" and value.startswith(path)]
            passed.add("Set-Cookie", ";".join([pair, *kept, f" Path={inside[-1] if inside else path}"]))
    return passed


def _cookies(headers: MultiMapping[str]) -> list[str]:
    return [pair.strip() for line in headers.getall("Cookie", ()) for pair in line.split(";") if pair.strip()]


def _without(headers: MultiMapping[str], names: set[str], prefixes: tuple[str, ...]) -> CIMultiDict[str]:
    dropped = names | _PER_HOP | {name.strip() for name in headers.get("Connection", "").lower().split(",")}
    prefixes += ("proxy-", "sec-websocket-")
    return CIMultiDict(
        (name, value)
        for name, value in headers.items()
        if name.lower() not in dropped and not name.lower().startswith(prefixes)
    )
