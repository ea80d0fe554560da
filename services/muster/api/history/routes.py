"""Routes that list and get workloads, with their pods, Events and history."""

import asyncio
from datetime import datetime

from muster.api.history.bodies import event_body, history_record, pod_body, workload_body, workloads_as_csv
from muster.api.history.lookup import COLUMNS, Workload, workload_in_path
from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.api.web.listing import Field, Fields, Sql, filtered, page_of
from muster.api.web.spreadsheets import CsvFile
from muster.infra.database.connection import Record
from muster.proto.api import history as api
from muster.proto.api.bodies import Count, FilterQuery, PageQuery

READ = Right("workloads", "read")
MAX_ROWS = 50_000

_OF_WORKLOAD = {
    "clusterId": Field("workloads.cluster_id"),
    "projectId": Field("project_id", int),
    "projectName": Field("project_name", searched=True),
    "namespace": Field("namespace"),
    "nodepool": Field("pool"),
}
WORKLOAD_FIELDS = {
    "createdAt": Field("created_at", datetime),
    "id": Field("id"),
    "name": Field("name", searched=True),
    "type": Field("type", searched=True),
    "kind": Field("kind"),
    "phase": Field("phase", searched=True),
    "submittedBy": Field("submitted_by", searched=True),
    "priority": Field("priority", int),
    "allocatedGPU": Field("CASE WHEN deleted THEN 0 ELSE gpu_milli / 1000.0 END", float),
    "phaseUpdatedAt": Field("phase_at", datetime),
    "completedAt": Field("completed_at", datetime),
    "deletedAt": Field("deleted_at", datetime),
    **_OF_WORKLOAD,
}
_POD_DELETED_AT = "coalesce(pods.deleted_at, workloads.deleted_at)"
POD_FIELDS = {
    "createdAt": Field("pods.created_at", datetime),
    "id": Field("pods.id"),
    "name": Field("pods.name", searched=True),
    "nodeName": Field("node", searched=True),
    "k8sPhase": Field("pods.phase"),
    "workloadId": Field("workload_id"),
    "workloadName": Field("workloads.name"),
    "deletedAt": Field(_POD_DELETED_AT, datetime),
    **_OF_WORKLOAD,
}
_DEPARTMENT_FIELDS = {"departmentId": Field("id", int), "departmentName": Field("name")}

_PODS = "workload_pods pods JOIN workloads ON (workloads.cluster_id, workloads.id) = (pods.cluster_id, workload_id)"
_POD_COLUMNS = f"""
    pods.report, pods.changed_at, pods.phase_at, {_POD_DELETED_AT} AS deleted_at, workload_id, project_id,
    project_name, pool, workloads.name AS workload_name, workloads.report AS workload_report
"""
# $1 is the cluster and $2 the workload. Events that the recorder has not linked to it yet are found by their object.
_WORKLOAD = "(SELECT * FROM workloads WHERE cluster_id = $1 AND id = $2) workload"
_EVENT_COLUMNS = """
    false AS is_phase, e.id, at, e.type, reason, message, source, object_id, object_kind, object_name, count,
    NULL AS named
"""
_EVENTS = f"""
    SELECT {_EVENT_COLUMNS} FROM workload_events e WHERE cluster_id = $1 AND workload_id = $2
    UNION ALL SELECT {_EVENT_COLUMNS} FROM workload_events e JOIN {_WORKLOAD} USING (cluster_id, namespace)
    WHERE workload_id IS NULL AND object_id IN (
        SELECT $2 UNION SELECT unnest(ARRAY[id, owner_id]) FROM workload_pods WHERE cluster_id = $1 AND workload_id = $2
    )
"""
# Three kinds of step are left out:
# - A phase that a workload-controller reported again, because it restarted before it could write its record.
# - The moment between the end of the last pod and its controller marking the workload finished.
# - An Initializing just after Running, which happens because a new leader knows a start only to the second.
_STEPS = f"""
    SELECT what <> 'Evicted' AS is_phase, concat_ws('/', id, what, extract(epoch FROM at)) AS id, at, 'Warning' AS type,
        what AS reason, message, 'muster' AS source, id AS object_id, kind AS object_kind, name AS object_name,
        1 AS count, named
    FROM {_WORKLOAD}, (
        SELECT at, what, message, named, lag(what, 1, '') OVER phases AS before, lead(what, 1, '') OVER phases AS after
        FROM (
            SELECT *, lag(what, 1, '') OVER phases = 'Running' AND at - lag(at) OVER phases < interval '2 s' AS just_ran
            FROM workload_steps WHERE cluster_id = $1 AND workload_id = $2
            WINDOW phases AS (PARTITION BY what = 'Evicted' ORDER BY at)
        ) reported WHERE NOT (what = 'Initializing' AND just_ran)
        WINDOW phases AS (PARTITION BY what = 'Evicted' ORDER BY at)
    ) steps
    WHERE (what = 'Evicted' OR what <> before)
        AND NOT (
            before = 'Running' AND what IN ('Creating', 'Pending') AND message = '' AND after IN ('Completed', 'Failed')
        )
    UNION ALL SELECT false, id || '/Deleted', deleted_at, 'Normal', 'Deleted', 'The workload was deleted',
        'muster', id, kind, name, 1, NULL
    FROM {_WORKLOAD} WHERE deleted
"""


