"""The schema. Times are microseconds in UTC and money is ten-thousandths, both as 64-bit integers."""

from typing import Any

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
    MetaData,
    Row,
    Table,
    Text,
    text,
)

from orderwatch import fields

AnyRow = Row[*tuple[Any, ...]]

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# SQLite numbers rows by itself only for a key declared exactly INTEGER.
_Key = BigInteger().with_variant(Integer, "sqlite")
_REQUIRED = ("store", "order_id", "placed_at", "total")


def _id() -> Column[int]:
    return Column("id", _Key, primary_key=True)


def _required(name: str, kind: Any, *more: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *more, nullable=False, **options)


def _partial(name: str, where: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


sources = Table(
    "sources",
    metadata,
    _id(),
    _required("name", Text, unique=True),
    _required("kind", Text),
    Column("platform", Text),
    # How it was last read, and the fields that it has ever filled.
    Column("layout", JSON(none_as_null=True)),
    _required("fields", JSON, default=[]),
    _required("orders", BigInteger, default=0),
    _required("skipped", BigInteger, default=0),
    # When its newest order was placed, and how long after that it arrived.
    Column("newest_at", BigInteger),
    Column("lag", BigInteger),
    # The file's size and modification time when it was last read to its end.
    Column("stamp", Text),
    Column("position", JSON(none_as_null=True)),
    Column("last_read_at", BigInteger),
    # Until then its orders are not scored, because more of the file is on its way in.
    Column("held_until", BigInteger),
    _required("partly_stored", Boolean, default=False),
)

models = Table(
    "models",
    metadata,
    _id(),
    _required("trained_at", BigInteger),
    _required("recipe", Text),
    # How many orders the shop had by then, which tells how many are new since.
    _required("orders_known", BigInteger),
    _required("summary", JSON),
    Column("arrays", LargeBinary),
)

orders = Table(
    "orders",
    metadata,
    Column("pk", _Key, primary_key=True),
    _required("version", Integer),
    _required("scored_version", Integer, server_default="0"),
    Column("score", Double),
    # One little-endian float32 for each of the model's detectors, in the model's order.
    Column("detector_scores", LargeBinary),
    # The strength of each family of signals, as little-endian float16, for verdicts to teach on.
    Column("profile", LargeBinary),
    Column("model_id", BigInteger, ForeignKey("models.id")),
    Column("source_id", BigInteger, ForeignKey("sources.id")),
    _required("received_at", BigInteger),
    _required("seen", LargeBinary),
    *(Column(name, BigInteger, nullable=name not in _REQUIRED) for name in fields.TIME_FIELDS),
    *(Column(name, BigInteger, nullable=name not in _REQUIRED) for name in fields.MONEY_FIELDS),
    *(Column(name, Text, nullable=name not in _REQUIRED) for name in fields.TEXT_FIELDS),
    Column("extras", Text),
    Index(None, "order_id", "store", unique=True),
    Index(None, "placed_at"),
    _partial("ix_orders_pending", "scored_version < version", "placed_at"),
    _partial("ix_orders_order_name", "order_name IS NOT NULL", "order_name"),
    _partial("ix_orders_payment_reference", "payment_reference IS NOT NULL", "payment_reference"),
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
    _required("indexed", Boolean),
)

rejected = Table(
    "rejected",
    metadata,
    _id(),
    _required("fingerprint", Text, unique=True),
    _required("source_id", BigInteger, ForeignKey("sources.id"), index=True),
    _required("file_digest", Text),
    _required("row", BigInteger),
    _required("reason", Text),
    _required("text", Text),
    # The rows of its order that were sound.
    _required("others", Text),
    _required("rejected_at", BigInteger),
)

incidents = Table(
    "incidents",
    metadata,
    _id(),
    _required("opened_at", BigInteger),
    # What its flags share, and the flag whose order and reasons its title is worded from.
    _required("field", Text),
    Column("example_flag_id", BigInteger),
    sqlite_autoincrement=True,
)

flags = Table(
    "flags",
    metadata,
    _id(),
    _required("order_pk", BigInteger, ForeignKey("orders.pk"), index=True),
    _required("order_version", Integer),
    _required("placed_at", BigInteger),
    _required("raised_at", BigInteger),
    Column("model_id", BigInteger, ForeignKey("models.id")),
    Column("score", Double),
    _required("reasons", JSON),
    # The next four follow the verdicts. `learned` holds the reasons that quote them as they now stand.
    _required("priority", Double),
    _required("learned", JSON),
    Column("chance", Double),
    # The size of its order's total in the shop's main currency.
    Column("value", Double),
    # It was not flagged, but drawn at random.
    _required("audit", Boolean),
    # Its order was not yet history when it arrived.
    _required("recent", Boolean),
    Column("withdrawn_at", BigInteger),
    # Withdrawn only because of verdicts, so that it can come back.
    _required("quieted", Boolean),
    # Not withdrawn, and its order has no verdict.
    _required("open", Boolean),
    Column("incident_id", BigInteger, ForeignKey("incidents.id")),
    # Another flag stands for its incident in the queue.
    _required("outranked", Boolean, default=False),
    Index("ix_flags_queue", "open", "outranked", "recent", "priority", "id"),
    Index(None, "quieted"),
    Index(None, "audit"),
    Index("ix_flags_incident", "incident_id", "open", "recent", "priority"),
)

flag_causes = Table(
    "flag_causes",
    metadata,
    Column("flag_id", BigInteger, ForeignKey("flags.id"), primary_key=True),
    Column("key", BigInteger, primary_key=True),
    _required("placed_at", BigInteger),
    _required("field", Text),
    _required("named", Boolean),
    Index(None, "key", "placed_at"),
    sqlite_with_rowid=False,
)

# Append-only. Keyed by the order's own id, since a verdict may come before its order.
verdicts = Table(
    "verdicts",
    metadata,
    _id(),
    _required("store", Text),
    _required("order_id", Text),
    _required("verdict", Text),
    Column("kind", Text),
    Column("note", Text),
    _required("reviewer", Text),
    _required("given_at", BigInteger),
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
    _id(),
    # Goes up whenever there is something new to learn.
    _required("revision", BigInteger),
    # The revision, model and settings that the queue was last ranked by.
    Column("ranked_for", Text),
    # Verdicts up to this id have raised the earlier orders that they cast doubt on.
    _required("spread_through", BigInteger),
    Column("summary", JSON(none_as_null=True)),
)

users = Table(
    "users",
    metadata,
    _id(),
    _required("name", Text, unique=True),
    Column("password_hash", Text),
    # What a session cookie holds. Replacing it ends the user's sessions.
    _required("session_key", Text, unique=True),
    Column("link_hash", Text),
    Column("link_expires_at", BigInteger),
    _required("disabled", Boolean, default=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    _required("hash", Text, unique=True),
    _required("orders_only", Boolean),
    _required("created_at", BigInteger),
)

payments = Table(
    "payments",
    metadata,
    # Stripe's id of the charge or the dispute.
    Column("id", Text, primary_key=True),
    _required("kind", Text),
    # What its order may be found by.
    Column("charge", Text, index=True),
    Column("intent", Text, index=True),
    Column("order_reference", Text),
    Column("order_pk", BigInteger, ForeignKey("orders.pk")),
    _required("happened_at", BigInteger),
    Column("updated_at", BigInteger),
    _required("amount", BigInteger),
    *(Column(name, Text) for name in ("currency", "card_id", "billing_country", "reason")),
    Column("is_fraud", Boolean),
    Index(None, "order_pk", "happened_at"),
)

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    _required("holder", Text),
    _required("expires_at", BigInteger),
)

problems = Table(
    "problems",
    metadata,
    Column("area", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    _required("message", Text),
    _required("since", BigInteger),
)

secrets = Table("secrets", metadata, Column("name", Text, primary_key=True), _required("value", LargeBinary))
