"""A model: a shop's norms, the fitted detectors, and the line at which a score becomes a flag."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from orderwatch.arrays import Floats
from orderwatch.detectors.registry import DetectorSpec
from orderwatch.fields import Role
from orderwatch.orders import Batch, text_column
from orderwatch.scoring.ensemble import Ensemble, fit_ensemble
from orderwatch.scoring.features import SCALE, Features, learn_features
from orderwatch.scoring.tails import Tail, fit_tail
from orderwatch.scoring.timeline import Timeline
from orderwatch.times import DAY

# The z-scores keep rising with a gross fault, which the other three flatten out, so they count for more.
DEFAULT_DETECTORS = {
    "zscore": DetectorSpec("zscore", 5.0, {"norm": 3.0, "min_spread": 1.0}),
    "mad": DetectorSpec("mad", 5.0, {"min_spread": 1.0}),
    "isolation_forest": DetectorSpec("isolation_forest", 1.0),
    "lof": DetectorSpec("lof", 1.0, {"min_distance": 1.0}),
    "pca": DetectorSpec("pca", 1.0, {"variance": 0.3, "min_spread": 0.3}),
}

_CALIBRATION_ROWS = 40_000
_SCORE_UNIT = 0.7
_MOST_FLAGGED = 0.2


@dataclass(frozen=True)
class Recipe:
    """The settings that shape a model."""

    timezone: str = "UTC"
    roles: Mapping[str, Role] = field(default_factory=dict)
    detectors: Mapping[str, DetectorSpec] = field(default_factory=lambda: DEFAULT_DETECTORS)
    false_alarm_rate: float = 0.005
    reviews_per_day: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Model:
    """Fitted on `orders` orders placed from `first_at` to `last_at`. A score of `line` or more is a flag.

    `usual_totals` has the median total in each currency, the most used first.
    """

    timezone: str
    roles: Mapping[str, Role]
    features: Features
    ensemble: Ensemble
    tail: Tail
    line: float
    orders: int
    first_at: int
    last_at: int
    usual_totals: dict[str, float]

    def scores(self, matrix: Floats, surprises: Floats) -> Floats:
        """Return scores on which 2 is as strange as 1 ordinary order in 100, 3 as 1 in 1,000, and so on.

        No order is stranger than its signals together, or a tidy shop would have flags with no reason.
        """
        evidence = SCALE * np.linalg.norm(matrix, axis=1)
        surprise = np.minimum(self.tail.surprise(self.ensemble.combined(surprises)), evidence)
        return np.round(surprise / np.log(10), 6)


def fit_model(orders: Batch, recipe: Recipe) -> Model:
    """Fit a model on at least MIN_ORDERS orders, without labels."""
    timeline = Timeline(orders, recipe.roles, recipe.timezone)
    random = np.random.default_rng(recipe.seed)
    rows = np.sort(random.permutation(len(timeline))[:_CALIBRATION_ROWS])
    features, matrix, ordinary = learn_features(timeline, rows)
    ensemble, combined = fit_ensemble(matrix, ordinary, recipe.detectors, recipe.seed)
    return Model(
        timezone=recipe.timezone,
        roles=dict(recipe.roles),
        features=features,
        ensemble=ensemble,
        tail=fit_tail(combined, _SCORE_UNIT, ordinary),
        line=round(float(-np.log10(_flag_rate(timeline, recipe))), 6),
        orders=len(timeline),
        first_at=int(timeline.times[0]),
        last_at=int(timeline.times[-1]),
        usual_totals=_usual_totals(timeline),
    )


def _flag_rate(timeline: Timeline, recipe: Recipe) -> float:
    """Turn a review capacity into a rate, by the orders of an average day in the last four weeks."""
    if recipe.reviews_per_day is None:
        return recipe.false_alarm_rate
    recent = timeline.times[timeline.times > timeline.times[-1] - 28 * DAY]
    days = max((recent[-1] - recent[0]) / DAY, 1 if len(recent) < _CALIBRATION_ROWS else 0.01)
    return min(recipe.reviews_per_day * days / len(recent), _MOST_FLAGGED)


def _usual_totals(timeline: Timeline) -> dict[str, float]:
    totals = pd.Series(timeline.total).where(timeline.total > 0).dropna()
    groups = totals.groupby(text_column(timeline.batch.orders, "currency").fillna(""))
    return groups.median()[groups.size().sort_values(ascending=False, kind="stable").index].to_dict()
