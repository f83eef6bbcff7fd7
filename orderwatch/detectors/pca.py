"""PCA reconstruction error: how badly a row fits the way the columns usually move together."""

import numpy as np

from orderwatch.arrays import Arrays, Floats
from orderwatch.compiled import compiled
from orderwatch.detectors.base import ArrayDetector, require, usable_spread

# In spreads. Keeps a direction in which nothing has ever varied from outweighing all the others.
_LEAST_ERROR = 0.1


class ReconstructionError(ArrayDetector):
    """The distance from a standardised row to the components that hold `variance` of the training data.

    The error in each direction is measured against the usual error there. At least one component is
    always left out, since with all of them every error is zero.
    """

    def __init__(self, *, variance: float = 0.6, min_spread: float = 0.0) -> None:
        require(0 < variance <= 1, "variance must be above 0 and at most 1")
        require(min_spread >= 0, "min_spread cannot be negative")
        self.variance = variance
        self.min_spread = min_spread

    def _learn(self, rows: Floats) -> Arrays:
        centre, spread = rows.mean(axis=0), usable_spread(rows.std(axis=0), rows, self.min_spread)
        standard = (rows - centre) / spread
        variances, components = np.linalg.eigh(standard.T @ standard / len(rows))
        variances, components = variances[::-1], components[:, ::-1]
        needed = np.searchsorted(np.cumsum(variances), self.variance * variances.sum()) + 1
        kept = min(needed, np.count_nonzero(variances > 1e-12), rows.shape[1] - 1)
        left_out = components[:, kept:] / spread[:, None] / np.sqrt(variances[kept:] + _LEAST_ERROR**2)
        return {"centre": centre, "left_out": np.ascontiguousarray(left_out)}

    def _score(self, rows: Floats) -> Floats:
        return _residuals(rows, self.learned_["centre"], self.learned_["left_out"])


@compiled
def _residuals(rows: Floats, centre: Floats, left_out: Floats) -> Floats:
    """Not BLAS, whose rounding depends on the size of the batch."""
    lengths = np.empty(len(rows))
    for i in range(len(rows)):
        total = 0.0
        for k in range(left_out.shape[1]):
            along = 0.0
            for j in range(len(centre)):
                along += (rows[i, j] - centre[j]) * left_out[j, k]
            total += along * along
        lengths[i] = np.sqrt(total)
    return lengths
