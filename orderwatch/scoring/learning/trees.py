"""Extra trees on orders' profiles, which count only as far as later verdicts show that they help."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.ensemble import ExtraTreesClassifier

from orderwatch.arrays import Floats, Ints, Mask

_TREES = 60
_LEAF = 5
_FEATURES = 0.7
_HELD_OUT = 0.3
_WEIGHTS = (0.0, 0.3, 0.6, 0.9)
# By how many standard errors the trees must beat the ranking without them. Less than that is a tie.
_MARGIN = 0.5
# And by how many they must beat guessing, which useless verdicts do about one time in a hundred.
_BEYOND_CHANCE = 2.3
_RESAMPLES = 200
_ENOUGH_OF_EACH = 5


@dataclass(frozen=True)
class Examples:
    """Judged orders, and unjudged ones that stand in as fine, with `inputs` of shape (examples, columns)."""

    inputs: Floats
    bad: Mask
    judged: Mask
    reviewed: Mask
    weight: Floats
    placed_at: Ints

    def later(self) -> Mask:
        """Pick the examples to hold out."""
        return self.placed_at > np.quantile(self.placed_at[self.judged], 1 - _HELD_OUT)

    def teach(self, part: Mask) -> bool:
        """Tell whether a part has enough of both verdicts to fit or to test on."""
        return bool(min((part & self.bad).sum(), (part & ~self.bad).sum()) >= _ENOUGH_OF_EACH)


class Trees:
    """Gives the chance that an order like this one is confirmed."""

    def __init__(self, examples: Examples, part: Mask) -> None:
        self._forest: Any = ExtraTreesClassifier(
            _TREES, min_samples_leaf=_LEAF, max_features=_FEATURES, random_state=0
        )
        self._forest.fit(examples.inputs[part], examples.bad[part], examples.weight[part])

    def chances(self, inputs: Floats) -> Floats:
        """Return a chance for each row."""
        return self._forest.predict_proba(inputs)[:, 1]

    def nearest(self, inputs: Floats, among: Floats) -> Ints:
        """Return, for each row, the row of `among` that shares a leaf with it most often."""
        theirs = self._forest.apply(among)
        return np.array([(theirs == own).sum(axis=1).argmax() for own in self._forest.apply(inputs)])


def beats_guessing(chances: Floats, examples: Examples, part: Mask) -> bool:
    """Tell whether chances for a part separate bad from fine, by a Mann-Whitney test.

    Reviewed orders are compared only with each other, since telling them from the rest proves nothing.
    """
    for stratum in (examples.reviewed[part], ~examples.reviewed[part]):
        bad, ranks = examples.bad[part][stratum], pd.Series(chances[stratum]).rank().to_numpy()
        pairs = bad.sum() * (~bad).sum()
        if pairs and (ranks[bad] - ranks.mean()).sum() > _BEYOND_CHANCE * np.sqrt(
            pairs * (len(bad) + 1) / 12
        ):
            return True
    return False


def earned_weight(priorities: Callable[[float], Floats], bad: Mask, weight: Floats) -> float:
    """Return the weight for the trees that ranks held-out examples best, or 0 if that could be luck."""
    draws = np.random.default_rng(0).poisson(1, (_RESAMPLES, len(bad))) * weight
    precisions = np.array([_average_precisions(priorities(each), bad, draws) for each in _WEIGHTS])
    best = precisions.mean(axis=1).argmax()
    gain = precisions[best] - precisions[0]
    return _WEIGHTS[best] if gain.mean() > _MARGIN * gain.std() else 0.0


def _average_precisions(priority: Floats, bad: Mask, draws: Floats) -> Floats:
    order = np.argsort(-priority, kind="stable")
    found = draws[:, order][:, bad[order]]
    passed = np.cumsum(draws[:, order], axis=1)[:, bad[order]]
    precision = np.cumsum(found, axis=1) / np.maximum(passed, 1e-12)
    return (found * precision).sum(axis=1) / np.maximum(found.sum(axis=1), 1e-12)
