"""How things stand: counts, sources, the model, what was assumed, and what is wrong or not active yet."""

from typing import Any

from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import flags, learning, marks, models, outbox, queue, sources, stream, upkeep, verdicts
from orderwatch.monitor.context import Context
from orderwatch.monitor.drift import drift_summary
from orderwatch.monitor.sources import blind_spots, source_summaries, unmatched_summary, waiting_sources
from orderwatch.monitor.stream import disruption_title, disruption_words, stream_outlook
from orderwatch.scoring.learning.chances import ENOUGH, ENOUGH_OF_EACH, share_interval
from orderwatch.times import MINUTE, SECOND, iso_time

_REJECTED_SHOWN = 20


def current_problems(context: Context) -> list[str]:
    """Return a sentence for each thing that is wrong now."""
    with context.database.read() as connection:
        stored = [problem.message for problem in upkeep.all_problems(connection)]
        abandoned = sources.abandoned_names(connection, context.clock() - MINUTE)
        heard = marks.marks_named(connection, upkeep.ALIVE) or context.cache.get("pages only")
        if context.database.shared and heard and not upkeep.hosts_alive(connection, context.clock()):
            stored.append(
                "No process is reading, scoring or alerting. Start one with `orderwatch run --only worker`."
            )
    unfinished = [f"{path} is only partly stored. Import it again to finish." for path in abandoned]
    failures = [*context.cache.get("failures", {}).values(), *context.cache.get("worker", {}).values()]
    return list(dict.fromkeys([*stored, *failures, *unfinished]))


def warming_up(orders: int) -> str:
    """Say why there is no model yet."""
    if orders >= fields.MIN_ORDERS:
        return "Scoring has not started: the first model is fitted once the files being read are stored."
    return (
        f"Too little history to score: {orders} of the {fields.MIN_ORDERS} orders needed. Waiting orders are "
        "scored as soon as there are enough; until then only double submits are flagged."
    )


def shop_status(context: Context) -> dict[str, Any]:
    """Return everything that `orderwatch status` shows, as plain data."""
    zone = context.config.timezone
    with context.database.read() as connection:
        stored, pending = upkeep.count_orders(connection), upkeep.count_pending(connection)
        counts = {
            "orders": stored,
            "scored": stored - pending,
            "rejected": upkeep.count_rejected(connection),
            "open_flags": sum(queue.count_open(connection).values()),
        }
        read, unmatched = source_summaries(connection, zone), unmatched_summary(connection, zone)
        rejected = sources.latest_rejected(connection, _REJECTED_SHOWN)
        roles = sources.column_roles(connection)
        latest = models.current_model(connection)
        summary = models.model_summary(connection, latest.id) if latest else {}
        learned, audit = learning_summary(connection), _audit(connection)
        destinations, drift = outbox.all_destinations(connection), drift_summary(connection)
        disruptions = stream.latest_disruptions(connection, _REJECTED_SHOWN, ended_at=None)
        watch_is_off = stream_outlook(connection, zone, context.clock()).why_off()
        database = {"name": context.database.name, "version": context.database.version(connection)}

    filled = {name for source in read for name in source["fields"]}
    inactive = [] if latest else [warming_up(stored)]
    inactive += [
        f"Checks for {what} are off: no source has {' or '.join(needed)}."
        for what, needed in blind_spots(filled).items()
        if stored
    ]
    if latest and not (learned and learned["chances"]):
        inactive.append(
            f"Flags show no chance of being confirmed yet: that takes about {ENOUGH} reviews, "
            f"with {ENOUGH_OF_EACH} confirmed and {ENOUGH_OF_EACH} dismissed."
        )
    inactive += [watch_is_off] if watch_is_off else []
    inactive += ["Alerts go nowhere: set ORDERWATCH_ALERT_URLS or alerts.webhook_url."] * (not destinations)
    model = latest and {
        "version": latest.id,
        "trained_at": iso_time(latest.trained_at, zone),
        "age_seconds": (context.clock() - latest.trained_at) // SECOND,
        "orders": summary["orders"],
        "detectors": list(summary["detectors"]),
        "flag_line": summary["line"],
        "rolled_back": bool(latest.is_held),
        "drift": drift["sentence"],
    }
    return counts | {
        "model": model,
        "database": database,
        "disruptions": [f"{disruption_title(each)}. {disruption_words(each, zone)}" for each in disruptions],
        "alerts": [
            {
                "destination": each.name,
                "waiting": each.waiting,
                "last_sent_at": each.sent_at and iso_time(each.sent_at, zone),
            }
            for each in destinations
        ],
        "learning": learned,
        "audit": audit,
        "sources": read,
        "waiting": list(waiting_sources(context, [source["name"] for source in read])),
        "unmatched_payments": unmatched,
        "rejected_rows": [
            {"source": r.name, "row": r.row, "reason": r.reason, "text": r.text[:1000]} for r in rejected
        ],
        "assumed": {
            "timezone": zone,
            "currency": context.config.currency,
            "roles": {
                name: context.config.roles.get(name, role) or "undecided" for name, role in roles.items()
            },
        },
        "inactive": inactive,
        "problems": current_problems(context),
    }


def learning_summary(connection: Connection) -> dict[str, Any] | None:
    """Return what the queue was last ranked by, or None if no verdict was."""
    state = learning.learning_state(connection)
    return state.summary if state else None


def learning_lines(status: dict[str, Any]) -> list[str]:
    """Put what a status says about learning, and about what is missed, into sentences."""
    lines = []
    if learned := status["learning"]:
        lines.append(
            f"Learning from {learned['confirmed']:,} confirmed and {learned['dismissed']:,} dismissed orders."
        )
        lines.append(
            f"Wider patterns helped on later verdicts, and have a weight of {learned['fitted_weight']:.0%}."
            if learned["fitted_weight"]
            else "They act on linked orders. Wider patterns have not yet helped on later verdicts."
        )
    if audit := status["audit"]:
        low, high = audit["missed_share_interval"]
        lines.append(
            f"Of {audit['judged']:,} unflagged orders picked at random, {audit['confirmed']:,} proved bad. "
            f"So between {low:.1%} and {high:.1%} of unflagged orders are bad."
        )
    return lines


def _audit(connection: Connection) -> dict[str, Any] | None:
    standing = map(verdicts.standing, verdicts.logs_of(connection, flags.audited_keys(connection)).values())
    given = [each.verdict for each in standing if each and each.verdict in fields.JUDGEMENTS]
    if not given:
        return None
    confirmed = given.count("confirmed")
    return {
        "judged": len(given),
        "confirmed": confirmed,
        "missed_share_interval": share_interval(confirmed, len(given)),
    }
