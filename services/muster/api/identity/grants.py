"""Turns access rules into grants, and guards changes to them: no privilege escalation, and an administrator remains."""

from collections.abc import Iterable

from muster.api.cluster.org_units import OrgUnits
from muster.api.identity.roles import ADMINISTRATOR, ROLES
from muster.api.web import Caller, ProblemError
from muster.api.web.access import Grant
from muster.infra.database.connection import Connection

ACCESS_LOCK = b"access"
"""Held by every change to accounts or access rules, so that two cannot each pass a check that the other breaks."""

RULES_OF_ACCOUNT = """
FROM access_rules r WHERE (r.subject_type = a.type AND r.subject_id = a.name)
    OR (r.subject_type = 'group' AND r.subject_id = ANY(a.groups))
"""
GRANTS = f"ARRAY(SELECT ROW(r.role_id, r.scope_type, r.scope_id) {RULES_OF_ACCOUNT})"
"""Both are SQL for a statement in which `a` is a row of accounts. `grants_of` decodes `GRANTS`."""

_ADMINISTRATOR_REMAINS = """
SELECT EXISTS (
    SELECT FROM access_rules r JOIN accounts a ON r.subject_type = a.type AND r.subject_id = a.name
    WHERE r.role_id = $1 AND r.scope_type = 'tenant' AND a.enabled
)
"""


def grants_of(org_units: OrgUnits, rules: Iterable[tuple[int, str, str]]) -> tuple[Grant, ...]:
    """A rule whose scope has been deleted grants nothing."""
    return tuple(
        Grant(ROLES[role].rights, scope)
        for role, scope_type, scope_id in rules
        if role in ROLES and (scope := org_units.scope(scope_type, scope_id)) is not None
    )


def require_rights(caller: Caller, grants: Iterable[Grant], action: str) -> None:
    for grant in grants:
        if lacking := [right for right in grant.rights if not caller.may(right, grant.scope)]:
            raise ProblemError(403, f"{caller.name} may not {action}: that takes the right to {min(lacking)} there")


async def require_an_administrator(connection: Connection) -> None:
    """A group does not count, since nothing says that it still has members."""
    if not await connection.fetchval(_ADMINISTRATOR_REMAINS, ADMINISTRATOR.id):
        raise ProblemError(409, f"that is the tenant's last {ADMINISTRATOR.name}; give the role to another first")
