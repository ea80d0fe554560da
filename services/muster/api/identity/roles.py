"""The built-in roles as a table of rights, and the routes that list them. A new resource type is a row of `KINDS`."""

from collections.abc import Set
from datetime import UTC, datetime
from typing import NamedTuple

from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.api.web.access import Action
from muster.proto.api.identity import Permission, RoleBody

ACTIONS: dict[str, Action] = {"c": "create", "r": "read", "u": "update", "d": "delete"}

_EPOCH = datetime.fromtimestamp(0, UTC)


class Kind(NamedTuple):
    name: str
    title: str
    group: str
    actions: str
    """What each role may do, in the order of `_ROLES`."""
    in_runai: bool = True


class Role(NamedTuple):
    id: int
    name: str
    description: str
    rights: frozenset[Right]


_ROLES = (  # Access rules hold a role's place in this list, so add to its end.
    ("System administrator", "Does everything."),
    ("Department administrator", "Runs projects and their workloads, and decides who may use them."),
    ("Editor", "Runs projects and their workloads."),
    ("L1 researcher", "Runs trainings and workspaces."),
    ("ML engineer", "Runs inference."),
    ("Viewer", "Sees projects and their workloads, and changes nothing."),
)

# fmt: off
KINDS = (
    #                                                              system dept. editor L1  ML   viewer
    Kind("tenant",             "Tenant",       "organization",      "crud  r     r     r    r    r"),
    Kind("cluster",            "Clusters",     "physical-resource", "crud  r     r     r    r    r"),
    Kind("nodes",              "Nodes",        "physical-resource", "crud  r     r     r    r    r"),
    Kind("nodepools",          "Node pools",   "physical-resource", "crud  r     r     r    r    r"),
    Kind("network-topologies", "Topologies",   "physical-resource", "crud  r     r     r    r    r"),
    Kind("department",         "Departments",  "organization",      "crud  r     r     r    r    r"),
    Kind("project",            "Projects",     "organization",      "crud  crud  crud  r    r    r"),
    Kind("users",              "Users",        "iam",               "crud  crud  -     -    -    -"),
    Kind("apps",               "Applications", "iam",               "crud  crud  -     -    -    -"),
    Kind("roles",              "Roles",        "iam",               "crud  r     r     r    r    r"),
    Kind("access_rules",       "Access rules", "iam",               "crud  crud  -     -    -    -"),
    Kind("events-history",     "Audit log",    "organization",      "r     r     -     -    -    -"),
    Kind("workloads",          "Workloads",    "workload",          "crud  crud  crud  crud r    r"),
    Kind("trainings",          "Trainings",    "workload",          "crud  crud  crud  crud r    r"),
    Kind("workspaces",         "Workspaces",   "workload",          "crud  crud  crud  crud r    r"),
    Kind("inferences",         "Inferences",   "workload",          "crud  crud  crud  r    crud r"),
    Kind("policies",           "Policies",     "organization",      "crud  crud  r     r    r    r"),
    Kind("environments",       "Environments", "workload-asset",    "crud  crud  crud  crud crud r"),
    Kind("compute-resources",  "Compute",      "workload-asset",    "crud  crud  crud  crud crud r"),
    Kind("templates",          "Templates",    "workload-asset",    "crud  crud  crud  crud crud r"),
    Kind("credentials",        "Credentials",  "workload-asset",    "crud  crud  crud  r    r    r"),
    Kind("pvc-assets",         "Data sources", "workload-asset",    "crud  crud  crud  crud r    r"),
    Kind("datavolumes",        "Data volumes", "workload-asset",    "crud  crud  r     r    r    r"),
    Kind("dashboards-consumption", "Reports",      "dashboard",         "r     r     r     r    r    r"),
    Kind("workload-access",    "Connections",  "workload",          "c     c     c     c    c    -", in_runai=False),
    Kind("notification-channels", "Channels",  "organization",      "crud  crud  crud  crud crud r", in_runai=False),
    Kind("subscriptions",      "Subscriptions", "organization",     "crud  crud  crud  crud crud crud", in_runai=False),
)
# fmt: on


def _rights(column: int) -> frozenset[Right]:
    return frozenset(
        Right(kind.name, ACTIONS[letter]) for kind in KINDS for letter in kind.actions.split()[column].strip("-")
    )


ROLES = {index + 1: Role(index + 1, *words, _rights(index)) for index, words in enumerate(_ROLES)}
ADMINISTRATOR = ROLES[1]


@ROUTES.get("/api/v1/authorization/roles", Right("roles", "read"), on=On.ANYWHERE)
async def list_roles() -> list[RoleBody]:
    """List roles."""
    return [_body(role) for role in ROLES.values()]


@ROUTES.get("/api/v1/authorization/roles/{roleId}", Right("roles", "read"), on=On.ANYWHERE)
async def get_role(call: Call) -> RoleBody:
    """Show a role."""
    for role in ROLES.values():
        if str(role.id) == call.path["roleId"]:
            return _body(role)
    raise ProblemError(404, f"there is no role with id {call.path['roleId'][:64]!r}")


@ROUTES.get("/api/v1/authorization/permissions", None, on=On.SELF)
async def list_permissions(call: Call) -> list[Permission]:
    """What the caller may do in at least one scope."""
    return _permissions({right for grant in call.caller.grants for right in grant.rights}, in_runai=True)


def _body(role: Role) -> RoleBody:
    return RoleBody(
        id=role.id,
        name=role.name,
        description=role.description,
        permissions=_permissions(role.rights, in_runai=True),
        muster_permissions=_permissions(role.rights, in_runai=False),
        created_at=_EPOCH,
        updated_at=_EPOCH,
    )


def _permissions(rights: Set[Right], *, in_runai: bool) -> list[Permission]:
    return [
        Permission(resource_type=kind.name, display_name=kind.title, group_id=kind.group, actions=list(actions))
        for kind in KINDS
        if kind.in_runai == in_runai
        and (actions := [action for action in ACTIONS.values() if Right(kind.name, action) in rights])
    ]
