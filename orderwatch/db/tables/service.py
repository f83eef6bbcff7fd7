"""Who may get in, and the service's own records."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, LargeBinary, Table, Text

from orderwatch.db.tables.base import key_column, metadata, required

users = Table(
    "users",
    metadata,
    key_column(),
    required("name", Text, unique=True),
    Column("password_hash", Text),
    # What a session cookie holds. Replacing it ends the user's sessions.
    required("session_key", Text, unique=True),
    Column("link_hash", Text),
    Column("link_expires_at", BigInteger),
    required("disabled", Boolean, default=False),
    required("admin", Boolean),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    required("hash", Text, unique=True),
    required("orders_only", Boolean),
    required("created_at", BigInteger),
)

leases = Table(
    "leases",
    metadata,
    Column("holder", Text, primary_key=True),
    required("name", Text),
    # Scoring is leased a span of time at once, so that several processes can share it.
    required("first", BigInteger),
    required("last", BigInteger),
    required("expires_at", BigInteger),
)

# When each recurring job was last done, and anything small that it keeps.
marks = Table(
    "marks",
    metadata,
    Column("name", Text, primary_key=True),
    required("at", BigInteger),
    Column("state", JSON),
)

problems = Table(
    "problems",
    metadata,
    Column("area", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    # With several machines, what fails on one may work on another. Blank if it is true of all.
    Column("host", Text, primary_key=True),
    required("message", Text),
    required("since", BigInteger),
    required("alerted", Boolean, default=False),
)

secrets = Table("secrets", metadata, Column("name", Text, primary_key=True), required("value", LargeBinary))
