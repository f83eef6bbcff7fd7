"""The lists that people work from: flags and verdicts, filtered and in order."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, delete, exists, func, select

from orderwatch import fields
from orderwatch.db import marks, tables, verdicts
from orderwatch.db.dialect import among, contains_text
from orderwatch.db.flags import RANK, Tier
from orderwatch.db.insights import in_pattern
from orderwatch.db.tables import AnyRow

STATUSES = ("open", "waiting", *fields.VERDICTS)

_FLAGS, _ORDERS, _LINES = tables.flags.c, tables.orders.c, tables.lines.c
_TEXTS = tables.search_texts.c
_SEARCHED = ("order_id", "order_name", "customer_id", "email", "ip", "card_id", "shipping_address", "coupon")


@dataclass(frozen=True)
class Filter:
    """`since` and `until` are when orders were placed. `upto` is the id of the last flag to include."""

    status: str = "open"
    search: str = ""
    topic: str = ""
    since: int | None = None
    until: int | None = None
    only_history: bool = False
    by_value: bool = False
    upto: int | None = None
    # A blank name means the flags that fit no pattern.
    pattern: str | None = None

    @property
    def groups_incidents(self) -> bool:
        """Whether an incident is one item. A narrowed list shows just the orders that match."""
        narrowed = self.search or self.topic or (self.since, self.until, self.pattern) != (None,) * 3
        return self.status == "open" and not narrowed


def list_items(connection: Connection, wanted: Filter, offset: int, limit: int) -> Sequence[AnyRow]:
    """Return a stretch of a list, each item with its `order_pk`, and an open one with its flag's columns."""
    if wanted.status in fields.VERDICTS:
        return connection.execute(_decided(wanted).offset(offset).limit(limit)).all()
    query = _undecided(wanted).where(~_FLAGS.outranked) if wanted.groups_incidents else _undecided(wanted)
    if wanted.by_value:
        other, at_risk = tables.flags.alias("other").c, _FLAGS.chance * _FLAGS.value
        together = select(func.sum(other.chance * other.value))
        together = together.where(other.incident_id == _FLAGS.incident_id, other.open)
        at_risk = func.coalesce(together.scalar_subquery(), at_risk) if wanted.groups_incidents else at_risk
        risk = func.abs(at_risk).label("at_risk")  # A credit offsets the sale that it cancels.
        query = query.add_columns(risk).order_by(None).order_by(RANK[0], risk.desc().nulls_last(), *RANK[1:])
    return connection.execute(query.offset(offset).limit(limit)).all()


def listed_keys(connection: Connection, wanted: Filter) -> list[int]:
    """Return the key of every order in a list."""
    query = _decided(wanted) if wanted.status in fields.VERDICTS else _undecided(wanted)
    return [row.order_pk for row in connection.execute(query)]


def index_for_search(connection: Connection, pks: Sequence[int], *, only_again: bool = False) -> None:
    """Make some orders searchable as they now are, or `only_again` those that were already."""
    gone = delete(tables.search_texts).where(among(_TEXTS.order_pk, pks)).returning(_TEXTS.order_pk)
    known = list(connection.scalars(gone))

    def joined(*columns: Any) -> Any:
        return reduce(operator.add, (func.coalesce(column + "\n", "") for column in columns))

    lines = select(func.aggregate_strings(joined(_LINES.sku, _LINES.description), ""))
    products = lines.where(_LINES.order_pk == _ORDERS.pk).scalar_subquery()
    texts = select(_ORDERS.pk, joined(*(_ORDERS[name] for name in _SEARCHED), products))
    texts = texts.where(among(_ORDERS.pk, known if only_again else pks))
    connection.execute(tables.search_texts.insert().from_select(["order_pk", "text"], texts))


def count_open(connection: Connection) -> dict[int, int]:
    """Count the open flags in each tier."""
    query = select(_FLAGS.tier, func.count()).where(_FLAGS.open).group_by(_FLAGS.outranked, _FLAGS.tier)
    counts: dict[int, int] = dict.fromkeys(Tier, 0)
    for tier, count in connection.execute(query):
        counts[tier] += count
    return counts


def latest_flag_id(connection: Connection) -> int:
    """Return the id of the last flag raised, or 0."""
    return marks.last_key(connection, _FLAGS.id)


def count_newer(connection: Connection, flag_id: int) -> int:
    """Count the open flags raised after one."""
    newer = select(func.count().filter(_FLAGS.open)).where(_FLAGS.id > flag_id)
    return connection.execute(newer).scalar_one()


def _undecided(wanted: Filter) -> Select[Any]:
    tier = _FLAGS.tier == Tier.WAITING.value if wanted.status == "waiting" else _FLAGS.tier >= 0
    query: Select[Any] = select(_FLAGS.id, _FLAGS.order_pk, _FLAGS.incident_id, _FLAGS.tier)
    query = query.where(_FLAGS.open, tier, *_placed(wanted, _FLAGS.placed_at)).order_by(*RANK)
    if wanted.only_history:
        query = query.where(_FLAGS.tier == Tier.HISTORY.value)
    if wanted.topic:
        query = query.where(_FLAGS.topic == wanted.topic)
    if wanted.pattern is not None:
        query = query.where(in_pattern(_FLAGS.order_pk, wanted.pattern))
    if wanted.upto is not None:
        query = query.where(_FLAGS.id + 0 <= wanted.upto)  # The sum keeps the planner on the queue's index.
    if wanted.search:
        query = query.where(_FLAGS.order_pk.in_(_mentioning(wanted.search)))
    return query


def _decided(wanted: Filter) -> Select[Any]:
    query = verdicts.in_force(wanted.status).where(*_placed(wanted, _ORDERS.placed_at))
    if wanted.topic:
        query = query.where(exists().where(_FLAGS.order_pk == _ORDERS.pk, _FLAGS.topic == wanted.topic))
    if wanted.pattern is not None:
        query = query.where(in_pattern(_ORDERS.pk, wanted.pattern))
    return query.where(_ORDERS.pk.in_(_mentioning(wanted.search))) if wanted.search else query


def _placed(wanted: Filter, column: ColumnElement[int]) -> list[ColumnElement[bool]]:
    after = [] if wanted.since is None else [column >= wanted.since]
    return after + ([] if wanted.until is None else [column <= wanted.until])


def _mentioning(text: str) -> Select[Any]:
    return select(_TEXTS.order_pk).where(contains_text(_TEXTS.text, text))
