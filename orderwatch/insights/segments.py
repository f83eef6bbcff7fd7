"""Customer segments: fitting them, giving customers to them, and describing them."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.optimize import linear_sum_assignment
lazy from scipy.stats import kruskal

from orderwatch.arrays import Floats, Ints
from orderwatch.fields import SegmentMethod
from orderwatch.insights.customers import logged_habits
from orderwatch.insights.grouping import Groups, best_grouping
from orderwatch.scoring.signals.base import amount, counted

LEAST_CUSTOMERS = 100
MEASURES = {
    "recency": "Since last order",
    "orders": "Orders",
    "spend": "Spend",
    "order_value": "Order value",
    "items": "Items in an order",
    "coupons": "Coupon rate",
}

# Scaling must not blow up a habit in which customers hardly differ.
_LEAST_SPREAD = np.array([0.5, 0.5, 0.5, 0.5, 1.0])
_FARTHEST = 5.0
_LINK_CHANCE = 1e-4
_LINK_CUSTOMERS = 20_000
# A segment is an earlier one going on if they have this share of their customers together in common.
_SAME_SEGMENT = 0.2


@dataclass(frozen=True)
class Segmenter:
    """All that is needed to give a customer a segment, as plain data. `ids` has each group's."""

    method: SegmentMethod
    coupon_rate: float
    means: list[float]
    spreads: list[float]
    groups: list[Any]
    ids: list[int]
    silhouette: float = 0.0
    stability: float = 0.0
    is_distinct: bool = False

    def points(self, habits: pd.DataFrame) -> Floats:
        """Return customers as they are grouped: logged and scaled."""
        scaled = (logged_habits(habits, self.coupon_rate) - self.means) / self.spreads
        return np.nan_to_num(scaled).clip(-_FARTHEST, _FARTHEST)

    def assign(self, habits: pd.DataFrame) -> tuple[Ints, Floats]:
        """Return each customer's segment id, and how far they belong to it."""
        memberships = Groups(*map(np.array, self.groups)).memberships(self.points(habits))
        return np.array(self.ids)[memberships.argmax(axis=1)], memberships.max(axis=1)


def fit_segments(
    habits: pd.DataFrame, latest: pd.DataFrame, method: SegmentMethod, earlier: Segmenter | None, next_id: int
) -> Segmenter | None:
    """Fit on customers' habits and each one's `latest` order. A segment that goes on keeps its id."""
    coupon_rate = float(np.average(habits["coupons"], weights=habits["orders"]))
    logged = pd.DataFrame(logged_habits(habits, coupon_rate))
    means, spreads = logged.mean().fillna(0), np.fmax(logged.std(), _LEAST_SPREAD)
    scale = Segmenter(method, coupon_rate, means.tolist(), spreads.tolist(), [], [])
    points = scale.points(habits)
    found = best_grouping(points, method, or_bands=_habits_go_together(habits["orders"], latest))
    if not found:
        return None
    before = earlier.assign(habits)[0] if earlier else None
    return replace(
        scale,
        groups=[part.tolist() for part in found.groups],
        ids=_lasting_ids(found.groups.labels(points), len(found.groups.centres), before, next_id),
        silhouette=found.silhouette,
        stability=found.stability,
        is_distinct=found.is_distinct,
    )


def describe_segments(habits: pd.DataFrame, ids: Ints, orders: pd.DataFrame) -> dict[int, dict[str, Any]]:
    """Return each segment's profile, the best spenders first. `orders` has each one's `segment`."""
    everyone, profiles = habits[list(MEASURES)], {}
    for segment, own in everyone.groupby(ids):
        theirs = orders[orders["segment"] == segment]
        paid = theirs[theirs["paid"]]
        typical = own.median().to_dict() | {"coupons": own["coupons"].mean()}
        index = 100 * own.mean() / everyone.mean()
        profiles[int(segment)] = {
            "customers": len(own),
            "spend_share": own["spend"].sum() / everyone["spend"].sum(),
            "medians": {name: float(typical[name]) for name in index.dropna().index},
            "index": index.dropna().round().astype(int).to_dict(),
            "ranges": {
                name: paid[name].quantile([0.1, 0.5, 0.9]).tolist()
                for name in ("value", "items")
                if paid[name].count()
            },
            "orders": len(theirs),
            **{name: int(theirs[name].sum()) for name in ("flags", "confirmed", "dismissed")},
        }
    ranked = sorted(profiles.items(), key=lambda each: -each[1]["medians"]["spend"])
    usual, seen = everyone.median().to_dict(), Counter[str]()
    for _, profile in ranked:
        seen[name := _suggested_name(profile["medians"], usual)] += 1
        profile["suggested"] = name + f" {seen[name]}" * (seen[name] > 1)
    return dict(ranked)


def spoken_measure(name: str, value: float, currency: str | None) -> str:
    """Return one of the MEASURES in the shop's own units."""
    if name in ("spend", "order_value"):
        return amount(value, {"currency": currency})
    if name == "recency":
        return counted(value, "day")
    return f"{value:.0%}" if name == "coupons" else f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _habits_go_together(counts: pd.Series, latest: pd.DataFrame) -> bool:
    """Tell whether those who order more often also order differently.

    If orders fell to customers by chance, one order of each would look the same whatever their count.
    """
    bands = np.log2(counts.iloc[:_LINK_CUSTOMERS]).astype(int)
    for name in ("value", "items", "coupon"):
        values = latest[name].reindex(bands.index).astype(float).dropna()
        samples = [each for _, each in values.groupby(bands) if len(each) >= 5]
        if len(samples) > 1 and pd.concat(samples).nunique() > 1 and kruskal(*samples).pvalue < _LINK_CHANCE:
            return True
    return False


def _lasting_ids(labels: Ints, count: int, before: Ints | None, next_id: int) -> list[int]:
    ids = list(range(next_id, next_id + count))
    if before is not None:
        table = pd.crosstab(labels, before)
        common = table.to_numpy()
        overlap = common / (common.sum(axis=0) + common.sum(axis=1, keepdims=True) - common)
        for row, column in zip(*linear_sum_assignment(overlap, maximize=True), strict=True):
            if overlap[row, column] >= _SAME_SEGMENT:
                ids[table.index[row]] = int(table.columns[column])
    return ids


def _suggested_name(own: dict[str, float], usual: dict[str, float]) -> str:
    """Name a segment by how often its customers come, and by the one or two things that set them apart."""

    def ratio(name: str) -> float:
        return own.get(name, 1) / usual[name] if usual[name] > 0 else 1

    is_bulk = ratio("items") >= 4 or ratio("order_value") >= 8
    is_regular = own["orders"] >= 3 and own["orders"] >= min(usual["orders"] + 1, 6)
    who = "regulars" if is_regular else "one-time buyers" if own["orders"] < 1.5 else "occasional buyers"
    traits = {
        "lapsed": own["recency"] >= max(1.5 * usual["recency"], 60),
        "bulk-buying": is_bulk,
        "coupon-using": own.get("coupons", 0) >= 0.4,
        "big-spending": not is_bulk and (ratio("order_value") >= 1.8 or ratio("spend") >= 2.5),
        "recent": not is_regular and ratio("recency") <= 0.7,
        "low-spending": ratio("order_value") <= 0.65,
    }
    return " ".join([*[trait for trait, holds in traits.items() if holds][:2], who]).capitalize()
