import asyncio
from types import SimpleNamespace

import pytest

from muster.workload_controller.reconciler import Reconciler
from tests.support.waiting import eventually


@pytest.fixture
async def runtime():
    tasks = []
    yield SimpleNamespace(spawn=lambda work: tasks.append(asyncio.create_task(work)))
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


async def test_no_key_is_reconciled_until_every_watch_is_synced(runtime):
    watches, seen = [SimpleNamespace(synced=asyncio.Event()) for _ in range(2)], []

    async def reconcile(key):
        seen.append((key, [watch.synced.is_set() for watch in watches]))

    reconciler = Reconciler(runtime, reconcile)
    reconciler.start(after=watches)
    for watch in watches:
        reconciler.enqueue("a")
        await asyncio.sleep(0)
        watch.synced.set()
    await eventually(lambda: seen, every=0.01)
    assert seen == [("a", [True, True])]


async def test_a_slow_key_holds_up_no_other_and_is_never_reconciled_twice_at_once(runtime):
    seen = []

    async def reconcile(key):
        seen.append(key)
        await asyncio.Future()

    reconciler = Reconciler(runtime, reconcile)
    reconciler.start(workers=3)
    reconciler.enqueue("slow")
    await eventually(lambda: seen, every=0.01)
    reconciler.enqueue("slow")
    reconciler.enqueue("other")
    await eventually(lambda: "other" in seen, every=0.01)
    assert seen == ["slow", "other"]
