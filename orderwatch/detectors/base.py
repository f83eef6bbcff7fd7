"""What a detector must do, what it may do, and what the built-in ones share."""

from concurrent.futures import ThreadPoolExecutor
from multiprocessing import cpu_count
from typing import Protocol, runtime_checkable

import numpy as np

from orderwatch.arrays import Arrays, Floats

# Far beyond any real value, and small enough that its square, summed, fits in float32.
_LARGEST = 1e15
# What a block needs stays in the processor's cache, and blocks are scored side by side.
_BLOCK_ROWS = 4096


@runtime_checkable
class Detector(Protocol):
    """Learns what is usual from one matrix, and scores the rows of others."""

    def fit(self, rows: Floats, /) -> object:
        """Learn from an array of shape (orders, features)."""

    def score(self, rows: Floats, /) -> Floats:
        """Return a number for each row, higher for stranger, that does not depend on the other rows."""


@runtime_checkable
class Saveable(Protocol):
    """A detector that is stored as arrays. Any other is refitted from the stored training matrix."""

    def to_arrays(self) -> Arrays:
        """Return everything that `fit` learned."""

    def from_arrays(self, arrays: Arrays, /) -> None:
        """Take up what `to_arrays` returned, in place of fitting."""


class ArrayDetector:
    """Base of the built-in detectors: what is learned is a dict of arrays, and a gap takes the median."""

    learned_: Arrays

    def fit(self, rows: Floats) -> None:
        """Learn from an array of shape (orders, features), which may hold NaN."""
        known = [column[np.isfinite(column)] for column in np.asarray(rows, np.float64).T]
        self.learned_ = {"medians": np.array([np.median(each) if len(each) else 0.0 for each in known])}
        self.learned_ |= self._learn(self._filled(rows))

    def score(self, rows: Floats) -> Floats:
        """Return a number for each row, higher for stranger."""
        blocks = np.split(self._filled(rows), range(_BLOCK_ROWS, len(rows), _BLOCK_ROWS))
        if len(blocks) == 1:
            return self._score(blocks[0])
        with ThreadPoolExecutor(cpu_count()) as threads:
            return np.concatenate(list(threads.map(self._score, blocks)))

    def to_arrays(self) -> Arrays:
        """Return everything that `fit` learned."""
        return self.learned_

    def from_arrays(self, arrays: Arrays) -> None:
        """Take up what `to_arrays` returned, in place of fitting."""
        self.learned_ = arrays

    def _filled(self, rows: Floats) -> Floats:
        rows = np.ascontiguousarray(rows, np.float64)
        if not rows.size or (rows.min() >= -_LARGEST and rows.max() <= _LARGEST):
            return rows
        return np.where(np.isnan(rows), self.learned_["medians"], rows).clip(-_LARGEST, _LARGEST)

    def _learn(self, rows: Floats) -> Arrays:
        raise NotImplementedError

    def _score(self, rows: Floats) -> Floats:
        raise NotImplementedError


def usable_spread(spread: Floats, rows: Floats, min_spread: float) -> Floats:
    """Return each column's spread, raised to `min_spread` and never zero, even for a constant column."""
    size = np.abs(rows).max(axis=0)
    constant = spread <= 1e-9 * size
    return np.maximum(np.where(constant, min_spread or np.maximum(0.1 * size, 0.1), spread), min_spread)


def require(condition: bool, message: str) -> None:
    """Refuse a bad parameter."""
    if not condition:
        raise ValueError(message)
