"""Raise flags, and put them into incidents."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orderwatch.arrays import Floats
from orderwatch.db import flags, verdicts
from orderwatch.money import SCALE
from orderwatch.monitor.config import Config
from orderwatch.orders import Batch, float_column, text_column
from orderwatch.scoring.incidents import LINK_WITHIN, Cause, Linkable, link_flags
from orderwatch.scoring.model import Model
from orderwatch.scoring.reasons import Reason
from orderwatch.times import DAY

HISTORY_AFTER = 7 * DAY

Flag = dict[str, Any]


def new_flag(batch: Batch, at: int, reasons: list[Reason], causes: Sequence[Cause], **values: Any) -> Flag:
    """Return a flag for a loaded order. `values` has at least its `score` and `priority`."""
    placed_at = int(batch.times[at])
    return {
        "order_pk": int(batch.orders["pk"].iat[at]),
        "order_version": int(batch.orders["version"].iat[at]),
        "placed_at": placed_at,
        "recent": int(batch.orders["received_at"].iat[at]) - placed_at <= HISTORY_AFTER,
        "reasons": reasons,
        "causes": [cause._asdict() for cause in causes],
        "learned": [],
        "quieted": False,
        "audit": False,
        "chance": None,
        "value": None,
        "model_id": None,
        **values,
    }


def raise_flags(connection: Connection, new: Sequence[Flag], now: int) -> None:
    """Store flags. One that is quieted starts out withdrawn, and one on a decided order is not open."""
    logs = verdicts.logs_of(connection, (flag["order_pk"] for flag in new))
    for flag in new:
        undecided = verdicts.standing(logs.get(flag["order_pk"], ())) is None
        flag.update(
            raised_at=now,
            withdrawn_at=now if flag["quieted"] else None,
            open=undecided and not flag["quieted"],
        )
    flags.insert_flags(connection, new)
    if new:
        _link(connection, new, now)
        flags.elect_leaders(connection, (flag["order_pk"] for flag in new))


def main_currency(config: Config, usual_totals: Mapping[str, float]) -> str | None:
    """Return the currency that values are compared in."""
    return config.currency or next(iter(usual_totals), None) or None


def order_values(batch: Batch, config: Config, model: Model) -> Floats:
    """Return the size of each total in the main currency.

    Without a rate for a currency, its usual order is taken to be worth the same as the main currency's.
    """
    usual, main = model.usual_totals, main_currency(config, model.usual_totals) or ""
    unit = usual.get(main) or next(iter(usual.values()), 1.0)
    rates = (
        {code: unit / total for code, total in usual.items()} | config.exchange_rates | {main: 1.0, "": 1.0}
    )
    rate = text_column(batch.orders, "currency").fillna("").map(rates).to_numpy(np.float64)
    return np.where(np.isnan(rate), unit, np.abs(float_column(batch.orders, "total")) / SCALE * rate)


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
    for incident in link_flags(near):
        known = {near[flag_id].incident for flag_id in incident.members}
        if len(known) > 1 or None in known:
            flags.save_incident(
                connection, incident.members, list(filter(None, known)), incident.field, incident.example, now
            )
