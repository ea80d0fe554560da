import random
from collections import Counter
from itertools import pairwise

import pytest
from msgspec.structs import replace

from muster.api.history.writing import write_changes
from muster.api.reports.periods import DAY_MS
from muster.api.reports.recording import PUT_SAMPLES
from muster.api.reports.rolling_up import roll_up
from muster.api.reports.settings import ReportSettings
from muster.api.reports.tally import NO_QUOTA, open_books
from muster.proto.gangs import EvictionMark
from muster.store import Pool
from tests.support.usage import ran

MINUTE, HOUR, ZERO = 60_000, 3_600_000, 20_000 * DAY_MS
NOW = ZERO + 26 * HOUR


class Ledger:
    def __init__(self, url):
        self.database = Pool(url, 1)

    async def tell(self, *changes):
        async with self.database.transaction() as sql:
            await write_changes(sql, "c", changes)

    async def quota(self, queue, since_ms, gpus):
        row = queue, since_ms, gpus * 1000, NO_QUOTA
        await self.database.fetch("INSERT INTO usage_quotas VALUES ('c', 'default', $1, $2, $3, $4, $4)", *row)

    async def roll_up(self, **settings):
        await roll_up(self.database, "c", ReportSettings(**settings), NOW)

    async def by_user(self, *edges):
        async with open_books(self.database, "c", NOW) as books:
            users = sorted({account.user for account in books.accounts})
            found = await books.tally(edges, {account.id: users.index(account.user) for account in books.accounts})
        return {(part, users[group]): figures for (part, group), figures in found.items()}

    async def gpu_hours(self):
        return sum(each.gpu for each in (await self.by_user(ZERO, NOW)).values()) / 1000 / HOUR

    async def count(self, table):
        return (await self.database.fetch(f"SELECT count(*) FROM {table}"))[0][0]


@pytest.fixture
def ledger(url):
    return Ledger(url)


async def test_detail_and_quarters_agree_with_counting_minute_by_minute(ledger):
    rng, pods = random.Random(8), []
    for _ in range(60):
        start = rng.randrange(1400)
        shape = rng.choice([0.25, 1, 4]), rng.choice(["red", "blue"]), rng.choice(["ann", "bo"])
        pods.append((start, start + rng.randrange(1, 150), *shape))
    await ledger.tell(
        *(
            ran(f"p{n}", ZERO + start * MINUTE, ZERO + end * MINUTE, gpus, project=project, submitted_by=user)
            for n, (start, end, gpus, project, user) in enumerate(pods)
        )
    )
    for queue, minute, gpus in (("red", 100, 2), ("red", 607, 1), ("blue", 0, 0)):
        await ledger.quota(queue, ZERO + minute * MINUTE, gpus)

    async def agrees(*edges):
        held, over = Counter(), Counter()
        for part, (since, until) in enumerate(pairwise(edges)):
            for minute in range(since, until):
                running = [pod[2:] for pod in pods if pod[0] <= minute < pod[1]]
                for gpus, project, user in running:
                    quota = 0 if project == "blue" else 2 if minute < 607 else 1
                    together = sum(each[0] for each in running if each[1] == project)
                    held[part, user] += gpus
                    over[part, user] += gpus * max(together - quota, 0) / together
        found = await ledger.by_user(*(ZERO + edge * MINUTE for edge in edges))
        for name, expected, unit in (("gpu", held, 1000), ("gpu_over", over, 1000), ("memory", held, 4096)):
            assert {key: getattr(found[key], name) / unit / MINUTE for key in held} == pytest.approx(expected)
        assert sum(each.starts for each in found.values()) == sum(edges[0] <= pod[0] < edges[-1] for pod in pods)
        assert not any(each.cpu_over for each in found.values())

    await agrees(7, 330, 1333)
    await ledger.roll_up()
    assert await ledger.count("usage_quarters") > 100
    await agrees(7, 330, 1333)
    await agrees(7, 11, 200)
    await ledger.roll_up(usage_detail_days=0.5)
    assert await ledger.count("usage_pods") == sum(end >= 14 * 60 for _, end, *_ in pods)
    await agrees(0, 330, 1333)


async def test_late_repeated_and_reordered_news_counts_once(ledger):
    started, ended = ran("a", ZERO), ran("a", ZERO, ZERO + 2 * HOUR)
    await ledger.tell(started)
    await ledger.roll_up()
    assert await ledger.gpu_hours() == 26
    for change in (ended, started, ran("a", ZERO, ZERO + 3 * HOUR, told_ms=NOW)):
        await ledger.tell(change)
        assert await ledger.gpu_hours() == 2
        await ledger.roll_up()
        assert await ledger.gpu_hours() == 2


async def test_usage_outlives_its_workload_and_its_detail_but_not_its_retention(ledger):
    running = ran("a", ZERO + HOUR, gpus=2, waited_ms=90_000)
    await ledger.tell(running)
    for _replica in range(2):
        await ledger.database.fetch(PUT_SAMPLES, "c", ZERO + 2 * HOUR, HOUR, ["a"], [40], [0.5], [None])
    await ledger.roll_up()
    evicted = replace(running.report, last_eviction=EvictionMark(at_ms=ZERO + 3 * HOUR, demand=0))
    for at_ms, deleted in ((ZERO + 3 * HOUR, False), (ZERO + 4 * HOUR, True)):
        await ledger.tell(
            replace(running, report=replace(evicted, changed_ms=at_ms), at_ms=at_ms, pods=(), deleted=deleted)
        )
    await ledger.database.fetch("DELETE FROM workloads")
    [before] = (await ledger.by_user(ZERO, NOW)).values()
    assert (before.gpu, before.measured, before.idle, before.busy) == tuple(n * HOUR for n in (6000, 2000, 1000, 800))
    assert (before.starts, before.waited_ms, before.preemptions) == (1, 90_000, 1)

    await ledger.roll_up(usage_detail_days=0.1)
    assert [await ledger.count(f"usage_{name}") for name in ("pods", "samples", "preemptions")] == [0, 0, 0]
    assert [*(await ledger.by_user(ZERO, NOW)).values()] == [before]
    await ledger.roll_up(usage_days=1)
    assert await ledger.gpu_hours() == 4
