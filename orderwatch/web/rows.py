"""Orders as rows of a list, with their flags, verdicts and incidents."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from orderwatch.db import flags, orders, verdicts
from orderwatch.db.tables import AnyRow
from orderwatch.orders import Record
from orderwatch.scoring.incidents import incident_title
from orderwatch.scoring.reasons import with_learned, word_reasons


@dataclass(frozen=True)
class OrderRow:
    """An order, its latest flag with the reasons in words, and its verdicts."""

    order: Record
    flag: AnyRow | None
    reasons: list[str]
    log: list[AnyRow]

    @property
    def verdict(self) -> AnyRow | None:
        """The verdict in force."""
        return verdicts.standing(self.log)


@dataclass(frozen=True)
class IncidentRow:
    """An incident, with the number of its open orders and their sum in each currency."""

    id: int
    title: str
    orders: int
    totals: list[tuple[int, str | None]]


def order_rows(connection: Connection, pks: Sequence[int], *more: str) -> list[OrderRow]:
    """Return the rows of some stored orders, in the order given."""
    raised, logs = flags.latest_flags(connection, pks), verdicts.logs_of(connection, pks)
    rows = []
    for order in orders.load_by_keys(connection, pks, *more).records():
        flag = raised.get(order["pk"])
        rows.append(
            OrderRow(
                order,
                flag,
                word_reasons(with_learned(flag.reasons, flag.learned), order) if flag else [],
                logs.get(order["pk"], []),
            )
        )
    return rows


def incident_rows(connection: Connection, ids: Iterable[int | None]) -> dict[int, IncidentRow]:
    """Return some incidents by their ids."""
    wanted = [each for each in ids if each]
    if not wanted:
        return {}
    examples, sums = flags.incident_examples(connection, wanted), flags.incident_sums(connection, wanted)
    records = orders.load_by_keys(connection, [example.order_pk for example in examples]).records()
    rows = {}
    for example, order in zip(examples, records, strict=True):
        own = [each for each in sums if each.incident_id == example.id]
        title = incident_title(example.field, order, example.reasons)
        rows[example.id] = IncidentRow(
            example.id, title, sum(each.orders for each in own), [(e.total, e.currency) for e in own]
        )
    return rows
