"""Filtering, sorting and paging, the same for rows in memory and in PostgreSQL."""

import math
import operator
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.infra.database import Pool
from muster.proto.api.bodies import Count, FilterQuery, PageQuery, Response

T = TypeVar("T")
Lister = TypeVar("Lister", bound=Callable[[Call], Awaitable[Iterable[Any]]])

_FILTER = re.compile(r"([A-Za-z][\w.]*)(==|!=|<=|>=|=@|!@|=\^|=\$)(.*)", re.DOTALL)


class Field(NamedTuple):
    """Something to filter or sort by. `source` is a SQL expression, or for rows in memory a dotted attribute."""

    source: str
    kind: type = str
    """One of str, int, float, bool and datetime."""
    searched: bool = False


Fields = Mapping[str, Field]
"""By the name that callers use. The first is the default order."""


class _Operator(NamedTuple):
    holds: Callable[[Any, Any], bool]
    sql: str
    on_text: bool = False


_OPERATORS = {
    "==": _Operator(operator.eq, "{} = {}"),
    "!=": _Operator(operator.ne, "{} IS DISTINCT FROM {}"),
    "<=": _Operator(operator.le, "{} <= {}"),
    ">=": _Operator(operator.ge, "{} >= {}"),
    "=@": _Operator(lambda text, part: part.lower() in text.lower(), "strpos(lower({}), lower({})) > 0", True),
    "!@": _Operator(lambda text, part: part.lower() not in text.lower(), "strpos(lower({}), lower({})) = 0", True),
    "=^": _Operator(str.startswith, "starts_with({}, {})", True),
    "=$": _Operator(str.endswith, "starts_with(reverse({}), reverse({}))", True),
}
_CASTS: dict[type, str] = {str: "text", int: "bigint", float: "float8", bool: "boolean", datetime: "timestamptz"}


class _Condition(NamedTuple):
    field: Field
    operator: _Operator
    value: Any


def filtered(rows: Iterable[T], query: FilterQuery, fields: Fields) -> list[T]:
    def holds(row: T, condition: _Condition) -> bool:
        value = _read(row, condition.field)
        if value is None:
            return condition.operator is _OPERATORS["!="]
        return condition.operator.holds(value, condition.value)

    clauses = _clauses(query, fields)
    return [row for row in rows if all(any(holds(row, each) for each in clause) for clause in clauses)]


def paged(rows: Iterable[T], query: PageQuery, fields: Fields) -> tuple[list[T], int | None]:
    """One page, and the offset of the next if there is one."""
    order = [_sort_field(query, fields), next(iter(fields.values()))]
    found = sorted(
        filtered(rows, query, fields),
        key=lambda row: [((value := _read(row, field)) is None, value) for field in order],
        reverse=query.sort_order == "desc",
    )
    return page_of(found[query.offset :], query)


def page_of(rows: list[T], query: PageQuery) -> tuple[list[T], int | None]:
    """Like `paged`, for rows that `Sql.page` selected: they start at the offset, and may exceed the limit by one."""
    return rows[: query.limit], query.offset + query.limit if len(rows) > query.limit else None


def list_and_count(
    path: str, right: Right, on: On, fields: Fields, page: type[Response], query: type[PageQuery] = PageQuery
) -> Callable[[Lister], Lister]:
    """Makes two routes of a function that returns all rows: `path` gives a `page` of them, and `path/count` counts.

    The function's docstring starts with "List", and the rows go in the first field of `page`.
    """

    def register(all_rows: Lister) -> Lister:
        async def list_rows(call: Call, query: PageQuery) -> Response:
            rows, next_offset = paged(await all_rows(call), query, fields)
            return page(**{page.__struct_fields__[0]: rows, "next": next_offset})

        async def count_rows(call: Call, query: FilterQuery) -> Count:
            return Count(count=len(filtered(await all_rows(call), query, fields)))

        list_rows.__doc__, count_rows.__doc__ = all_rows.__doc__, str(all_rows.__doc__).replace("List", "Count", 1)
        ROUTES.get(path, right, on=on, types={"query": query, "return": page})(list_rows)
        ROUTES.get(f"{path}/count", right, on=on)(count_rows)
        return all_rows

    return register


class Sql:
    """Builds a statement's WHERE, ORDER BY and LIMIT clauses. The caller's text is only ever passed as an argument."""

    def __init__(self, fields: Fields, query: FilterQuery) -> None:
        self.arguments: list[Any] = []
        self._fields = fields
        self._conditions = [" OR ".join(map(self._render, clause)) for clause in _clauses(query, fields)]

    def argument(self, value: Any) -> str:
        self.arguments.append(value)
        return f"${len(self.arguments)}"

    def require(self, condition: str, *values: Any) -> None:
        """`condition` has `{}` for each value."""
        self._conditions.append(condition.format(*map(self.argument, values)))

    @property
    def where(self) -> str:
        return "WHERE " + (" AND ".join(f"({each})" for each in self._conditions) or "true")

    def page(self, query: PageQuery, tie_break: str) -> str:
        order = ", ".join(f"{each} {query.sort_order}" for each in (_sort_field(query, self._fields).source, tie_break))
        return f"{self.where} ORDER BY {order} OFFSET {query.offset:d} LIMIT {query.limit + 1:d}"

    async def count(self, database: Pool, table: str) -> Count:
        [[count]] = await database.fetch(f"SELECT count(*) FROM {table} {self.where}", *self.arguments)
        return Count(count=count)

    def _render(self, condition: _Condition) -> str:
        field = condition.field
        return condition.operator.sql.format(field.source, f"{self.argument(condition.value)}::{_CASTS[field.kind]}")


def _clauses(query: FilterQuery, fields: Fields) -> list[list[_Condition]]:
    """A row must meet one condition of each clause."""
    clauses = [[_condition(text, fields)] for text in query.filter_by]
    searches = [_Condition(field, _OPERATORS["=@"], query.search) for field in fields.values() if field.searched]
    return [*clauses, searches] if query.search and searches else clauses


def _condition(text: str, fields: Fields) -> _Condition:
    if not (match := _FILTER.fullmatch(text)):
        raise ProblemError(400, f"filterBy: {text[:80]!r} is not a field, one of {' '.join(_OPERATORS)}, and a value")
    name, sign, value = match.groups()
    field = _field(name, fields, "filterBy")
    if _OPERATORS[sign].on_text and field.kind is not str:
        raise ProblemError(400, f"filterBy: {sign} is for text, which {name} is not")
    try:
        return _Condition(field, _OPERATORS[sign], _parse(value, field.kind))
    except (ValueError, KeyError, OverflowError):
        raise ProblemError(400, f"filterBy: {value[:80]!r} is not a value of {name} ({field.kind.__name__})") from None


def _parse(text: str, kind: type) -> Any:
    if kind is datetime:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    value = kind(text)
    if kind is not str and not (math.isfinite(value) and abs(value) < 2**63):
        raise ValueError
    return value


def _sort_field(query: PageQuery, fields: Fields) -> Field:
    return _field(query.sort_by, fields, "sortBy") if query.sort_by else next(iter(fields.values()))


def _field(name: str, fields: Fields, where: str) -> Field:
    if name not in fields:
        raise ProblemError(400, f"{where}: {name[:64]!r} is not one of {', '.join(fields)}")
    return fields[name]


def _read(row: object, field: Field) -> Any:
    """A number that is sent as text, such as an id, still compares as a number."""
    value = operator.attrgetter(field.source)(row)
    return int(value) if field.kind is int and isinstance(value, str) else value
