"""A confirmed fraud casts doubt on other orders with the same card, device, address or other identity."""

import numpy as np

from orderwatch.arrays import Floats, Ints
from orderwatch.scoring.learning.cases import Cases, Lessons
from orderwatch.scoring.learning.ledger import Ledger

HALF_LIFE_DAYS = 45
_FRESH_DAYS = 7
# The chance that an order is bad when its identity surely is, and how many verdicts that belief is worth.
_PRIOR_RATE, _PRIOR_WORTH = 0.8, 1.0
_NEIGHBOURS = 10
_SHARPNESS = 6


class Suspicion:
    """The evidence along one identity.

    A fraud that its own signals do not account for says more about its identities than one that they do,
    so the two sorts are kept apart. How often each leads to another fraud is learned from later reviews.
    """

    def __init__(self, lessons: Lessons, field: str, expected: Floats) -> None:
        self.field = field
        unexplained, ones = (1 - expected) ** _SHARPNESS, np.ones((len(expected), 1))
        sorts = np.column_stack([unexplained, 1 - unexplained])
        self._confirmed = Ledger(lessons, field, lessons.dishonest, sorts, HALF_LIFE_DAYS)
        self._fresh = Ledger(lessons, field, lessons.dishonest, ones, _FRESH_DAYS)
        self._dismissed = Ledger(lessons, field, ~lessons.confirmed, ones, HALF_LIFE_DAYS)

        doubts = self._doubts(lessons.cases)
        weighed = (lessons.weight * lessons.reviewed)[:, None] * doubts
        hits = (lessons.confirmed - expected) @ weighed + _PRIOR_WORTH * _PRIOR_RATE
        chances = (1 - expected) @ (weighed * doubts) + _PRIOR_WORTH
        self._rates = (hits / chances).clip(0.01, 0.95)

    def odds(self, cases: Cases) -> Floats:
        """Return the odds that each order is bad, on this evidence alone."""
        chance = self._doubts(cases) @ self._rates
        return chance / (1 - chance)

    def inputs(self, cases: Cases) -> Floats:
        """Return this evidence as columns for the fitted learner."""
        dismissed, fresh = self._dismissed.sums(cases), self._fresh.sums(cases)
        return np.column_stack([self._doubts(cases), dismissed / (dismissed + 1), fresh / (fresh + 1)])

    def latest(self, cases: Cases) -> Ints:
        """Return the lesson to quote for each order, or -1."""
        return self._confirmed.latest(cases)

    def _doubts(self, cases: Cases) -> Floats:
        confirmed = self._confirmed.sums(cases)
        against = 1 + self._dismissed.sums(cases)
        return (
            confirmed / (confirmed.sum(axis=1, keepdims=True) + against) * cases.personal(self.field)[:, None]
        )


def expected_shares(lessons: Lessons) -> Floats:
    """Return, for each lesson, the share confirmed among other reviews with its lead and a score near it."""
    cases, expected = lessons.cases, np.zeros(len(lessons.cases))
    for lead in np.unique(cases.lead[lessons.reviewed]):
        alike = np.flatnonzero(lessons.reviewed & (cases.lead == lead))
        alike = alike[np.argsort(cases.score[alike], kind="stable")]
        window = np.r_[np.ones(_NEIGHBOURS), 0, np.ones(_NEIGHBOURS)]
        confirmed, total = (
            np.convolve(lessons.weight[alike] * values, window)[_NEIGHBOURS:-_NEIGHBOURS]
            for values in (lessons.confirmed[alike], 1)
        )
        expected[alike] = confirmed / (total + 2)
    return expected
