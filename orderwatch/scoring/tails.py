"""Calibration: a value becomes its surprise, -ln P(an ordinary order is at least this high)."""

from dataclasses import dataclass

import numpy as np

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.times import DAY

_ENOUGH = 20
# Past the tenth-largest value the sample says little, and the tail goes on as a straight line.
_ANCHOR = 10
_KNOTS = 120
_BURST_TAILS = (0.2, 0.05, 0.01)
_BURST_FACTOR = 3.0
_PERIODS_AT_LEAST = 20
# More than this share of far-out values is part of the business, not trouble.
_MOST_GROSS = 0.02
_GROSS_MARGIN = 3.0
_BEND = 12.0


@dataclass(frozen=True)
class Tail:
    """Surprise at each knot, and how far a value must go past the last for one more."""

    knots: Floats
    levels: Floats
    scale: float

    def surprise(self, values: Floats) -> Floats:
        """Return each value's surprise. Far out it grows as a logarithm, which keeps the order."""
        level = (
            np.interp(values, self.knots, self.levels) + np.maximum(values - self.knots[-1], 0) / self.scale
        )
        return np.where(level > _BEND, _BEND * (1 + np.log(np.maximum(level, _BEND) / _BEND)), level)


def periods_of(times: Ints) -> Ints:
    """Number the day of each sorted time; over a short span, a shorter period stands in for the day."""
    length = min(DAY, max(1, int(times[-1] - times[0]) // _PERIODS_AT_LEAST))
    return np.unique(times // length, return_inverse=True)[1]


def fit_tail(values: Floats, unit: float, weights: Floats) -> Tail:
    """Fit the tail of the finite values, each counting as much as its weight.

    `unit` is the least that a value must rise for one more unit of surprise past the known range.
    """
    known = _falling(values, weights > 0)
    if len(known) < _ENOUGH:
        return Tail(np.zeros(1), np.zeros(1), unit)
    falling, weight = values[known], weights[known]
    above = np.cumsum(weight)
    last_of_tie = np.flatnonzero(np.append(np.diff(falling) < 0, True))
    sure = last_of_tie[above[last_of_tie] >= min(_ANCHOR, above[-1] / 2)]
    levels = np.log(above[-1] / above[sure])[::-1]
    picks = np.unique(np.searchsorted(levels, np.linspace(0, levels[-1], _KNOTS)).clip(max=len(levels) - 1))
    beyond = falling > falling[sure[0]]
    excess = np.average(falling[beyond] - falling[sure[0]], weights=weight[beyond]) if beyond.any() else 0.0
    return Tail(falling[sure][::-1][picks], levels[picks], max(unit, float(excess)))


def ordinariness(values: Floats, periods: Ints, unit: float) -> Floats:
    """Return how far each value counts as ordinary, from 0 to 1, so that trouble does not become the norm."""
    weights = np.ones(len(values))
    known = _falling(values, weights > 0)
    if len(known) >= _ENOUGH:
        calm = _without_bursts(values[known], periods[known], weights[known])
        weights[known] = _without_gross(values[known], calm, unit)
    return weights


def _falling(values: Floats, among: Mask) -> Ints:
    known = np.flatnonzero(np.isfinite(values) & among)
    return known[np.argsort(-values[known])]


def _level_at(falling: Floats, weight: Floats, share: float) -> float:
    """Return the value that the given share of the weight lies at or above."""
    above = np.cumsum(weight)
    return float(falling[min(np.searchsorted(above, share * above[-1]), len(falling) - 1)])


def _without_bursts(falling: Floats, periods: Ints, weight: Floats) -> Floats:
    """Cap what one day adds to the tail at a few times what the upper-quartile day does."""
    active = np.bincount(periods) > 0
    for share in _BURST_TAILS:
        size = np.count_nonzero(falling > _level_at(falling, weight, share))
        daily = np.bincount(periods[:size], weight[:size], len(active))
        cap = _BURST_FACTOR * max(1.0, np.quantile(daily[active], 0.75))
        weight[:size] *= (cap / np.maximum(daily, cap))[periods[:size]]
    return weight


def _without_gross(falling: Floats, weight: Floats, unit: float) -> Floats:
    """Drop values that the slope of the sample's own upper part would not give in a sample of this size."""
    near, far = _level_at(falling, weight, 0.1), _level_at(falling, weight, _MOST_GROSS)
    scale = max(unit, (far - near) / np.log(0.1 / _MOST_GROSS))
    reach = far + scale * (max(0.0, np.log(_MOST_GROSS * weight.sum())) + _GROSS_MARGIN)
    return np.where(falling > reach, 0.0, weight)
