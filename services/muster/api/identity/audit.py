"""Routes that read the audit log. `web.audit_log` writes it."""

import asyncio
from datetime import UTC, datetime

import msgspec
from aiohttp import web

from muster.api.cluster.org_units import TENANT
from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.api.web.listing import Field, Sql, page_of
from muster.api.web.spreadsheets import CsvFile, as_csv
from muster.infra.database.connection import Record
from muster.proto.api.bodies import PageQuery
from muster.proto.api.identity import AuditEntry, AuditFileQuery, AuditFilter, AuditPage, AuditQuery

MAX_COUNTED = 100_000


_READ = Right("events-history", "read")
_RUNAI_ACTIONS = "'create', 'delete', 'sign-in', 'sign-out', 'reset-password'"
_FIELDS = {
    "timestamp": Field("at", datetime),
    "subject": Field("subject", searched=True),
    "subject_type": Field("CASE subject_type WHEN 'app' THEN 'App' ELSE 'User' END"),
    "source_ip": Field("source_ip"),
    "action": Field(f"CASE WHEN action IN ({_RUNAI_ACTIONS}) THEN action ELSE 'update' END"),
    "operation": Field("action"),
    "entity_type": Field("entity_type"),
    "entity_name": Field("entity_name", searched=True),
    "entity_id": Field("entity_id"),
    "result": Field("CASE WHEN status < 400 THEN 'Succeeded' ELSE 'Failed' END"),
    "http_status_code": Field("status", int),
    "http_method": Field("method"),
    "url": Field("path", searched=True),
    "cluster_id": Field("cluster_id"),
    "message": Field("CASE WHEN status IS NULL THEN 'it is under way, or its outcome was lost' ELSE message END"),
}
_SELECT = f"SELECT {', '.join(f'{field.source} AS {name}' for name, field in _FIELDS.items())}, id FROM audit_log"


@ROUTES.get("/api/v1/audit/log", _READ, on=On.ROWS)
async def list_entries(call: Call, query: AuditQuery) -> AuditPage:
    """List changes and sign-ins, newest first."""
    page = PageQuery(
        offset=query.offset, limit=query.number_of_samples, sort_by=query.sort_by, sort_order=query.sort_order
    )
    sql = _matching(call, query)
    async with call.api.database.transaction() as connection:
        rows = await connection.fetch(f"{_SELECT} {sql.page(page, 'id')}", *sql.arguments)
        total = await connection.fetchval(
            f"SELECT count(*) FROM (SELECT FROM audit_log {sql.where} LIMIT {MAX_COUNTED}) AS found", *sql.arguments
        )
    rows, next_offset = page_of(rows, page)
    return AuditPage(total=total, next=next_offset, audit_logs=[_entry(row) for row in rows])


@ROUTES.get("/api/v1/audit/log/file", _READ, on=On.ROWS)
async def download(call: Call, query: AuditFileQuery) -> web.Response:
    """Download the newest entries, as CSV or JSON."""
    sql = _matching(call, query)
    page = sql.page(PageQuery(limit=query.number_of_samples, sort_order="desc"), "id")
    rows = (await call.api.database.fetch(f"{_SELECT} {page}", *sql.arguments))[: query.number_of_samples]
    if query.file_type.lower() == "csv":
        return CsvFile("audit", await asyncio.to_thread(as_csv, [*_FIELDS, "id"], rows))
    headers = {"Content-Disposition": 'attachment; filename="audit.json"', "Cache-Control": "no-store"}
    body = await asyncio.to_thread(lambda: msgspec.json.encode([_entry(row) for row in rows]))
    return web.Response(body=body, content_type="application/json", charset="utf-8", headers=headers)


def _matching(call: Call, query: AuditFilter) -> Sql:
    sql = Sql(_FIELDS, query)
    for name, moment, condition in (("start", query.start, "at >= {}"), ("end", query.end, "at <= {}")):
        try:
            if moment:
                sql.require(condition, moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC))
        except OverflowError:
            raise ProblemError(400, f"{name}: it is outside the years 1 to 9999") from None
    if TENANT not in call.scopes:
        # By the last id alone, so that a project keeps its entries when it moves to another department.
        sql.require("scope && {}::text[]", [scope[-1] for scope in call.scopes])
    return sql


def _entry(row: Record) -> AuditEntry:
    values = dict(row)
    values["id"] = str(row["id"])
    metadata = {name: text for name in ("operation", "message") if (text := values.pop(name))}
    return AuditEntry(**values, metadata=metadata)
