"""The index of orders by hashed identity."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    CompoundSelect,
    Connection,
    Select,
    bindparam,
    delete,
    func,
    literal,
    select,
    union_all,
)

from orderwatch.arrays import Ints
from orderwatch.db import tables
from orderwatch.db.dialect import among, execute_many, insert_many, insert_new, listed

_IDENTITIES, _EARLIER = tables.identities.c, tables.identities.alias("earlier")
_NEW, _SETTLED = _PARTS = 0, 1
# Naming both parts lets a query use the rest of the key.
_ANYWHERE = _IDENTITIES.part.in_(_PARTS)
_BULK_ORDERS = 20_000
# New entries settle a slice of the keys at a time, so that no commit has to rewrite the whole index.
_SLICES, _ORDERS_PER_SLICE = 64, 2000


def index_identities(connection: Connection, keys: Mapping[str, Ints], times: Ints, pks: Ints) -> None:
    """Add orders to the index."""
    rows, part = _rows(keys, times, pks), _SETTLED if len(pks) >= _BULK_ORDERS else _NEW
    insert_many(connection, tables.identities, rows | {"part": [part] * len(rows["key"])}, if_new=True)
    width = 2**64 // _SLICES
    for turn in (pks[pks % _ORDERS_PER_SLICE == 0] // _ORDERS_PER_SLICE).tolist() if part == _NEW else ():
        first = turn % _SLICES * width - 2**63
        due = (_IDENTITIES.part == _NEW) & _IDENTITIES.key.between(first, first + width - 1)
        moved = select(literal(_SETTLED), *list(_IDENTITIES)[1:]).where(due)
        connection.execute(insert_new(tables.identities).from_select(list(_IDENTITIES), moved))
        connection.execute(delete(tables.identities).where(due))


def unindex_identities(connection: Connection, keys: Mapping[str, Ints], times: Ints, pks: Ints) -> None:
    """Take orders out of the index."""
    rows, matching = _rows(keys, times, pks), (column == bindparam(column.name) for column in _IDENTITIES)
    statement = delete(tables.identities).where(*matching)
    for part in _PARTS:
        execute_many(connection, statement, rows | {"part": [part] * len(rows["key"])})


def unindex_keys(connection: Connection, keys: Iterable[int], pks: Iterable[int]) -> None:
    """Take some orders out from under some identities."""
    theirs = among(_IDENTITIES.key, keys) & among(_IDENTITIES.order_pk, pks)
    connection.execute(delete(tables.identities).where(_ANYWHERE, theirs))


def orders_under(connection: Connection, keys: Iterable[int]) -> list[int]:
    """Return every order that has one of some identities."""
    query = select(_IDENTITIES.order_pk).where(_ANYWHERE, among(_IDENTITIES.key, keys))
    return sorted(connection.scalars(query.distinct()))


def sharing_before(keys: Iterable[int], before: int, depth: int, since: int = 0) -> ColumnElement[bool]:
    """Return the condition for at least the latest `depth` orders under each identity, and any that tie."""
    given = {"wanted": list(keys), "since": since, "until": before - 1, "skipped": depth - 1}
    return tables.orders.c.pk.in_(_sharing().params(given))


@cache
def _sharing() -> CompoundSelect[Any]:
    wanted, earlier = listed((), "wanted"), _EARLIER.c
    since, until, skipped = (bindparam(name, 0, BigInteger) for name in ("since", "until", "skipped"))

    def latest(part: int) -> Select[Any]:
        start = select(earlier.placed_at).where(earlier.part == part, earlier.key == wanted.c.value)
        start = start.where(earlier.placed_at.between(since, until)).order_by(earlier.placed_at.desc())
        first = func.coalesce(start.offset(skipped).limit(1).correlate(wanted).scalar_subquery(), since)
        own = (_IDENTITIES.part == part) & (_IDENTITIES.key == wanted.c.value)
        # An outer join, as SQLite would otherwise go through the whole part for the keys.
        joined = wanted.outerjoin(tables.identities, own & _IDENTITIES.placed_at.between(first, until))
        return select(_IDENTITIES.order_pk).select_from(joined)

    return union_all(*map(latest, _PARTS))


def sharing_around(connection: Connection, keys: Iterable[int], moment: int, depth: int) -> list[int]:
    """Return the keys of a few orders before and after a moment, under any of the identities."""
    found: set[int] = set()
    at = _IDENTITIES.placed_at
    for key, (side, order) in product(keys, ((at <= moment, at.desc()), (at > moment, at.asc()))):
        query = (
            select(at, _IDENTITIES.order_pk).where(_IDENTITIES.key == key, side).order_by(order).limit(depth)
        )
        near = [row for part in _PARTS for row in connection.execute(query.where(_IDENTITIES.part == part))]
        found.update(pk for _, pk in sorted(near, key=lambda row: abs(row.placed_at - moment))[:depth])
    return sorted(found)


def _rows(keys: Mapping[str, Ints], times: Ints, pks: Ints) -> dict[str, list[int]]:
    """Sorted by key, so that the index is written front to back."""
    flat = np.concatenate([np.zeros(0, np.int64), *keys.values()])
    used = np.flatnonzero(flat)
    used = used[np.argsort(flat[used], kind="stable")]
    owners = used % max(len(pks), 1)
    return {"key": flat[used].tolist(), "placed_at": times[owners].tolist(), "order_pk": pks[owners].tolist()}
