"""A dismissal excuses the same oddity, at about the same size, the next time it comes from the same place."""

from typing import NamedTuple

import numpy as np

from orderwatch.arrays import Floats, Ints
from orderwatch.scoring.learning.cases import BULK, PRICE, Cases, Lessons
from orderwatch.scoring.learning.ledger import Ledger
from orderwatch.scoring.profiles import FAMILIES

_HALF_LIFE_DAYS = 90
# Multiples of the dismissed orders' strength: up to which an oddity is excused in full, and at all.
_COVERED, _BEYOND = 1.15, 1.35
# One confirmation offsets this many dismissals.
_CONFIRMATION = 3.0
# A large total with no large quantity behind it is less likely to be a habit, and counts for this much.
_TOTAL_ALONE = 0.4
_TOTAL, _QUANTITY = FAMILIES.index("total"), FAMILIES.index("quantity")


class _Scope(NamedTuple):
    """The families that dismissals under a key excuse, and how many it takes to excuse half."""

    families: tuple[str, ...]
    halfway: float


# A price is the product's affair, and new details are what a stolen account looks like.
_CUSTOMER = _Scope(tuple(family for family in FAMILIES if family not in ("price", "details")), 0.55)
_SCOPES = {
    "customer_id": _CUSTOMER,
    "email": _CUSTOMER,
    PRICE: _Scope(("price", "total", "small total", "rush"), 0.55),
    BULK: _Scope(("quantity", "total"), 3.0),
}
_SHARED = _Scope(("sharing", "cards", "pace"), 2.0)


class Excuse:
    """What has been dismissed under one field."""

    def __init__(self, lessons: Lessons, field: str) -> None:
        self.field, self._scope = field, _SCOPES.get(field, _SHARED)
        self._covers = np.isin(FAMILIES, self._scope.families)
        values = np.column_stack([np.ones(len(lessons.cases)), lessons.cases.strengths * self._covers])
        # One customer's many dismissed orders are one sign that the shop sells in bulk, not many.
        values *= lessons.weight[:, None] if field == BULK else 1
        values *= np.where(lessons.cases.keys(BULK) | (lessons.cases.lead != _TOTAL), 1, _TOTAL_ALONE)[
            :, None
        ]
        self._dismissed = Ledger(lessons, field, ~lessons.confirmed, values, _HALF_LIFE_DAYS)
        self._confirmed = Ledger(lessons, field, lessons.confirmed, values[:, :1], _HALF_LIFE_DAYS)

    def shares(self, cases: Cases) -> Floats:
        """Return how much of each family's strength is excused, as an array of shape (cases, families)."""
        shares, hits = np.zeros_like(cases.strengths), np.flatnonzero(self.latest(cases) >= 0)
        cases = cases.take(hits)
        sums = self._dismissed.sums(cases)
        count = np.maximum(sums[:, :1], 1e-9)
        doubt = self._scope.halfway + _CONFIRMATION * self._confirmed.sums(cases)
        size = cases.strengths / np.maximum(sums[:, 1:] / count, 1e-9)
        shares[hits] = count**2 / (count**2 + doubt**2) * np.interp(size, (_COVERED, _BEYOND), (1, 0))
        shares *= self._covers
        # Once a quantity is excused, so is the total that comes of it.
        bulk = hits[cases.keys(BULK) != 0]
        shares[bulk, _TOTAL] = np.maximum(shares[bulk, _TOTAL], shares[bulk, _QUANTITY])
        return shares

    def latest(self, cases: Cases) -> Ints:
        """Return the lesson to quote for each order, or -1."""
        return self._dismissed.latest(cases)


def relief(excuses: list[Excuse], cases: Cases) -> tuple[Floats, Ints]:
    """Return how far each order's score is lowered, and which excuse does most for it."""
    whole = np.maximum(np.linalg.norm(cases.strengths, axis=1), 1e-9)
    shares, left = np.zeros_like(cases.strengths), []
    for excuse in excuses:
        its = excuse.shares(cases)
        shares = np.maximum(shares, its)
        left.append(np.linalg.norm(cases.strengths * (1 - its), axis=1))
    lowered = cases.score * (1 - np.linalg.norm(cases.strengths * (1 - shares), axis=1) / whole)
    return lowered * shares.any(axis=1), np.argmin(left, axis=0)
