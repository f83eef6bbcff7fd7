"""Changes that no shop's customers make: a column gone blank, stuck at one value, or in another unit."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from orderwatch import fields, money
from orderwatch.orders import Batch, float_column, text_column
from orderwatch.scoring.identities import BUYER_FIELDS
from orderwatch.scoring.signals.base import number, share

LEAST_ORDERS = 30
UNIT = "unit"

_WATCHED = (
    *BUYER_FIELDS, "postcode", "shipping_country", "billing_country", "payment_method", "currency", "channel",
    "account_created_at", "sku", "quantity", "unit_price",
)  # fmt: skip
_UNITS = {
    100: "in cents",
    1000: "in thousandths",
    10_000: "in ten-thousandths",
    0.01: "divided by 100",
    0.001: "divided by 1,000",
}


class Fault(NamedTuple):
    """Its `headline` names it, and stays the same while it lasts."""

    kind: str
    headline: str
    detail: str


def missing_columns(before: Batch, lately: Batch, roles: Mapping[str, fields.Role]) -> Iterator[Fault]:
    """Compare two samples from one source, and yield the columns that have stopped saying anything."""
    used = [fields.EXTRA + name for name, role in sorted(roles.items()) if role != "shown"]
    latest = f"the latest {len(lately):,} orders"
    # Card testing comes from one address too, but most of it fails.
    paid = (~lately.failed).sum()
    for name in (*_WATCHED, *used):
        old, new = (_values(batch, name) for batch in (before, lately))
        label, was = fields.label(name), len(old) / len(before)
        if was >= 0.6 and len(new) <= 0.02 * len(lately):
            yield Fault(
                "blank",
                f"The {label} has gone blank",
                f"{share(was)} of orders had one, and {len(new)} of {latest} do",
            )
        elif (
            name in BUYER_FIELDS
            and len(new) >= LEAST_ORDERS
            and paid >= len(lately) / 2
            and new.nunique() == 1
            and old.nunique() >= 0.2 * len(before)
        ):
            yield Fault(
                "stuck", f"The {label} is the same on every order", f"it used to vary, and {latest} share one"
            )


def changed_units(before: Batch, lately: Batch) -> Iterator[Fault]:
    """Yield the amounts whose whole range has moved by a power of ten, within the commonest currency."""
    currency = text_column(lately.orders, "currency").fillna("").mode()[0]
    for name, label in (("total", "Totals"), ("unit_price", "Prices")):
        old, new = (_amounts(batch, name, currency) for batch in (before, lately))
        if min(len(old), len(new)) < 0.8 * LEAST_ORDERS:
            continue
        ratios = np.quantile(new, (0.25, 0.5, 0.75)) / np.quantile(old, (0.25, 0.5, 0.75))
        for factor, unit in _UNITS.items():
            if np.abs(np.log(ratios / factor)).max() < np.log(3):
                detail = f"the latest are about {number(np.median(new))}, and were {number(np.median(old))}"
                yield Fault(UNIT, f"{label} seem to be {unit}", detail)


def _values(batch: Batch, name: str) -> pd.Series:
    """Return one value for each order that has the field."""
    if name not in fields.LINE_FIELDS:
        return text_column(batch.orders, name).dropna()
    return pd.Series(batch.owners[text_column(batch.lines, name).notna()]).drop_duplicates()


def _amounts(batch: Batch, name: str, currency: str) -> np.ndarray:
    chosen = (text_column(batch.orders, "currency").fillna("") == currency).to_numpy()
    on_lines = name in fields.LINE_FIELDS
    values = (
        float_column(batch.lines, name)[chosen[batch.owners]]
        if on_lines
        else float_column(batch.orders, name)[chosen]
    )
    return values[values > 0] / money.SCALE
