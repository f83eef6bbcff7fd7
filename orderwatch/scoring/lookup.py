"""Tables of numbers by key, and the grouped statistics that fill them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from orderwatch.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Lookup:
    """Sorted keys, and an array of shape (columns, keys)."""

    keys: Ints
    values: Floats

    @classmethod
    def of(cls, keys: Ints, *columns: Floats | Ints, keep: Mask | None = None) -> Lookup:
        """Build a table from sorted keys, leaving out those not to `keep`."""
        picked = slice(None) if keep is None else keep
        return cls(keys[picked], np.array(columns, np.float64)[:, picked])

    def get(self, keys: Ints) -> Floats:
        """Return an array of shape (columns, len(keys)), with NaN for unknown keys."""
        if not len(self.keys):
            return np.full((len(self.values), len(keys)), np.nan)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[:, places], np.nan)


class Groups:
    """Rows grouped by key. Every result has one entry for each of the sorted `keys`."""

    def __init__(self, keys: Ints) -> None:
        self.codes, self.keys = pd.factorize(keys, sort=True)
        self.counts = np.bincount(self.codes, minlength=len(self.keys))

    def quantiles(self, values: Floats | Ints, *shares: float) -> list[Floats]:
        """Return, for each share, the value at that share of each group. Each is one that really occurred."""
        by_value = np.argsort(values)
        ordered = values[by_value[np.argsort(self.codes[by_value], kind="stable")]].astype(np.float64)
        firsts = np.cumsum(self.counts) - self.counts
        return [ordered[firsts + np.rint(share * (self.counts - 1)).astype(np.int64)] for share in shares]

    def sums(self, values: Floats | Ints | Mask) -> Floats:
        """Return the sum of each group."""
        return np.bincount(self.codes, values, len(self.keys)).astype(np.float64)


def repeats(keys: Ints) -> Ints:
    """Count, for each row, the earlier rows with the same key."""
    return pd.Series(keys).groupby(keys, sort=False).cumcount().to_numpy()
