"""Scored orders as the learner sees them, and the verdicts that it learns from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orderwatch import fields
from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.scoring.model import Model
from orderwatch.scoring.profiles import FAMILIES, ODD_LINE, STRENGTHS
from orderwatch.scoring.signals.products import price_points
from orderwatch.scoring.signals.rings import personal_share
from orderwatch.scoring.timeline import Timeline

# Fields that are no column: the odd line's product, that product at its price, and buying in bulk.
PRODUCT, PRICE, BULK = "product", "price", "bulk"

# As a moment at which cases are seen, this lets every verdict count.
NOW = 2**62

_TRAITS = ("postcode", "coupon", "payment_method", "shipping_country", "billing_country", "channel")
_DISHONEST = ("fraud", "abuse")
# An order confirmed for one of these reasons, with no kind given, is taken to be a mistake.
_FAULTS = [FAMILIES.index(family) for family in ("quantity", "price", "sums", "duplicate")]
_CLEAR_STRENGTH = 2.0


@dataclass(frozen=True)
class Cases:
    """Some rows of a timeline, with their scores and profiles. Only verdicts from before `seen_at` count."""

    timeline: Timeline
    rows: Ints
    score: Floats
    profiles: Floats
    seen_at: Ints
    model: Model

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, picks: Ints | Mask) -> Cases:
        """Return some of the cases."""
        parts = {name: getattr(self, name)[picks] for name in ("rows", "score", "profiles", "seen_at")}
        return replace(self, **parts)

    @cached_property
    def placed_at(self) -> Ints:
        """When each order was placed."""
        return self.timeline.times[self.rows]

    @cached_property
    def strengths(self) -> Floats:
        """An array of shape (cases, families)."""
        return self.profiles[:, STRENGTHS].astype(np.float64)

    @cached_property
    def lead(self) -> Ints:
        """The strongest family of each."""
        return self.strengths.argmax(axis=1)

    @cached_property
    def identities(self) -> list[str]:
        """The fields that verdicts travel along. A coupon is on too many people's orders to be one."""
        return [field for field in self.timeline.keys if field != "coupon"]

    @cached_property
    def traits(self) -> list[str]:
        """The fields that many people share a value of, which only the fitted learner looks at."""
        extras = [
            fields.EXTRA + name for name, role in self.model.roles.items() if role in ("category", "number")
        ]
        return [
            PRODUCT,
            *(name for name in (*_TRAITS, *sorted(extras)) if name in self.timeline.batch.orders),
        ]

    def keys(self, field: str) -> Ints:
        """Return each order's key under a field, or 0."""
        if field == BULK:
            return (self.strengths[:, FAMILIES.index("quantity")] >= _CLEAR_STRENGTH).astype(np.int64)
        if field in (PRODUCT, PRICE):
            return self._of_odd_lines(field)
        timeline = self.timeline
        return (timeline.category(field) if field in self.traits else timeline.key(field))[self.rows]

    def personal(self, field: str) -> Floats:
        """Return how far each order's identity stands for one party, from 0 to 1."""
        return personal_share(self.model.features.norms, field, self.keys(field))

    def numbers(self) -> Floats:
        """Return the total and the extra numbers, with 0 for blanks."""
        names = sorted(name for name, role in self.model.roles.items() if role == "number")
        columns = [self.timeline.total, *(self.timeline.number(fields.EXTRA + name) for name in names)]
        return np.arcsinh(np.nan_to_num(np.column_stack([column[self.rows] for column in columns])))

    def names(self) -> list[str]:
        """Return the labels that people know the orders by."""
        return self.timeline.names(self.rows)

    def _of_odd_lines(self, field: str) -> Ints:
        timeline, keys = self.timeline, np.zeros(len(self), np.int64)
        odd, bounds = self.profiles[:, ODD_LINE].astype(np.int64), timeline.line_bounds
        lines = bounds[self.rows] + odd - 1
        known = (odd > 0) & (lines < bounds[self.rows + 1])
        products, prices = timeline.product[lines[known]], timeline.price[lines[known]]
        keys[known] = price_points(products, prices) if field == PRICE else products
        return keys


@dataclass(frozen=True)
class Lessons:
    """The verdicts in force, one for each case, and a sample of the `population` of orders that have none.

    `reviewed` is false for an outcome that came unasked, as a chargeback does. `weight` is below 1 for
    orders that were decided together as one incident.
    """

    cases: Cases
    confirmed: Mask
    kinds: list[str | None]
    given_at: Ints
    reviewed: Mask
    weight: Floats
    background: Cases
    population: int

    @cached_property
    def dishonest(self) -> Mask:
        """Whether each was confirmed as someone's doing, which alone casts doubt on their other orders."""
        cases = self.cases
        mistake = (cases.strengths[:, _FAULTS].max(axis=1) >= _CLEAR_STRENGTH) & self.reviewed
        unstated = np.array([not kind for kind in self.kinds], bool)
        return self.confirmed & np.where(
            unstated, ~mistake, np.isin(np.array(self.kinds, object), _DISHONEST)
        )
