"""How many spreads a row lies from the centre, by mean and deviation or by median and MAD."""

import numpy as np

from orderwatch.arrays import Arrays, Floats
from orderwatch.compiled import compiled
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
        sums = _powers(rows, self.learned_["centre"], 1 / self.learned_["spread"], float(self.norm))
        return sums if np.isinf(self.norm) else sums ** (1 / self.norm)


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


@compiled
def _powers(rows: Floats, centre: Floats, scale: Floats, norm: float) -> Floats:
    """Sum each row's z-scores to a power, or take the largest. Multiplying is far quicker than `**`."""
    sums = np.empty(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for j in range(len(centre)):
            z = abs((rows[i, j] - centre[j]) * scale[j])
            if norm == np.inf:
                total = max(total, z)
            elif norm == 2:
                total += z * z
            elif norm == 3:
                total += z * z * z
            else:
                total += z**norm
        sums[i] = total
    return sums
