import json

import pytest

from muster.proto import labels
from tests.support.sandbox import query
from tests.support.waiting import eventually


async def test_a_victim_learns_who_displaced_it(site):
    await site.nodes("n0")
    await site.team("red", quota=8)
    await site.job("red", "sweep", 8)
    await eventually(lambda: running(site, "red"))

    await site.pod("red", "notebook", 1, priorityClassName="build")
    await site.runs("red", "notebook")
    await site.event("red", f"Preempted by {site.name('red')}/notebook")
    await eventually(lambda: "Preempted by" in site.muster("why", "sweep", "-n", site.name("red")))


@pytest.mark.slow
async def test_a_moved_pods_place_is_held_until_its_job_replaces_it(site):
    await site.nodes("n0", "n1")
    await site.team("red", quota=24)
    await site.pod("red", "filler", 4)
    await site.job("red", "left", 4)
    await eventually(lambda: running(site, "red", 2))
    await site.job("red", "right", 4)
    await eventually(lambda: running(site, "red", 3))
    await site.end("red", "filler")

    await site.pod("red", "whole", 8)
    [cleared] = await site.runs("red", "whole")
    await site.pod("red", "latecomer", 4)
    placements = await eventually(lambda: running(site, "red", 3))
    assert placements["latecomer"] is None
    assert [name for name, node in placements.items() if node == cleared] == ["whole"]


async def test_a_gang_that_stays_broken_is_evicted(site):
    await site.nodes("n0")
    await site.team("red", quota=8)
    await site.gang("red", "train", 2, 4, group={"stalenessGracePeriod": "1s"}, priorityClassName="build")
    await site.runs("red", "train-0", "train-1")
    await site.end("red", "train-1")
    await site.is_gone("red", "train-0")
    await site.event("red", "below its minimum")


@pytest.mark.slow
async def test_a_reservation_ends_a_starvation_and_outlives_the_scheduler(site, sandbox):
    await site.pool(reserveAfter="1s")
    await site.nodes("n0", gpus=2)
    await site.team("red", quota=4)
    fixed = {"labels": {"kai.scheduler/preemptibility": "non-preemptible"}}
    for name in ("small-0", "small-1"):
        await site.pod("red", name, **fixed)
    await site.runs("red", "small-0", "small-1")
    await site.gang("red", "large", 2, 1)
    assert site.name("n0") in await site.marked("red", "large", labels.RESERVED_NODES)

    # Without the reservation, each GPU that comes free would go to the next small job.
    await site.pod("red", "small-2", **fixed)
    await site.end("red", "small-0")
    await site.waits("red", "small-2", "reserved for")
    await site.pod("red", "backfill")
    await site.runs("red", "backfill")

    await sandbox.restart("scheduler")
    await site.end("red", "small-1")
    await site.runs("red", "large-0", "large-1")
    assert await site.placements("red") == {"large-0": "n0", "large-1": "n0", "small-2": None}


@pytest.mark.slow
async def test_past_usage_decides_the_shares_after_a_restart_of_everything_but_the_database(site, sandbox, tmp_path):
    await site.pool(timeBasedFairShare={"window": "1h"})
    await site.nodes("n0", gpus=4)
    await site.team("busy")
    await site.team("rested")
    await site.pod("busy", "yesterday", 4)
    await site.runs("busy", "yesterday")
    await eventually(lambda: usage_of(site, "busy"), every=0.5)
    await site.end("busy", "yesterday")

    for name in ("nats", "queue-manager", "scheduler"):
        sandbox.kill(name)
    await site.pod("busy", "today", 4)  # It is older, and so is its queue, so it would win a tie.
    await site.pod("rested", "today", 4)
    await site.runs("rested", "today")

    saved = str(tmp_path / "cluster.json")
    site.muster("snapshot", saved, "--nats-url", sandbox.nats_url)
    pools = [o for o in json.loads((tmp_path / "cluster.json").read_text())["items"] if o["kind"] == "NodePool"]
    assert any(site.name("busy") in pool["metadata"]["annotations"][labels.PAST_USAGE] for pool in pools)


async def running(site, team, count=1):
    placements = await site.placements(team)
    return sum(map(bool, placements.values())) == count and placements


async def usage_of(site, team):
    return await query(site.sandbox.database_url, f"SELECT count(*) FROM usage_spans WHERE queue = '{site.name(team)}'")
