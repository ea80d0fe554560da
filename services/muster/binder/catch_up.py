"""How long a plan that does not fit waits for the binder's watches, which may be behind the scheduler's."""

import time
from collections.abc import Callable
from typing import Any

from muster.infra.kube import Watch


class CatchUp:
    """The time runs only while those watches work. A rejection would give away room that others were evicted for."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._watches: list[Watch[Any]] = []

    def depend_on(self, watch: Watch[Any]) -> None:
        self._watches.append(watch)

    def stopwatch(self) -> Callable[[], float]:
        """Returns a function to poll, for the seconds since now or since a watch was last found interrupted."""
        since = time.monotonic()

        def elapsed() -> float:
            nonlocal since
            if any(watch.is_interrupted for watch in self._watches):
                since = time.monotonic()
            return time.monotonic() - since

        return elapsed
