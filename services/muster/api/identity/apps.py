"""Routes for applications, the accounts for scripts. An application's client id is its name."""

from functools import partial

from muster.api.identity import accounts
from muster.api.identity.accounts import Account
from muster.api.identity.credentials import digest, new_secret
from muster.api.identity.grants import require_an_administrator
from muster.api.web import ROUTES, Call, On, ProblemError, Right
from muster.proto.api.identity import AppBody, AppCreation, AppPatch, AppSecret

_in_path = partial(accounts.in_path, "app")


@ROUTES.get("/api/v1/apps", Right("apps", "read"), on=On.ANYWHERE)
async def list_apps(call: Call) -> list[AppBody]:
    """List applications."""
    return [_body(app) for app in await accounts.select(call.api, "WHERE type = 'app' ORDER BY name")]


@ROUTES.get("/api/v1/apps/{appId}", Right("apps", "read"), on=On.ANYWHERE)
async def get_app(call: Call) -> AppBody:
    """Show an application."""
    return _body(await _in_path(call))


@ROUTES.post("/api/v1/apps", Right("apps", "create"), status=201)
async def create_app(call: Call, body: AppCreation) -> AppSecret:
    """Create an application. Its secret is shown only now."""
    secret = new_secret()
    app = await accounts.create(call, "app", body.name.strip(), digest(secret))
    return AppSecret(id=app.id, name=app.name, client_id=app.name, secret=secret)


@ROUTES.patch("/api/v1/apps/{appId}", Right("apps", "update"), on=_in_path, status=204)
async def update_app(call: Call, target: Account, body: AppPatch) -> None:
    """Enable an application, or disable it and revoke its tokens."""
    async with accounts.change_transaction(call, target) as connection:
        await connection.execute(
            "UPDATE accounts SET enabled = $2, updated_at = now() WHERE id = $1", target.id, body.enabled
        )
        if not body.enabled:
            await accounts.sign_out(connection, target.id)
            await require_an_administrator(connection)


@ROUTES.post("/api/v1/apps/{appId}/secret", Right("apps", "update"), on=_in_path, audited_as="reset-password")
async def rotate_secret(call: Call, target: Account) -> AppSecret:
    """Give an application a new secret, and revoke its tokens."""
    if target.origin == "settings":
        raise ProblemError(409, f"the secret of {target.name} is a setting; change MUSTER_ADMIN_SECRET")
    secret = new_secret()
    async with accounts.change_transaction(call, target) as connection:
        await accounts.set_credential(connection, target, digest(secret))
    return AppSecret(id=target.id, name=target.name, client_id=target.name, secret=secret)


@ROUTES.delete("/api/v1/apps/{appId}", Right("apps", "delete"), on=_in_path, status=204)
async def delete_app(call: Call, target: Account) -> None:
    """Delete an application with its tokens and access rules."""
    if target.origin == "settings":
        raise ProblemError(409, f"{target.name} comes from the settings and would be made again; disable it instead")
    await accounts.delete(call, target)


def _body(app: Account) -> AppBody:
    return AppBody(
        id=app.id,
        name=app.name,
        client_id=app.name,
        enabled=app.enabled,
        created_by=app.created_by,
        created_at=app.created_at,
        updated_at=app.updated_at,
        last_login=app.last_login,
    )
