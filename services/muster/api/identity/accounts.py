"""Accounts in PostgreSQL. An account is a user or an application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Literal

import msgspec

from muster.api.cluster.org_units import TENANT
from muster.api.identity.grants import ACCESS_LOCK, GRANTS, grants_of, require_an_administrator, require_rights
from muster.api.web import Api, Call, ProblemError, Scope
from muster.api.web.decoding import uuid_or_none
from muster.infra.database.connection import Connection, Record

AccountType = Literal["user", "app"]


class Account(msgspec.Struct, frozen=True):
    id: str
    type: AccountType
    name: str
    origin: Literal["local", "sso", "settings"]
    credential: str
    must_change_password: bool
    enabled: bool
    groups: list[str]
    created_by: str
    created_at: datetime
    updated_at: datetime
    last_login: datetime | None

    @property
    def scope(self) -> Scope:
        return TENANT


COLUMNS = ", ".join("a.id::text" if name == "id" else f"a.{name}" for name in Account.__struct_fields__)


def normalise_name(name: str) -> str:
    """Lowercases a user name. Only ASCII is changed, or the Kelvin sign would become the k of another user's name."""
    return name.encode().lower().decode()


def account_of(row: Record) -> Account:
    """From a row that starts with `COLUMNS`."""
    return Account(*row[: len(Account.__struct_fields__)])


async def select(api: Api, clauses: str, *arguments: object) -> list[Account]:
    """`clauses` is the SQL from WHERE on, in which `a` is a row of accounts."""
    rows = await api.database.fetch(f"SELECT {COLUMNS} FROM accounts a {clauses}", *arguments)
    return [account_of(row) for row in rows]


async def find_by_name(api: Api, account_type: AccountType, name: str) -> Account | None:
    found = await select(api, "WHERE type = $1 AND name = $2", account_type, name)
    return found[0] if found else None


async def in_path(account_type: AccountType, call: Call) -> Account:
    text = call.path[f"{account_type}Id"]
    if not (found := await select(call.api, "WHERE type = $1 AND id = $2", account_type, uuid_or_none(text))):
        raise ProblemError(404, f"there is no {account_type} with id {text[:64]!r}")
    return found[0]


async def create(call: Call, account_type: AccountType, name: str, credential: str) -> Account:
    """The creator learns the secret, so they must hold every right that existing access rules give the name."""
    async with call.api.locked_transaction(ACCESS_LOCK) as connection:
        row = await connection.fetchrow(
            "INSERT INTO accounts AS a (type, name, origin, credential, must_change_password, created_by)"
            " VALUES ($1, $2, 'local', $3, $1 = 'user', $4) ON CONFLICT DO NOTHING"
            f" RETURNING {COLUMNS}, {GRANTS} AS grants",
            account_type,
            name,
            credential,
            call.caller.name,
        )
        if row:
            action = f"create {name}, for whom there are access rules"
            require_rights(call.caller, grants_of(call.cluster.org_units, row["grants"]), action)
    if not row:
        raise ProblemError(409, f"the {account_type} {name} exists already")
    call.about = account = account_of(row)
    return account


@asynccontextmanager
async def change_transaction(call: Call, account: Account) -> AsyncIterator[Connection]:
    """A transaction to change an account in. The caller must hold every right that the account holds."""
    async with call.api.locked_transaction(ACCESS_LOCK) as connection:
        rules = await connection.fetchval(f"SELECT {GRANTS} FROM accounts a WHERE id = $1 FOR UPDATE", account.id)
        if rules is None:
            raise ProblemError(404, f"{account.name} has been deleted")
        require_rights(call.caller, grants_of(call.cluster.org_units, rules), f"manage {account.name}, who holds more")
        yield connection


async def set_credential(connection: Connection, account: Account, credential: str, *, temporary: bool = False) -> None:
    await connection.execute(
        "UPDATE accounts SET credential = $2, must_change_password = $3, updated_at = now() WHERE id = $1",
        account.id,
        credential,
        temporary,
    )
    await sign_out(connection, account.id)


async def sign_out(connection: Connection, account_id: str) -> None:
    await connection.execute("DELETE FROM sign_on_codes WHERE account_id = $1", account_id)
    await connection.execute("DELETE FROM sessions WHERE account_id = $1", account_id)


async def delete(call: Call, account: Account) -> None:
    """Also deletes its access rules and saved reports, which a later account of that name would inherit."""
    async with change_transaction(call, account) as connection:
        await connection.execute("DELETE FROM accounts WHERE id = $1", account.id)
        await connection.execute(
            "DELETE FROM access_rules WHERE subject_type = $1 AND subject_id = $2", account.type, account.name
        )
        await connection.execute("DELETE FROM saved_reports WHERE owner = $1", f"{account.type}/{account.name}")
        await require_an_administrator(connection)
