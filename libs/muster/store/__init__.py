"""History in PostgreSQL. Every failure is a `StoreError`, and the next call connects afresh."""

from muster.store.database import Database, StoreError
from muster.store.pool import Pool
from muster.store.usage import FinishedWorkload, Run, Span, UsageStore

__all__ = ["Database", "FinishedWorkload", "Pool", "Run", "Span", "StoreError", "UsageStore"]
