"""Per-caller limits on a connection pool, so that one caller of the API cannot hold every connection."""

from asyncio import Semaphore
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from weakref import WeakValueDictionary

_BORROWER = ContextVar("borrower", default="")


@contextmanager
def on_behalf_of(name: str) -> Iterator[None]:
    """What the block borrows counts against this name's shares. So does what the tasks that it starts borrow."""
    token = _BORROWER.set(name)
    try:
        yield
    finally:
        _BORROWER.reset(token)


class Shares:
    """Each name may hold a third of a pool. Work on nobody's behalf has no limit."""

    def __init__(self, pool_size: int) -> None:
        self._size = max(pool_size // 3, 1)
        self._by_name: WeakValueDictionary[str, Semaphore] = WeakValueDictionary()

    def one(self) -> AbstractAsyncContextManager[None]:
        name = _BORROWER.get()
        return self._by_name.setdefault(name, Semaphore(self._size)) if name else nullcontext()
