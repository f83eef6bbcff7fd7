"""Raise flags, and put them into incidents."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orderwatch.arrays import Floats
from orderwatch.db import flags, outbox, queue, verdicts
from orderwatch.money import SCALE
from orderwatch.monitor.config import Config
from orderwatch.orders import Batch, distinct_texts, float_column, text_column
from orderwatch.scoring.incidents import LINK_WITHIN, Cause, Linkable, link_flags
from orderwatch.scoring.learning.learner import Learner
from orderwatch.scoring.reasons import Reason, topic_of
from orderwatch.scoring.words import AUDIT, MANUAL, RULE, WATCHED
from orderwatch.times import HISTORY_AFTER

Flag = dict[str, Any]


def new_flag(batch: Batch, at: int, reasons: list[Reason], causes: Sequence[Cause], **values: Any) -> Flag:
    """Return a flag for a loaded order. `values` has at least its `score` and `priority`."""
    placed_at = int(batch.times[at])
    return {
        "order_pk": int(batch.whole_numbers("pk")[at]),
        "order_version": int(batch.whole_numbers("version")[at]),
        "placed_at": placed_at,
        "recent": int(batch.whole_numbers("received_at")[at]) - placed_at <= HISTORY_AFTER,
        "reasons": reasons,
        "causes": [cause._asdict() for cause in causes],
        "learned": [],
        "quieted": False,
        "audit": False,
        "manual": False,
        "chance": None,
        "value": None,
        "model_id": None,
        **values,
    }


def raise_flags(connection: Connection, new: Sequence[Flag], now: int) -> None:
    """Store flags on orders that have none. A quieted one starts withdrawn, and a decided one closed."""
    if not new:
        return
    taken = flags.live_flags(connection, (flag["order_pk"] for flag in new))
    new = [flag for flag in new if flag["order_pk"] not in taken]
    logs = verdicts.logs_of(connection, (flag["order_pk"] for flag in new))
    for flag in new:
        verdict = getattr(verdicts.standing(logs.get(flag["order_pk"], ())), "verdict", None)
        flag.update(
            raised_at=now,
            withdrawn_at=now if flag["quieted"] else None,
            open=not verdict and not flag["quieted"],
            verdict=verdict,
            topic=topic_of(flag["reasons"]),
        )
    flags.insert_flags(connection, new)
    if new:
        pks = [flag["order_pk"] for flag in new]
        _link(connection, new, now)
        flags.place_flags(connection, pks)
        queue.index_for_search(connection, pks)
        announce_flags(connection, "flag.raised", (flag for flag in new if flag["open"]), now)


def replace_flags(connection: Connection, pks: Sequence[int], new: Sequence[Flag], now: int) -> None:
    """Withdraw the flags of orders that have been scored again, and raise any new ones."""
    before = flags.live_flags(connection, pks)
    if before:
        flags.withdraw_flags(connection, list(before), now)
    raise_flags(connection, new, now)
    again = {flag["order_pk"] for flag in new if flag.get("open")}
    gone = (
        flag._asdict() for pk, flag in before.items() if flag.open and not flag.manual and pk not in again
    )
    announce_flags(connection, "flag.withdrawn", gone, now)


def announce_flags(connection: Connection, event: str, changed: Iterable[Flag], now: int) -> None:
    """Put flags in the outbox. Those on history and random checks alert no one."""
    facts = [
        {name: flag[name] for name in ("order_pk", "priority")}
        for flag in changed
        if flag["recent"] and not flag["audit"]
    ]
    outbox.enqueue(
        connection, outbox.EVERYWHERE if event == "flag.raised" else [outbox.WEBHOOK], event, facts, now
    )


def flag_chances(
    learner: Learner | None, priority: Floats, reasons: Sequence[Sequence[Reason]]
) -> list[float | None]:
    """Return each flag's chance of being confirmed. One that ranks where a person put it has none."""
    chances = learner.chances_of(priority) if learner else [None] * len(reasons)
    asked_for = (topic_of(its) in (WATCHED, RULE, MANUAL, AUDIT) for its in reasons)
    return [None if asked else chance for asked, chance in zip(asked_for, chances, strict=True)]


def main_currency(config: Config, usual_totals: Mapping[str, float]) -> str | None:
    """Return the currency that values are compared in."""
    return config.currency or next(iter(usual_totals), None) or None


def order_values(batch: Batch, config: Config, usual: Mapping[str, float]) -> Floats:
    """Return each total in the main currency.

    Without a rate for a currency, its `usual` order is taken to be worth the same as the main currency's.
    """
    main = main_currency(config, usual) or ""
    unit = usual.get(main) or next(iter(usual.values()), 1.0)
    rates = (
        {code: unit / total for code, total in usual.items()} | config.exchange_rates | {main: 1.0, "": 1.0}
    )
    places, codes = distinct_texts(text_column(batch.orders, "currency"))
    rate = np.array([rates.get(code, np.nan) for code in (*codes, "")])[places]
    return np.where(np.isnan(rate), unit, float_column(batch.orders, "total") / SCALE * rate)


def _link(connection: Connection, new: Sequence[Flag], now: int) -> None:
    """Put the new flags into incidents, with each other and with flags raised before."""
    keys, times = (
        {cause["key"] for flag in new for cause in flag["causes"]},
        [flag["placed_at"] for flag in new],
    )
    near: dict[int, Linkable] = {}
    for cause in flags.causes_near(connection, keys, min(times) - LINK_WITHIN, max(times) + LINK_WITHIN):
        flag = near.setdefault(cause.flag_id, Linkable(cause.placed_at, [], cause.incident_id))
        flag.causes.append(Cause(cause.key, cause.field, cause.named))
    changed = []
    for incident in link_flags(near):
        known = list({near[flag_id].incident or 0 for flag_id in incident.members} - {0})
        joining = [flag_id for flag_id in incident.members if not near[flag_id].incident]
        if joining or len(known) > 1:
            changed.append(flags.Joined(joining, known, incident.field, incident.example))
    flags.save_incidents(connection, changed, now)
