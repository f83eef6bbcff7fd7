"""The service's own records: leases, problems, secrets and counts."""

from collections.abc import Mapping, Sequence
from secrets import token_bytes

from sqlalchemy import Connection, delete, func, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import insert_new
from orderwatch.db.history import PENDING
from orderwatch.db.tables import AnyRow

_LEASES, _PROBLEMS = tables.leases.c, tables.problems.c


def take_lease(connection: Connection, name: str, holder: str, now: int, until: int) -> bool:
    """Take or extend a lease, unless someone else's is still running."""
    connection.execute(insert_new(tables.leases).values(name=name, holder=holder, expires_at=until))
    available = update(tables.leases).where(
        _LEASES.name == name, (_LEASES.holder == holder) | (_LEASES.expires_at <= now)
    )
    return connection.execute(available.values(holder=holder, expires_at=until)).rowcount == 1


def release_lease(connection: Connection, name: str, holder: str) -> None:
    """Give up a lease."""
    connection.execute(delete(tables.leases).where(_LEASES.name == name, _LEASES.holder == holder))


def all_problems(connection: Connection) -> Sequence[AnyRow]:
    """Return what is wrong now, oldest first."""
    return connection.execute(select(tables.problems).order_by(_PROBLEMS.since, _PROBLEMS.subject)).all()


def replace_problems(connection: Connection, area: str, messages: Mapping[str, str], now: int) -> None:
    """Make these the problems of one area. One that goes on keeps the time at which it began."""
    since = {each.subject: each.since for each in all_problems(connection) if each.area == area}
    connection.execute(delete(tables.problems).where(_PROBLEMS.area == area))
    for subject, message in messages.items():
        problem = {"area": area, "subject": subject, "message": message, "since": since.get(subject, now)}
        connection.execute(tables.problems.insert().values(problem))


def clear_problems(connection: Connection, prefix: str) -> None:
    """Forget the problems of every area whose name begins in a certain way."""
    connection.execute(delete(tables.problems).where(_PROBLEMS.area.startswith(prefix)))


def secret(connection: Connection, name: str) -> bytes:
    """Return a random secret, made the first time it is asked for."""
    connection.execute(insert_new(tables.secrets).values(name=name, value=token_bytes(32)))
    return connection.execute(
        select(tables.secrets.c.value).where(tables.secrets.c.name == name)
    ).scalar_one()


def count_orders(connection: Connection) -> int:
    """Count the stored orders. Keys are given without gaps and no order is deleted, so this is one step."""
    return connection.scalar(select(func.max(tables.orders.c.pk))) or 0


def count_changes(connection: Connection) -> tuple[int, int]:
    """Return something that changes whenever a source has delivered."""
    return count_orders(connection), connection.scalar(select(func.max(tables.sources.c.last_read_at))) or 0


def count_pending(connection: Connection) -> int:
    """Count the orders that wait for a score."""
    return connection.execute(select(func.count()).select_from(tables.orders).where(PENDING)).scalar_one()


def count_rejected(connection: Connection) -> int:
    """Count the rejected rows."""
    return connection.execute(select(func.count()).select_from(tables.rejected)).scalar_one()
