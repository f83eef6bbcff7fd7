"""Reviewers: their passwords and their one-time sign-in links."""

import hashlib
import secrets
from functools import cache
from typing import Any

from sqlalchemy import Connection
from werkzeug.security import check_password_hash, generate_password_hash

from orderwatch.db import users
from orderwatch.db.tables import AnyRow
from orderwatch.errors import InputError, suggestion
from orderwatch.monitor.context import Context
from orderwatch.times import DAY

FIRST_USER = "owner"
MIN_PASSWORD_LENGTH = 8

_LINK_LIFE = DAY
_MAX_NAME_LENGTH = 80


def add_user(context: Context, name: str, password: str | None, admin: bool = False) -> None:
    """Add a user. The first is an admin. Without a password they can sign in only by a link."""
    name = checked_name(name)
    hashed = None if password is None else _hashed(password)
    with context.database.write() as connection:
        if users.find_user(connection, name=name):
            raise InputError(
                f"There is already a user {name!r}. To reset them: orderwatch user password {name}"
            )
        admin = admin or not users.all_users(connection)
        users.add_user(
            connection, name=name, password_hash=hashed, session_key=secrets.token_urlsafe(), admin=admin
        )


def set_password(context: Context, name: str, password: str) -> AnyRow:
    """Give a user a new password, which ends their sessions and enables them, and return them."""
    return _reset(context, name, password_hash=_hashed(password), disabled=False)


def reset_user(context: Context, name: str) -> str:
    """End a user's sessions and their password, enable them, and return the path of a sign-in link."""
    _reset(context, name, password_hash=None, disabled=False)
    return issue_link(context, name)


def set_admin(context: Context, name: str, admin: bool) -> None:
    """Make a user an admin, or a reviewer."""
    with context.database.write() as connection:
        users.update_user(connection, _named(connection, name).id, admin=admin)


def disable_user(context: Context, name: str) -> None:
    """End a user's access. Their name stays on their verdicts."""
    _reset(context, name, disabled=True)


def list_users(context: Context) -> list[AnyRow]:
    """Return every user, by name."""
    with context.database.read() as connection:
        return list(users.all_users(connection))


def issue_link(context: Context, name: str) -> str:
    """Return the path of a link that signs a user in once, within a day. Only its hash is stored."""
    token = secrets.token_urlsafe()
    with context.database.write() as connection:
        user = _named(connection, name)
        if user.disabled:
            raise InputError(f"{user.name} is disabled. To enable them: orderwatch user password {user.name}")
        users.update_user(
            connection, user.id, link_hash=digest(token), link_expires_at=context.clock() + _LINK_LIFE
        )
    return f"/sign-in/{token}"


def first_link(context: Context) -> str | None:
    """Return a sign-in link if nobody could otherwise get in, making the first user if need be."""
    everyone = list_users(context)
    enabled = [user for user in everyone if not user.disabled]
    if not everyone:
        add_user(context, FIRST_USER, None)
        return issue_link(context, FIRST_USER)
    if enabled and not any(user.password_hash for user in enabled):
        return issue_link(context, min(enabled, key=lambda user: user.id).name)
    return None


def user_by_link(context: Context, token: str) -> AnyRow | None:
    """Use up a link, and return its user if it was good."""
    with context.database.read() as connection:
        if not users.find_user(connection, link_hash=digest(token)):
            return None
    with context.database.write() as connection:
        user = users.find_user(connection, link_hash=digest(token), disabled=False)
        if user:
            users.update_user(connection, user.id, link_hash=None)
    return user if user and user.link_expires_at > context.clock() else None


def user_by_password(context: Context, name: str, password: str) -> AnyRow | None:
    """Return the user if the password is theirs. An unknown name takes as long as a wrong password."""
    with context.database.read() as connection:
        user = users.find_user(connection, name=_normal(name), disabled=False)
    return user if check_password_hash((user and user.password_hash) or _decoy(), password) else None


def user_by_session(context: Context, session_key: str) -> AnyRow | None:
    """Return the user that a session belongs to, unless it has been ended."""
    with context.database.read() as connection:
        return users.find_user(connection, session_key=session_key, disabled=False)


def checked_name(name: str) -> str:
    """Return the name of a user or a token, as it is stored."""
    name = _normal(name)
    if not (0 < len(name) <= _MAX_NAME_LENGTH and name.isprintable()):
        raise InputError(f"A name needs 1 to {_MAX_NAME_LENGTH} printable characters.")
    return name


def _reset(context: Context, name: str, **values: Any) -> AnyRow:
    with context.database.write() as connection:
        user = _named(connection, name)
        users.update_user(connection, user.id, session_key=secrets.token_urlsafe(), link_hash=None, **values)
        return _named(connection, name)


def _named(connection: Connection, name: str) -> AnyRow:
    if user := users.find_user(connection, name=_normal(name)):
        return user
    known = [user.name for user in users.all_users(connection)]
    raise InputError(
        f"There is no user {name!r}. " + (suggestion(name, known) if known else "Add one first.")
    )


def _normal(name: str) -> str:
    return name.strip().casefold()


def _hashed(password: str) -> str:
    if len(password) < MIN_PASSWORD_LENGTH:
        raise InputError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
    return generate_password_hash(password)


def digest(token: str) -> str:
    """Return what is stored in place of a random token."""
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _decoy() -> str:
    return generate_password_hash(secrets.token_urlsafe())
