"""The chance that a flag is confirmed, from how flags of about its priority were decided."""

from dataclasses import dataclass

import numpy as np
lazy from sklearn.linear_model import LogisticRegression

from orderwatch.arrays import Floats, Mask

# Decisions needed before any number is shown as a chance, in all and of each verdict.
ENOUGH, ENOUGH_OF_EACH = 30, 5


@dataclass(frozen=True)
class Chances:
    """A logistic curve over priority, held level outside the range that was reviewed."""

    slope: float
    intercept: float
    lowest: float
    highest: float

    def of(self, priority: Floats) -> Floats:
        """Return a chance for each priority, never quite 0 or 1."""
        logit = self.slope * priority.clip(self.lowest, self.highest) + self.intercept
        return (1 / (1 + np.exp(-logit))).clip(0.01, 0.99)


def fit_chances(priority: Floats, confirmed: Mask, weight: Floats) -> Chances | None:
    """Fit on priorities that were given without knowing these verdicts. Returns None if there are too few."""
    good, bad = weight[~confirmed].sum(), weight[confirmed].sum()
    if good + bad < ENOUGH or min(good, bad) < ENOUGH_OF_EACH:
        return None

    lowest, highest = np.quantile(priority, [0, 0.98])
    curve = LogisticRegression().fit(priority.clip(max=highest)[:, None], confirmed, weight)
    slope, intercept = float(curve.coef_[0, 0]), float(curve.intercept_[0])
    # Where a higher priority has not meant a higher chance, every flag has the same.
    return Chances(*((slope, intercept) if slope > 0 else (0.0, float(np.log(bad / good)))), lowest, highest)


def share_interval(hits: int, trials: int) -> list[float]:
    """Return Wilson's 95% interval for a share."""
    z = 1.96
    centre, reach = hits + z * z / 2, z * (hits * (trials - hits) / trials + z * z / 4) ** 0.5
    return [round((centre + side * reach) / (trials + z * z), 6) for side in (-1, 1)]
