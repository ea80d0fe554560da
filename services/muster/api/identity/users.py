"""Routes for users. Local ones are created here, and the others appear at their first single sign-on."""

from datetime import datetime
from functools import partial

from muster.api.identity import accounts
from muster.api.identity.accounts import Account
from muster.api.identity.credentials import hash_password, new_password
from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.api.web.listing import Field, Sql
from muster.proto.api.bodies import Count, FilterQuery
from muster.proto.api.identity import TemporaryPassword, UserBody, UserCreation, UserQuery

_FIELDS = {
    "username": Field("name", searched=True),
    "createdBy": Field("created_by"),
    "lastLogin": Field("last_login", datetime),
    "creationTime": Field("created_at", datetime),
    "lastUpdated": Field("updated_at", datetime),
    "type": Field("origin"),
    "isLocal": Field("(origin = 'local')", bool),
}
_in_path = partial(accounts.in_path, "user")


@ROUTES.get("/api/v1/users", Right("users", "read"), on=On.ANYWHERE)
async def list_users(call: Call, query: UserQuery) -> list[UserBody]:
    """List users."""
    sql = _matching(query)
    users = await accounts.select(call.api, sql.page(query, "a.id"), *sql.arguments)
    return [_body(user) for user in users[: query.limit]]


@ROUTES.get("/api/v1/users/count", Right("users", "read"), on=On.ANYWHERE)
async def count_users(call: Call, query: FilterQuery) -> Count:
    """Count users."""
    return await _matching(query).count(call.api.database, "accounts")


@ROUTES.get("/api/v1/users/{userId}", Right("users", "read"), on=On.ANYWHERE)
async def get_user(call: Call) -> UserBody:
    """Show a user."""
    return _body(await _in_path(call))


@ROUTES.post("/api/v1/users", Right("users", "create"), status=201)
async def create_user(call: Call, body: UserCreation) -> TemporaryPassword:
    """Create a local user. The password is shown only now, and must be changed before anything else is allowed."""
    if body.notify:
        raise ProblemError(400, "notify: Muster does not mail passwords; pass on the tempPassword of the answer")
    if not body.reset_password:
        raise ProblemError(400, "resetPassword: a first password is always temporary; leave the field out")
    name, password = accounts.normalise_name(body.email.strip()), new_password()
    user = await accounts.create(call, "user", name, await hash_password(password))
    return TemporaryPassword(id=user.id, username=user.name, temp_password=password)


@ROUTES.post("/api/v1/users/{userId}/password", Right("users", "update"), on=_in_path, audited_as="reset-password")
async def reset_password(call: Call, target: Account) -> TemporaryPassword:
    """Give a local user a temporary password, and end their sessions."""
    if target.origin != "local":
        raise ProblemError(409, f"{target.name} comes through single sign-on, and has no password here")
    password = new_password()
    hashed = await hash_password(password)
    async with accounts.change_transaction(call, target) as connection:
        await accounts.set_credential(connection, target, hashed, temporary=True)
    return TemporaryPassword(id=target.id, username=target.name, temp_password=password)


@ROUTES.post("/api/v1/users/{userId}/logout", Right("users", "update"), on=_in_path, status=204, audited_as="sign-out")
async def sign_out_user(call: Call, target: Account) -> None:
    """End all of a user's sessions."""
    async with accounts.change_transaction(call, target) as connection:
        await accounts.sign_out(connection, target.id)


@ROUTES.delete("/api/v1/users/{userId}", Right("users", "delete"), on=_in_path, status=204)
async def delete_user(call: Call, target: Account) -> None:
    """Delete a user with their sessions and access rules."""
    await accounts.delete(call, target)


def _matching(query: FilterQuery) -> Sql:
    sql = Sql(_FIELDS, query)
    sql.require("type = 'user'")
    return sql


def _body(user: Account) -> UserBody:
    return UserBody(
        id=user.id,
        username=user.name,
        is_local=user.origin == "local",
        groups=user.groups,
        created_by=user.created_by,
        created_at=user.created_at,
        updated_at=user.updated_at,
        last_login=user.last_login,
    )
