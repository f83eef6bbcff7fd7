"""The lists: what is open, what was decided, and the download."""

from flask import Blueprint, Response, render_template

from orderwatch.db import flags, models, upkeep, verdicts
from orderwatch.monitor.export import Selection, Status, export_orders
from orderwatch.monitor.flagging import main_currency
from orderwatch.monitor.results import Format
from orderwatch.monitor.status import learning_summary, warming_up
from orderwatch.web.rows import incident_rows, order_rows
from orderwatch.web.state import PAGE_SIZE, attachment, by_value, page_number, shop

pages = Blueprint("queue", __name__)


@pages.get("/")
def open_flags() -> str:
    """Show the open flags and incidents, strangest first, with history below recent orders."""
    page = page_number()
    with shop().database.read() as connection:
        items = flags.queue_items(connection, (page - 1) * PAGE_SIZE, PAGE_SIZE + 1, by_value())
        stored, model = upkeep.count_orders(connection), models.latest_model(connection)
        has_chances = bool((learning_summary(connection) or {}).get("chances"))
        usual_totals = (
            models.model_summary(connection, model.id)["usual_totals"] if model and by_value() else {}
        )
        return render_template(
            "queue.html",
            rows=order_rows(connection, [item.order_pk for item in items[:PAGE_SIZE]]),
            items=items,
            first=(page - 1) * PAGE_SIZE,
            has_chances=has_chances,
            by_value=has_chances and by_value(),
            currency=main_currency(shop().config, usual_totals),
            review_cost=shop().config.flags.review_cost,
            incidents=incident_rows(connection, (item.incident_id for item in items)),
            open=flags.count_open(connection),
            stored=stored,
            pending=upkeep.count_pending(connection),
            warming_up=None if model else warming_up(stored),
            page=page,
            more=len(items) > PAGE_SIZE,
        )


@pages.get("/<any(confirmed, dismissed, closed):verdict>")
def decided(verdict: str) -> str:
    """Show the orders with one verdict, the latest decided first."""
    page = page_number()
    with shop().database.read() as connection:
        entries = verdicts.latest_standing(connection, verdict, (page - 1) * PAGE_SIZE, PAGE_SIZE + 1)
        rows = order_rows(connection, [entry.pk for entry in entries[:PAGE_SIZE]])
    return render_template(
        "decided.html", verdict=verdict, rows=rows, page=page, more=len(entries) > PAGE_SIZE
    )


@pages.get("/export/<any(confirmed, dismissed, closed, open):status>.<any(csv, xlsx):kind>")
def download(status: Status, kind: Format) -> Response:
    """Download what `orderwatch export` would write."""
    return attachment(export_orders(shop(), Selection(status), kind), status, kind)
