"""What verdicts had said about a key by a given moment, with older orders counting for less."""

import numpy as np
import pandas as pd

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.scoring.learning.cases import Cases, Lessons
from orderwatch.times import DAY


class Ledger:
    """Running sums of `values`, of shape (lessons, columns), by the lessons' keys in a field."""

    def __init__(
        self, lessons: Lessons, field: str, among: Mask, values: Floats, half_life_days: float
    ) -> None:
        self._field, self._half_life = field, half_life_days * DAY
        keys, placed_at = lessons.cases.keys(field), lessons.cases.placed_at
        # A verdict that came before its order must not count as evidence about that order itself.
        known_at = np.maximum(lessons.given_at, lessons.cases.seen_at)
        used = np.flatnonzero(among & (keys != 0))
        self._entries = used = used[np.lexsort((placed_at[used], known_at[used], keys[used]))]
        self._keys, codes = np.unique(keys[used], return_inverse=True)
        self._moments, ranks = np.unique(known_at[used], return_inverse=True)
        self._marks = codes * (len(self._moments) + 1) + ranks
        self._origin = int(np.median(placed_at))
        grown = values[used] * self._growth(placed_at[used])[:, None]
        self._sums = pd.DataFrame(grown).groupby(codes).cumsum().to_numpy()
        self._newest = pd.Series(placed_at[used]).groupby(codes).cummax().to_numpy()

    def sums(self, cases: Cases) -> Floats:
        """Return the sums for each case's key, faded to the time of its order."""
        hits, places = self._find(cases)
        sums = np.zeros((len(cases), self._sums.shape[1]))
        moments = np.maximum(cases.placed_at[hits], self._newest[places])
        sums[hits] = self._sums[places] / self._growth(moments)[:, None]
        return sums

    def latest(self, cases: Cases) -> Ints:
        """Return the latest lesson under each case's key, or -1."""
        hits, places = self._find(cases)
        latest = np.full(len(cases), -1)
        latest[hits] = self._entries[places]
        return latest

    def _find(self, cases: Cases) -> tuple[Ints, Ints]:
        codes = pd.Index(self._keys).get_indexer(cases.keys(self._field))
        hits = np.flatnonzero(codes >= 0)
        firsts = codes[hits] * (len(self._moments) + 1)
        ends = np.searchsorted(self._marks, firsts + np.searchsorted(self._moments, cases.seen_at[hits]))
        known = ends > np.searchsorted(self._marks, firsts)
        return hits[known], ends[known] - 1

    def _growth(self, moments: Ints) -> Floats:
        return np.exp2(((moments - self._origin) / self._half_life).clip(-400, 400))
