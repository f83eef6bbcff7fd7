"""The orders that bear on one: its customer's, those linked to it, and those most like it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from orderwatch.db import figures, verdicts
from orderwatch.db.identities import sharing_around
from orderwatch.monitor.lists import listable_fields
from orderwatch.monitor.rows import OrderRow, order_rows
from orderwatch.orders import Batch, Record
from orderwatch.scoring.identities import identity_keys
from orderwatch.scoring.profiles import nearest_profiles
from orderwatch.web.state import LARGEST_KEY, shop

_CUSTOMER = ("customer_id", "email")
_OWN_SHOWN, _LINKED_SHOWN, _FOUND_SHOWN = 6, 8, 20
_ALIKE_SHOWN, _ALIKE_AMONG = 4, 500


@dataclass(frozen=True)
class Related:
    """Each list is newest or nearest first. A linked order comes with the fields that link it."""

    own: list[OrderRow]
    linked: list[tuple[OrderRow, list[str]]]
    alike: list[OrderRow]


def keys_of_order(order: Record) -> dict[str, int]:
    """Return the key of each identity that an order has."""
    roles, batch = shop().roles(), Batch.from_records([{k: v for k, v in order.items() if k != "lines"}])
    return {name: int(keys[0]) for name, keys in identity_keys(batch, roles).items() if keys[0]}


def related_orders(connection: Connection, row: OrderRow, keys: Mapping[str, int]) -> Related:
    """Return the orders around one that share an identity with it, and the judged ones nearest to it."""
    order, links = row.order, dict[int, list[str]]()
    for name in (name for name in keys if name != "coupon"):
        depth = _OWN_SHOWN if name in _CUSTOMER else _LINKED_SHOWN
        for pk in sharing_around(connection, [keys[name]], order["placed_at"], depth):
            links.setdefault(pk, []).append(name)
    alike = _alike(connection, row)
    rows = {each.order["pk"]: each for each in order_rows(connection, [*links, *alike])}
    newest = sorted(links, key=lambda pk: rows[pk].order["placed_at"], reverse=True)
    own = [pk for pk in newest if set(links[pk]).intersection(_CUSTOMER)]
    strangers = [pk for pk in newest if not _same_customer(rows[pk].order, order)]
    strangers.sort(
        key=lambda pk: (getattr(rows[pk].verdict, "verdict", "") != "confirmed", links[pk] == ["ip"])
    )
    return Related(
        [rows[pk] for pk in own],
        [(rows[pk], links[pk]) for pk in strangers if pk not in own][:_LINKED_SHOWN],
        [rows[pk] for pk in alike],
    )


def looked_up(connection: Connection, text: str) -> list[int]:
    """Return the orders, flagged or not, that have some text as their id, name, payment or an identity."""
    named = [order.pk for order in verdicts.match_references(connection, [text]).get(text, ())]
    stores = [{"store": store} for store in shop().config.stores]
    made_up = [dict.fromkeys(listable_fields(shop()), text) | store for store in stores]
    keys = np.concatenate(list(identity_keys(Batch.from_records(made_up), shop().roles()).values()))
    sharing = sharing_around(connection, np.unique(keys[keys != 0]).tolist(), LARGEST_KEY, _FOUND_SHOWN)
    return list(dict.fromkeys([*named, *reversed(sharing)]))[:_FOUND_SHOWN]


def _same_customer(one: Record, other: Record) -> bool:
    return any(name in one and one[name] == other.get(name) for name in ("pk", *_CUSTOMER))


def _alike(connection: Connection, row: OrderRow) -> list[int]:
    """An incident is one decision, so it is shown once, and never as a likeness of its own order."""
    if "profile" not in row.order or not row.flag:
        return []
    decided = {
        each.incident_id or -each.order_pk: each for each in figures.latest_decided(connection, _ALIKE_AMONG)
    }
    others = [each for key, each in decided.items() if key not in (row.flag.incident_id, -row.order["pk"])]
    nearest = nearest_profiles(row.order["profile"], [each.profile for each in others])
    return [others[at].order_pk for at in nearest[:_ALIKE_SHOWN]]
