"""Routes for Run:ai's saved reports. Only its creator sees one, and its file is computed when it is fetched."""

import uuid
from datetime import UTC, datetime

import msgspec

from muster.api.reports.consumption import READ, as_file, build_report
from muster.api.reports.periods import local, read_period
from muster.api.web import ROUTES, Call, On, ProblemError
from muster.api.web.listing import Field, filtered, paged
from muster.api.web.spreadsheets import CsvFile
from muster.infra.clock import now_ms
from muster.proto.api import reports as api
from muster.proto.api.bodies import Count, FilterQuery, PageQuery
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
    if not await call.api.database.fetch(_PUT, *_owner(call), report.id, msgspec.json.encode(report).decode()):
        raise ProblemError(409, f"{call.caller.name} has {MAX_SAVED} reports, which is the limit; delete one")
    return report


@ROUTES.get(_PATH, READ, on=On.ROWS)
async def list_reports(call: Call, query: PageQuery) -> api.SavedReportPage:
    """List the caller's saved reports."""
    reports, following = paged(await _saved(call), query, _FIELDS)
    return api.SavedReportPage(reports=reports, next=following)


@ROUTES.get(f"{_PATH}/count", READ, on=On.ROWS)
async def count_reports(call: Call, query: FilterQuery) -> Count:
    """Count the caller's saved reports."""
    return Count(count=len(filtered(await _saved(call), query, _FIELDS)))


@ROUTES.get(f"{_PATH}/{{reportId}}", READ, on=On.ROWS)
async def get_report(call: Call) -> api.SavedReport:
    """Get a saved report."""
    if not (report := next((each for each in await _saved(call) if each.id == call.path["reportId"]), None)):
        raise ProblemError(404, f"{call.caller.name} has no report with id {call.path['reportId'][:64]!r}")
    return report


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
    await call.api.database.fetch(f"DELETE {_OWN} AND id = $3", *_owner(call), report.id)


def _owner(call: Call) -> tuple[str, str]:
    return call.cluster.id, f"{call.caller.type}/{call.caller.name}"


async def _saved(call: Call) -> list[api.SavedReport]:
    rows = await call.api.database.fetch(f"SELECT report {_OWN}", *_owner(call))
    return [msgspec.json.decode(row["report"], type=api.SavedReport) for row in rows]


def _read_filters(entries: list[str]) -> dict[str, str]:
    filters = {}
    for entry in entries:
        name, _, value = map(str.strip, entry.partition("=="))
        if not value or name not in _FILTERS or _FILTERS[name] in filters:
            raise ProblemError(400, f"filterBy: {entry[:80]!r} is not FIELD==NAME, once each for {', '.join(_FILTERS)}")
        filters[_FILTERS[name]] = value
    return filters
