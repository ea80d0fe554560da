"""What one caller, signed in or not, can make the API do."""

import asyncio
import gzip
from collections import Counter

import asyncpg

from tests.support.identity import visitor
from tests.support.waiting import eventually

BLOCKED = "SELECT count(*) FROM pg_locks WHERE relation = 'saved_reports'::regclass AND NOT granted"


async def test_a_stranger_may_send_only_a_small_request(api):
    async def in_chunks():
        for _ in range(9):
            yield b" " * 1024

    async with visitor(api.url) as stranger:
        for data in (b" " * 8193, in_chunks()):
            answer = await stranger.send("POST", "/token", data=data)
            assert (answer.status, answer.parsed["message"]) == (413, "a body is at most 8192 bytes here")
        packed = await stranger.send("POST", "/token", data=gzip.compress(b"{}"), headers={"Content-Encoding": "gzip"})
        assert packed.status == 415
        assert (await stranger.send("GET", "/me", headers={f"X-{n}": "," * 8000 for n in range(9)})).status == 431


async def test_a_caller_whose_queries_hang_starves_nobody_else(api, sandbox):
    greedy, blocker = await api.with_role("Viewer"), await asyncpg.connect(sandbox.database_url)
    async with visitor(api.url) as elsewhere:
        try:
            await blocker.execute("BEGIN; LOCK saved_reports")
            send = elsewhere.with_token(greedy.token).send
            flood = [asyncio.create_task(send("GET", "/org-unit/reports")) for _ in range(300)]
            await eventually(lambda: blocker.fetchval(BLOCKED))
            await eventually(lambda: sum(task.done() for task in flood) >= 36)
            assert await api.get("/apps")
            assert await blocker.fetchval(BLOCKED) == 3
        finally:
            await blocker.close()
        assert Counter(answer.status for answer in await asyncio.gather(*flood)) == {200: 264, 429: 36}
