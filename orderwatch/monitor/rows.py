"""Orders as rows of a list, with their flags, verdicts and incidents."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import Connection

from orderwatch.db import flags, orders, verdicts
from orderwatch.db.tables import AnyRow
from orderwatch.money import to_decimal
from orderwatch.orders import Record
from orderwatch.scoring.incidents import incident_title
from orderwatch.scoring.reasons import Reason, with_learned, word_reasons
from orderwatch.times import iso_time


@dataclass(frozen=True)
class OrderRow:
    """An order, its latest flag, and its verdicts."""

    order: Record
    flag: AnyRow | None
    log: list[AnyRow]

    @property
    def verdict(self) -> AnyRow | None:
        """The verdict in force."""
        return verdicts.standing(self.log)

    @cached_property
    def facts(self) -> list[Reason]:
        """The flag's reasons as they now stand."""
        return with_learned(self.flag.reasons, self.flag.learned) if self.flag else []

    @cached_property
    def reasons(self) -> list[str]:
        """Those reasons in words."""
        return word_reasons(self.facts, self.order)


@dataclass(frozen=True)
class IncidentRow:
    """An incident's open orders: their number, their sum in each currency, and how many are in each state."""

    id: int
    title: str
    orders: int
    totals: list[tuple[str | None, int]]
    statuses: list[tuple[str | None, int]]
    fulfilments: list[tuple[str | None, int]]


def order_rows(connection: Connection, pks: Sequence[int], *more: str, lines: int = 2) -> list[OrderRow]:
    """Return the rows of some stored orders, in the order given, each with its first few lines."""
    raised, logs = flags.latest_flags(connection, pks), verdicts.logs_of(connection, pks)
    records = orders.load_records(connection, pks, *more, lines=lines)
    return [OrderRow(order, raised.get(order["pk"]), logs.get(order["pk"], [])) for order in records]


def incident_rows(connection: Connection, ids: Iterable[int | None]) -> dict[int, IncidentRow]:
    """Return some incidents by their ids."""
    wanted = [each for each in ids if each]
    if not wanted:
        return {}
    examples, sums = flags.incident_examples(connection, wanted), flags.incident_sums(connection, wanted)
    records = orders.load_records(connection, [example.order_pk for example in examples], lines=0)
    rows = {}
    for example, order in zip(examples, records, strict=True):
        own = [each for each in sums if each.incident_id == example.id]
        own = [each for each in own if each.tier != flags.Tier.WAITING] or own
        totals, statuses, fulfilments = (Counter[str | None]() for _ in range(3))
        for each in own:
            totals[each.currency] += int(each.total)
            statuses[each.status] += each.orders
            fulfilments[each.fulfilment] += each.orders
        rows[example.id] = IncidentRow(
            example.id,
            incident_title(example.field, order, example.reasons),
            statuses.total(),
            list(totals.items()),
            statuses.most_common(),
            fulfilments.most_common(),
        )
    return rows


def assessed_rows(connection: Connection, pks: Sequence[int]) -> list[OrderRow]:
    """Return rows with what `assessment` needs."""
    return order_rows(connection, pks, "score", "scored_version")


def assessment(row: OrderRow) -> dict[str, Any]:
    """Return what programs are told of an order's score and flag."""
    flag = row.flag if row.flag and not row.flag.withdrawn_at else None
    score = row.order.get("score") if row.order["scored_version"] == row.order["version"] else None
    return {
        "score": score,
        "priority": row.flag.priority if row.flag and (flag or row.flag.quieted) else score,
        "flagged": bool(flag and not flag.audit),
        "reasons": row.reasons if flag else [],
        "incident": flag.incident_id if flag else None,
        "chance": flag.chance if flag else None,
    }


def order_document(order: Record, timezone: str) -> dict[str, Any]:
    """Return what names an order to programs."""
    return {
        **{name: order.get(name) for name in ("store", "order_id", "order_name", "currency")},
        "placed_at": iso_time(order["placed_at"], timezone),
        "total": str(to_decimal(order["total"], order.get("currency"))),
    }


def flag_document(row: OrderRow, timezone: str) -> dict[str, Any]:
    """Return a flag as the API and the outgoing webhook give it."""
    assert row.flag
    return {
        "id": row.flag.id,
        **order_document(row.order, timezone),
        **assessment(row),
        "raised_at": iso_time(row.flag.raised_at, timezone),
        "verdict": row.verdict and row.verdict.verdict,
    }
