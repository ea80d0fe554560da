"""Tests wait on conditions, never on the clock."""

import asyncio
import inspect
import time


async def eventually(check, seconds=30, every=0.05):
    """Call `check`, plain or async, until it returns something true, and return that.

    A check may assert instead. While it fails it is called again, and its last failure is the one reported; one that
    only asserts must end with `return True`, so that a lookup that returns None is never taken for success.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            if inspect.isawaitable(result):
                result = await result
            assert result, f"{getattr(check, '__qualname__', check)} still returns {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        await asyncio.sleep(every)
