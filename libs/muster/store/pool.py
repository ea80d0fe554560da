"""Connections for many tasks at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from muster.shares import Shares
from muster.store.database import Connection, Database, Record, StoreError

WAIT_SECONDS = 10


class Pool:
    """Never ask for a second connection while holding one: pass the first down."""

    def __init__(self, url: str, size: int) -> None:
        self._free: asyncio.LifoQueue[Database] = asyncio.LifoQueue()
        for _ in range(size):
            self._free.put_nowait(Database(url))
        self._shares = Shares(size)

    @asynccontextmanager
    async def transaction(self, seconds: float | None = 30) -> AsyncIterator[Connection]:
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    await held.enter_async_context(self._shares.one())
                    database = await self._free.get()
                    held.callback(self._free.put_nowait, database)
            except TimeoutError:
                raise StoreError("cannot use PostgreSQL: every connection is busy") from None
            async with database.transaction(seconds) as connection:
                yield connection

    async def fetch(self, statement: str, *arguments: Any) -> list[Record]:
        async with self.transaction() as connection:
            return await connection.fetch(statement, *arguments)
