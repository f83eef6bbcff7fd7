"""For each order, a bounded run of earlier orders, and the few questions asked of such runs."""

from dataclasses import dataclass, replace

import numpy as np

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.compiled import compiled
from orderwatch.orders import spans
from orderwatch.scoring.identities import DEPTH


@dataclass(frozen=True)
class Windows:
    """The order at `rows[i]` looks back on `index[starts[i]:ends[i]]`, oldest first.

    All are positions in a timeline, and the arrays passed to the methods cover the whole timeline.
    """

    rows: Ints
    index: Ints
    starts: Ints
    ends: Ints

    @property
    def sizes(self) -> Ints:
        """How many earlier orders each window holds."""
        return self.ends - self.starts

    def within(self, times: Ints, span: int) -> Windows:
        """Keep the orders placed at most `span` earlier."""
        return replace(self, starts=_cut(self.index, self.starts, self.ends, times, times[self.rows] - span))

    def older_than(self, times: Ints, span: int) -> Windows:
        """Keep the orders placed more than `span` earlier."""
        return replace(self, ends=self.within(times, span).starts)

    def oldest(self) -> Ints:
        """Return the first order in each window, or the order itself where there is none."""
        return self._at(self.starts)

    def latest(self) -> Ints:
        """Return the last order in each window, or the order itself where there is none."""
        return self._at(self.ends - 1)

    def count(self, mask: Mask) -> Ints:
        """Count the orders for which the mask is true."""
        return _count(self.index, self.starts, self.ends, mask)

    def last_with(self, values: Ints) -> Ints:
        """Return the latest order with the same value as this one, or -1. Zero matches nothing."""
        return _last_with(self.index, self.starts, self.ends, values, values[self.rows])

    def others(self, codes: Ints, unless: Ints | None = None) -> Ints:
        """Count the distinct dense codes other than 0 and this order's, less orders sharing its `unless`."""
        return _others(
            self.rows, self.index, self.starts, self.ends, codes, codes if unless is None else unless
        )

    def quantiles(self, values: Floats, groups: Ints) -> tuple[Floats, Floats, Floats]:
        """Return the count, median and 84th percentile of the finite values in this order's own group."""
        found = _quantiles(self.index, self.starts, self.ends, values, groups, groups[self.rows])
        return found[0], found[1], found[2]

    def joined(self, other: Windows, mask: Mask, where: Mask) -> Windows:
        """For the windows picked by `where`, add the orders of `other` that pass the mask."""
        picked = np.flatnonzero(where & (other.count(mask) > 0))
        own, own_owners = spans(self.starts[picked], self.ends[picked])
        more, more_owners = spans(other.starts[picked], other.ends[picked])
        passing = mask[other.index[more]]
        members = np.concatenate([self.index[own], other.index[more][passing]])
        owners = np.concatenate([own_owners, more_owners[passing]])
        counts = np.bincount(owners, minlength=len(picked))
        starts, ends = self.starts.copy(), self.ends.copy()
        ends[picked] = len(self.index) + np.cumsum(counts)
        starts[picked] = ends[picked] - np.minimum(counts, DEPTH)
        index = np.concatenate([self.index, members[np.lexsort((members, owners))]])
        return Windows(self.rows, index, starts, ends)

    def replaced(self, other: Windows, where: Mask) -> Windows:
        """Take the windows picked by `where` from `other`."""
        shift = len(self.index)
        starts, ends = np.where(where, (other.starts + shift, other.ends + shift), (self.starts, self.ends))
        return Windows(self.rows, np.concatenate([self.index, other.index]), starts, ends)

    def _at(self, places: Ints) -> Ints:
        return np.where(self.sizes > 0, self.index.take(places, mode="clip"), self.rows)


class Runs:
    """A timeline's orders grouped by one identity, from which windows are cut."""

    def __init__(self, codes: Ints) -> None:
        self._index = np.argsort(codes, kind="stable").astype(np.int32)
        self._places = np.empty_like(self._index)
        self._places[self._index] = np.arange(len(codes))
        self._firsts = np.concatenate([[0], np.cumsum(np.bincount(codes))])
        self._codes = codes

    def before(self, rows: Ints) -> Windows:
        """Return, for each row, the latest earlier orders that share its identity. Blanks share nothing."""
        codes, ends = self._codes[rows], self._places[rows].astype(np.int64)
        starts = np.where(codes == 0, ends, np.maximum(self._firsts[codes], ends - DEPTH))
        return Windows(rows, self._index, starts, ends)


def warm_up() -> None:
    """Load Numba and its first piece of machine code, which takes far longer than any later one."""
    Runs(np.zeros(1, np.int64)).before(np.zeros(1, np.int64)).within(np.zeros(1, np.int64), 0)


@compiled
def _cut(index: Ints, starts: Ints, ends: Ints, times: Ints, earliest: Ints) -> Ints:
    cuts = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        low, high = starts[i], ends[i]
        while low < high:
            middle = (low + high) // 2
            if times[index[middle]] < earliest[i]:
                low = middle + 1
            else:
                high = middle
        cuts[i] = low
    return cuts


@compiled
def _count(index: Ints, starts: Ints, ends: Ints, mask: Mask) -> Ints:
    counts = np.zeros(len(starts), np.int64)
    for i in range(len(starts)):
        for place in range(starts[i], ends[i]):
            counts[i] += mask[index[place]]
    return counts


@compiled
def _last_with(index: Ints, starts: Ints, ends: Ints, values: Ints, own: Ints) -> Ints:
    found = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        found[i] = -1
        if own[i] != 0:
            for place in range(ends[i] - 1, starts[i] - 1, -1):
                if values[index[place]] == own[i]:
                    found[i] = index[place]
                    break
    return found


@compiled
def _others(rows: Ints, index: Ints, starts: Ints, ends: Ints, codes: Ints, unless: Ints) -> Ints:
    counts = np.zeros(len(starts), np.int64)
    met_by = np.zeros(len(codes) + 1, np.int32)
    for i in range(len(starts)):
        met_by[0] = met_by[codes[rows[i]]] = i + 1
        own = unless[rows[i]]
        for place in range(starts[i], ends[i]):
            earlier = index[place]
            if met_by[codes[earlier]] != i + 1 and (own == 0 or unless[earlier] != own):
                met_by[codes[earlier]] = i + 1
                counts[i] += 1
    return counts


@compiled
def _quantiles(index: Ints, starts: Ints, ends: Ints, values: Floats, groups: Ints, own: Ints) -> Floats:
    found = np.zeros((3, len(starts)))
    kept, ordered = np.zeros(DEPTH), np.zeros(DEPTH)
    for i in range(len(starts)):
        count = 0
        for place in range(starts[i], ends[i]):
            if groups[index[place]] == own[i] and np.isfinite(values[index[place]]):
                kept[count] = values[index[place]]
                count += 1
        # Sorting by counting has no branches, which on runs this short beats an insertion sort.
        for a in range(count):
            ordered[a] = -np.inf
        for a in range(count):
            rank = 0
            for b in range(count):
                rank += kept[b] < kept[a]
            ordered[rank] = kept[a]
        for a in range(1, count):
            ordered[a] = max(ordered[a], ordered[a - 1])
        if count:
            found[0, i] = count
            found[1, i] = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
            found[2, i] = ordered[int(0.84 * count)]
    return found
