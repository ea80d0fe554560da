"""Writes the audit log. An entry is added before its change, so no change goes unrecorded. Bodies are not stored."""

from muster.api.web.context import Call

MAX_TEXT = 1024

_ADD = """
INSERT INTO audit_log (
    cluster_id, subject, subject_type, source_ip, method, path, action, entity_type, entity_name, status, message
) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING id
"""


async def add(
    call: Call, action: str, entity_type: str, entity_name: str = "", status: int | None = None, message: str = ""
) -> int:
    """Returns the entry's id. An entry without a status is under way until `finish`."""
    caller, http = call.caller, call.http
    origin = caller.name, caller.type, call.api.source_ip(http), http.method, http.path[:MAX_TEXT]
    rows = await call.api.database.fetch(
        _ADD, call.cluster.id, *origin, action, entity_type, entity_name, status, message[:MAX_TEXT]
    )
    return int(rows[0]["id"])


async def finish(call: Call, entry: int, status: int, message: str) -> None:
    """Records the outcome and the target, which were not known at the start."""
    about = call.about
    await call.api.database.fetch(
        "UPDATE audit_log SET subject = $2, subject_type = $3, entity_id = $4, entity_name = $5, scope = $6,"
        " status = $7, message = $8 WHERE id = $1",
        entry,
        call.caller.name[:MAX_TEXT],
        call.caller.type,
        about.id[:MAX_TEXT] if about else "",
        about.name[:MAX_TEXT] if about else "",
        list(about.scope) if about else [],
        status,
        message[:MAX_TEXT].replace("\0", ""),
    )
