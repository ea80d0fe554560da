"""The base classes of requests and responses, and the bodies that all routes share: errors, counts and paging."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

MAX_PAGE = 500


class Request(msgspec.Struct, rename="camel", kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A body or a query. A field that is not declared is refused by name, and null is the same as absent."""


class Response(msgspec.Struct, rename="camel", kw_only=True):
    """Every field is always sent."""


class StoredResponse(Response, kw_only=True):
    """A stored object, with who created and last changed it, and when."""

    created_at: datetime
    created_by: str
    updated_at: datetime
    updated_by: str


class Error(Response, kw_only=True):
    code: int
    message: str


class Count(Response, kw_only=True):
    count: int


class FilterQuery(Request, kw_only=True):
    filter_by: Annotated[
        list[str], msgspec.Meta(max_length=32, description="Such as name==a1. Also != <= >= =@ !@ =^ and =$.")
    ] = []
    search: Annotated[str, msgspec.Meta(max_length=256)] = ""


class PageQuery(FilterQuery, kw_only=True):
    offset: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)] = 50
    sort_by: Annotated[str, msgspec.Meta(max_length=64)] = ""
    sort_order: Literal["asc", "desc"] = "asc"
