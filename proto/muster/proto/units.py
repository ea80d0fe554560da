"""Kubernetes quantities, durations and times as exact integers."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache

from muster.proto.k8s.meta import ObjectMeta, Quantity

LARGEST = 2**62
"""Amounts are kept in 64-bit arrays, so larger ones are refused."""

_QUANTITY = re.compile(r"([+-]?(?:\d{1,24}\.?\d{0,24}|\.\d{1,24}))(?:[eE]([+-]?\d{1,2})|([numkMGTPE]|[KMGTPE]i))?")
_SCALES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{suffix}i": Fraction(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}
_FIRST_MS, _LAST_MS = -62_135_596_800_000, 253_402_300_799_000  # The years 1 to 9999, which a `datetime` holds.
_SPAN = r"(\d{1,12}(?:\.\d{1,9})?)(ms|s|m|h|d|w)"
_SPAN_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}


class InvalidFieldError(ValueError):
    """A field of someone's object holds a value that Muster cannot use. The text says which, and why."""


@contextmanager
def errors_at(where: str) -> Iterator[None]:
    """Puts the name of a field or object before the text of an `InvalidFieldError`."""
    try:
        yield
    except InvalidFieldError as error:
        raise InvalidFieldError(f"{where}: {error}") from None


@lru_cache(maxsize=4096)
@lru_cache(maxsize=4096, typed=True)
def parse_quantity(value: Quantity, scale: int = 1) -> int:
    """`value` times `scale`, rounded up as Kubernetes does: `parse_quantity("250m", 1000)` is 250."""
    match = _QUANTITY.fullmatch(str(value).strip())
    if not match:
        raise InvalidFieldError(f"{str(value)[:40]!r} is not a quantity; write one like 2, 500m or 16Gi")
    number, exponent, suffix = match.groups()
    amount = math.ceil(Fraction(number) * Fraction(10) ** int(exponent or 0) * _SCALES[suffix or ""] * scale)
    if not 0 <= amount < LARGEST:
        raise InvalidFieldError(f"{value!r} is {'negative' if amount < 0 else 'too large'}")
    return amount


def quantity_at(value: Quantity, where: str, scale: int = 1) -> int:
    """`parse_quantity`, with an error that names the field."""
    with errors_at(where):
        return parse_quantity(value, scale)


def quantity_or_zero(value: Quantity, scale: int = 1) -> int:
    """`parse_quantity`, for where a malformed value counts as none."""
    try:
        return parse_quantity(value, scale)
    except InvalidFieldError:
        return 0


def parse_decimal_milli(text: str) -> int:
    """A plain decimal such as `0.5` in thousandths, rounded up. 0 for any other text, such as a size."""
    is_decimal = re.fullmatch(r"[0-9]{1,20}|[0-9]{0,20}\.[0-9]{1,20}", text.strip())
    return math.ceil(Fraction(text) * 1000) if is_decimal else 0


def to_milli(number: float) -> int:
    """A positive number of GPUs or cores in thousandths, and at least 1."""
    return max(round(number * 1000), 1)


def format_milli(milli: int) -> str:
    """Thousandths as the shortest decimal: `0.5`, `2`."""
    return f"{milli // 1000}.{milli % 1000:03}".rstrip("0").removesuffix(".")


def parse_duration_ms(text: str) -> int:
    """A duration such as `90s`, `1h30m`, `7d` or `-1s`, in milliseconds."""
    spans = text.strip().removeprefix("-")
    if spans != "0" and not re.fullmatch(f"(?:{_SPAN}){{1,6}}", spans):
        raise InvalidFieldError(f"{text[:40]!r} is not a duration; write one like 90s, 1h30m or 7d")
    total = int(sum(Fraction(number) * _SPAN_MS[unit] for number, unit in re.findall(_SPAN, spans)))
    if total > 5200 * _SPAN_MS["w"]:
        raise InvalidFieldError(f"{text!r} is longer than the limit of 100 years")
    return -total if text.strip().startswith("-") else total


def format_duration(ms: int) -> str:
    """The two largest units of a duration, such as `1h30m`."""
    left = -(-ms // 1000)
    parts: list[str] = []
    for unit, seconds in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, seconds)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def to_ms(moment: datetime) -> int:
    """Milliseconds since the epoch. A time without a zone is taken as UTC."""
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)


def creation_ms(meta: ObjectMeta) -> int:
    """0 if the object has no creation time."""
    return to_ms(meta.creation_timestamp) if meta.creation_timestamp else 0


def format_time(ms: int) -> str:
    """RFC 3339 in UTC, with milliseconds only where there are any."""
    ms = min(max(ms, _FIRST_MS), _LAST_MS)
    moment = datetime.fromtimestamp(ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds" if ms % 1000 else "seconds").replace("+00:00", "Z")
