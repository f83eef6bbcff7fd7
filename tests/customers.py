"""Simulated shops with known kinds of customer, or with none."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from orderwatch.times import DAY
from tests.shops import END


class Kind(NamedTuple):
    share: float
    orders: float
    last_seen: tuple[int, int]
    items: float
    price: float
    coupons: float


KINDS = {
    "regular": Kind(0.3, 10, (0, 30), 3, 12, 0.05),
    "cafe": Kind(0.08, 14, (0, 20), 60, 8, 0),
    "bargain": Kind(0.22, 4, (0, 120), 2, 9, 0.9),
    "lapsed": Kind(0.4, 1.3, (120, 330), 2, 12, 0.05),
}


def planted_shop(customers, seed=0, kinds=KINDS):
    """Return a row for each order. A customer's id begins with their kind."""
    random = np.random.default_rng(seed)
    tables = []
    for name, kind in kinds.items():
        size = round(customers * kind.share)
        owners = np.repeat(np.arange(size), 1 + random.poisson(kind.orders - 1, size))
        last = random.uniform(*kind.last_seen, size)[owners]
        days = np.where(np.diff(owners, prepend=-1), last, random.uniform(last, 365))
        appetite = random.lognormal(0, 0.25, size)[owners]
        tables.append(_orders(random, name, owners, days, kind._replace(items=kind.items * appetite)))
    return _numbered(pd.concat(tables))


def structureless_shop(counts, seed=0, spread=0.0):
    """Customers order as often as `counts` says, at random times, and in sizes that differ by `spread`."""
    random, owners = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
    kind = Kind(1, 0, (0, 0), 3, 12 * random.lognormal(0, spread, len(counts))[owners], 0.1)
    return _numbered(_orders(random, "any", owners, random.uniform(0, 365, len(owners)), kind))


def _orders(random, name, owners, days, kind):
    return pd.DataFrame(
        {
            "placed_at": (END - days * DAY).astype("datetime64[us]").astype("datetime64[s]"),
            "customer_id": f"{name}-" + pd.Series(owners).astype(str),
            "sku": "P1",
            "quantity": 1 + random.poisson(np.maximum(kind.items - 1, 0), len(owners)),
            "unit_price": (kind.price * random.lognormal(0, 0.3, len(owners))).round(2),
            "coupon": np.where(random.random(len(owners)) < kind.coupons, "SAVE", ""),
        }
    )


def _numbered(orders):
    return orders.sort_values("placed_at", ignore_index=True).rename_axis("order_id").reset_index()
