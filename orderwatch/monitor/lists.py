"""Keep the trust and watch lists, and try rules on the latest orders."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import true

from orderwatch import fields
from orderwatch.db import history, learning, lists, orders, stream, verdicts
from orderwatch.errors import InputError
from orderwatch.monitor.config import Rule
from orderwatch.monitor.context import Context
from orderwatch.monitor.recipe import shop_rules
from orderwatch.orders import Batch, Record
from orderwatch.scoring.identities import BUYER_FIELDS
from orderwatch.scoring.policy import PRODUCT, Entry, Policy, column_of, matches
from orderwatch.scoring.timeline import Sale, Timeline
from orderwatch.times import DAY

LISTS = ("watch", "trust")
MAX_REASON_LENGTH = 200
MAX_DAYS = 3650

_EXAMPLES = 5


@dataclass(frozen=True)
class Preview:
    """What a rule would have matched among some `orders`. `missing` are the fields that none of them has."""

    rule: Rule
    orders: int
    matched: int
    confirmed: int
    dismissed: int
    examples: list[Record]
    missing: list[str]


def current_policy(context: Context) -> Policy:
    """Return the lists, rules and sales in force."""
    with context.database.read() as connection:
        kept, declared = lists.kept_entries(connection), stream.all_sales(connection)
    sales = [Sale(*(getattr(each, name) for name in Sale._fields)) for each in declared]
    entries = [Entry(*(getattr(each, name) for name in Entry._fields)) for each in kept]
    return Policy(entries, shop_rules(context.config.rules), sales)


def listable_fields(context: Context) -> list[str]:
    """Return what can be put on a list."""
    extras = [fields.EXTRA + name for name, role in context.roles().items() if role == "identity"]
    return [*BUYER_FIELDS, "coupon", PRODUCT, *extras]


def add_entry(
    context: Context, name: str, field: str, order: Record, reason: str, days: int | None, reviewer: str
) -> str:
    """List one of an order's identities, or the product of its first line, and return its value.

    The order may be made up, with only the field and what it is read with: a store, or a postcode.
    """
    if name not in LISTS or field not in listable_fields(context):
        raise InputError("Choose a list, and what to put on it.")
    if len(reason) > MAX_REASON_LENGTH or not 0 < (1 if days is None else days) <= MAX_DAYS:
        raise InputError(f"A reason has up to {MAX_REASON_LENGTH} characters, and an expiry {MAX_DAYS} days.")
    made_up: Record = {"store": fields.DEFAULT_STORE, "order_id": "", "placed_at": 0, "total": 0}
    timeline = Timeline(Batch.from_records([made_up | order]), context.roles(), "UTC")
    keys = timeline.product if field == PRODUCT else timeline.key(field)
    if not keys[:1].any():
        raise InputError(f"That is blank, or not a usable {fields.label(field)}, so it would match nothing.")
    line = (order.get("lines") or [{}])[0]
    value = line.get("sku") or line["description"] if field == PRODUCT else order[field]
    now, identity = context.clock(), {"field": field, "key": int(keys[0])}
    with context.database.write() as connection:
        lists.remove_entries(connection, reviewer, now, **identity)
        described = {"list": name, "value": value, "reason": reason, "expires_at": days and now + days * DAY}
        lists.add_entry(connection, added_by=reviewer, added_at=now, **identity, **described)
        learning.mark_changed(connection)
    return value


def remove_entry(context: Context, entry_id: int, reviewer: str) -> None:
    """Take an entry off its list, and undo what it did to the open flags."""
    with context.database.write() as connection:
        lists.remove_entries(connection, reviewer, context.clock(), id=entry_id)
        learning.mark_changed(connection)


def preview_rules(context: Context, rules: Sequence[Rule], count: int) -> list[Preview]:
    """Try rules on about the latest `count` orders, and change nothing."""
    with context.database.read() as connection:
        latest = history.placed_from(history.start_of_latest(connection, count, true()))
        timeline = Timeline(orders.load_orders(connection, latest), {}, context.config.timezone)
        batch, previews = timeline.batch, []
        for given, rule in zip(rules, shop_rules(rules), strict=True):
            rows = np.flatnonzero(matches(rule, timeline))
            logs = verdicts.logs_of(connection, orders.keys_of(batch)[rows].tolist())
            decided = [getattr(verdicts.standing(log), "verdict", None) for log in logs.values()]
            missing = [
                c.field for c in rule.conditions if column_of(c.field) not in (*batch.orders, *batch.lines)
            ]
            examples = batch.take(rows[::-1][:_EXAMPLES]).records()
            counts = len(batch), len(rows), decided.count("confirmed"), decided.count("dismissed")
            previews.append(Preview(given, *counts, examples, missing))
    return previews
