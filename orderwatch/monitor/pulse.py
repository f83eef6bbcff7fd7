"""The service's signs of life, and what it does when something has been wrong for a while."""

from collections.abc import Sequence
from contextlib import suppress

from orderwatch.db import marks, outbox, queue, upkeep, verdicts
from orderwatch.errors import AlertError, StorageError
from orderwatch.monitor.alerts.destinations import Chat, Destination, Message, call
from orderwatch.monitor.alerts.messages import as_text
from orderwatch.monitor.alerts.sending import register
from orderwatch.monitor.context import Context, log
from orderwatch.times import HOUR, MINUTE, WEEK, spoken_duration

# Most trouble passes by itself within this long, and wakes nobody.
ALERT_AFTER = 5 * MINUTE

_STUCK_AFTER = 2 * HOUR
_LOG_EVERY = 10 * MINUTE


def beat(context: Context, destinations: Sequence[Destination]) -> None:
    """Record that this machine is alive, and alert on the problems that have lasted."""
    now = context.clock()
    try:
        register(context, destinations)
        with context.database.write() as connection:
            marks.set_mark(connection, upkeep.ALIVE + context.host, now)
            alive = {"", *upkeep.hosts_alive(connection, now)}
            upkeep.clear_problems(connection, lambda problem: problem.host in alive)
            lasting = [
                {"headline": p.subject, "host": p.host}
                for p in upkeep.mark_alerted(connection, now - ALERT_AFTER)
            ]
            outbox.enqueue(connection, outbox.EVERYWHERE, "problem.raised", lasting, now)
            outbox.prune(connection, now - WEEK)
    except StorageError as error:
        if now - context.cache.setdefault("database down since", now) >= ALERT_AFTER:
            _tell_directly(
                context, destinations, Message("Orderwatch cannot store orders", as_text(str(error)))
            )
        raise
    if context.cache.pop("database down since", None) and context.cache.pop("told directly", None):
        _tell_directly(context, destinations, Message("Orderwatch works again", "The database is back."))
        context.cache.pop("told directly", None)
    _log_progress(context)
    stuck = [
        job for job, since in list(context.cache.get("busy since", {}).items()) if now - since > _STUCK_AFTER
    ]
    context.report(
        "stuck",
        {f"{job} is stuck": f"{job} has not finished in two hours. Restart the service." for job in stuck},
    )
    if (
        context.config.alerts.heartbeat_url
        and not stuck
        and "Scoring" not in context.cache.get("failures", {})
    ):
        context.attempt("The heartbeat", lambda: call("GET", str(context.config.alerts.heartbeat_url)))


def _log_progress(context: Context) -> None:
    """Log a line every ten minutes, if anything has happened."""
    now, (then, before) = context.clock(), context.cache.get("last logged", (0, None))
    if now - then >= _LOG_EVERY:
        with context.database.read() as connection:
            counts = (
                upkeep.count_received(connection),
                queue.latest_flag_id(connection),
                verdicts.latest_id(connection),
            )
            pending = upkeep.count_pending(connection)
        context.cache["last logged"] = now, counts
        if before and before != counts:
            new = (count - earlier for count, earlier in zip(counts, before, strict=True))
            log.info(
                "In %s: orders=%d flags=%d verdicts=%d pending=%d", spoken_duration(now - then), *new, pending
            )


def _tell_directly(context: Context, destinations: Sequence[Destination], message: Message) -> None:
    """The outbox is in the database, so this one message goes round it."""
    told: set[str] = context.cache.setdefault("told directly", set())
    for chat in (each for each in destinations if isinstance(each, Chat) and each.name not in told):
        with suppress(AlertError):
            chat.send(message)
            told.add(chat.name)
