"""One connection that is made when needed, brings the schema up to date, and never hangs its caller."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from typing import TYPE_CHECKING

import asyncpg

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

Record = asyncpg.Record

CONNECT_SECONDS = 10
ROLLBACK_SECONDS = 5
MIGRATION_SECONDS = 600
MIGRATION_LOCK = int.from_bytes(b"muster")

_FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)


class StoreError(Exception):
    """The database cannot be used. The text says why, and never holds a password."""


def migrations() -> list[str]:
    """The scripts in order. Version N of the schema is the first N of them, so a released one never changes.

    All that are due run in one transaction, so none may need to run outside one, as CREATE INDEX CONCURRENTLY does.
    """
    scripts = sorted(files("muster.store").joinpath("migrations").iterdir(), key=lambda script: script.name)
    return [script.read_text(encoding="utf-8") for script in scripts if script.name.endswith(".sql")]


class Database:
    """For one task at a time. With `migrate=False` it only checks the schema, which a read-only user may do."""

    def __init__(self, url: str, *, migrate: bool = True) -> None:
        self._url, self._migrate = url, migrate
        self._connection: Connection | None = None

    @asynccontextmanager
    async def transaction(self, seconds: float | None = 30) -> AsyncIterator[Connection]:
        """An exception of the block's own rolls it back. Any other failure cuts the connection, which may be dead."""
        keep = False
        try:
            if self._connection is None or self._connection.is_closed():
                self._connection = await self._connect()
                async with asyncio.timeout(MIGRATION_SECONDS):
                    await self._prepare_schema(self._connection)
            connection = self._connection
            async with asyncio.timeout(seconds):
                transaction = connection.transaction()
                await transaction.start()
                if seconds:  # PostgreSQL would go on with a statement whose connection has been cut.
                    await connection.execute(f"SET LOCAL statement_timeout = {math.ceil(seconds + 1) * 1000}")
                try:
                    yield connection
                except Exception as error:
                    if not isinstance(error, _FAILURES):
                        with suppress(*_FAILURES):
                            await asyncio.wait_for(transaction.rollback(), ROLLBACK_SECONDS)
                            keep = True
                    raise
                await transaction.commit()
                keep = True
        except _FAILURES as error:
            raise StoreError(f"cannot use PostgreSQL: {str(error) or 'no answer in time'}") from None
        finally:
            if not keep:
                self.close()

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()
        self._connection = None

    async def _connect(self) -> Connection:
        try:
            return await asyncpg.connect(self._url, timeout=CONNECT_SECONDS)
        except (ValueError, IndexError, OverflowError) as error:
            if isinstance(error, OSError):  # A certificate that does not verify is both.
                raise
            raise StoreError("the database URL is not like postgresql://USER:PASSWORD@HOST:PORT/NAME") from None

    async def _prepare_schema(self, connection: Connection) -> None:
        scripts = migrations()
        # Whatever the server's default, one who has waited for the lock must see what its holder did.
        await connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        if self._migrate:
            await connection.execute("SELECT pg_advisory_xact_lock($1)", MIGRATION_LOCK)
            await connection.execute(
                "CREATE TABLE IF NOT EXISTS muster_migrations"
                " (version integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
            )
        elif not await connection.fetchval("SELECT to_regclass('muster_migrations')"):
            raise StoreError("the database has none of Muster's tables; the queue-manager makes them when it connects")
        version = await connection.fetchval("SELECT coalesce(max(version), 0) FROM muster_migrations")
        if version > len(scripts) or (version < len(scripts) and not self._migrate):
            advice = "upgrade Muster" if version > len(scripts) else "upgrade the queue-manager first"
            raise StoreError(f"the database has schema version {version}, and this Muster {len(scripts)}; {advice}")
        for number, script in enumerate(scripts[version:], version + 1):
            try:
                await connection.execute(script)
            except asyncpg.PostgresError as error:
                problem = f"cannot bring the database to schema version {number}, and left it at {version}"
                raise StoreError(f"{problem}: {error}") from None
            await connection.execute("INSERT INTO muster_migrations (version) VALUES ($1)", number)
        await connection.execute("COMMIT")
