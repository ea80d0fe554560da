"""Routes for access rules. A rule gives a user, group or application a role in a scope."""

import re
from datetime import datetime
from typing import NamedTuple

from muster.api.cluster.org_units import TENANT, OrgUnits
from muster.api.identity.accounts import normalise_name
from muster.api.identity.grants import ACCESS_LOCK, RULES_OF_ACCOUNT, require_an_administrator, require_rights
from muster.api.identity.roles import ROLES
from muster.api.web import ROUTES, Call, Named, On, ProblemError, Right, Scope
from muster.api.web.access import Grant, Target
from muster.api.web.listing import Field, filtered, paged
from muster.infra.database.connection import Record
from muster.proto.api.bodies import Count
from muster.proto.api.identity import (
    TENANT_ID,
    AccessRuleBody,
    AccessRuleCreation,
    AccessRuleFilter,
    AccessRulePage,
    AccessRuleQuery,
)

MAX_RULES = 20_000
"""Rules are filtered in memory, since only Kubernetes knows a project's department."""


_PATH = "/api/v1/authorization/access-rules"
_COLUMNS = "r.id, r.subject_type, r.subject_id, r.role_id, r.scope_type, r.scope_id, r.created_by, r.created_at"
_CREATE = f"""
INSERT INTO access_rules AS r (subject_type, subject_id, role_id, scope_type, scope_id, created_by)
VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING RETURNING {_COLUMNS}
"""
_FIELDS = {
    "id": Field("id", int),
    "subjectId": Field("subject_id", searched=True),
    "subjectType": Field("subject_type"),
    "roleId": Field("role_id", int),
    "roleName": Field("role_name", searched=True),
    "scopeId": Field("scope_id"),
    "scopeType": Field("scope_type"),
    "scopeName": Field("scope_name", searched=True),
    "createdAt": Field("created_at", datetime),
    "createdBy": Field("created_by"),
}


class Rule(NamedTuple):
    """An access rule as the target of a request."""

    id: str
    name: str
    scope: Scope
    """It is the tenant if the scope has been deleted, so that an administrator can still delete the rule."""
    body: AccessRuleBody


async def rule_in_path(call: Call) -> Rule:
    text = call.path["accessRuleId"]
    number = int(text) if re.fullmatch("[0-9]{1,9}", text) else 0
    for row in await call.api.database.fetch(f"SELECT {_COLUMNS} FROM access_rules r WHERE id = $1", number):
        return _rule(call.cluster.org_units, row)
    raise ProblemError(404, f"there is no access rule with id {text[:64]!r}")


async def scope_in_body(call: Call) -> Target:
    body: AccessRuleCreation = call.body
    org_units = call.cluster.org_units
    if body.cluster_id not in ("", org_units.cluster_id):
        raise ProblemError(404, f"clusterId: there is no cluster with id {body.cluster_id[:64]!r}")
    if not (found := _find_scope(org_units, body.scope_type, body.scope_id)):
        raise ProblemError(404, f"scopeId: there is no {body.scope_type} with id {body.scope_id[:64]!r}")
    return found


@ROUTES.get(_PATH, Right("access_rules", "read"), on=On.ROWS)
async def list_rules(call: Call, query: AccessRuleQuery) -> AccessRulePage:
    """List access rules."""
    found = [rule for rule in filtered(await _visible(call, query), query, _FIELDS) if _matches(rule, query)]
    page, _ = paged(found, query, _FIELDS)
    return AccessRulePage(total_records=len(found), display_records=len(page), access_rules=page)


@ROUTES.get(f"{_PATH}/count", Right("access_rules", "read"), on=On.ROWS)
async def count_rules(call: Call, query: AccessRuleFilter) -> Count:
    """Count access rules."""
    return Count(count=len(filtered(await _visible(call, query), query, _FIELDS)))


@ROUTES.get(f"{_PATH}/{{accessRuleId}}", Right("access_rules", "read"), on=rule_in_path)
async def get_rule(target: Rule) -> AccessRuleBody:
    """Show an access rule."""
    return target.body


