"""Keep things on disk that would otherwise fill the memory."""

import pickle
from tempfile import TemporaryFile
from typing import IO


class Spool[Item]:
    """What is pickled here is this process's own, in a file that has no name."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def save(self, item: Item) -> int:
        """Return the number that loads an item again."""
        self._file = self._file or TemporaryFile()  # noqa: SIM115
        offset = self._file.seek(0, 2)
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        return offset

    def load(self, number: int) -> Item:
        """Return a copy of what was saved."""
        assert self._file
        self._file.seek(number)
        return pickle.load(self._file)

    def close(self) -> None:
        """Free the disk space."""
        if self._file:
            self._file.close()
