"""What reports are made of: each pod's own start and end, and each preemption. Written with the rest of history."""

from collections.abc import Sequence
from hashlib import sha256

import msgspec

from muster.api.history.values import moment, text
from muster.proto.units import to_ms
from muster.proto.workloads import PodReport, WorkloadChange, WorkloadReport
from muster.store.database import Connection

MAX_AMOUNT = 10**9
_EVICTED = ("EvictionByEvictionAPI", "PreemptionByScheduler")

_DETAIL_MS = "coalesce((SELECT detail_ms FROM usage_marks WHERE cluster_id = $1), 0)"
_PUT_ACCOUNT = "INSERT INTO usage_accounts VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING"
# Of two ends the earlier is the pod's own, and the later only when it was noticed.
_PUT_POD = f"""
    INSERT INTO usage_pods AS old VALUES (
        $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12,
        CASE WHEN $11::bigint < {_DETAIL_MS} THEN NULL ELSE $10::bigint END
    ) ON CONFLICT (cluster_id, id) DO UPDATE SET
        workload_id = excluded.workload_id, changed_ms = excluded.changed_ms,
        gpu = greatest(old.gpu, excluded.gpu), gpu_memory = greatest(old.gpu_memory, excluded.gpu_memory),
        ended_ms = CASE WHEN excluded.ended_ms IS NOT NULL
            THEN greatest(least(old.ended_ms, excluded.ended_ms), old.started_ms) END,
        stale_ms = least(old.stale_ms, CASE
            WHEN excluded.gpu > old.gpu THEN old.started_ms
            WHEN old.ended_ms <= excluded.ended_ms THEN NULL
            ELSE least(old.ended_ms, excluded.ended_ms)
        END)
    WHERE excluded.changed_ms > old.changed_ms
"""
_PUT_PREEMPTION = f"""
    WITH pod AS (
        SELECT id, account_id FROM usage_pods
        WHERE cluster_id = $1 AND workload_id = $2 AND started_ms <= $3 AND $3 >= {_DETAIL_MS}
        ORDER BY started_ms DESC LIMIT 1
    ), added AS (
        INSERT INTO usage_preemptions SELECT $1, $3, $2, account_id FROM pod ON CONFLICT DO NOTHING RETURNING 1
    )
    UPDATE usage_pods SET stale_ms = least(stale_ms, $3) WHERE cluster_id = $1 AND id = (SELECT id FROM pod, added)
"""
END_DELETED = """
    UPDATE usage_pods u SET ended_ms = greatest(started_ms, gone.ms), stale_ms = least(stale_ms, gone.ms)
    FROM workload_pods p JOIN workloads w ON (w.cluster_id, w.id) = (p.cluster_id, p.workload_id),
        LATERAL (SELECT (1000 * date_part('epoch', least(p.deleted_at, w.deleted_at)))::bigint) gone (ms)
    WHERE u.cluster_id = $1 AND ended_ms IS NULL AND (p.cluster_id, p.id) = ($1, u.id) AND gone.ms IS NOT NULL
"""
"""Ends the pods that went without a word of their own."""


async def write_usage(sql: Connection, cluster_id: str, changes: Sequence[WorkloadChange]) -> None:
    accounts: dict[tuple[str, ...], int] = {}
    pods, preemptions, swept = [], set(), set()
    for change in changes:
        uid = text(change.report.workload.uid)
        for pod in change.pods:
            if pod.node and pod.started_ms:
                account = cluster_id, *_account(change.report, pod)
                account_id = accounts.get(account) or accounts.setdefault(account, _hashed(account))
                pods.append((cluster_id, text(pod.uid), uid, account_id, *_columns(pod, _ms(change.at_ms))))
        preemptions |= {(cluster_id, uid, _ms(at_ms)) for at_ms in _evictions(change)}
        if change.deleted or change.all_pod_uids is not None:
            swept.add(uid)
    if pods:
        await sql.executemany(_PUT_ACCOUNT, sorted((number, *account) for account, number in accounts.items()))
        await sql.executemany(_PUT_POD, pods)
    if preemptions:
        await sql.executemany(_PUT_PREEMPTION, sorted(preemptions))
    if swept:
        await sql.execute(f"{END_DELETED} AND u.workload_id = ANY($2)", cluster_id, list(swept))


def _evictions(change: WorkloadChange) -> list[int]:
    """A bare pod's gang may be gone before it can tell of its eviction, so the pod's own exit does."""
    if change.report.workload.kind == "Pod":
        return [end.at_ms for pod in change.pods if (end := pod.exit) and end.at_ms and end.reason in _EVICTED]
    return [step.at_ms for step in change.steps if step.what == "Evicted"]


def _account(report: WorkloadReport, pod: PodReport) -> list[str]:
    who = report.project_uid, report.project, report.department, report.submitted_by
    model = pod.gpu_model if pod.requested.gpu_milli or pod.claimed_gpu_milli else ""
    return [text(name) for name in (*who, pod.pool or report.pool, report.queue, model)]


def _hashed(account: tuple[str, ...]) -> int:
    return int.from_bytes(sha256(msgspec.json.encode(account)).digest()[:8], signed=True)


def _columns(pod: PodReport, told_ms: int) -> tuple[int | None, ...]:
    asked, started_ms, ended_ms = pod.requested, _ms(pod.started_ms or 0), None
    if pod.deleted or pod.exit or pod.phase in ("Succeeded", "Failed"):
        refused = pod.exit and pod.exit.code is None and pod.exit.reason.startswith(("OutOf", "UnexpectedAdmission"))
        ended_ms = started_ms if refused else max(started_ms, _ms((pod.exit and pod.exit.at_ms) or told_ms))
    amounts = asked.gpu_milli + pod.claimed_gpu_milli, asked.cpu_milli, asked.memory_bytes >> 20, pod.gpu_memory_mib
    waited_ms = max(started_ms - _ms(pod.created_ms), 0)
    return *(min(max(amount, 0), MAX_AMOUNT) for amount in amounts), waited_ms, started_ms, ended_ms, told_ms


def _ms(ms: int) -> int:
    return to_ms(moment(ms))
