"""The daily or weekly digest. It goes out even when it is empty, since silence could also mean death."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from orderwatch.db import figures, marks, outbox, queue, stream, upkeep
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import Context
from orderwatch.monitor.stream import disruption_title, disruption_words
from orderwatch.scoring.signals.base import counted
from orderwatch.times import from_datetime, spoken_duration, spoken_time, to_datetime

_MARK = "digest"


def digest_if_due(context: Context) -> None:
    """Put a digest in the outbox if its hour has passed since the last. After downtime, one covers it all."""
    if context.config.alerts.digest == "off":
        return
    now = context.clock()
    due = _last_hour(context.config, now)
    with context.database.read() as connection:
        last = marks.find_mark(connection, _MARK)
        if last and last.at >= due:
            return
        lines = _lines(connection, context.config.timezone, last.at, now) if last else []
    with context.database.write() as connection:
        if marks.find_mark(connection, _MARK) == last:
            marks.set_mark(connection, _MARK, now)
            digest = {"title": f"Orderwatch {context.config.alerts.digest} digest", "lines": lines}
            outbox.enqueue(connection, [outbox.CHAT], "digest", [digest] * bool(last), now)


def _last_hour(config: Config, now: int) -> int:
    """Return when the latest digest was due. A weekly one is on Mondays."""
    today, weekly = to_datetime(now, config.timezone).date(), config.alerts.digest == "weekly"
    days = (today - timedelta(days=back) for back in range(9))
    hours = (
        from_datetime(datetime.combine(day, config.alerts.digest_at, ZoneInfo(config.timezone)))
        for day in days
        if not weekly or day.weekday() == 0
    )
    return next(hour for hour in hours if hour <= now)


def _lines(connection: Connection, timezone: str, since: int, now: int) -> list[str]:
    orders, flags, confirmed, dismissed = figures.daily_counts(connection, [since, now])[:, 0].tolist()
    judged = f": {confirmed:,} confirmed and {dismissed:,} dismissed so far" * bool(flags)
    lines = [
        f"Since {spoken_time(since, timezone)}: {counted(orders, 'order')}, {counted(flags, 'flag')}{judged}."
    ]
    waiting, (oldest, _) = sum(queue.count_open(connection).values()), figures.backlog_ages(connection, [])
    lines.append(
        f"{counted(waiting, 'flag')} to review, the oldest for {spoken_duration(now - oldest)}."
        if oldest
        else "Nothing is waiting for review."
    )
    lines += [
        f"{disruption_title(each)}. {disruption_words(each, timezone)}"
        for each in stream.latest_disruptions(connection, 5, excuse=None)
        if (each.ended_at or now) >= since
    ]
    return lines + [f"Problem: {problem.subject}." for problem in upkeep.all_problems(connection)[:5]]
