"""PostgreSQL, for several processes or machines."""

from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event

from orderwatch.errors import StorageError

_WRITE_LOCK = int.from_bytes(b"orderwat")
# A machine that dies in mid-write must not keep the others out for longer than this.
_BEGIN_WRITING = (
    "SET LOCAL lock_timeout = '30s'; SET LOCAL idle_in_transaction_session_timeout = '60s'; "
    f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})"
)
# Without these, a server that vanishes would be waited for until the system gives up, hours later.
_PATIENCE = {"connect_timeout": "10", "keepalives_idle": "30", "keepalives_interval": "10"}


def make_engine(url: URL, *, writing: bool) -> Engine:
    """Return an engine that finds its way back after the server has restarted."""
    try:
        from psycopg.types.string import StrDumperUnknown
    except ImportError as error:
        raise StorageError(
            "PostgreSQL needs a driver. Install Orderwatch with the extra `postgres`."
        ) from error

    class WithoutNul(StrDumperUnknown):
        """PostgreSQL refuses that one character, and an order must not be lost for it."""

        def dump(self, obj: str) -> Any:
            return super().dump(obj.replace("\0", "\ufffd"))

    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query={**_PATIENCE, **url.query}),
        # A prepared plan cannot see how long a list of keys is.
        connect_args={"prepare_threshold": None, "client_encoding": "utf8"},
        isolation_level="READ COMMITTED" if writing else "REPEATABLE READ",
        pool_pre_ping=True,
        pool_size=2 if writing else 4,
        max_overflow=2 if writing else 10,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.adapters.register_dumper(str, WithoutNul)
        connection.execute("SET jit = off")  # Compiling takes longer than any of our queries does.
        connection.commit()
        connection.read_only = not writing

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if writing:
            connection.exec_driver_sql(_BEGIN_WRITING)

    return engine
