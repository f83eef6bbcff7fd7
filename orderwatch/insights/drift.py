"""Whether recent orders still look like those that the model learned from."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from sklearn.ensemble import RandomForestClassifier
lazy from sklearn.metrics import roc_auc_score

from orderwatch import fields
from orderwatch.arrays import Floats, Ints
from orderwatch.orders import Batch, text_column
from orderwatch.scoring.signals.base import number, share
from orderwatch.scoring.timeline import Timeline

# The customary reading of PSI: under 0.1 is steady, and over 0.25 a real shift.
SOME_SHIFT, LARGE_SHIFT = 0.1, 0.25
# How well a classifier must tell the two apart, with a large shift in one feature and without.
_AUC_WITH_SHIFT, _AUC_ALONE = 0.6, 0.75
_BINS = 10
_LEAST_VALUES = 50
_CATEGORIES = ("currency", "channel", "payment_method", "shipping_country")


class _Column(NamedTuple):
    name: str
    values: pd.Series
    # Whether its values may be quoted. Another column could hold anything about a person.
    quotable: bool = True


def measure_drift(before: Batch, lately: Batch, roles: Mapping[str, fields.Role]) -> dict[str, Any]:
    """Return each feature's PSI with its change in words, and the AUC of telling the two samples apart."""
    timeline = Timeline(Batch.concat([before, lately]), roles, "UTC")
    is_late, features, inputs = np.argsort(timeline.places) >= len(before), list[dict[str, Any]](), []
    for column in _columns(timeline):
        known = column.values.notna().to_numpy()
        if min((known & is_late).sum(), (known & ~is_late).sum()) >= _LEAST_VALUES:
            bins = _bins(column.values, ~is_late)
            psi = population_stability(bins[known & ~is_late], bins[known & is_late])
            change = _change(column, column.values[known & ~is_late], column.values[known & is_late])
            features.append({"name": column.name, "psi": round(psi, 3), "change": change})
            inputs.append(bins)
    features.sort(key=lambda each: -each["psi"])
    auc = _adversarial_auc(np.column_stack(inputs), is_late) if inputs else 0.5
    shifted = bool(features) and features[0]["psi"] >= LARGE_SHIFT
    drifted = auc >= (_AUC_WITH_SHIFT if shifted else _AUC_ALONE)
    return {
        "drifted": drifted,
        "auc": round(auc, 3),
        "features": features,
        "moved": [each["name"].lower() for each in features if each["psi"] >= SOME_SHIFT][:3],
        "before": len(before),
        "lately": len(lately),
    }


def population_stability(before: Ints, lately: Ints) -> float:
    """Return the PSI of two samples of bin numbers, less what samples of their sizes show by chance."""
    size = max(before.max(), lately.max()) + 1
    counts = np.array([np.bincount(each, minlength=size) for each in (before, lately)])
    counts = counts[:, counts.sum(axis=0) > 0] + 0.5
    old, new = counts / counts.sum(axis=1, keepdims=True)
    by_chance = (len(old) - 1) * (1 / len(before) + 1 / len(lately))
    return max(0.0, float(((new - old) * np.log(new / old)).sum()) - by_chance)


def _columns(timeline: Timeline) -> Iterator[_Column]:
    orders, lines, owners = timeline.batch.orders, timeline.batch.lines, timeline.owners
    currency = text_column(orders, "currency").fillna("")
    in_main = (currency == currency.mode()[0]).to_numpy()
    yield _Column("Order total", pd.Series(timeline.total).where(in_main))
    if len(lines):
        sizes = pd.Series(timeline.line_counts, dtype=float).replace(0, np.nan)
        yield _Column("Lines in an order", sizes)
        yield _Column(
            "Items in an order", pd.Series(np.bincount(owners, timeline.quantity, len(timeline))) + 0 * sizes
        )
        yield _Column(
            "Unit price", pd.Series(np.bincount(owners, timeline.price, len(timeline))).where(in_main) / sizes
        )
    for name in ("discount", "shipping_fee"):
        yield _Column(_title(name), pd.Series(timeline.amount(name)).where(in_main))
    for name, title in (("coupon", "Has a coupon"), ("customer_id", "Has an account")):
        if name in orders:
            yield _Column(title, orders[name].notna())
    if "status" in orders:
        yield _Column("Payment failed", pd.Series(timeline.failed))
    for name in (name for name in _CATEGORIES if name in orders):
        yield _Column(_title(name), orders[name])
    for name, role in sorted(timeline.roles.items()):
        if role == "number":
            yield _Column(name, pd.Series(timeline.number(fields.EXTRA + name)))
        elif role == "category":
            yield _Column(name, text_column(orders, fields.EXTRA + name), quotable=False)


def _title(field: str) -> str:
    return fields.label(field).capitalize()


def _bins(values: pd.Series, reference: Any) -> Ints:
    """Number a column's deciles, or its commonest values, from 1. Blanks are 0."""
    if values.dtype == np.float64:
        edges = np.unique(np.nanquantile(values[reference], np.linspace(0, 1, _BINS + 1)[1:-1]))
        # An edge that is a common value, such as a discount of 0, gets a bin to itself.
        places = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
        return np.where(values.isna(), 0, 1 + places)
    common = values.value_counts().index[:_BINS]
    return np.where(values.isna(), 0, 2 + common.get_indexer(values))


def _change(column: _Column, before: pd.Series, lately: pd.Series) -> str:
    if before.dtype == bool:
        return f"{share(lately.mean())} of orders, and was {share(before.mean())}"
    if before.dtype == np.float64:
        if lately.median() == before.median():
            return f"{number(lately.mean())} on average, and was {number(before.mean())}"
        return f"Typically {number(lately.median())}, and was {number(before.median())}"
    shares = pd.concat([each.value_counts(normalize=True) for each in (before, lately)], axis=1).fillna(0)
    value = shares.diff(axis=1).iloc[:, 1].idxmax()
    old, new = shares.loc[value]
    name = str(value)[:40] if column.quotable else "One value"
    return f"{name} is {share(new)} of orders, and was {share(old)}"


def _adversarial_auc(inputs: Ints | Floats, is_late: Any) -> float:
    """Return the held-out AUC of a forest that guesses which sample each order is from."""
    forest = RandomForestClassifier(40, min_samples_leaf=20, max_samples=0.5, oob_score=True, random_state=0)
    return float(roc_auc_score(is_late, forest.fit(inputs, is_late).oob_decision_function_[:, 1]))
