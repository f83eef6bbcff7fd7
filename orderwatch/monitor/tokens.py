"""API tokens. Only their hashes are stored."""

import secrets

from orderwatch.db import tokens
from orderwatch.db.tables import AnyRow
from orderwatch.errors import InputError
from orderwatch.monitor.accounts import checked_name, digest
from orderwatch.monitor.context import Context


def add_token(context: Context, name: str, orders_only: bool = False) -> str:
    """Make a token, and return it. It cannot be shown again."""
    name, token = checked_name(name), f"ow_{secrets.token_urlsafe()}"
    with context.database.write() as connection:
        if tokens.find_tokens(connection, name=name):
            raise InputError(
                f"There is already a token {name!r}. To replace it: orderwatch token revoke {name}"
            )
        tokens.add_token(
            connection, name=name, hash=digest(token), orders_only=orders_only, created_at=context.clock()
        )
    return token


def revoke_token(context: Context, name: str) -> None:
    """End a token's access at once."""
    with context.database.write() as connection:
        if not tokens.remove_token(connection, checked_name(name)):
            raise InputError(f"There is no token {name!r}. `orderwatch token list` shows them.")


def list_tokens(context: Context) -> list[AnyRow]:
    """Return every token's record, by name."""
    with context.database.read() as connection:
        return list(tokens.find_tokens(connection))


def token_record(context: Context, token: str) -> AnyRow | None:
    """Return the record of a token that is in force."""
    with context.database.read() as connection:
        return tokens.token_with(connection, digest(token))