@ROUTES.get("/api/v1/workloads", READ, on=On.ROWS)
async def list_workloads(call: Call, query: api.WorkloadQuery) -> api.WorkloadPage:
    """List workloads of every kind, however they were submitted."""
    rows, next_offset = await _workload_page(call, _workloads(call, query), query)
    return api.WorkloadPage(workloads=[workload_body(call, row) for row in rows], next=next_offset)


@ROUTES.get("/api/v1/workloads/count", READ, on=On.ROWS)
async def count_workloads(call: Call, query: api.WorkloadCountQuery) -> Count:
    """Count workloads."""
    return await _workloads(call, query).count(call.api.database, "workloads")


@ROUTES.get("/api/v1/workloads/file", READ, on=On.ROWS)
async def download_workloads(call: Call, query: api.WorkloadCountQuery) -> CsvFile:
    """Download workloads as CSV, newest first."""
    rows, more = await _workload_page(call, _workloads(call, query), PageQuery(limit=MAX_ROWS, sort_order="desc"))
    if more:
        raise ProblemError(400, f"more than {MAX_ROWS} workloads match, which is the limit of a file; add a filter")
    bodies = (workload_body(call, row) for row in rows)
    return CsvFile("workloads", await asyncio.to_thread(workloads_as_csv, bodies))


@ROUTES.get("/api/v1/workloads/pods", READ, on=On.ROWS)
async def list_pods(call: Call, query: api.PodQuery) -> api.PodPage:
    """List the pods of all workloads."""
    return await _pods(call, _visible(call, POD_FIELDS, query), query, query.include_deleted)


@ROUTES.get("/api/v1/workloads/pods/count", READ, on=On.ROWS)
async def count_pods(call: Call, query: api.WorkloadCountQuery) -> Count:
    """Count the pods of all workloads."""
    sql = _visible(call, POD_FIELDS, query)
    sql.require(f"{_POD_DELETED_AT} IS {'NOT NULL' if query.deleted else 'NULL'}")
    return await sql.count(call.api.database, _PODS)


@ROUTES.get("/api/v1/workloads/{workloadId}", READ, on=workload_in_path)
async def get_workload(call: Call, target: Workload) -> api.WorkloadBody:
    """Get a workload, even a deleted one, with why it waits."""
    return workload_body(call, target.row)


@ROUTES.get("/api/v1/workloads/{workloadId}/pods", READ, on=workload_in_path)
async def list_workload_pods(call: Call, target: Workload, query: api.PodQuery) -> api.PodPage:
    """List a workload's pods. For a deleted workload, that is all that it had."""
    sql = Sql(POD_FIELDS, query)
    sql.require("pods.cluster_id = {} AND workload_id = {}", call.cluster.id, target.id)
    return await _pods(call, sql, query, query.include_deleted or target.deleted)


