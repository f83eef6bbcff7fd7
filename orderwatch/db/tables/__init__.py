"""The schema. Times are microseconds in UTC and money is ten-thousandths, both as 64-bit integers."""

from orderwatch.db.tables.base import AnyRow, metadata
from orderwatch.db.tables.review import (
    events,
    flag_causes,
    flags,
    holds,
    incidents,
    learning,
    list_entries,
    patterns,
    search_texts,
    verdicts,
)
from orderwatch.db.tables.service import leases, marks, problems, secrets, tokens, users
from orderwatch.db.tables.stock import (
    extra_columns,
    forgotten,
    identities,
    lines,
    models,
    orders,
    payments,
    rejected,
    sources,
)
from orderwatch.db.tables.watch import destinations, disruptions, outbox, sales, tallies

__all__ = [
    "AnyRow",
    "destinations",
    "disruptions",
    "events",
    "extra_columns",
    "flag_causes",
    "flags",
    "forgotten",
    "holds",
    "identities",
    "incidents",
    "learning",
    "leases",
    "lines",
    "list_entries",
    "marks",
    "metadata",
    "models",
    "orders",
    "outbox",
    "patterns",
    "payments",
    "problems",
    "rejected",
    "sales",
    "search_texts",
    "secrets",
    "sources",
    "tallies",
    "tokens",
    "users",
    "verdicts",
]
