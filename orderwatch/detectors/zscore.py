"""How many spreads a row lies from the centre, by mean and deviation or by median and MAD."""

import numpy as np

from orderwatch.arrays import Arrays, Floats
from orderwatch.detectors.base import ArrayDetector, require, usable_spread

# These turn a median, and a mean, absolute deviation into the standard deviation of a normal sample.
_MAD_TO_SIGMA = 1.4826
_MEAN_DEVIATION_TO_SIGMA = 1.2533


class ZScore(ArrayDetector):
    """The classic z-score of each column, combined over a row by a norm.

    With `norm=inf` a row is as strange as its strangest column; with 2, several mild ones add up.
    No column's spread is taken as less than `min_spread`.
    """

    def __init__(self, *, norm: float = 2.0, min_spread: float = 0.0) -> None:
        require(norm >= 1, "norm must be at least 1")
        require(min_spread >= 0, "min_spread cannot be negative")
        self.norm = norm
        self.min_spread = min_spread

    def _learn(self, rows: Floats) -> Arrays:
        return {"centre": rows.mean(axis=0), "spread": usable_spread(rows.std(axis=0), rows, self.min_spread)}

    def _score(self, rows: Floats) -> Floats:
        return np.linalg.norm((rows - self.learned_["centre"]) / self.learned_["spread"], self.norm, axis=1)


class RobustZScore(ZScore):
    """The z-score by median and MAD (Iglewicz and Hoaglin, 1993), which outliers in training barely move.

    Where more than half of a column is one value, its MAD is 0 and the mean absolute deviation stands in.
    """

    def __init__(self, *, norm: float = np.inf, min_spread: float = 0.0) -> None:
        super().__init__(norm=norm, min_spread=min_spread)

    def _learn(self, rows: Floats) -> Arrays:
        centre = np.median(rows, axis=0)
        deviations = np.abs(rows - centre)
        mad = _MAD_TO_SIGMA * np.median(deviations, axis=0)
        spread = np.where(mad > 0, mad, _MEAN_DEVIATION_TO_SIGMA * deviations.mean(axis=0))
        return {"centre": centre, "spread": usable_spread(spread, rows, self.min_spread)}
