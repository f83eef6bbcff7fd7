"""Watch the stream as a whole: raise a silent checkout, a surge or a run of failed payments, and end it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from orderwatch.db import figures, outbox, sources, stream
from orderwatch.db.tables import AnyRow
from orderwatch.insights import volume
from orderwatch.insights.volume import DROP, FAILURES, SURGE, Norm, Stretch, Tallies, View
from orderwatch.monitor.context import Context, log
from orderwatch.times import DAY, HOUR, QUARTER, WEEK, spoken_duration, spoken_time
lazy from orderwatch.scoring.signals.base import counted, share

_LAST_ORDERS = 200
# A rise that comes back this soon is the same incident.
_SAME_RISE_WITHIN = 6 * HOUR
_DISRUPTIONS_KEPT_IN_VIEW = 200
# A source is stuck once it has been silent for twice its longest pause, and retired a week after that.
_SOURCE_KNOWN_AFTER, _SOURCE_ORDERS, _SOURCE_RETIRED_AFTER = 2 * WEEK, 50, WEEK


class Outlook(NamedTuple):
    """What is usual, and how long orders take to arrive. The watch needs both."""

    norm: Norm | None
    delay: int | None

    def why_off(self) -> str | None:
        """Say why the watch is not active, if it is not."""
        if not self.norm:
            return f"The watch on order volume starts with {volume.WEEKS_NEEDED} weeks of history."
        if self.delay is None:
            return (
                "The watch on order volume starts once orders keep arriving, from a source or regular files."
            )
        return None


def stream_outlook(connection: Connection, timezone: str, now: int) -> Outlook:
    """Learn from the weeks before the last day, which is the one being judged."""
    first, delivered = figures.first_quarter(connection), sources.first_delivery(connection)
    if first is None or delivered is None or first > now:
        return Outlook(None, None)
    tallies = tallies_between(connection, max(first, now - volume.WEEKS * WEEK - DAY), now)
    delay = volume.arrival_delay(tallies, delivered)
    settled = tallies.starts < now - (delay or 0) - DAY
    if delay is None and tallies.orders.any():  # A backfill says nothing of the time since.
        settled &= tallies.starts <= tallies.starts[tallies.orders > 0][-1]
    past = Tallies(tallies.first, *(counts[settled] for counts in tallies[1:]))
    # A drop is left out even while it lasts, or a long silence would become the norm and seem to end.
    disrupted = [
        (each.started_at, each.ended_at or now)
        for each in stream.latest_disruptions(connection, _DISRUPTIONS_KEPT_IN_VIEW, kind=DROP, excuse=None)
        if (each.ended_at or now) - each.started_at < 3 * WEEK
    ]
    return Outlook(volume.learn_norm(past, [*stream.sale_spans(connection), *disrupted], timezone), delay)


def tallies_between(connection: Connection, first: int, last: int) -> Tallies:
    """Return the quarters that two moments lie in, and those between."""
    first = first // QUARTER * QUARTER
    return Tallies(first, *figures.tallies_between(connection, first, last // QUARTER * QUARTER + QUARTER))


def watch_stream(context: Context) -> None:
    """Compare the latest hours that have fully arrived with what is usual, and record what has changed."""
    now = context.clock()
    with context.database.read() as connection:
        hour, outlook = context.cache.get("outlook", (None, None))
        if hour != now // HOUR:
            outlook = stream_outlook(connection, context.config.timezone, now)
            context.cache["outlook"] = now // HOUR, outlook
        arriving = bool(sources.held_sources(connection, now))
        if not outlook.norm or outlook.delay is None:
            return
        horizon = now - outlook.delay
        latest = {kind: _latest(connection, kind) for kind in volume.KINDS}
        going_on = (each.started_at for each in latest.values() if each and not each.ended_at)
        start = max(min([horizon - volume.REACH, *going_on]), horizon - volume.WEEKS * WEEK)
        view = View(
            outlook.norm,
            tallies_between(connection, start, horizon),
            figures.latest_times(connection, horizon, _LAST_ORDERS),
            horizon,
            stream.sale_spans(connection),
        )
    # After a start, the sources first have to catch up on what came while the service was down.
    catching_up = arriving or now < context.cache.get("caught up at", 0)
    for kind, last in latest.items():
        if last and not last.ended_at:
            _follow(context, view, last, horizon)
        elif not (kind == DROP and catching_up) and (found := view.find(kind, last.ended_at if last else 0)):
            _raise(context, kind, found, last)


def watch_sources(context: Context) -> None:
    """Report each source that used to bring orders and has gone silent, though nothing failed."""
    with context.database.read() as connection:
        regular = sources.regular_sources(connection, _SOURCE_KNOWN_AFTER, _SOURCE_ORDERS)
    silent = {}
    for source in regular:
        silence, allowed = context.clock() - source.last_order_at, max(2 * source.longest_pause, HOUR)
        if allowed < silence < allowed + _SOURCE_RETIRED_AFTER:
            since, longest = spoken_time(source.last_order_at, context.config.timezone), source.longest_pause
            silent[f"{source.name} has gone silent"] = (
                f"{source.name} has brought no order since {since}. "
                f"Its longest pause before was {spoken_duration(longest)}."
            )
    context.report("silent sources", silent, everywhere=True)


def acknowledge(context: Context, disruption_id: int, reviewer: str) -> None:
    """Take a disruption off the top of the pages."""
    with context.database.write() as connection:
        stream.update_disruption(connection, disruption_id, seen_by=reviewer)


def unseen_disruptions(context: Context) -> Sequence[AnyRow]:
    """Return those that belong at the top of the pages: not acknowledged, and going on or lately over."""
    with context.database.read() as connection:
        latest = stream.latest_disruptions(connection, len(volume.KINDS), seen_by=None, excuse=None)
    return [each for each in latest if not each.ended_at or each.ended_at > context.clock() - 3 * DAY]


def disruption_title(disruption: Any) -> str:
    """Name a disruption."""
    if disruption.kind == DROP:
        return "Orders stopped" if disruption.actual < 0.02 * disruption.usual else "Orders fell sharply"
    return "Orders surged" if disruption.kind == SURGE else "Many payments failed"


def disruption_words(disruption: Any, timezone: str) -> str:
    """Say what was seen, and what is usual."""
    length = spoken_duration(disruption.counted_until - disruption.started_at)
    span = f"in the {length} from {spoken_time(disruption.started_at, timezone)}"
    if disruption.kind == FAILURES:
        usual = share(disruption.usual / max(disruption.orders, 1))
        return f"{disruption.actual:,} of {disruption.orders:,} payments failed {span}; usually {usual} do."
    orders = counted(disruption.actual, "order") if disruption.actual else "No orders"
    return f"{orders} {span}; usually about {disruption.usual:,.0f} at those hours."


def _latest(connection: Connection, kind: str) -> AnyRow | None:
    return next(iter(stream.latest_disruptions(connection, 1, kind=kind)), None)


def _counts(stretch: Stretch) -> dict[str, Any]:
    counts = {"counted_until": stretch.end, "orders": stretch.orders, "actual": stretch.actual}
    return counts | {"usual": float(stretch.usual)}


def _raise(context: Context, kind: str, found: Stretch, last: AnyRow | None) -> None:
    now = context.clock()
    with context.database.write() as connection:
        if _latest(connection, kind) != last:  # Another process has seen it.
            return
        if last and kind != DROP and not last.excuse and found.start - last.ended_at < _SAME_RISE_WITHIN:
            stream.update_disruption(connection, last.id, ended_at=None)
            return
        new = stream.add_disruption(
            connection, kind=kind, started_at=found.start, raised_at=now, **_counts(found)
        )
        outbox.enqueue(connection, outbox.EVERYWHERE, "stream.disrupted", [{"disruption_id": new}], now)
        raised = _latest(connection, kind)
    log.warning("%s. %s", disruption_title(raised), disruption_words(raised, context.config.timezone))


def _follow(context: Context, view: View, disruption: AnyRow, horizon: int) -> None:
    """Keep its counts up to date while it lasts, and then end it."""
    kind, start = disruption.kind, disruption.started_at
    counts, values = view.count(kind, start, horizon), dict[str, Any]()
    if (
        kind == DROP
        and counts.actual >= max(0.5 * counts.usual, 2 * disruption.actual + 5)
        and view.is_over(kind, 0)
    ):
        values = {"ended_at": horizon, "excuse": "late"}
    elif view.is_over(kind, start):
        values = {"ended_at": horizon}
    elif counts.end >= disruption.counted_until + QUARTER and counts.usual > disruption.usual:
        values = _counts(counts)
    if values:
        with context.database.write() as connection:
            if _latest(connection, kind) == disruption:
                stream.update_disruption(connection, disruption.id, **values)
                ended = [{"disruption_id": disruption.id}] * ("ended_at" in values and kind == DROP)
                outbox.enqueue(connection, outbox.EVERYWHERE, "stream.recovered", ended, context.clock())
