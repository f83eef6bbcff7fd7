"""What every use case works with: the settings, the database and a clock."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import Event, Thread
from typing import Any, TypeVar
from uuid import uuid4

from orderwatch.db import sources, upkeep
from orderwatch.db.database import Database
from orderwatch.errors import OrderwatchError, StorageError
from orderwatch.fields import Role
from orderwatch.monitor.config import Config
from orderwatch.times import SECOND, Clock

log = logging.getLogger("orderwatch")

# Short, so that work goes on soon after a crash. A live holder keeps renewing it.
LEASE = 10 * SECOND

_Result = TypeVar("_Result")


def system_clock() -> int:
    """Return the time now."""
    return time.time_ns() // 1000


def webhook_secrets(platform: str) -> list[str]:
    """Return the secrets that a platform may sign with: the current one, and the last while it is rotated."""
    name = f"ORDERWATCH_{platform.upper()}_SECRET"
    return [secret for secret in map(os.environ.get, (name, f"{name}_PREVIOUS")) if secret]


@dataclass
class Context:
    """Long work checks `stopping` between steps. `cache` holds what is slow to load, such as the model."""

    config: Config
    database: Database
    clock: Clock = system_clock
    stopping: Event = field(default_factory=Event)
    cache: dict[str, Any] = field(default_factory=dict)

    def roles(self) -> dict[str, Role]:
        """Return the extra columns' roles: those decided, with the settings over them."""
        with self.database.read() as connection:
            decided = sources.column_roles(connection)
        return {name: role for name, role in decided.items() if role} | self.config.roles

    def secret(self, name: str) -> bytes:
        """Return one of the database's own random secrets."""
        with self.database.write() as connection:
            return upkeep.secret(connection, name)

    def card_key(self) -> bytes:
        """Return the key that full card numbers are hashed with."""
        if "card key" not in self.cache:
            self.cache["card key"] = os.environ.get("ORDERWATCH_CARD_KEY", "").encode() or self.secret(
                "card numbers"
            )
        return self.cache["card key"]

    def report(self, area: str, messages: Mapping[str, str]) -> None:
        """Say what is wrong in one area now, for the pages, `status` and `/healthz`. Empty clears it."""
        with self.database.read() as connection:
            known = {
                each.subject: each.message for each in upkeep.all_problems(connection) if each.area == area
            }
        if known != messages:
            for _, message in messages.items() - known.items():
                log.warning("%s", message)
            with self.database.write() as connection:
                upkeep.replace_problems(connection, area, messages, self.clock())

    def attempt(self, job: str, work: Callable[[], _Result]) -> _Result | None:
        """Do a job, and report its failure until it next succeeds."""
        failures: dict[str, str] = self.cache.setdefault("failures", {})
        result = None
        try:
            result = work()
            failures.pop(job, None)
        except Exception as error:  # The service outlives whatever one run raises.
            message = f"{job} failed: {error if isinstance(error, OrderwatchError) else repr(error)}"
            if failures.get(job) != message:
                log.error("%s", message, exc_info=not isinstance(error, OrderwatchError))
            failures[job] = message
        # If the database is what failed, this process's pages still show the failure, from the cache.
        with suppress(StorageError):
            self.report(job, {job: failures[job]} if job in failures else {})
        return result

    @contextmanager
    def lease(self, name: str) -> Iterator[bool]:
        """Yield whether this is the one process that may do a job now."""
        holder, done = uuid4().hex, Event()

        def take() -> bool:
            with self.database.write() as connection:
                return upkeep.take_lease(connection, name, holder, self.clock(), self.clock() + LEASE)

        def renew() -> None:
            while not done.wait(LEASE / SECOND / 4):
                with suppress(StorageError):
                    take()

        if not take():
            yield False
            return
        renewer = Thread(target=renew, daemon=True)
        renewer.start()
        try:
            yield True
        finally:
            done.set()
            renewer.join()
            with self.database.write() as connection:
                upkeep.release_lease(connection, name, holder)


@contextmanager
def open_context(config: Config, *, create: bool = True, clock: Clock = system_clock) -> Iterator[Context]:
    """Open the configured database, and close it afterwards."""
    database = Database(config.database, create=create)
    try:
        yield Context(config, database, clock)
    finally:
        database.close()
