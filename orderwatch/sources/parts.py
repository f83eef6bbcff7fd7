"""Regroup a large source's tables on disk, so that all the rows of one order are in the same part."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from orderwatch.arrays import Ints
from orderwatch.sources.table import Table
from orderwatch.spool import Spool


class Parts:
    """Each order goes to the part where it first appears. Memory holds one part, and 12 bytes an order."""

    def __init__(self, tables: Iterable[Table], keys_of: Callable[[Table], Ints | None]) -> None:
        self.columns: dict[str, None] = {}
        self._spool = Spool[Table]()
        self._pieces: list[list[Table | int]] = []
        self._keys, self._homes = np.zeros(0, np.int64), np.zeros(0, np.int32)
        self._last_home, waiting = 0, None
        for table in tables:
            self.columns |= dict.fromkeys(table.cells)
            if waiting is not None:
                self._add(waiting, keys_of(waiting))
            waiting = table
        if waiting is not None and self._pieces:
            self._add(waiting, keys_of(waiting))
        elif waiting is not None:
            self._pieces.append([waiting])

    def __len__(self) -> int:
        return len(self._pieces)

    def __getitem__(self, number: int) -> Table:
        first, *others = pieces = [self._loaded(piece) for piece in self._pieces[number]]
        cells = pd.concat([piece.cells for piece in pieces]) if others else first.cells
        missing = {
            name: pd.Series(index=cells.index, dtype="str") for name in self.columns if name not in cells
        }
        texts = (
            first.texts and {n: piece.texts[n] for piece in pieces if piece.texts for n in piece.texts}
            if others
            else first.texts
        )
        return replace(first, cells=cells.assign(**missing) if missing else cells, texts=texts)

    def close(self) -> None:
        """Free the disk space."""
        self._spool.close()

    def _add(self, table: Table, keys: Ints | None) -> None:
        number = len(self._pieces)
        self._pieces.append([])
        if keys is None:
            self._pieces[number].append(self._spool.save(table))
            return
        places = np.searchsorted(self._keys, keys)
        known = (np.append(self._keys, 0)[places] == keys) & (keys != 0)
        homes = np.where(known, np.append(self._homes, 0)[places], number)
        # Rows at the top with no key of their own go on with the last order of the table before.
        homes[np.cumsum(keys != 0) == 0] = self._last_home
        self._last_home = int(homes[-1]) if len(homes) else number
        fresh = np.sort(pd.unique(keys[~known & (keys != 0)]))
        at = np.searchsorted(self._keys, fresh)
        self._keys, self._homes = np.insert(self._keys, at, fresh), np.insert(self._homes, at, number)
        self._pieces[number].append(self._spool.save(replace(table, cells=table.cells[homes == number])))
        for home in np.setdiff1d(homes, [number]).tolist():
            cells = table.cells[homes == home]
            self._pieces[home].append(
                self._spool.save(Table(cells, texts=table.texts and table.text_of(cells.index)))
            )

    def _loaded(self, piece: Table | int) -> Table:
        return piece if isinstance(piece, Table) else self._spool.load(piece)
