"""A fingerprint of what is asked of the cluster, for the promise that unchanged demand evicts no pod twice.

It covers the unfinished workloads, the queues and the nodes. It is a sum, so that it can be kept up by changes,
and it stays the same while an evicted pod is being replaced and across restarts.
"""

from collections import Counter
from zlib import crc32

import msgspec


class Demand:
    def __init__(self) -> None:
        self.fingerprint = 0
        self._gangs_by_workload: Counter[str] = Counter()

    def count(self, value: object, sign: int) -> None:
        self.fingerprint += sign * crc32(msgspec.json.encode(value, order="deterministic"))

    def count_gang(self, workload_uid: str, sign: int) -> None:
        """A workload counts once, however many gangs it has at the moment."""
        self._gangs_by_workload[workload_uid] += sign
        gangs = self._gangs_by_workload[workload_uid]
        if gangs == (sign > 0):
            self.fingerprint += sign * crc32(workload_uid.encode())
        if not gangs:
            del self._gangs_by_workload[workload_uid]
