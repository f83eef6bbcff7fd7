"""What every use case works with: the settings, the database and a clock."""

import logging
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from threading import Event, Thread
from typing import Any
from uuid import uuid4

from orderwatch.db import outbox, sources, upkeep
from orderwatch.db.database import Database, open_database
from orderwatch.errors import OrderwatchError, StorageError
from orderwatch.fields import Role
from orderwatch.monitor.config import Config
from orderwatch.times import SECOND, Clock, Span

log = logging.getLogger("orderwatch")

# Short, so that work goes on soon after a crash. A live holder keeps renewing it.
LEASE = 10 * SECOND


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

    @property
    def host(self) -> str:
        """The name that this machine's own problems are kept under."""
        return socket.gethostname() if self.database.shared else ""

    def report(self, area: str, messages: Mapping[str, str], *, everywhere: bool = False) -> None:
        """Say what is wrong in one area now, for the pages, `status`, `/healthz` and alerts. Empty clears it.

        Each message's key is its headline, which goes into chat and so must quote nothing from an order.
        """
        host = "" if everywhere else self.host
        with self.database.read() as connection:
            known = {
                each.subject: each.message for each in upkeep.all_problems(connection, area=area, host=host)
            }
        if known == messages:
            return
        with self.database.write() as connection:
            ended = upkeep.replace_problems(connection, area, host, messages, self.clock())
            told = [{"headline": each.subject, "host": host} for each in ended if each.alerted]
            outbox.enqueue(connection, outbox.EVERYWHERE, "problem.ended", told, self.clock())
        logged = self.cache.get("failures", {}).values()
        for message in (message for _, message in messages.items() - known.items() if message not in logged):
            log.warning("%s", message)

    def attempt[Result](self, job: str, work: Callable[[], Result]) -> Result | None:
        """Do a job, and report its failure until it next succeeds."""
        failures: dict[str, str] = self.cache.setdefault("failures", {})
        busy: dict[str, int] = self.cache.setdefault("busy since", {})
        result, busy[job] = None, self.clock()
        try:
            result = work()
            if failures.pop(job, None):
                log.info("%s works again", job)
        except Exception as error:  # The service outlives whatever one run raises.
            message = f"{job} failed: {error if isinstance(error, OrderwatchError) else repr(error)}"
            if failures.get(job) != message:
                log.error("%s", message, exc_info=not isinstance(error, OrderwatchError))
            failures[job] = message
        busy.pop(job, None)
        # If the database is what failed, this process's pages still show the failure, from the cache.
        with suppress(StorageError):
            self.report(job, {f"{job} is failing": failures[job]} if job in failures else {})
        return result

    def turn(self, name: str) -> AbstractContextManager[bool]:
        """Like `lease`, for a job that only a service does. On SQLite there is just one of those."""
        return self.lease(name) if self.database.shared else nullcontext(True)

    @contextmanager
    def lease(self, name: str, span: Span = (0, 0)) -> Iterator[bool]:
        """Yield whether this is the one process that may do a job, or one span of it, now."""
        holder, done = uuid4().hex, Event()

        def take() -> bool:
            with self.database.write() as connection:
                return upkeep.take_lease(connection, name, holder, span, self.clock(), self.clock() + LEASE)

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
                upkeep.release_lease(connection, holder)


@contextmanager
def open_context(config: Config, *, create: bool = True, clock: Clock = system_clock) -> Iterator[Context]:
    """Open the configured database, and close it afterwards."""
    database = open_database(config.database, config.backups, create=create)
    try:
        yield Context(config, database, clock)
    finally:
        database.close()
