"""The migration of Departments that the API saved while a missing GPU quota meant 0.

That API left every 0 out, and wrote -1 for each pool when `default` was first edited. It signed what it saved, and
the present one also adds `EXPLICIT_QUOTAS`, so a signature without that annotation identifies such a Department.
"""

from copy import deepcopy

from muster.pipeline.queues.config import stated
from muster.proto.labels import DEFAULT_POOL, LAST_APPLIED
from muster.proto.queues import UNLIMITED
from muster.proto.resources import DEFAULT_DEPARTMENT, Department
from muster.proto.resources.projects import Quotas
from muster.proto.resources.schema import CREATED_BY, UPDATED_BY
from muster.proto.validation import decode_annotation

EXPLICIT_QUOTAS = "muster.dev/explicit-quotas"


def needs_migration(department: Department) -> bool:
    annotations = department.metadata.annotations
    return UPDATED_BY in annotations and EXPLICIT_QUOTAS not in annotations


def migrated(department: Department) -> Department:
    """A copy with its zeros written out and without the -1 that nobody chose, or itself if it needs no migration."""
    if not needs_migration(department):
        return department
    result = deepcopy(department)
    meta = result.metadata
    applied = decode_annotation(meta.annotations.get(LAST_APPLIED), Department)  # Shows what its author left out.
    meta.annotations[EXPLICIT_QUOTAS] = "true"
    created_by_api = CREATED_BY in meta.annotations
    if not created_by_api and meta.generation == 1:  # The API has never changed its spec.
        return result
    entries: dict[str, Quotas] = {entry.name: entry for entry in result.spec.node_pools}
    for pool, entry in (entries or {DEFAULT_POOL: result.spec}).items():
        in_manifest = stated(applied, pool, "deserved_gpus") if applied else None
        if entry.deserved_gpus is None:
            left_out_by_author = applied and in_manifest is None and pool in applied.spec.pool_names
            entry.deserved_gpus = None if left_out_by_author else 0
        elif entries and created_by_api and meta.name == DEFAULT_DEPARTMENT and entry.deserved_gpus == UNLIMITED:
            entry.deserved_gpus = UNLIMITED if in_manifest == UNLIMITED else None
    return result
