"""The lists: what is open, waiting or decided, with their filters and downloads."""

from dataclasses import replace
from typing import Any

from flask import Blueprint, Response, render_template, request
from flask_login import current_user
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import holds, models, queue, upkeep
from orderwatch.db.flags import Tier
from orderwatch.db.tables import AnyRow
from orderwatch.monitor.desk import hold_in_force
from orderwatch.monitor.export import Selection, export_orders
from orderwatch.monitor.flagging import main_currency
from orderwatch.monitor.results import Format
from orderwatch.monitor.rows import incident_rows, order_rows
from orderwatch.monitor.status import learning_summary, warming_up
from orderwatch.web.related import looked_up
from orderwatch.web.state import (
    LARGEST_KEY,
    PAGE_SIZE,
    attachment,
    current_filter,
    go_to,
    page_number,
    place_in_queue,
    queue_url,
    shop,
)

pages = Blueprint("queue", __name__)

# How far the next item is looked for, past those that others have claimed.
_LOOK_AHEAD = 25


@pages.get("/")
def listing() -> str:
    """Show a page of a list. In the queue, what can still be stopped comes first and history last."""
    page, wanted = page_number(), current_filter()
    with shop().database.read() as connection:
        stored, model = upkeep.count_orders(connection), models.current_model(connection)
        has_chances = wanted.status == "open" and bool((learning_summary(connection) or {}).get("chances"))
        wanted = replace(wanted, by_value=wanted.by_value and has_chances)
        found = queue.list_items(connection, wanted, (page - 1) * PAGE_SIZE, PAGE_SIZE + 1)
        items, pks = found[:PAGE_SIZE], [item.order_pk for item in found[:PAGE_SIZE]]
        usual = (
            models.model_summary(connection, model.id)["usual_totals"] if model and wanted.by_value else {}
        )
        incident_ids = [item.incident_id for item in items] if wanted.groups_incidents else []
        incidents = {
            at: each for at, each in incident_rows(connection, incident_ids).items() if each.orders > 1
        }
        others = looked_up(connection, wanted.search) if wanted.search and page == 1 else []
        return render_template(
            "queue.html",
            wanted=wanted,
            rows=order_rows(connection, pks),
            items=items,
            incidents=incidents,
            holds=_holds(connection, items, wanted),
            others=order_rows(connection, [pk for pk in others if pk not in pks]),
            first=(page - 1) * PAGE_SIZE,
            newest=queue.latest_flag_id(connection),
            has_chances=has_chances,
            currency=main_currency(shop().config, usual),
            review_cost=shop().config.flags.review_cost,
            stored=stored,
            pending=0 if items else upkeep.count_pending(connection),
            warming_up=None if model else warming_up(stored),
            page=page,
            more=len(found) > PAGE_SIZE,
            **counts(connection),
        )


@pages.get("/news")
def news() -> str:
    """Say how many flags are newer than the queue on show."""
    after = min(max(request.args.get("after", 0, int), 0), LARGEST_KEY)
    with shop().database.read() as connection:
        return render_template("news.html", count=queue.count_newer(connection, after))


@pages.get("/next")
def following() -> Response:
    """Open the item at a place in the queue."""
    return go_to(item_url(place_in_queue() or 0, skip_claimed=False))


@pages.get("/export.<any(csv, xlsx):kind>")
def download(kind: Format) -> Response:
    """Download every order in the list on show."""
    wanted = current_filter()
    with shop().database.read() as connection:
        selection = Selection(keys=queue.listed_keys(connection, wanted))
    return attachment(export_orders(shop(), selection, kind), wanted.status, kind)


def counts(connection: Connection) -> dict[str, Any]:
    """Return the numbers on the queue's tabs."""
    tiers = queue.count_open(connection)
    return {"waiting": tiers.pop(Tier.WAITING), "open": sum(tiers.values()), "history": tiers[Tier.HISTORY]}


def item_url(place: int, *, skip_claimed: bool) -> str:
    """Return the page of the item at a place in the list, or the list's own if it has no more."""
    wanted = current_filter()
    with shop().database.read() as connection:
        items = queue.list_items(connection, wanted, place, _LOOK_AHEAD if skip_claimed else 1)
        held = _holds(connection, items, wanted) if skip_claimed else {}
    for at, item in enumerate(items, place):
        hold = held.get(item.order_pk)
        if not hold or hold.remind_at or hold.reviewer == current_user.name:
            if wanted.groups_incidents and item.incident_id:
                return queue_url("orders.incident", incident_id=item.incident_id, at=at)
            return queue_url("orders.order", pk=item.order_pk, at=at)
    return queue_url("queue.listing")


def _holds(connection: Connection, items: Any, wanted: queue.Filter) -> dict[int, AnyRow | None]:
    """Return each item's hold. A claim on any of an incident's orders is a claim on it."""
    if wanted.status in fields.VERDICTS:
        return {}
    groups = {item.order_pk: item.incident_id if wanted.groups_incidents else None for item in items}
    found = holds.holds_of(connection, groups, filter(None, groups.values()))
    return {
        pk: hold_in_force(
            (h for h in found if h.order_pk == pk or (group and h.incident_id == group and not h.remind_at)),
            shop().clock(),
        )
        for pk, group in groups.items()
    }
