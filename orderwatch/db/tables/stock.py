"""Orders, where they came from, and the models that scored them."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from orderwatch import fields
from orderwatch.db.tables.base import Key, key_column, metadata, partial_index, required

_REQUIRED = ("store", "order_id", "placed_at", "total")

sources = Table(
    "sources",
    metadata,
    key_column(),
    required("name", Text, unique=True),
    required("kind", Text),
    Column("platform", Text),
    # How it was last read, and the fields that it has ever filled.
    Column("layout", JSON(none_as_null=True)),
    required("fields", JSON, default=[]),
    required("orders", BigInteger, default=0),
    required("skipped", BigInteger, default=0),
    # When its newest order was placed, and how long after that it arrived.
    Column("newest_at", BigInteger),
    Column("lag", BigInteger),
    # When it first and last brought a new order, and its longest pause between two.
    Column("first_order_at", BigInteger),
    Column("last_order_at", BigInteger),
    required("longest_pause", BigInteger, default=0),
    # The file's size and modification time when it was last read to its end.
    Column("stamp", Text),
    Column("position", JSON(none_as_null=True)),
    Column("last_read_at", BigInteger),
    # Until then its orders are not scored, because more of the file is on its way in.
    Column("held_until", BigInteger),
    required("partly_stored", Boolean, default=False),
)

models = Table(
    "models",
    metadata,
    key_column(),
    required("trained_at", BigInteger),
    required("recipe", Text),
    # How many orders the shop had by then, which tells how many are new since.
    required("orders_known", BigInteger),
    required("summary", JSON),
    Column("arrays", LargeBinary),
    # Why it was fitted.
    required("cause", Text),
    # The orders that it has scored, and how many of those reached its line.
    required("scored", BigInteger, default=0),
    required("flagged", BigInteger, default=0),
)

orders = Table(
    "orders",
    metadata,
    Column("pk", Key, primary_key=True),
    required("version", Integer),
    required("scored_version", Integer, server_default="0"),
    Column("score", Double),
    # One little-endian float32 for each of the model's detectors, in the model's order.
    Column("detector_scores", LargeBinary),
    # The strength of each family of signals, as little-endian float16, for verdicts to teach on.
    Column("profile", LargeBinary),
    Column("model_id", BigInteger, ForeignKey("models.id")),
    Column("source_id", BigInteger, ForeignKey("sources.id")),
    required("received_at", BigInteger),
    required("seen", LargeBinary),
    *(Column(name, BigInteger, nullable=name not in _REQUIRED) for name in fields.TIME_FIELDS),
    *(Column(name, BigInteger, nullable=name not in _REQUIRED) for name in fields.MONEY_FIELDS),
    *(Column(name, Text, nullable=name not in _REQUIRED) for name in fields.TEXT_FIELDS),
    Column("extras", Text),
    Index(None, "order_id", "store", unique=True),
    Index(None, "placed_at"),
    partial_index("ix_orders_pending", "scored_version < version", "placed_at"),
    partial_index("ix_orders_order_name", "order_name IS NOT NULL", "order_name"),
    partial_index("ix_orders_payment_reference", "payment_reference IS NOT NULL", "payment_reference"),
)

lines = Table(
    "lines",
    metadata,
    Column("order_pk", BigInteger, ForeignKey("orders.pk"), primary_key=True),
    Column("position", Integer, primary_key=True),
    *(Column(name, Text) for name in fields.LINE_TEXT_FIELDS),
    Column("quantity", Double),
    *(Column(name, BigInteger) for name in fields.LINE_MONEY_FIELDS),
    Column("extras", Text),
    sqlite_with_rowid=False,
)

# An index over orders, by hashed identity. It can be rebuilt, so it carries no foreign key to check.
identities = Table(
    "identities",
    metadata,
    # Entries start out in a small part of the index, and move to the rest in bulk. Otherwise each
    # would change a page of its own, and every commit would write megabytes.
    Column("part", Integer, primary_key=True),
    Column("key", BigInteger, primary_key=True),
    Column("placed_at", BigInteger, primary_key=True),
    Column("order_pk", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

extra_columns = Table(
    "extra_columns",
    metadata,
    Column("name", Text, primary_key=True),
    Column("role", Text),
    # Whether every order's value is in `identities`.
    required("indexed", Boolean),
)

rejected = Table(
    "rejected",
    metadata,
    key_column(),
    required("fingerprint", Text, unique=True),
    required("source_id", BigInteger, ForeignKey("sources.id"), index=True),
    required("file_digest", Text),
    required("row", BigInteger),
    required("reason", Text),
    required("text", Text),
    # The rows of its order that were sound.
    required("others", Text),
    required("rejected_at", BigInteger),
)

payments = Table(
    "payments",
    metadata,
    # Stripe's id of the charge or the dispute.
    Column("id", Text, primary_key=True),
    required("kind", Text),
    # What its order may be found by.
    Column("charge", Text, index=True),
    Column("intent", Text, index=True),
    Column("order_reference", Text),
    Column("order_pk", BigInteger, ForeignKey("orders.pk")),
    required("happened_at", BigInteger),
    Column("updated_at", BigInteger),
    required("amount", BigInteger),
    *(Column(name, Text) for name in ("currency", "card_id", "billing_country", "reason")),
    Column("is_fraud", Boolean),
    Index(None, "order_pk", "happened_at"),
)

# Hashes of forgotten customers' identities and orders, so that reading them again brings nothing back.
forgotten = Table(
    "forgotten",
    metadata,
    Column("key", BigInteger, primary_key=True, autoincrement=False),
    # It covers the orders placed until then.
    required("until", BigInteger),
)
