"""Starts the recorder's readers and jobs. Scheduling never waits for any of them."""

from functools import partial

import structlog
from prometheus_client import Gauge

from muster.infra.database import Pool
from muster.infra.gpu_reports import GpuReportReader
from muster.infra.kube.lookups import cluster_id
from muster.infra.runtime import Runtime, Service
from muster.pipeline.queues.watch import OrganisationWatch
from muster.recorder.history.backfill import backfill
from muster.recorder.history.departed_pods import DepartedPodWatch
from muster.recorder.history.reconciler import HistoryReconciler
from muster.recorder.history.writer import HistoryWriter
from muster.recorder.jobs import Jobs
from muster.recorder.retention import Retention, expire_sessions
from muster.recorder.settings import EffectiveSettings, RecorderSettings
from muster.recorder.usage.pods import count_evicted_bare_pods
from muster.recorder.usage.prices import record_prices
from muster.recorder.usage.queues import QueueUsageRecorder
from muster.recorder.usage.quotas import QuotaRecorder
from muster.recorder.usage.rollup import roll_up
from muster.recorder.usage.samples import record_samples

CONNECTIONS = 8

log = structlog.get_logger()
DATABASE_UP = Gauge("muster_usage_database_up", "1 if usage last reached PostgreSQL")


async def run(runtime: Runtime, settings: RecorderSettings) -> None:
    """Only the Kubernetes watches count towards readiness. Each job waits by itself for the bus or PostgreSQL."""
    organisation = OrganisationWatch(runtime, lambda: None)
    if not settings.database_url:  # The chart cannot tell whether `existingSecret` names a database.
        log.warning("nothing is recorded: set MUSTER_DATABASE_URL")
        return
    database, cluster = Pool(settings.database_url, CONNECTIONS), await cluster_id(runtime.kube)
    jobs, effective = Jobs(runtime), EffectiveSettings(database)
    history = HistoryWriter(runtime, jobs, database, cluster)
    departed = DepartedPodWatch(runtime, organisation, database, cluster, settings.scheduler_names)
    runtime.spawn((gpus := GpuReportReader(runtime)).run())
    await runtime.synced()
    queues = QueueUsageRecorder(runtime, database, organisation)
    quotas, retention = QuotaRecorder(database, cluster), Retention(database, cluster)
    reconciler = HistoryReconciler(runtime.kube, database, cluster, history, settings.history_upkeep_seconds)

    async def apply_settings(_at_ms: int) -> None:
        await effective.refresh()
        if effective.is_known:
            await record_prices(database, cluster, effective.current.prices, effective.since_ms)

    async def note_quotas(at_ms: int) -> None:
        quotas.observe(organisation, queues.offered, at_ms)

    async def sum_usage(at_ms: int) -> None:
        await count_evicted_bare_pods(database, cluster)
        if quotas.has_written:  # What is over quota depends on the quotas.
            await roll_up(database, cluster, effective.current, at_ms)

    async def expire(at_ms: int) -> None:
        if effective.is_known:
            await retention.expire(effective.current, at_ms, queues.needed_ms)

    sample_seconds = settings.usage_sample_seconds
    jobs.every(1, "settings", apply_settings)
    jobs.every(1, "history reconciliation", reconciler.run_if_due)
    jobs.every(0.25, "departed pods", departed.store)
    jobs.every(2, "backfill", partial(backfill, runtime.kube, database, cluster))
    jobs.every(settings.usage_interval_seconds, "queue usage", queues.write)
    jobs.every(1, "quota changes", note_quotas)
    jobs.every(0.5, "quotas", quotas.write)
    jobs.every(sample_seconds, "GPU samples", partial(record_samples, database, cluster, gpus, sample_seconds))
    jobs.every(sample_seconds, "roll-up", sum_usage)
    jobs.every(settings.history_upkeep_seconds, "retention", expire, wake=effective.changed)
    jobs.every(settings.history_upkeep_seconds, "sessions", partial(expire_sessions, database))
    runtime.database_problem = lambda: jobs.problems.get("settings", "")
    DATABASE_UP.set_function(lambda: not jobs.problems.get("queue usage"))
    await queues.write_at_exit()


SERVICE = Service(name="recorder", settings=RecorderSettings, run=run, elected=True)
