"""Erase one customer's personal details everywhere. Their orders' amounts, scores and verdicts stay."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.arrays import Ints
from orderwatch.db import erasing, learning, marks, models, orders, queue, sources, tables
from orderwatch.db.identities import orders_under
from orderwatch.errors import InputError
from orderwatch.monitor.context import Context
from orderwatch.monitor.forgotten import ERASED_ROW, NAMING, PERSONAL, naming_forgotten, order_keys, word_keys
from orderwatch.monitor.insights import THEMES
from orderwatch.orders import Batch, text_column
from orderwatch.scoring.identities import BUYER_FIELDS, identity_keys
from orderwatch.scoring.packing import without_keys
from orderwatch.times import DAY

ERASED = "[erased]"

# Other columns whose values are worth looking for in notes.
_ABOUT_A_PERSON = re.compile("name|mail|phone|street|address|company", re.IGNORECASE)
_SHORTEST_MENTION, _MOST_MENTIONS = 5, 200


@dataclass(frozen=True)
class Customer:
    """Someone to forget: their orders, and the e-mail addresses and ids that they go by."""

    orders: Batch
    names: list[str]
    keys: list[int]


def find_customer(context: Context, name: str, store: str | None = None) -> Customer:
    """Find a customer by e-mail address or id, with the orders under any other address or id on theirs."""
    name, stores = name.strip(), [store] if store else context.config.stores
    field = "email" if "@" in name else "customer_id"
    made_up = Batch.from_records([{field: name, "store": each} for each in stores])
    keys = set(identity_keys(made_up, {})[field].tolist()) - {0}
    if not keys:
        raise InputError("Give the customer's e-mail address or id.")
    with context.database.read() as connection:
        found = _orders_under(connection, keys)
        if field == "customer_id" and not len(found):
            raise InputError(f"No order has the customer id {name!r}. Try their e-mail address, or --store.")
        if field == "customer_id" and found.orders["store"].nunique() > 1:
            raise InputError(f"Several stores have a customer {name!r}. Say which with --store.")
        keys |= _keys(identity_keys(found, {}), ["customer_id"])
        others = _keys(identity_keys(_orders_under(connection, keys), {}), ["email"]) - keys
        # An address that other accounts use too is a household's or a placeholder.
        shared = {
            email
            for email in others
            if _keys(identity_keys(_orders_under(connection, {email}), {}), ["customer_id"]) - keys
        }
        keys |= others - shared
        found = _orders_under(connection, keys)
    names = list(dict.fromkeys([name, *_values(found, NAMING)]))
    own = [each for each, key in zip(names, word_keys(names).tolist(), strict=True) if key not in shared]
    return Customer(found, own, sorted(keys))


def forget(context: Context, customer: Customer) -> int:
    """Erase a customer in one commit, and return how many rejected rows named them."""
    roles = context.roles()
    with context.database.read() as connection:
        mentions = _mentions(customer)
        # Searching every note is slow, so it is not done while others wait to write.
        notes = {
            column: erasing.rows_mentioning(connection, column, mentions)
            for column in erasing.FREE_TEXTS
            if mentions
        }
    pattern = "|".join(rf"(?<!\w){re.escape(text)}(?!\w)" for text in mentions) or r"(?!)"
    scrub = partial(re.compile(pattern, re.IGNORECASE).sub, ERASED)
    with context.database.write() as connection:
        pks = sorted({*orders_under(connection, customer.keys), *orders.keys_of(customer.orders).tolist()})
        theirs = orders.load_by_keys(connection, pks)
        identities = identity_keys(theirs, roles)
        keys = sorted(
            _keys(identities, [name for name in identities if name != "coupon"]).union(customer.keys)
        )
        words = word_keys([*customer.names, *_values(theirs, ("order_id", "order_name"))]).tolist()
        until = max(context.clock(), int(theirs.times.max(initial=0)))
        erasing.note_forgotten(connection, {*customer.keys, *words} - {0}, until)
        # A later version of an order may give it a slightly later time.
        erasing.note_forgotten(connection, order_keys(theirs).tolist(), until + 2 * DAY)
        for column, rows in notes.items():
            for row in rows:
                erasing.rewrite(connection, column, row, **{column.name: scrub(row.value)})
        erased = _erase_rejected(connection, scrub)
        erasing.blank_orders(connection, pks, PERSONAL, keys)
        erasing.rewrite_reasons(connection, lambda pk, why: "" if pk in pks else scrub(why))
        shared = {key for key in keys if orders_under(connection, [key])}
        erasing.delete_entries(connection, set(keys) - shared)
        queue.index_for_search(connection, pks, only_again=True)
        learning.mark_changed(connection)
        marks.drop_mark(connection, THEMES)  # A theme's word could be their name.
    _erase_from_models(context, sorted(set(keys) - shared))
    return erased


def _orders_under(connection: Connection, keys: set[int]) -> Batch:
    return orders.load_by_keys(connection, orders_under(connection, keys))


def _keys(identities: dict[str, Ints], names: Sequence[str]) -> set[int]:
    return {key for name in names for key in np.unique(identities.get(name, [])).tolist()} - {0}


def _values(batch: Batch, names: Sequence[str]) -> list[str]:
    return [value for name in names for value in text_column(batch.orders, name).dropna().unique().tolist()]


def _mentions(customer: Customer) -> list[str]:
    """Return the texts that point to a customer, longest first. A bare number could be anything."""
    extras = [
        name
        for name in customer.orders.orders
        if name.startswith(fields.EXTRA) and _ABOUT_A_PERSON.search(name)
    ]
    values = dict.fromkeys([*customer.names, *_values(customer.orders, [*BUYER_FIELDS, *extras])])
    telling = [text for text in values if len(text) >= (8 if text.isdigit() else _SHORTEST_MENTION)]
    return sorted(telling[:_MOST_MENTIONS], key=len, reverse=True)


def _erase_rejected(connection: Connection, scrub: Callable[[str], str]) -> int:
    """A row that names them goes whole. One that shares a detail may be another's, and loses that."""
    rows = sources.latest_rejected(connection, None)
    named = naming_forgotten(connection, [f"{row.text}\n{row.others}" for row in rows])
    for row, is_theirs in zip(rows, named, strict=True):
        values = ERASED_ROW if is_theirs else {name: scrub(getattr(row, name)) for name in ERASED_ROW}
        if any(getattr(row, name) != value for name, value in values.items()):
            erasing.rewrite(connection, tables.rejected.c.text, row, **values)
    return sum(named)


def _erase_from_models(context: Context, keys: Sequence[int]) -> None:
    """A model holds no personal details, but may have a regular's pace under the hash of one."""
    with context.database.read() as connection:
        versions = models.restorable_models(connection)
    for version in versions:
        with context.database.write_chunk() as connection:
            arrays = models.model_arrays(connection, version.id)
            if arrays and (cleaned := without_keys(arrays, keys)):
                models.replace_arrays(connection, version.id, cleaned)
