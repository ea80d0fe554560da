"""A restarted workload-controller knows a pod's start only to the second. History stays in order all the same."""

from datetime import UTC, datetime, timedelta

import asyncpg

from tests.e2e.api.test_history import history, shown

STORIES = [
    ({-3: "Pending", 0: "Running", 0.2: "Initializing", 9: "Completed"}, ["Pending", "Running", "Completed"]),
    ({0: "Running", 0.2: "Initializing", 0.4: "Running"}, ["Running"]),
    ({0: "Running", 5: "Initializing", 6: "Running"}, ["Running", "Initializing", "Running"]),
    ({0: "Running", 0.5: "Pending", 6: "Running"}, ["Running", "Pending", "Running"]),
]


async def test_a_start_that_was_told_twice_shows_once(api, site, sandbox):
    await site.nodes("n0", gpus=1)
    await site.team("red", quota=1)
    await site.pod("red", "done", annotations={"muster.dev/run-seconds": "0"})
    workload, zero = await shown(api, site, "red", "done", "Completed"), datetime(2020, 1, 1, tzinfo=UTC)
    database = await asyncpg.connect(sandbox.database_url)
    key = workload["clusterId"], workload["id"]
    try:
        for steps, expected in STORIES:
            await database.execute("DELETE FROM workload_steps WHERE cluster_id = $1 AND workload_id = $2", *key)
            await database.executemany(
                "INSERT INTO workload_steps (cluster_id, workload_id, at, what, message) VALUES ($1, $2, $3, $4, '')",
                [(*key, zero + timedelta(seconds=seconds), what) for seconds, what in steps.items()],
            )
            # Its own last step may be written again meanwhile.
            assert [phase for phase, _ in (await history(api, workload))[0]] in (expected, [*expected, "Completed"])
    finally:
        await database.close()
