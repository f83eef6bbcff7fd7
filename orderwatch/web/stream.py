"""The stream as a whole: orders by the hour against the usual, disruptions, and sales."""

from typing import NamedTuple

import numpy as np
from flask import Blueprint, Response, flash, render_template, request
from flask_login import current_user
from sqlalchemy import Connection

from orderwatch.db import figures, stream
from orderwatch.errors import InputError
from orderwatch.insights.volume import Norm
from orderwatch.monitor import sales
from orderwatch.monitor.export import select_orders
from orderwatch.monitor.stream import acknowledge, stream_outlook, tallies_between
from orderwatch.scoring.signals.base import counted
from orderwatch.times import HOUR, QUARTER, to_datetime
from orderwatch.web.state import KEY, go_back, shop

pages = Blueprint("stream", __name__)

_HOURS_SHOWN, _DISRUPTIONS_SHOWN = 72, 20


class Hour(NamedTuple):
    """One bar of the chart."""

    start: int
    orders: int
    failed: int
    usual: float | None


@pages.get("/stream")
def hours() -> str:
    """Show the last three days, and what has been raised."""
    now, zone = shop().clock(), shop().config.timezone
    with shop().database.read() as connection:
        outlook, latest = stream_outlook(connection, zone, now), figures.latest_quarter(connection, now)
        end = now if outlook.delay is not None else latest
        return render_template(
            "stream.html",
            outlook=outlook,
            hours=_hours(connection, outlook.norm, end) if end else [],
            disruptions=stream.latest_disruptions(connection, _DISRUPTIONS_SHOWN),
            sales=stream.all_sales(connection),
            today=to_datetime(now, zone).date(),
            local=lambda moment: to_datetime(moment, zone),
            limits=sales,
        )


@pages.post(f"/stream/<{KEY}:disruption_id>/seen")
def seen(disruption_id: int) -> Response:
    """Take a disruption off the top of the pages."""
    acknowledge(shop(), disruption_id, current_user.name)
    return go_back()


@pages.post("/sales")
def declare() -> Response:
    """Declare a sale."""
    name, coupon, first, last = (
        request.form.get(key, "").replace("\0", "").strip() for key in ("name", "coupon", "first", "last")
    )
    span = select_orders("all", first, last, shop().config.timezone)
    if span.since is None or span.until is None:
        raise InputError("Give the sale's first and last day.")
    percent_off = request.form.get("percent_off", -1, int)
    again = sales.declare_sale(shop(), name, (span.since, span.until), percent_off, coupon, current_user.name)
    flash("Sale declared." + f" {counted(again, 'open flag')} in it will be looked at again." * bool(again))
    return go_back()


@pages.post(f"/sales/<{KEY}:sale_id>/remove")
def remove(sale_id: int) -> Response:
    """Take a sale back."""
    sales.remove_sale(shop(), sale_id)
    flash("Sale removed. Its orders will be scored again.")
    return go_back()


def _hours(connection: Connection, norm: Norm | None, end: int) -> list[Hour]:
    last = (end // QUARTER + 4 - to_datetime(end, shop().config.timezone).minute // 15) * QUARTER
    tallies = tallies_between(connection, last - _HOURS_SHOWN * HOUR, last - 1)
    usual = norm.usual[norm.slots(tallies)] if norm else np.full(len(tallies.orders), np.nan)
    sums = (counts.reshape(-1, 4).sum(axis=1).tolist() for counts in (tallies.orders, tallies.failed, usual))
    return [
        Hour(start, orders, failed, None if np.isnan(expected) else expected)
        for start, orders, failed, expected in zip(tallies.starts[::4].tolist(), *sums, strict=True)
    ]
