"""Any text, number or time as one that PostgreSQL and JSON can hold, so that no message is ever refused."""

from datetime import UTC, datetime, timedelta

from muster.proto.units import LARGEST

MAX_NAME = 253
MAX_MESSAGE = 4096
_EPOCH = datetime.fromtimestamp(0, UTC)
_LATEST_MS = 10**14


def text(value: str, most: int = MAX_NAME) -> str:
    return value[:most].replace("\0", "\N{REPLACEMENT CHARACTER}")


def number(value: int) -> int:
    return min(max(value, -LARGEST), LARGEST)


def moment(ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=min(max(ms, 0), _LATEST_MS))


def moment_if(ms: int | None) -> datetime | None:
    return None if ms is None else moment(ms)
