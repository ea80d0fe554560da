"""Bodies and queries, as structs. Whatever cannot be one is refused with the name of the field."""

import re
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from muster.api.web.errors import ProblemError

MAX_BODY_BYTES = 2**20
MAX_DEPTH = 32

T = TypeVar("T")

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_NEXT_FILTER = re.compile(r",(?=[A-Za-z][\w.]*(?:==|!=|<=|>=|=@|!@|=\^|=\$))")


async def read_body(http: web.Request, shape: type[T]) -> T:
    too_large = ProblemError(413, f"a body is at most {MAX_BODY_BYTES} bytes")
    if (http.content_length or 0) > MAX_BODY_BYTES:
        raise too_large
    try:
        raw = await http.read()
        data = _cleaned(msgspec.json.decode(raw), "", 0) if raw.strip() else {}
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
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
    for name in http.query:
        values = http.query.getall(name)
        if name == "filterBy":
            data[name] = [part for value in values for part in _NEXT_FILTER.split(value) if part]
        elif isinstance(bare.get(name), msgspec.inspect.ListType):
            data[name] = [part for value in values for part in value.split(",") if part]
        else:
            data[name] = values[-1]
    return _convert(_cleaned(data, "", 0), shape, "the query", strict=False)


def check_text(text: str, where: str) -> None:
    if _UNSTORABLE.search(text):
        raise ProblemError(400, f"{ascii(where)[1:-1][:200]}: it holds a NUL or is not UTF-8")


def _cleaned(value: Any, path: str, depth: int) -> Any:
    """`value` without its null fields."""
    if depth > MAX_DEPTH:
        raise ProblemError(400, f"{path[:200]}: it nests more than {MAX_DEPTH} deep")
    if isinstance(value, str):
        check_text(value, path)
    elif isinstance(value, list):
        return [_cleaned(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
    elif isinstance(value, dict):
        paths = {key: f"{path}.{key}" if path else key for key in value}
        for key, below in paths.items():
            check_text(key, below)
        return {key: _cleaned(item, paths[key], depth + 1) for key, item in value.items() if item is not None}
    return value


def _convert(data: Any, shape: type[T], whole: str, *, strict: bool) -> T:
    try:
        return msgspec.convert(data, shape, strict=strict)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).replace("`", "").partition(" - at $")
        raise ProblemError(400, f"{path.lstrip('.') or whole}: {problem[:1].lower()}{problem[1:300]}") from None
