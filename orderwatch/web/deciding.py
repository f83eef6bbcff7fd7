"""What reviewers do to items. An item is `o12`, an order, or `i3-450`, an incident up to a flag's id."""

import re
from dataclasses import replace

from flask import Blueprint, Response, abort, flash, render_template, request
from flask.typing import ResponseReturnValue
from flask_login import current_user

from orderwatch.db import flags, holds, orders, queue
from orderwatch.errors import ConflictError
from orderwatch.monitor import desk
from orderwatch.monitor.review import give_verdicts, undo_verdicts
from orderwatch.orders import order_name
from orderwatch.web.orders import stored_order
from orderwatch.web.queue import counts, item_url
from orderwatch.web.state import (
    KEY,
    current_filter,
    form_key,
    go_back,
    go_to,
    is_from_htmx,
    place_in_queue,
    queue_url,
    shop,
)

pages = Blueprint("deciding", __name__)

_ITEM = re.compile(r"o([0-9]{1,18})|i([0-9]{1,18})-([0-9]{1,18})")


@pages.errorhandler(ConflictError)
def show_conflict(error: ConflictError) -> Response:
    """Tell whoever came second, on the page as it now stands."""
    flash(str(error), "error")
    return go_back()


@pages.post("/verdicts")
def decide() -> ResponseReturnValue:
    """Give one verdict to some items, and go on to the next."""
    _give(_chosen_keys(), request.form["verdict"], request.form.get("kind"))
    if is_from_htmx():
        with shop().database.read() as connection:
            return render_template("decided.html", **counts(connection)), {"HX-Trigger": "decided"}
    return _onwards()


@pages.post("/verdicts/close-all")
def close_all() -> Response:
    """Close a whole list without judging, but for what is claimed or has come since it was shown."""
    wanted = replace(
        current_filter(), upto=form_key("newest"), only_history=request.form["scope"] == "history"
    )
    with shop().database.read() as connection:
        pks = queue.listed_keys(connection, replace(wanted, status="open"))
        held = {
            h.order_pk for h in holds.holds_of(connection, pks) if desk.hold_in_force([h], shop().clock())
        }
    _give([pk for pk in pks if pk not in held], "closed", None)
    return go_back()


@pages.post("/verdicts/undo")
def undo() -> Response:
    """Take back a verdict, or a run of them given together, and return to what they were about."""
    pks = undo_verdicts(shop(), range(form_key("first"), form_key("last") + 1), current_user.name)
    flash("Verdict undone.")
    with shop().database.read() as connection:
        raised = flags.latest_flags(connection, pks)
    incidents = {flag.incident_id for flag in raised.values()}
    incident_id = incidents.pop() if len(incidents) == 1 and len(pks) > 1 else None
    if "in_list" in request.form or (len(pks) > 1 and not incident_id):
        cursor = f"i{incident_id}" if incident_id else f"o{pks[0]}"
        return go_to(queue_url("queue.listing", page=request.args.get("page"), cursor=cursor))
    if incident_id:
        return go_to(queue_url("orders.incident", incident_id=incident_id, at=place_in_queue()))
    return go_to(queue_url("orders.order", pk=pks[0], at=place_in_queue()))


@pages.post("/work/<any(claim, release, note, wait):action>")
def work(action: str) -> Response:
    """Claim or release an item, add a note to it, or wait for its customer."""
    pks, name, note = _chosen_keys(), current_user.name, _note()
    if action == "wait":
        desk.wait_for_customer(shop(), pks, name, request.form.get("hours", 0, int), note)
        flash(f"{_subject(pks)} set aside to wait for the customer.")
        return _onwards()
    if action == "note":
        desk.add_note(shop(), pks, name, note)
    elif action == "claim":
        desk.claim(shop(), pks, name)
    else:
        desk.release(shop(), pks, name)
    return go_back()


@pages.post(f"/orders/<{KEY}:pk>/flag")
def flag(pk: int) -> Response:
    """Put an order in the queue."""
    with shop().database.read() as connection:
        stored_order(connection, pk)
    desk.flag_by_hand(shop(), pk, current_user.name, _note())
    flash("Flagged for review.")
    return go_back()


def _note() -> str:
    return request.form.get("note", "").replace("\0", "").strip()


def _chosen_keys() -> list[int]:
    """An incident means its open orders, but for any left out, or waiting while the others are not."""
    items = [_ITEM.fullmatch(item) or abort(400) for item in request.form.getlist("item")]
    pks = [int(item[1]) for item in items if item[1]]
    with shop().database.read() as connection:
        if not items or len(orders.names_of(connection, pks)) < len(set(pks)):
            abort(400, "Choose some orders first.")
        for item in (item for item in items if item[2]):
            shown = [
                flag for flag in flags.incident_flags(connection, int(item[2])) if flag.id <= int(item[3])
            ]
            undecided = [flag for flag in shown if flag.open]
            # With none left, a decided one stands in, so that the conflict names who came first.
            chosen = [flag for flag in undecided if flag.tier != flags.Tier.WAITING] or undecided or shown[:1]
            pks += [flag.order_pk for flag in chosen]
    left_out = set(request.form.getlist("offered", int)) - set(request.form.getlist("ticked", int))
    return [pk for pk in dict.fromkeys(pks) if pk not in left_out] or abort(400, "Choose some orders first.")


def _give(pks: list[int], verdict: str, kind: str | None) -> None:
    ids = give_verdicts(shop(), dict.fromkeys(pks), verdict, current_user.name, kind, _note())
    flash(f"{_subject(pks)} {verdict}.", f"undo {ids[0]} {ids[-1]}")


def _subject(pks: list[int]) -> str:
    if len(pks) > 1:
        return f"{len(pks):,} orders"
    with shop().database.read() as connection:
        return f"Order {order_name(orders.load_records(connection, pks, lines=0)[0])[:80]}"


def _onwards() -> Response:
    """The decided item has left its place to the next, so what a reviewer skipped does not come back."""
    place = place_in_queue()
    return go_back() if place is None else go_to(item_url(place, skip_claimed=True))
