"""`muster usage`: the gangs' runs that the recorder has stored."""

import asyncio
import csv
import sys
from contextlib import closing
from typing import Annotated

import typer

from muster.cli.errors import fail, fail_on
from muster.infra.database import Pool, StoreError
from muster.proto.units import format_time, to_ms

HEADER = ("workload", "queue", "submitted", "duration_seconds", "gpus", "pods", "priority")
# One row for each gang that has run and is not running now, oldest first.
_FINISHED = """
    SELECT max(namespace || '/' || name), (array_agg(queue ORDER BY started_at DESC))[1], min(submitted_at),
        date_part('epoch', sum(ended_at - started_at)), max(gpu_milli), max(pods), max(priority)
    FROM runs GROUP BY gang_id HAVING count(ended_at) = count(*)
    ORDER BY 3, 1, gang_id
"""


def export(
    database_url: Annotated[
        str, typer.Option(envvar="MUSTER_DATABASE_URL", help="Muster's PostgreSQL.", metavar="URL")
    ] = "",
) -> None:
    if not database_url:
        way_out = "pass --database-url or set MUSTER_DATABASE_URL; a sandbox's is in `muster sandbox status -o json`"
        fail(f"no database: {way_out}")
    with fail_on(StoreError):
        asyncio.run(_export(Pool(database_url, migrate=False)))


async def _export(database: Pool) -> None:
    out = csv.writer(sys.stdout, lineterminator="\n")
    with closing(database):
        # The header comes after connecting: a database that cannot be read must not look like an empty trace.
        async with database.transaction(seconds=None) as sql:
            out.writerow(HEADER)
            async for name, queue, submitted, seconds, gpu_milli, *rest in sql.cursor(_FINISHED, prefetch=5000):
                amounts = f"{round(seconds, 3):.15g}", f"{gpu_milli / 1000:.15g}"
                out.writerow((_text(name), _text(queue), format_time(to_ms(submitted)), *amounts, *rest))


def _text(cell: str) -> str:
    """Keeps a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
