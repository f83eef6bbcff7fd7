"""What a signal is: one measurable way for an order to be odd, with its norms and its wording."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from orderwatch import money
from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.orders import Record, mix
from orderwatch.scoring.lookup import Lookup
from orderwatch.scoring.timeline import Timeline
from orderwatch.scoring.windows import Windows

Norms = dict[str, Lookup]
Facts = Mapping[str, Any]
_SOFT_FROM = 3.0


class Scene:
    """Some rows of a timeline, seen against a model's norms."""

    def __init__(self, timeline: Timeline, norms: Norms, rows: Ints) -> None:
        self.timeline = timeline
        self.norms = norms
        self.rows = rows
        if timeline.derived[0] is not norms:
            timeline.derived = norms, {}
        self._everywhere = timeline.derived[1]
        self._shared: dict[object, Any] = {}

    def shared[Result](self, compute: Callable[..., Result], *arguments: str) -> Result:
        """Return `compute(scene, *arguments)`, working it out once for all the signals that need it."""
        if (compute, arguments) not in self._shared:
            self._shared[compute, arguments] = compute(self, *arguments)
        return self._shared[compute, arguments]

    def everywhere[Result](self, compute: Callable[..., Result], *arguments: object) -> Result:
        """Like `shared`, for what covers the whole timeline, and so is the same in each of its scenes."""
        if (compute, arguments) not in self._everywhere:
            self._everywhere[compute, arguments] = compute(self, *arguments)
        return self._everywhere[compute, arguments]

    @property
    def sale(self) -> Mask:
        """False for credit notes, and for stock adjustments: nothing paid and, unusually, no buyer."""
        return self.everywhere(_sale)

    @property
    def channel(self) -> Ints:
        """Each order's channel, or the shop's main one where its own is too small to have norms."""
        return self.everywhere(_channel)

    @property
    def market(self) -> Ints:
        """A key for each order's currency and channel, which amounts are only ever compared within."""
        return self.everywhere(_market)

    @cached_property
    def history(self) -> Windows:
        """The earlier orders of each row's customer."""
        return self.timeline.customer_history(self.rows)

    @cached_property
    def has_customer(self) -> Mask:
        """Whether each row says who its customer is."""
        return self.timeline.person[self.rows] != 0


def _sale(scene: Scene) -> Mask:
    timeline, names_buyers = scene.timeline, scene.norms["buyers"].values[0, 0] > 0
    return ~timeline.credit & ~((timeline.total == 0) & ~timeline.has_buyer & names_buyers)


def _channel(scene: Scene) -> Ints:
    channels, own = scene.norms["channels"], scene.timeline.category("channel")
    main = channels.keys[channels.values[0].argmax()] if len(channels.keys) else 0
    return np.where(np.isnan(channels.get(own)[0]), main, own)


def _market(scene: Scene) -> Ints:
    return mix(scene.timeline.category("currency"), scene.channel)


@dataclass(frozen=True)
class Measure:
    """A signal's value for each row, and the numbers that its reason would quote.

    0 is ordinary, higher is worse, and NaN means that the row cannot be judged. Among the facts, `line`
    is the position of a line in the timeline and `other` that of an order; both are stored as references.
    """

    values: Floats
    facts: Mapping[str, Any] = field(default_factory=dict)


class Signal:
    """Subclasses declare their inputs, calculation and wording together.

    `title`: what a pattern of such flags is called, with `{}` for the field.
    `family`: signals that tend to rise together share one column of the detectors' input.
    `unit`: the least rise in value that can count as one more unit of surprise, however still the past was.
    `weight`: how much more often this kind of surprise means trouble than other kinds do.
    `most`: a cap on surprise, for what supports a flag but should not raise one alone.
    `explains`: families that this one is the cause of when both rise, so that its reason goes first.
    `includes`: signals whose reason this one's wording already gives.
    """

    code: str
    title: str
    family: str
    unit: float
    weight = 1.0
    most = np.inf
    explains: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()

    def subjects(self, timeline: Timeline) -> list[str]:
        """Return the fields to measure, each on its own. An empty name means the order as a whole."""
        return [""]

    def learn(self, scene: Scene, subject: str) -> Norms:
        """Return the norms that `measure` needs, from a training timeline."""
        return {}

    def measure(self, scene: Scene, subject: str) -> Measure:
        """Measure the scene's rows."""
        raise NotImplementedError

    def word(self, facts: Facts, order: Record) -> str:
        """Say it in a shop's language, with the actual and the usual value."""
        raise NotImplementedError


def logged(values: Floats) -> Floats:
    """Return the logarithm of positive values, and NaN for the rest."""
    return np.log(np.where(values > 0, values, np.nan))


def shrunk(own: Floats, count: Floats | Ints, prior: Floats | float, strength: float) -> Floats:
    """Blend an estimate from `count` orders with a prior that is worth `strength` orders."""
    return (np.nan_to_num(own) * count + prior * strength) / (count + strength)


def softened(spreads: Floats) -> Floats:
    """Leave a few spreads as they are and take the logarithm of many, since real values have long tails."""
    return _SOFT_FROM * np.arcsinh(spreads / _SOFT_FROM)


def excess_surprise(count: Floats | Ints, expected: Floats) -> Floats:
    """Return the Poisson log likelihood ratio of a count above what was expected, and 0 for one below."""
    above = np.maximum(count, expected)
    return above * np.log(above / expected) - (above - expected)


def amount(value: float, order: Record) -> str:
    """Word an amount in whole units, in the order's currency."""
    decimals = money.currency_decimals(order.get("currency")) if abs(value) >= 0.1 else money.DECIMALS
    return money.spoken_money(round(round(value, decimals) * money.SCALE), order.get("currency"))


def number(value: float) -> str:
    """Word a quantity or other plain number."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def times(ratio: float) -> str:
    """Word a ratio above 1: `12 times`."""
    return f"{ratio:,.0f} times" if ratio >= 9.95 else f"{ratio:.1f} times"


def share(value: float) -> str:
    """Word a share of orders: `12%`, `0.3%`."""
    return f"{value:.0%}" if value >= 0.02 else f"{value:.1%}" if value >= 0.001 else "under 0.1%"


def counted(count: float, noun: str) -> str:
    """Word a count: `1 order`, `3 orders`."""
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"
