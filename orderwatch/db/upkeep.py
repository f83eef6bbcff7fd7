"""The service's own records: leases, problems, secrets and counts."""

from collections.abc import Callable, Mapping, Sequence
from itertools import filterfalse
from secrets import token_bytes
from typing import Any

from sqlalchemy import Connection, delete, func, select, update

from orderwatch.db import marks, sources, tables
from orderwatch.db.dialect import insert_new
from orderwatch.db.history import PENDING
from orderwatch.db.tables import AnyRow
from orderwatch.times import MINUTE, Span

# The mark that counts the orders that retention has deleted.
DELETED = "orders deleted"
# Followed by a machine's name, the mark of when it was last heard from.
ALIVE = "alive on "

_DEAD_AFTER = 3 * MINUTE
_LEASES, _PROBLEMS = tables.leases.c, tables.problems.c
_ALL_PROBLEMS = select(tables.problems).order_by(_PROBLEMS.since, _PROBLEMS.subject)


def take_lease(connection: Connection, name: str, holder: str, span: Span, now: int, until: int) -> bool:
    """Take or extend a lease, unless someone else's on any of the same span is still running."""
    connection.execute(delete(tables.leases).where((_LEASES.expires_at <= now) | (_LEASES.holder == holder)))
    if any(first <= span[1] and span[0] <= last for first, last in leased_spans(connection, name, now)):
        return False
    connection.execute(
        tables.leases.insert().values(holder=holder, name=name, first=span[0], last=span[1], expires_at=until)
    )
    return True


def leased_spans(connection: Connection, name: str, now: int) -> list[Span]:
    """Return the parts of a job that are being worked on."""
    query = select(_LEASES.first, _LEASES.last).where(_LEASES.name == name, _LEASES.expires_at > now)
    return [(first, last) for first, last in connection.execute(query)]


def release_lease(connection: Connection, holder: str) -> None:
    """Give up a lease."""
    connection.execute(delete(tables.leases).where(_LEASES.holder == holder))


def all_problems(connection: Connection, **values: Any) -> list[AnyRow]:
    """Return what is wrong now, oldest first, or only the problems with the given values."""
    found = connection.execute(_ALL_PROBLEMS)
    return [each for each in found if all(getattr(each, name) == value for name, value in values.items())]


def replace_problems(
    connection: Connection, area: str, host: str, messages: Mapping[str, str], now: int
) -> list[AnyRow]:
    """Make these the problems of one area, and return those that have ended."""
    before = {each.subject: each for each in all_problems(connection, area=area, host=host)}
    connection.execute(delete(tables.problems).filter_by(area=area, host=host))
    for subject, message in messages.items():
        known = before.pop(subject, None)
        lasting = {"since": known.since, "alerted": known.alerted} if known else {"since": now}
        problem = {"area": area, "host": host, "subject": subject, "message": message}
        connection.execute(tables.problems.insert().values(problem | lasting))
    return list(before.values())


def mark_alerted(connection: Connection, since: int) -> Sequence[AnyRow]:
    """Return the problems that began before a moment and have not been alerted, which they now count as."""
    lasting = update(tables.problems).where(_PROBLEMS.since <= since, ~_PROBLEMS.alerted)
    return connection.execute(lasting.values(alerted=True).returning(tables.problems)).all()


def hosts_alive(connection: Connection, now: int) -> list[str]:
    """Return the machines whose background work has lately been heard from."""
    return [host for host, at in marks.marks_named(connection, ALIVE).items() if now - at < _DEAD_AFTER]


def secret(connection: Connection, name: str) -> bytes:
    """Return a random secret, made the first time it is asked for."""
    connection.execute(insert_new(tables.secrets).values(name=name, value=token_bytes(32)))
    return connection.execute(
        select(tables.secrets.c.value).where(tables.secrets.c.name == name)
    ).scalar_one()


def count_orders(connection: Connection) -> int:
    """Count the stored orders, without visiting them."""
    return count_received(connection) - getattr(marks.find_mark(connection, DELETED), "at", 0)


def count_received(connection: Connection) -> int:
    """Count every order ever stored. Keys are given without gaps, so this is also the last key."""
    return marks.last_key(connection, tables.orders.c.pk)


def count_changes(connection: Connection) -> tuple[int, int]:
    """Return something that changes whenever a source has delivered."""
    return count_received(connection), sources.last_read(connection)


def count_pending(connection: Connection) -> int:
    """Count the orders that wait for a score."""
    return connection.execute(select(func.count()).select_from(tables.orders).where(PENDING)).scalar_one()


def count_rejected(connection: Connection) -> int:
    """Count the rejected rows."""
    return connection.execute(select(func.count()).select_from(tables.rejected)).scalar_one()


def clear_problems(connection: Connection, keep: Callable[[AnyRow], bool]) -> None:
    """Forget the problems that nothing is going to clear, which are all but those to `keep`."""
    for problem in filterfalse(keep, all_problems(connection)):
        connection.execute(delete(tables.problems).filter_by(area=problem.area, host=problem.host))