@ROUTES.get("/api/v1/workloads/{workloadId}/events", READ, on=workload_in_path)
async def list_workload_events(call: Call, target: Workload, query: api.TimelineQuery) -> api.WorkloadEventPage:
    """List Kubernetes' Events about a workload, its pods and their controllers."""
    rows, next_offset = await _timeline(call, _EVENTS, target, query)
    return api.WorkloadEventPage(events=[event_body(call, row, target) for row in rows], next=next_offset)


@ROUTES.get("/api/v1/workloads/{workloadId}/history", READ, on=workload_in_path)
async def get_workload_history(call: Call, target: Workload, query: api.HistoryQuery) -> api.HistoryPage:
    """List a workload's phases, evictions, Events and deletion, by time."""
    statement = _STEPS if query.without_events else f"{_EVENTS} UNION ALL {_STEPS}"
    rows, next_offset = await _timeline(call, statement, target, query)
    return api.HistoryPage(records=[history_record(call, row, target) for row in rows], next=next_offset)


def _visible(call: Call, fields: Fields, query: FilterQuery) -> Sql:
    """A project can move, so a filter on departments becomes one on the projects that are in them now."""
    org_units, projects = call.cluster.org_units, call.project_ids()
    by_department = [text for text in query.filter_by if text.startswith("department")]
    if by_department:
        departments = filtered(org_units.departments.values(), FilterQuery(filter_by=by_department), _DEPARTMENT_FIELDS)
        ids = {department.id for department in departments}
        projects = [int(each.id) for each in call.visible(org_units.projects.values()) if each.scope[1] in ids]
    others = [text for text in query.filter_by if text not in by_department]
    sql = Sql(fields, FilterQuery(filter_by=others, search=query.search))
    if projects is None:
        sql.require("workloads.cluster_id = {}", org_units.cluster_id)
    elif len(projects) == 1:  # Only an equality lets the project's index give the order.
        sql.require("project_id = {}", projects[0])
    else:
        sql.require("workloads.cluster_id = {} AND project_id = ANY({})", org_units.cluster_id, projects)
    return sql


def _workloads(call: Call, query: api.WorkloadQuery | api.WorkloadCountQuery) -> Sql:
    sql = _visible(call, WORKLOAD_FIELDS, query)
    sql.require("deleted" if query.deleted else "NOT deleted")
    return sql


async def _workload_page(call: Call, sql: Sql, query: PageQuery) -> tuple[list[Record], int | None]:
    """The page is cut first, so that the columns are worked out for its rows alone."""
    page = f"SELECT * FROM workloads {sql.page(query, 'id')}"
    return await _page(call, f"SELECT {COLUMNS} FROM ({page}) workloads", sql, query)


async def _pods(call: Call, sql: Sql, query: api.PodQuery, include_deleted: bool) -> api.PodPage:
    if not include_deleted:
        sql.require(f"{_POD_DELETED_AT} IS {'NOT NULL' if query.deleted else 'NULL'}")
    if query.completed != "all":
        sql.require("(pods.phase IN ('Succeeded', 'Failed')) = {}", query.completed == "true")
    statement = f"SELECT {_POD_COLUMNS} FROM {_PODS} {sql.page(query, 'pods.id')}"
    rows, next_offset = await _page(call, statement, sql, query)
    return api.PodPage(pods=[pod_body(call, row) for row in rows], next=next_offset)


async def _page(call: Call, statement: str, sql: Sql, query: PageQuery) -> tuple[list[Record], int | None]:
    async with call.api.database.transaction() as connection:
        # The best index depends on the values, as a rare phase does not read like a common one.
        await connection.execute("SET LOCAL plan_cache_mode = force_custom_plan")
        return page_of(await connection.fetch(statement, *sql.arguments), query)


async def _timeline(
    call: Call, statement: str, target: Workload, query: api.TimelineQuery
) -> tuple[list[Record], int | None]:
    statement += f" ORDER BY at {query.sort_order}, id {query.sort_order} OFFSET $3 LIMIT $4"
    rows = await call.api.database.fetch(statement, call.cluster.id, target.id, query.offset, query.limit + 1)
    return page_of(rows, PageQuery(offset=query.offset, limit=query.limit))
