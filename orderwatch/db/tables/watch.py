"""The stream as a whole, and telling people about it."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from orderwatch.db.tables.base import key_column, metadata, required

# Orders by the quarter of an hour that they were placed in, so that no chart has to count them.
tallies = Table(
    "tallies",
    metadata,
    Column("start", BigInteger, primary_key=True, autoincrement=False),
    required("orders", BigInteger),
    required("failed", BigInteger),
    # How long they took to arrive, added up.
    required("late_seconds", BigInteger),
)

# Incidents with no orders of their own: a `drop`, a `surge` or a run of `failures`.
disruptions = Table(
    "disruptions",
    metadata,
    key_column(),
    required("kind", Text),
    required("started_at", BigInteger),
    required("raised_at", BigInteger),
    # From its start until `counted_until`, there were `actual` of `orders` where `usual` would be.
    required("counted_until", BigInteger),
    required("orders", BigInteger),
    required("actual", BigInteger),
    required("usual", Double),
    Column("ended_at", BigInteger),
    # Set if it turned out to be nothing: the orders came `late`, or it was a `sale`.
    Column("excuse", Text),
    Column("seen_by", Text),
)

sales = Table(
    "sales",
    metadata,
    key_column(),
    required("name", Text),
    required("starts_at", BigInteger),
    required("ends_at", BigInteger),
    required("percent_off", Integer),
    Column("coupon", Text),
    required("added_by", Text),
    sqlite_autoincrement=True,
)

# Where alerts go. They are named by their place in the settings, so that mending a URL loses none.
destinations = Table(
    "destinations",
    metadata,
    Column("name", Text, primary_key=True),
    required("kind", Text),
    # Flags that rank lower are not put in the outbox for it.
    required("min_score", Double, default=0),
    # When a running service last had it in its settings.
    required("seen_at", BigInteger),
    required("failures", Integer, default=0),
    required("retry_at", BigInteger, default=0),
    Column("sent_at", BigInteger),
    Column("flags_sent_at", BigInteger),
)

# An alert is put here in the transaction that gives cause for it, and worded when it is sent.
outbox = Table(
    "outbox",
    metadata,
    key_column(),
    required("destination", Text, ForeignKey("destinations.name")),
    required("event", Text),
    Column("order_pk", BigInteger, index=True),
    required("facts", JSON),
    required("created_at", BigInteger),
    required("attempts", Integer),
    required("due_at", BigInteger),
    # It stays for some days, to show that its incident has been told of.
    required("done", Boolean),
    Index(None, "done", "destination", "id"),
    sqlite_autoincrement=True,
)
