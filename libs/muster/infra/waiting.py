"""Waits for an asyncio event or process, with a timeout that is not an error."""

import asyncio
from contextlib import suppress


async def wait_at_most(what: asyncio.Event | asyncio.subprocess.Process, seconds: float | None) -> None:
    """Before Python 3.12, `asyncio.wait_for` can lose a cancellation, so this does not use it."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await what.wait()
