"""Fetches Muster's history and usage, as a user would, and has `records` judge them."""

import asyncio
import time
from datetime import UTC, datetime

import asyncpg

from tests.chaos import records
from tests.chaos.load import COMPLETE_TEAMS, STEADY_GPUS, STEADY_RUNNING

CATCH_UP_SECONDS = 40
_SPANS = """
    SELECT pool, queue, gpu_seconds, date_part('epoch', started_at) AS started, date_part('epoch', ended_at) AS ended
    FROM usage_spans
"""


async def audit(run, steady_since):
    """What is still wrong once the records have had time to catch up. The load must have ended."""
    end, deadline = int(time.time()), time.monotonic() + CATCH_UP_SECONDS
    while True:
        last_try = time.monotonic() > deadline
        if not (found := await _compare(run, steady_since, end)) or last_try:
            return found
        await asyncio.sleep(1)


async def _compare(run, steady_since, end):
    api, lives, expected = run.api, run.checker.lives, run.load.expected_phases
    # History deletes pods with their workload. After a restart of the API server, Kubernetes may take minutes to.
    deleted = tuple(f"{name}-worker-" for name, phases in expected.items() if "Deleted" in phases)
    lives = {uid: life._replace(gone=life.gone or life.name.startswith(deleted)) for uid, life in lives.items()}
    pods = await _all(api, "/workloads/pods", "pods")
    workloads = await _all(api, "/workloads", "workloads")
    phases = {row["id"]: await _phases(api, row["id"]) for row in workloads if row["name"] in expected}
    period = {"start": _time(steady_since - 3600), "end": _time(end)}
    report = await api.get("/org-unit/reports/consumption", params=period)
    database = await asyncpg.connect(run.installation.postgres.url)
    try:
        spans, runs = await database.fetch(_SPANS), await database.fetch("SELECT name, ended_at AS ended FROM runs")
    finally:
        await database.close()
    counts, recorded = run.checker.counts, {row["id"] for row in pods if row.get("startedAt")}
    counts["workloads audited"] = len(expected)
    counts["pods audited"] = sum(life.team in COMPLETE_TEAMS for life in lives.values())
    brief = [uid for uid, life in lives.items() if life.started_at and life.team not in COMPLETE_TEAMS]
    counts["brief bare pods"], counts["brief bare pods not recorded"] = len(brief), len(set(brief) - recorded)
    excused = records.unwatched(lives, run.watch_gaps)
    counts["brief bare pods that history may miss"] = len(excused.intersection(brief))
    return [
        *records.check_pods(lives, pods, COMPLETE_TEAMS, excused),
        *records.check_workloads(expected, workloads, phases, run.checker.half_run),
        *records.check_report(lives, report["rows"], end, COMPLETE_TEAMS, excused),
        *records.check_spans(spans, STEADY_GPUS, steady_since, end),
        *records.check_runs(runs, [work.workload for work in STEADY_RUNNING]),
    ]


async def _all(api, path, field):
    rows = []
    for deleted in ("false", "true"):
        offset = 0
        while offset is not None:
            page = await api.get(path, params={"deleted": deleted, "limit": 500, "offset": offset})
            rows, offset = rows + page[field], page.get("next")
    return rows


async def _phases(api, workload_id):
    history = await api.get(f"/workloads/{workload_id}/history", params={"withoutEvents": "true", "limit": 500})
    specs = (record["spec"] for record in history["records"])
    return [spec["phaseUpdate"]["phase"] if spec["phaseUpdate"] else spec["event"]["reason"] for spec in specs]


def _time(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()