@ROUTES.post(_PATH, Right("access_rules", "create"), on=scope_in_body, status=201)
async def create_rule(call: Call, target: Target, body: AccessRuleCreation) -> AccessRuleBody:
    """Give a subject a role in a scope, where the caller holds every right of that role."""
    if not (role := ROLES.get(body.role_id)):
        raise ProblemError(400, f"roleId: there is no role with id {body.role_id}")
    if not body.subject_id.isprintable() or body.subject_id != body.subject_id.strip():
        raise ProblemError(400, "subjectId: it has a control character, or a space at one end")
    subject = normalise_name(body.subject_id) if body.subject_type == "user" else body.subject_id
    require_rights(call.caller, [Grant(role.rights, target.scope)], f"grant {role.name}")
    async with call.api.locked_transaction(ACCESS_LOCK) as connection:
        if body.subject_type == "app" and not await connection.fetch(
            "SELECT FROM accounts WHERE type = 'app' AND name = $1", subject
        ):
            raise ProblemError(404, f"subjectId: no application has the client id {subject[:64]!r}")
        if await connection.fetchval("SELECT count(*) FROM access_rules") >= MAX_RULES:
            raise ProblemError(409, f"there are {MAX_RULES} access rules already; give roles to groups instead")
        row = await connection.fetchrow(
            _CREATE, body.subject_type, subject, role.id, body.scope_type, target.id, call.caller.name
        )
    if not row:
        raise ProblemError(409, f"{subject} is {role.name} there already")
    call.about = rule = _rule(call.cluster.org_units, row)
    return rule.body


@ROUTES.delete(f"{_PATH}/{{accessRuleId}}", Right("access_rules", "delete"), on=rule_in_path, status=204)
async def delete_rule(call: Call, target: Rule) -> None:
    """Delete an access rule that the caller could have created."""
    role = ROLES[target.body.role_id]
    require_rights(call.caller, [Grant(role.rights, target.scope)], f"take away {role.name}")
    async with call.api.locked_transaction(ACCESS_LOCK) as connection:
        await connection.execute("DELETE FROM access_rules WHERE id = $1", target.body.id)
        await require_an_administrator(connection)


async def rules_of(call: Call, account_id: str) -> list[AccessRuleBody]:
    rows = await call.api.database.fetch(
        f"SELECT r.* FROM accounts a, LATERAL (SELECT {_COLUMNS} {RULES_OF_ACCOUNT}) r WHERE a.id = $1 ORDER BY r.id",
        account_id,
    )
    org_units = call.cluster.org_units
    return [_rule(org_units, row).body for row in rows if _find_scope(org_units, row["scope_type"], row["scope_id"])]


async def _visible(call: Call, query: AccessRuleFilter | AccessRuleQuery) -> list[AccessRuleBody]:
    if query.include_deleted:
        raise ProblemError(400, "includeDeleted: deleted rules are not kept; the audit log names them")
    rows = await call.api.database.fetch(f"SELECT {_COLUMNS} FROM access_rules r")
    return [rule.body for rule in call.visible(_rule(call.cluster.org_units, row) for row in rows)]


def _matches(rule: AccessRuleBody, query: AccessRuleQuery) -> bool:
    exact = ("subject_type", "role_id", "scope_type", "scope_id", "cluster_id")
    return (
        all(getattr(query, name) in (None, "", getattr(rule, name)) for name in exact)
        and query.subject_id_filter.lower() in rule.subject_id.lower()
        and (not query.subject_ids or rule.subject_id in query.subject_ids)
    )


def _find_scope(org_units: OrgUnits, scope_type: str, scope_id: str) -> Target | None:
    """None if there is no such scope. There is one tenant, so any id finds it."""
    if scope_type == "tenant":
        return Named(str(TENANT_ID), "muster", TENANT)
    if (scope_type, scope_id) == ("cluster", org_units.cluster_id):
        return Named(scope_id, scope_id, org_units.cluster_scope)
    return org_units.find(scope_type, scope_id)


def _rule(org_units: OrgUnits, row: Record) -> Rule:
    found = _find_scope(org_units, row["scope_type"], row["scope_id"]) or Named(row["scope_id"], "(deleted)", TENANT)
    body = AccessRuleBody(
        **dict(row),
        role_name=ROLES[row["role_id"]].name,
        scope_name=found.name,
        cluster_id=found.scope[0] if found.scope else None,
        updated_at=row["created_at"],
    )
    name = f"{body.subject_type} {body.subject_id} is {body.role_name} in {body.scope_type} {body.scope_name}"
    return Rule(str(body.id), name, found.scope, body)
