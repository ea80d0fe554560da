"""Logs and skips an object whose handling raises, so that one bad object does not end the service."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from prometheus_client import Counter

log = structlog.get_logger()
SKIPPED = Counter("muster_objects_skipped", "Times that an object was skipped because handling it raised an error")


def skip(stage: str, key: object) -> None:
    """Log the exception that is being handled. The caller goes on: a restart would only meet the same object again."""
    SKIPPED.inc()
    log.exception("object skipped", stage=stage, object=str(key)[:600])


@contextmanager
def isolated(stage: str, key: object) -> Iterator[None]:
    """`skip` an object if the block raises."""
    try:
        yield
    except Exception:
        skip(stage, key)
