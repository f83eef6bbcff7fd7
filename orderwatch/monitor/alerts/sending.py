"""Send what is in the outbox. An alert is marked only after it was sent, so a crash repeats it at worst."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from orderwatch.db import history, outbox
from orderwatch.db.tables import AnyRow
from orderwatch.errors import AlertError
from orderwatch.monitor.alerts.destinations import Chat, Destination, Hook
from orderwatch.monitor.alerts.events import event_of
from orderwatch.monitor.alerts.messages import flags_message, notices_message
from orderwatch.monitor.context import Context, log
from orderwatch.times import DAY, HOUR, MINUTE, SECOND

_FIRST_WAIT, _LONGEST_REST, _LONGEST_WAIT = 5 * SECOND, 5 * MINUTE, HOUR
# An endpoint that is down is tried for ever. An event that it turns away is dropped after this long.
_GIVE_UP_AFTER = 3 * DAY
# While orders are still being scored, their flags are gathered for up to this many times as long.
_BACKLOG_PATIENCE = 10
_MOST_EVENTS, _MOST_FLAGS = 500, 100_000


def job_name(destination: Destination) -> str:
    """Return the area that a destination's problems are reported in."""
    return f"Sending to {destination.name}"


def register(context: Context, destinations: Sequence[Destination], *, afresh: bool = False) -> None:
    """Have every process put alerts in the outbox for these. `afresh` ends any rest that they were given."""
    rested = {"failures": 0, "retry_at": 0} if afresh else {}
    with context.database.write() as connection:
        for each in destinations:
            least = context.config.alerts.min_score if isinstance(each, Chat) else 0
            outbox.note_destination(
                connection, each.name, each.kind, min_score=least, seen_at=context.clock(), **rested
            )


def send_due(context: Context, destination: Destination) -> None:
    """Send one destination what is due. This is quick, and writes nothing, when nothing is."""
    if not _due(context, destination):
        return
    with context.turn(job_name(destination)) as ours:
        if ours and (alerts := _due(context, destination)):
            if isinstance(destination, Hook):
                _send_events(context, destination, alerts)
            else:
                _send_messages(context, destination, alerts)


def _due(context: Context, destination: Destination) -> Sequence[AnyRow]:
    now, settings = context.clock(), context.config.alerts
    with context.database.read() as connection:
        if isinstance(destination, Hook):
            return outbox.due_alerts(connection, destination.name, now, _MOST_EVENTS)
        if not (alerts := outbox.due_alerts(connection, destination.name, now, _MOST_FLAGS)):
            return alerts
        (record,) = (each for each in outbox.all_destinations(connection) if each.name == destination.name)
        patience = _BACKLOG_PATIENCE if history.more_than(connection, 1000, history.PENDING) else 1
    oldest = min((alert.created_at for alert in alerts if alert.order_pk), default=now)
    gathered = now - oldest >= settings.gather_seconds * patience * SECOND
    paused = now - (record.flags_sent_at or 0) < settings.pause_minutes * MINUTE
    return alerts if gathered and not paused else [alert for alert in alerts if not alert.order_pk]


def _send_events(context: Context, hook: Hook, alerts: Sequence[AnyRow]) -> None:
    for alert in alerts:
        with context.database.read() as connection:
            event = event_of(connection, context.config, alert)
        if context.stopping.is_set() or not _deliver(context, hook, event, [alert]):
            return


def _send_messages(context: Context, chat: Chat, alerts: Sequence[AnyRow]) -> None:
    flagged, notices = (
        [each for each in alerts if each.order_pk],
        [each for each in alerts if not each.order_pk],
    )
    with context.database.read() as connection:
        about_flags = flags_message(
            connection, context.config, chat.name, [each.order_pk for each in flagged]
        )
        notice = notices_message(connection, context.config, notices) if notices else None
    if (not notices or _deliver(context, chat, notice, notices)) and flagged:
        _deliver(context, chat, about_flags, flagged)


def _deliver(context: Context, destination: Destination, content: Any, alerts: Sequence[AnyRow]) -> bool:
    """Send something that stands for some alerts, and tell whether the destination is still worth trying."""
    name, ids, job = destination.name, [alert.id for alert in alerts], job_name(destination)
    report = partial(context.report, f"{job}: delivery", everywhere=True)
    try:
        if content:
            destination.send(content)
    except AlertError as error:
        _put_off(context, name, alerts[0], error.refused)
        report({f"{job} is failing": f"{job} failed: {error} Its alerts are kept, and tried again."})
        return error.refused
    with context.database.write() as connection:
        outbox.update_alerts(connection, ids, done=True)
        if content:
            flags_sent = {"flags_sent_at": context.clock()} if alerts[0].order_pk else {}
            outbox.update_destination(connection, name, failures=0, sent_at=context.clock(), **flags_sent)
        still_refused = outbox.any_refused(connection, name)
    if content and not still_refused:
        report({})
    return True


def _put_off(context: Context, name: str, alert: AnyRow, refused: bool) -> None:
    """Each failure doubles the wait: of the one alert if it was refused, or else of its destination."""
    now = context.clock()
    with context.database.write() as connection:
        if not refused:
            (failures,) = (each.failures for each in outbox.all_destinations(connection) if each.name == name)
            rest = min(_FIRST_WAIT << min(failures, 20), _LONGEST_REST)
            outbox.update_destination(connection, name, failures=failures + 1, retry_at=now + rest)
            return
        wait, given_up = (
            min(_FIRST_WAIT << min(alert.attempts, 20), _LONGEST_WAIT),
            now - alert.created_at > _GIVE_UP_AFTER,
        )
        outbox.update_alerts(
            connection, [alert.id], attempts=alert.attempts + 1, due_at=now + wait, done=given_up
        )
    if given_up:
        log.error("Gave up on event %d (%s), which the webhook kept refusing", alert.id, alert.event)
