"""The trust and watch lists, and the rules with their previews."""

import json
from typing import Any, get_args

from flask import Blueprint, Response, abort, flash, render_template, request
from flask_login import current_user
from pydantic import ValidationError

from orderwatch import fields
from orderwatch.db import lists
from orderwatch.errors import InputError
from orderwatch.monitor.config import Rule
from orderwatch.monitor.lists import (
    MAX_REASON_LENGTH,
    add_entry,
    listable_fields,
    preview_rules,
    remove_entry,
)
from orderwatch.orders import Record
from orderwatch.scoring.policy import PRODUCT
from orderwatch.web.orders import stored_order
from orderwatch.web.state import KEY, form_key, go_back, shop

pages = Blueprint("lists", __name__)

# Few enough to answer at once. `orderwatch rules` goes further back.
_ORDERS_PREVIEWED = 1000


@pages.get("/lists")
def overview() -> str:
    """Show the lists and the rules."""
    with shop().database.read() as connection:
        entries = lists.kept_entries(connection)
    return render_template(
        "lists.html",
        entries=entries[::-1],
        listable=listable_fields(shop()),
        max_reason_length=MAX_REASON_LENGTH,
        rules=shop().config.rules,
        stores=shop().config.stores,
    )


@pages.post("/lists")
def add() -> Response:
    """Put something on a list: from an order's page, or as typed."""
    form, order = request.form, Record()
    if "order" in form:
        name, line, field = [*form["entry"].split(" ", 2), "", ""][:3]
        with shop().database.read() as connection:
            order = stored_order(connection, form_key("order")).order
        order["lines"] = [each for at, each in enumerate(order.get("lines", ())) if str(at) == line]
    else:
        name, field, value = form["list"], form["field"], form["value"].replace("\0", "").strip()[:500]
        order = {key: form[key].strip() for key in ("postcode", "store") if form.get(key, "").strip()}
        order |= {"lines": [{PRODUCT: value}]} if field == PRODUCT else {field: value}
    reason, days = form.get("reason", "").replace("\0", "").strip(), form.get("days", None, int)
    value = add_entry(shop(), name, field, order, reason, days, current_user.name)
    flash(f"{'Watching' if name == 'watch' else 'Trusting'} {fields.label(field)} {value[:80]}.")
    return go_back()


@pages.post(f"/lists/<{KEY}:entry_id>/remove")
def remove(entry_id: int) -> Response:
    """Take an entry off its list."""
    remove_entry(shop(), entry_id, current_user.name)
    flash("Taken off the list.")
    return go_back()


@pages.get("/rules")
def preview() -> str:
    """Show what a rule would have matched: one from the settings, or one being tried."""
    rule, error = None, None
    if "number" in request.args:
        rule = dict(enumerate(shop().config.rules)).get(request.args.get("number", -1, int)) or abort(404)
    elif "field" in request.args:
        try:
            rule = _typed_rule()
        except InputError as problem:
            error = str(problem)
    return render_template(
        "rule.html",
        preview=rule and preview_rules(shop(), [rule], _ORDERS_PREVIEWED)[0],
        error=error,
        as_setting=rule and "field" in request.args and _as_setting(rule),
        comparable=[
            name for name in (*fields.ORDER_FIELDS, *fields.LINE_FIELDS) if name not in fields.TIME_FIELDS
        ]
        + [fields.EXTRA + name for name in shop().roles()],
        comparisons=get_args(fields.Comparison),
    )


def _typed_rule() -> Rule:
    field, comparison, text = (request.args.get(name, "") for name in ("field", "comparison", "value"))
    values: list[Any] = [each.strip() for each in (text.split(",") if comparison.endswith("in") else [text])]
    try:
        if field in fields.NUMBER_FIELDS or comparison[:1] in "<>":
            values = [int(each) if each.isdigit() else float(each) for each in values]
        name = f"{fields.label(field).capitalize()} {comparison} {text}"[:200]
        value = values if comparison.endswith("in") else values[0]
        return Rule.model_validate({"name": name, "field": field, "comparison": comparison, "value": value})
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ").capitalize()) from error
    except ValueError as error:
        raise InputError(f"{text!r} is not a number. Write it like 250 or 19.90.") from error


def _as_setting(rule: Rule) -> str:
    keys = ("name", "field", "comparison", "value")
    return "\n".join(
        ["[[rules]]", *(f"{k} = {json.dumps(getattr(rule, k), ensure_ascii=False)}" for k in keys)]
    )
