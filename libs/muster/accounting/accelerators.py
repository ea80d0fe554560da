"""Which resources are GPUs, and what one unit of each costs a queue."""

import re
from functools import lru_cache

from muster.accounting.devices import CLAIMED_GPUS
from muster.proto.labels import MIG_PREFIX


@lru_cache(maxsize=256)
def gpu_milli_of(resource: str) -> int:
    """The quota that one unit of a resource costs: a claimed GPU, or g GPUs for a MIG slice `<g>g.<m>gb`."""
    if resource == CLAIMED_GPUS:
        return 1000
    match = re.match(rf"{re.escape(MIG_PREFIX)}(?:\dc\.)?(\d{{1,2}})g", resource)
    return 1000 * int(match[1]) if match else 0
