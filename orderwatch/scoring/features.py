"""Signals, calibrated and gathered by family into the matrix that detectors see."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from orderwatch.arrays import Floats, Ints
from orderwatch.scoring.lookup import Groups, Lookup
from orderwatch.scoring.signals import SIGNALS
from orderwatch.scoring.signals.base import Measure, Norms, Scene, Signal
from orderwatch.scoring.tails import Tail, fit_tail, ordinariness, periods_of
from orderwatch.scoring.timeline import Timeline

# A channel with fewer orders than this is judged by the norms of the shop's main one.
_CHANNEL_ORDERS = 12
# Weighted surprises are divided by this, so that columns spread by about 1 at most. The detectors are
# given that as their least spread, or else standardising would undo the weights.
SCALE = 2.5
# A weight counts for this much of a surprise, and no more, so that it cannot crowd out a gross fault.
_WEIGHED_UP_TO = 4.0


@dataclass(frozen=True)
class Feature:
    """One signal on one field, with its calibration."""

    code: str
    subject: str
    tail: Tail

    @property
    def signal(self) -> Signal:
        """The signal that is measured."""
        return SIGNALS[self.code]

    def strength(self, values: Floats) -> Floats:
        """Return the weighted surprise of measured values, and 0 where there is nothing to judge."""
        signal = self.signal
        raised = np.flatnonzero(values > 0)
        surprise = np.minimum(self.tail.surprise(values[raised]), values[raised] / signal.unit)
        strength = np.zeros(len(values))
        surprise = np.minimum(surprise, signal.most)
        strength[raised] = (surprise + (signal.weight - 1) * np.minimum(surprise, _WEIGHED_UP_TO)) / SCALE
        return strength


@dataclass(frozen=True)
class Features:
    """Everything learned about a shop before the detectors come in."""

    norms: Norms
    each: list[Feature]

    @cached_property
    def families(self) -> list[str]:
        """The names of the matrix's columns."""
        return list(dict.fromkeys(feature.signal.family for feature in self.each))

    def measures(self, timeline: Timeline, rows: Ints) -> Iterator[tuple[Feature, Measure]]:
        """Measure the given rows by each feature."""
        scene = Scene(timeline, self.norms, rows)
        for feature in self.each:
            yield feature, feature.signal.measure(scene, feature.subject)

    def gathered(self, measured: Iterator[tuple[Feature, Floats]]) -> Floats:
        """Return an array of shape (rows, families) holding each family's greatest strength."""
        columns: dict[str, Floats] = {}
        for feature, values in measured:
            family = feature.signal.family
            columns[family] = np.maximum(columns.get(family, 0.0), feature.strength(values))
        return np.column_stack([columns[family] for family in self.families])


def learn_features(timeline: Timeline, rows: Ints) -> tuple[Features, Floats, Floats]:
    """Learn norms from a whole timeline and calibrate on the given rows.

    Also returns those rows' matrix, and how far each counts as ordinary, from 0 to 1.
    """
    norms = _shop_norms(timeline)
    scene = Scene(timeline, norms, rows)
    pairs = [(signal, subject) for signal in SIGNALS.values() for subject in signal.subjects(timeline)]
    for signal, subject in pairs:
        norms |= signal.learn(scene, subject)

    periods, ordinary = periods_of(timeline.times[rows]), np.ones(len(rows))
    measured = []
    for signal, subject in pairs:
        values = np.maximum(signal.measure(scene, subject).values, 0)
        counted = ordinariness(values, periods, signal.unit)
        measured.append((Feature(signal.code, subject, fit_tail(values, signal.unit, counted)), values))
        ordinary = np.minimum(ordinary, counted) if np.isinf(signal.most) else ordinary
    features = Features(norms, [feature for feature, _ in measured])
    return features, features.gathered(iter(measured)), ordinary


def _shop_norms(timeline: Timeline) -> Norms:
    channels = Groups(timeline.category("channel"))
    return {
        "buyers": Lookup.of(np.zeros(1, np.int64), np.array([timeline.has_buyer.mean()])),
        "channels": Lookup.of(channels.keys, channels.counts, keep=channels.counts >= _CHANNEL_ORDERS),
    }
