"""Creates `muster-admin` from MUSTER_ADMIN_SECRET. A new secret also restores its role, to recover from a lockout."""

from muster.api.identity.accounts import sign_out
from muster.api.identity.credentials import digest
from muster.api.identity.grants import ACCESS_LOCK
from muster.api.identity.roles import ADMINISTRATOR
from muster.api.web import Api
from muster.infra.runtime import SettingsError
from muster.proto.api.identity import ADMIN_CLIENT_ID, TENANT_ID

MIN_SECRET_LENGTH, MAX_SECRET_LENGTH = 32, 256

_STORE = """
INSERT INTO accounts AS a (type, name, origin, credential, created_by) VALUES ('app', $1, 'settings', $2, 'muster')
ON CONFLICT (type, name) DO UPDATE SET origin = 'settings', credential = $2, enabled = true, updated_at = now()
WHERE a.credential <> $2 RETURNING id::text
"""
_GRANT_ROLE = """
INSERT INTO access_rules (subject_type, subject_id, role_id, scope_type, scope_id, created_by)
VALUES ('app', $1, $2, 'tenant', $3, 'muster') ON CONFLICT DO NOTHING
"""


class BootstrapAdmin:
    def __init__(self, api: Api) -> None:
        secret = api.settings.admin_secret
        if secret and not MIN_SECRET_LENGTH <= len(secret) <= MAX_SECRET_LENGTH:
            raise SettingsError(
                f"MUSTER_ADMIN_SECRET: use {MIN_SECRET_LENGTH} to {MAX_SECRET_LENGTH} random characters"
            )
        self._api = api
        self._unstored = digest(secret) if secret else None

    async def store(self) -> None:
        """Called before any credential is checked, since PostgreSQL may have been down when the service started."""
        if not (credential := self._unstored):
            return
        async with self._api.locked_transaction(ACCESS_LOCK) as connection:
            if changed := await connection.fetchval(_STORE, ADMIN_CLIENT_ID, credential):
                await sign_out(connection, changed)
                await connection.execute(_GRANT_ROLE, ADMIN_CLIENT_ID, ADMINISTRATOR.id, str(TENANT_ID))
        self._unstored = None
