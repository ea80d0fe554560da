"""Decodes request bodies and queries into structs. An error names the field that is wrong."""

import asyncio
import re
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from aiohttp import web

from muster.api.web.errors import ProblemError

MAX_BODY_BYTES = 2**20
MAX_PUBLIC_BODY_BYTES = 2**13
MAX_DEPTH = 32
MAX_VALUES = 50_000
BODY_SECONDS = 30

T = TypeVar("T")

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_NEXT_FILTER = re.compile(r",(?=[A-Za-z][\w.]*(?:==|!=|<=|>=|=@|!@|=\^|=\$))")


async def read_body(http: web.Request, shape: type[T], max_bytes: int = MAX_BODY_BYTES) -> T:
    if http.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise ProblemError(415, "Content-Encoding: send the body uncompressed")
    too_large = ProblemError(413, f"a body is at most {max_bytes} bytes here")
    if (http.content_length or 0) > max_bytes:
        raise too_large
    raw = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in http.content.iter_any():
                raw += chunk
                if len(raw) > max_bytes:
                    raise too_large
        data = msgspec.json.decode(raw) if raw.strip() else {}
    except TimeoutError:
        raise ProblemError(408, f"the body did not arrive within {BODY_SECONDS} s") from None
    except RecursionError:
        raise ProblemError(400, f"the body nests more than {MAX_DEPTH} deep") from None
    except (msgspec.DecodeError, UnicodeError, web.RequestPayloadError) as error:
        raise ProblemError(400, f"the body is not JSON: {error}") from None
    return _convert(data, shape, "the body", strict=True)


def read_query(http: web.Request, shape: type[T]) -> T:
    """A list is written by repeating its name, or with commas."""
    info = msgspec.inspect.type_info(shape)
    assert isinstance(info, msgspec.inspect.StructType)
    bare = {f.encode_name: f.type.type if isinstance(f.type, msgspec.inspect.Metadata) else f.type for f in info.fields}
    data: dict[str, Any] = {}
    for name, value in http.query.items():
        if name == "filterBy" or isinstance(bare.get(name), msgspec.inspect.ListType):
            parts = _NEXT_FILTER.split(value) if name == "filterBy" else value.split(",")
            data.setdefault(name, []).extend(filter(None, parts))
        else:
            data[name] = value
    return _convert(data, shape, "the query", strict=False)


def check_text(text: str, *path: str | int) -> None:
    if _UNSTORABLE.search(text):
        raise _invalid(path, "it holds a NUL or is not UTF-8")


def uuid_or_none(text: str) -> UUID | None:
    """None matches no row, so a malformed id is simply not found."""
    try:
        return UUID(text)
    except ValueError:
        return None


def _convert(data: Any, shape: type[T], whole: str, *, strict: bool) -> T:
    _drop_nulls(data, whole)
    try:
        return msgspec.convert(data, shape, strict=strict)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).replace("`", "").partition(" - at $")
        raise ProblemError(400, f"{path.lstrip('.')[:200] or whole}: {problem[:1].lower()}{problem[1:300]}") from None


def _drop_nulls(data: Any, whole: str) -> None:
    """Removes null fields, and checks what msgspec cannot: depth, size, and text that PostgreSQL refuses."""
    values = 0

    def visit(value: Any, path: tuple[str | int, ...]) -> None:
        nonlocal values
        if len(path) > MAX_DEPTH:
            raise _invalid(path, f"it nests more than {MAX_DEPTH} deep")
        if isinstance(value, str):
            check_text(value, *path)
        elif isinstance(value, list | dict):
            if (values := values + len(value)) > MAX_VALUES:
                raise ProblemError(400, f"{whole} has more than {MAX_VALUES} values")
            for key, item in enumerate(value) if isinstance(value, list) else list(value.items()):
                if isinstance(key, str):
                    check_text(key, *path, key)
                    if item is None and isinstance(value, dict):
                        del value[key]
                visit(item, (*path, key))

    visit(data, ())


def _invalid(path: tuple[str | int, ...], problem: str) -> ProblemError:
    where = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:200]}" for step in path).removeprefix(".")
    return ProblemError(400, f"{ascii(where)[1:-1][:200] or 'the body'}: {problem}")
