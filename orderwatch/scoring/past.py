"""Orders that are only looked back on, cut down to the few numbers that signals need of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.compiled import compiled
from orderwatch.scoring.identities import DEPTH
from orderwatch.times import MINUTE

# Earlier orders are compared by their baskets, and named in reasons, only this far back.
WHOLE_WITHIN = 15 * MINUTE
# The only categories that an order is compared with its customer's earlier ones by.
CATEGORIES = ("currency", "channel", "shipping_country")

Columns = dict[str, NDArray[Any]]


class Lines(NamedTuple):
    """For each line, the position of its order and what was bought."""

    owners: Ints
    product: Ints
    quantity: Floats
    price: Floats

    def take(self, picks: Ints | slice) -> Lines:
        """Return some of the lines."""
        return Lines(self.owners[picks], self.product[picks], self.quantity[picks], self.price[picks])


@dataclass(frozen=True)
class Past:
    """Orders in time order, by the names that a timeline has for their columns. What is absent is 0."""

    times: Ints
    keys: Columns
    columns: Columns
    lines: Lines

    def __len__(self) -> int:
        return len(self.times)

    def where(self, kept: Mask) -> Past:
        """Return some of the orders."""
        rows, lines = np.flatnonzero(kept), self.lines.take(np.flatnonzero(kept[self.lines.owners]))
        keys, columns = (
            {name: each[rows] for name, each in part.items()} for part in (self.keys, self.columns)
        )
        return Past(self.times[rows], keys, columns, lines._replace(owners=rows.searchsorted(lines.owners)))


NO_PAST = Past(np.zeros(0, np.int64), {}, {}, Lines(*np.zeros((2, 0), np.int64), *np.zeros((2, 0))))


def joined(pieces: Sequence[Past]) -> Past:
    """Join pieces of the past, the earliest first."""
    pieces = [NO_PAST, *pieces]
    sizes = list(map(len, pieces))
    moved = (
        piece.lines._replace(owners=piece.lines.owners + first)
        for piece, first in zip(pieces, np.cumsum([0, *sizes[:-1]]), strict=True)
    )
    return Past(
        np.concatenate([piece.times for piece in pieces]),
        joined_columns([piece.keys for piece in pieces], sizes),
        joined_columns([piece.columns for piece in pieces], sizes),
        Lines(*map(np.concatenate, zip(*moved, strict=True))),
    )


def joined_columns(parts: Sequence[Columns], sizes: Sequence[int]) -> Columns:
    """Join tables end to end, with 0 where one lacks a column."""
    kinds = {name: each.dtype for part in reversed(parts) for name, each in part.items()}
    return {
        name: np.concatenate(
            [part.get(name, np.zeros(size, kind)) for part, size in zip(parts, sizes, strict=True)]
        )
        for name, kind in kinds.items()
    }


def latest_sharing(pieces: Iterable[Past], keys: Mapping[str, Ints], before: int) -> Past:
    """Return the last DEPTH orders before a moment under each of some keys. The pieces come latest first."""
    wanted = {field: pd.Index(pd.unique(each[each != 0])) for field, each in keys.items()}
    found, taken = {field: np.zeros(len(each), np.int64) for field, each in wanted.items()}, []
    for piece in pieces:
        kept, end = np.zeros(len(piece), bool), piece.times.searchsorted(before)
        for field in wanted.keys() & piece.keys.keys():
            _keep_latest(wanted[field].get_indexer(piece.keys[field][:end]), found[field], kept)
        taken.append(piece.where(kept))
        if all((counts == DEPTH).all() for counts in found.values()):
            break
    return joined(taken[::-1])


@compiled
def _keep_latest(codes: Ints, found: Ints, kept: Mask) -> None:
    for at in range(len(codes) - 1, -1, -1):
        if codes[at] >= 0 and found[codes[at]] < DEPTH:
            found[codes[at]] += 1
            kept[at] = True
