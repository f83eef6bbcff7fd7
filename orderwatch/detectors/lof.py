"""Local Outlier Factor (Breunig et al., 2000), for new rows: how much emptier it is here than next door."""

import numpy as np

from orderwatch.arrays import Arrays, Floats, Ints
from orderwatch.compiled import compiled
from orderwatch.detectors.base import ArrayDetector, require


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
        distances, nearest = _nearest(chosen, reference, min(self.neighbours + 1, len(chosen)))
        distances, nearest = distances[:, 1:], nearest[:, 1:]  # Each row's nearest is itself.
        radius = np.maximum(distances[:, -1], max(self.min_distance, 1e-3 * distances.mean(), 1e-12))
        density = 1 / np.maximum(distances, radius[nearest]).mean(axis=1)
        return {"reference": reference, "radius": radius, "density": density}

    def _score(self, rows: Floats) -> Floats:
        reference, radius, density = (self.learned_[name] for name in ("reference", "radius", "density"))
        count = max(1, min(self.neighbours, len(radius) - 1))
        distances, nearest = _nearest(self._centred(rows), reference, count)
        return density[nearest].mean(axis=1) * np.maximum(distances, radius[nearest]).mean(axis=1)

    def _centred(self, rows: Floats) -> Floats:
        # Centring first keeps float32 precise for columns far from zero.
        return (rows - self.learned_["medians"]).astype(np.float32)


@compiled
def _nearest(rows: Floats, reference: Floats, count: int) -> tuple[Floats, Ints]:
    """Return the distances to, and positions of, each row's nearest columns of `reference`, nearest first."""
    width, size = reference.shape
    distances = np.empty((len(rows), count))
    nearest = np.zeros((len(rows), count), np.int64)
    squares, shortlist = np.empty(size, np.float32), np.empty(size, np.float32)
    candidates = np.empty(size + 1, np.uint32)
    lanes = min(size, 4 * count)
    minima = np.empty(lanes, np.float32)
    for i in range(len(rows)):
        for k in range(size):
            squares[k] = 0
        for j in range(width):
            value, column = rows[i, j], reference[j]
            for k in range(size):
                squares[k] += (column[k] - value) * (column[k] - value)

        # Each lane's minimum is a different neighbour, so `count` of them bound the search cheaply.
        for k in range(lanes):
            minima[k] = squares[k]
        for start in range(lanes, size - lanes + 1, lanes):
            stretch = squares[start : start + lanes]
            for k in range(lanes):
                minima[k] = stretch[k] if stretch[k] < minima[k] else minima[k]
        bound = np.float32(np.inf)
        for k in range(lanes):
            below = 0
            for other in range(lanes):
                below += minima[other] <= minima[k]
            if below >= count and minima[k] < bound:
                bound = minima[k]

        # Branches here would be guessed wrong half the time, so these loops count instead.
        close = 0
        for k in range(size):
            candidates[close] = k
            close += squares[k] <= bound
        for k in range(close):
            shortlist[k] = squares[candidates[k]]
        for k in range(count):
            nearest[i, k] = -1
        for k in range(close):
            rank = 0
            for other in range(close):
                rank += shortlist[other] < shortlist[k]
            while rank < count and nearest[i, rank] >= 0:  # Of two as near, the earlier goes first.
                rank += 1
            if rank < count:
                distances[i, rank], nearest[i, rank] = np.sqrt(np.float64(shortlist[k])), candidates[k]
    return distances, nearest
