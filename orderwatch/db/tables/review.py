"""Flags, and what people do about them."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from orderwatch.db.tables.base import Key, key_column, metadata, required

incidents = Table(
    "incidents",
    metadata,
    key_column(),
    required("opened_at", BigInteger),
    # What its flags share, and the flag whose order and reasons its title is worded from.
    required("field", Text),
    Column("example_flag_id", BigInteger),
    sqlite_autoincrement=True,
)

flags = Table(
    "flags",
    metadata,
    key_column(),
    required("order_pk", BigInteger, ForeignKey("orders.pk"), index=True),
    required("order_version", Integer),
    required("placed_at", BigInteger),
    required("raised_at", BigInteger),
    Column("model_id", BigInteger, ForeignKey("models.id")),
    Column("score", Double),
    required("reasons", JSON),
    # The next five follow the verdicts. `learned` holds the reasons that quote them as they now stand.
    required("priority", Double),
    required("learned", JSON),
    # What its first reason is about.
    required("topic", Text),
    Column("chance", Double),
    # Its order's total in the shop's main currency.
    Column("value", Double),
    # It was not flagged, but drawn at random.
    required("audit", Boolean),
    # Raised by a person, so only a verdict takes it off the queue.
    required("manual", Boolean),
    # Its order was not yet history when it arrived.
    required("recent", Boolean),
    Column("withdrawn_at", BigInteger),
    # Withdrawn only because of verdicts, so that it can come back.
    required("quieted", Boolean),
    # Not withdrawn, and its order has no verdict.
    required("open", Boolean),
    # A copy of its order's verdict in force, for counting.
    Column("verdict", Text),
    # Which part of the queue it is in: see `flags.Tier`.
    required("tier", Integer, default=0),
    Column("incident_id", BigInteger, ForeignKey("incidents.id")),
    # Another flag stands for its incident in the queue.
    required("outranked", Boolean, default=False),
    # With what the queue is filtered and counted by, so that no list has to visit every flag's row.
    Index(
        "ix_flags_queue",
        "open",
        "outranked",
        "tier",
        "priority",
        "id",
        "topic",
        "placed_at",
        "raised_at",
        "order_pk",
        "incident_id",
    ),
    Index(None, "verdict"),
    Index("ix_flags_weeks", "placed_at", "topic", "verdict", "open"),
    Index(None, "quieted"),
    Index(None, "audit"),
    Index("ix_flags_incident", "incident_id", "open", "tier", "priority"),
)

flag_causes = Table(
    "flag_causes",
    metadata,
    Column("flag_id", BigInteger, ForeignKey("flags.id"), primary_key=True),
    Column("key", BigInteger, primary_key=True),
    required("placed_at", BigInteger),
    required("field", Text),
    required("named", Boolean),
    Index(None, "key", "placed_at"),
    sqlite_with_rowid=False,
)

# Append-only. Keyed by the order's own id, since a verdict may come before its order.
verdicts = Table(
    "verdicts",
    metadata,
    key_column(),
    required("store", Text),
    required("order_id", Text),
    required("verdict", Text),
    Column("kind", Text),
    Column("note", Text),
    required("reviewer", Text),
    required("given_at", BigInteger),
    Column("undoes_id", BigInteger, ForeignKey("verdicts.id")),
    # Set for outcomes from a file, so that reading it again adds nothing.
    Column("fingerprint", Text, unique=True),
    Index(None, "order_id", "store"),
    sqlite_autoincrement=True,
)

# One row, from the first verdict on.
learning = Table(
    "learning",
    metadata,
    key_column(),
    # Goes up whenever there is something new to learn.
    required("revision", BigInteger),
    # The revision, model and settings that the queue was last ranked by.
    Column("ranked_for", Text),
    # Verdicts up to this id have raised the earlier orders that they cast doubt on.
    required("spread_through", BigInteger),
    Column("summary", JSON(none_as_null=True)),
)

# All that a flagged or decided order can be searched by, as one text that is quick to scan.
search_texts = Table(
    "search_texts",
    metadata,
    Column("order_pk", Key, ForeignKey("orders.pk"), primary_key=True, autoincrement=False),
    required("text", Text),
)

# The pattern of each of the last week's flags, or blank for none. It is rewritten in the background.
patterns = Table(
    "patterns",
    metadata,
    Column("order_pk", Key, primary_key=True, autoincrement=False),
    required("name", Text),
)

# Who is working on an undecided order, and whether it waits for the customer.
holds = Table(
    "holds",
    metadata,
    Column("order_pk", BigInteger, ForeignKey("orders.pk"), primary_key=True, autoincrement=False),
    required("reviewer", Text),
    required("active_at", BigInteger),
    Column("remind_at", BigInteger),
    required("due", Boolean),
)

# What people did to an order, other than give a verdict.
events = Table(
    "events",
    metadata,
    key_column(),
    required("order_pk", BigInteger, ForeignKey("orders.pk"), index=True),
    required("action", Text),
    required("reviewer", Text),
    required("happened_at", BigInteger),
    Column("note", Text),
)

list_entries = Table(
    "list_entries",
    metadata,
    key_column(),
    required("list", Text),
    required("field", Text),
    # The identity or product as it is matched, and as it was written.
    required("key", BigInteger),
    required("value", Text),
    required("reason", Text),
    required("added_by", Text),
    required("added_at", BigInteger),
    Column("expires_at", BigInteger),
    Column("removed_by", Text),
    Column("removed_at", BigInteger),
)
