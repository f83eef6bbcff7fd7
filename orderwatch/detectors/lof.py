"""Local Outlier Factor (Breunig et al., 2000), for new rows: how much emptier it is here than next door."""

import math

import numpy as np

from orderwatch.arrays import Arrays, Floats, Ints
from orderwatch.compiled import compiled
from orderwatch.detectors.base import ArrayDetector, require

_INFINITY = int(np.float32(np.inf).view(np.int32))


class LocalOutlierFactor(ArrayDetector):
    """LOF against at most `sample` distinct training rows. About 1 is ordinary.

    Repeated rows are kept once, and distances under `min_distance` count as that, so that a tight
    clump does not make everything near it look extreme.
    """

    def __init__(
        self, *, neighbours: int = 20, sample: int = 1024, min_distance: float = 0.0, seed: int = 0
    ) -> None:
        require(isinstance(neighbours, int) and neighbours >= 1, "neighbours must be a whole number above 0")
        require(
            isinstance(sample, int) and sample > neighbours, "sample must be a whole number above neighbours"
        )
        require(min_distance >= 0, "min_distance cannot be negative")
        self.neighbours = neighbours
        self.sample = sample
        self.min_distance = min_distance
        self.seed = seed

    def _learn(self, rows: Floats) -> Arrays:
        distinct = np.unique(self._centred(rows), axis=0)
        chosen = distinct[np.random.default_rng(self.seed).permutation(len(distinct))[: self.sample]]
        reference = np.ascontiguousarray(chosen.T)
        if len(chosen) == 1:
            return {"reference": reference, "radius": np.ones(1), "density": np.ones(1)}
        # Each row's nearest is itself.
        squares, nearest = _nearest(chosen, reference, min(self.neighbours + 1, len(chosen)))
        distances, nearest = np.sqrt(squares[:, 1:], dtype=np.float64), nearest[:, 1:]
        radius = np.maximum(distances[:, -1], max(self.min_distance, 1e-3 * float(distances.mean()), 1e-12))
        density = 1 / np.maximum(distances, radius[nearest]).mean(axis=1)
        return {"reference": reference, "radius": radius, "density": density}

    def _score(self, rows: Floats) -> Floats:
        reference, radius, density = (self.learned_[name] for name in ("reference", "radius", "density"))
        count = max(1, min(self.neighbours, len(radius) - 1))
        return _factors(*_nearest(self._centred(rows), reference, count), radius, density)

    def _centred(self, rows: Floats) -> Floats:
        # Centring first keeps float32 precise for columns far from zero.
        return (rows - self.learned_["medians"]).astype(np.float32)


def _nearest(rows: Floats, reference: Floats, count: int) -> tuple[Floats, Ints]:
    """Return the squared distances and places of each row's nearest columns of `reference`, nearest first."""
    width, size = reference.shape
    groups = 8 * math.ceil(2.4 * count / 8)
    # Zeros add nothing to a distance, and what lies at infinity is nobody's neighbour.
    columns = np.full((width + -width % 4, size + -size % (4 * groups)), np.inf, np.float32)
    columns[:width, :size], columns[width:] = reference, 0
    points = np.zeros((len(rows) + len(rows) % 2, len(columns)), np.float32)
    points[: len(rows), :width] = rows
    halves = _search(points, columns, count, groups)[: len(rows)].astype("<i8", copy=False)
    return halves.view("<f4")[:, 1::2], halves.view("<u4")[:, ::2]


@compiled
def _factors(squares: Floats, nearest: Ints, radius: Floats, density: Floats) -> Floats:
    factors, count = np.empty(len(nearest)), nearest.shape[1]
    for i in range(len(nearest)):
        around = reach = 0.0
        for k in range(count):
            around += density[nearest[i, k]]
            reach += max(np.sqrt(np.float64(squares[i, k])), radius[nearest[i, k]])
        factors[i] = around * reach / (count * count)
    return factors


@compiled
def _search(rows: Floats, columns: Floats, count: int, groups: int) -> Ints:
    """Return each neighbour as one number that sorts rightly: its squared distance's bits, and its place.

    The loops are free of branches, which here would be guessed wrong half the time.
    """
    (width, size), lanes = columns.shape, 4 * groups
    found, shortlist = np.empty((len(rows), count), np.int64), np.empty(size + 1, np.int64)
    squares = np.empty((2, size), np.float32)
    bits = squares.view(np.int32)
    minima, least, close = (
        np.empty(lanes, np.int32),
        np.empty(groups, np.int32),
        np.empty(lanes + 1, np.int64),
    )
    for pair in range(0, len(rows), 2):
        # Two rows and four columns at a time, so that what is fetched from memory is used more than once.
        first, second = squares[0], squares[1]
        for k in range(size):
            first[k] = second[k] = 0
        for j in range(0, width, 4):
            a, b, c, d = columns[j], columns[j + 1], columns[j + 2], columns[j + 3]
            p, q, r, s = rows[pair, j], rows[pair, j + 1], rows[pair, j + 2], rows[pair, j + 3]
            t, u, v, w = (
                rows[pair + 1, j],
                rows[pair + 1, j + 1],
                rows[pair + 1, j + 2],
                rows[pair + 1, j + 3],
            )
            for k in range(size):
                e, f, g, h = a[k], b[k], c[k], d[k]
                first[k] = (
                    first[k] + (e - p) * (e - p) + (f - q) * (f - q) + (g - r) * (g - r) + (h - s) * (h - s)
                )
                second[k] = (
                    second[k] + (e - t) * (e - t) + (f - u) * (f - u) + (g - v) * (g - v) + (h - w) * (h - w)
                )

        for i in range(2):
            # Each group's minimum is a different neighbour, so `count` of them bound the search.
            own = bits[i]
            for k in range(lanes):
                minima[k] = own[k]
            for start in range(lanes, size, lanes):
                stretch = own[start : start + lanes]
                for k in range(lanes):
                    minima[k] = min(minima[k], stretch[k])
            for k in range(groups):
                least[k] = min(minima[4 * k], minima[4 * k + 1], minima[4 * k + 2], minima[4 * k + 3])
            bound = np.int32(_INFINITY)
            for k in range(groups):
                below = np.int32(0)
                for other in range(groups):
                    below = np.int32(below + np.int32(least[other] <= least[k]))
                bound = min(bound, least[k] if below >= count else bound)

            near = listed = np.uint64(0)
            for k in range(lanes):
                close[near] = k
                near += np.uint64(minima[k] <= bound)
            for lane in close[:near]:
                for at in range(np.uint64(lane), np.uint64(size), np.uint64(lanes)):
                    shortlist[listed] = np.int64(own[at]) << 32 | np.int64(at)
                    listed += np.uint64(own[at] <= bound)
            for k in range(listed):
                rank = 0
                for other in range(listed):
                    rank += shortlist[other] < shortlist[k]
                if rank < count:
                    found[pair + i, rank] = shortlist[k]
    return found
