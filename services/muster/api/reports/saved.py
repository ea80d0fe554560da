"""Routes for Run:ai's saved reports. Only its creator sees one, and its file is computed when it is fetched."""

import uuid
from datetime import UTC, datetime

import msgspec

from muster.api.reports.consumption import READ, as_file, build_report
from muster.api.reports.periods import local, read_period
from muster.api.web import ROUTES, Call, On, ProblemError
from muster.api.web.listing import Field, list_and_count
from muster.api.web.spreadsheets import CsvFile
from muster.infra.clock import now_ms
from muster.proto.api import reports as api
from muster.proto.api.identity import TENANT_ID

MAX_SAVED = 200

_PATH = "/api/v1/org-unit/reports"
_FIELDS = {
    "createdAt": Field("created_at", datetime),
    "name": Field("name", searched=True),
    "createdBy": Field("created_by"),
    "status": Field("status"),
}
_GROUPINGS: dict[api.SavedGrouping, list[api.Grouping]] = {
    "Cluster": [],
    "Department": ["department"],
    "Project": ["project"],
    "Nodepool": ["pool"],
}
_FILTERS = {"departmentName": "department", "projectName": "project", "nodepoolName": "pool"}
_OWN = "FROM saved_reports WHERE cluster_id = $1 AND owner = $2"
_PUT = f"INSERT INTO saved_reports SELECT $1, $2, $3, $4 WHERE (SELECT count(*) {_OWN}) < {MAX_SAVED} RETURNING id"


@ROUTES.get(f"{_PATH}/availability", READ, on=On.ROWS)
async def are_reports_available() -> api.ReportsAvailability:
    """Say whether reports can be made. They need nothing but the database, so they always can."""
    return api.ReportsAvailability(is_available=True)


@ROUTES.post(_PATH, READ, on=On.ROWS, status=201, audited_as="create")
async def save_report(call: Call, body: api.ReportRequest) -> api.SavedReport:
    """Save a consumption report's period, grouping and filters."""
    now = now_ms()
    start, end = read_period(body.start, body.end, UTC, now)
    _read_filters(body.filter_by)
    report = api.SavedReport(
        id=str(uuid.uuid4()),
        name=body.name,
        description=body.description,
        start=local(start, UTC),
        end=local(end, UTC),
        group_by=body.group_by,
        filter_by=body.filter_by,
        created_at=local(now, UTC),
        created_by=call.caller.name,
        tenant_id=TENANT_ID,
        status_updated_at=local(now, UTC),
    )
    stored = msgspec.json.encode(report).decode()
    if not await call.api.database.fetch(_PUT, call.cluster.id, call.caller.key, report.id, stored):
        raise ProblemError(409, f"{call.caller.name} has {MAX_SAVED} reports, which is the limit; delete one")
    return report


@list_and_count(_PATH, READ, On.ROWS, _FIELDS, api.SavedReportPage)
async def list_reports(call: Call) -> list[api.SavedReport]:
    """List the caller's saved reports."""
    rows = await call.api.database.fetch(f"SELECT report {_OWN}", call.cluster.id, call.caller.key)
    return [msgspec.json.decode(row["report"], type=api.SavedReport) for row in rows]


@ROUTES.get(f"{_PATH}/{{reportId}}", READ, on=On.ROWS)
async def get_report(call: Call) -> api.SavedReport:
    """Get a saved report."""
    for report in await list_reports(call):
        if report.id == call.path["reportId"]:
            return report
    raise ProblemError(404, f"{call.caller.name} has no report with id {call.path['reportId'][:64]!r}")


@ROUTES.get(f"{_PATH}/{{reportId}}/file", READ, on=On.ROWS)
async def download_report(call: Call) -> CsvFile:
    """Get a saved report's figures, as CSV."""
    saved = await get_report(call)
    period = {"start": saved.start.isoformat(), "end": saved.end.isoformat()}
    query = msgspec.convert(period | _read_filters(saved.filter_by), api.ConsumptionQuery)
    return await as_file(await build_report(call, query, _GROUPINGS[saved.group_by]))


@ROUTES.delete(f"{_PATH}/{{reportId}}", READ, on=On.ROWS, status=204, audited_as="delete")
async def delete_report(call: Call) -> None:
    """Delete a saved report."""
    report = await get_report(call)
    await call.api.database.fetch(f"DELETE {_OWN} AND id = $3", call.cluster.id, call.caller.key, report.id)


def _read_filters(entries: list[str]) -> dict[str, str]:
    filters = {}
    for entry in entries:
        name, _, value = map(str.strip, entry.partition("=="))
        if not value or name not in _FILTERS or _FILTERS[name] in filters:
            raise ProblemError(400, f"filterBy: {entry[:80]!r} is not FIELD==NAME, once each for {', '.join(_FILTERS)}")
        filters[_FILTERS[name]] = value
    return filters
