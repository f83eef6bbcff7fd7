"""A file's bytes: how many there are, what they hash to, and the lines of text they hold."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import chardet

from orderwatch.errors import InputError

MAX_FILE_BYTES = 2**31
# A file is handled in blocks of about this size, and no line may be longer.
BLOCK_BYTES = 2**22

# Left free to choose, chardet takes mostly-ASCII Western files for rarer code pages.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


@dataclass(frozen=True)
class Contents:
    """The first `size` bytes of a file, unpacked, with `unread` more after them.

    `sample` is the first block that is not plain ASCII, or else the first. The file has `grown` if it still
    begins with what was read before.
    """

    path: Path
    size: int
    unread: int
    digest: str
    grown: bool
    sample: bytes
    start: bytes
    has_endless_line: bool

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """Open just these bytes, however the file has grown since."""
        with _opened(self.path) as file:
            yield io.BufferedReader(_Limited(file, self.size))

    def line_blocks(self, encoding: str | None, progress: Callable[[float], None]) -> Iterator[list[str]]:
        """Yield the lines, with their endings, a block at a time."""
        found = (
            encoding
            or chardet.detect(self.sample, max_bytes=BLOCK_BYTES * 2, include_encodings=_ENCODINGS)[
                "encoding"
            ]
        )
        try:
            with self.opened() as file:
                text = io.TextIOWrapper(file, found or "utf-8", newline="")
                for number, lines in enumerate(iter(lambda: text.readlines(BLOCK_BYTES), [])):
                    progress(number * BLOCK_BYTES / self.size)
                    yield lines
        except UnicodeError as error:
            raise InputError(
                f"is not {found or 'utf-8'} text. Save it as UTF-8, "
                "or name its encoding in the setting files.encoding."
            ) from error


def survey(path: Path, earlier: tuple[int, str] | None = None, *, finished: bool = True) -> Contents:
    """Go through a file once. Unless it is `finished`, a last line with no ending is left out.

    `earlier` is the size and digest of what was read of it before.
    """
    hasher, size, held, grown = hashlib.sha256(), 0, b"", False
    start, sample, endless = b"", b"", False
    with _opened(path) as file:
        for block in iter(lambda: file.read(BLOCK_BYTES), b""):
            if size + len(held) + len(block) > MAX_FILE_BYTES:
                raise InputError(f"holds more than {MAX_FILE_BYTES // 2**20:,} MB. Split it, by month say.")
            start, block = start or block[: 2**18], held + block
            whole = _complete_length(block)
            if not whole and len(block) >= BLOCK_BYTES:
                whole, endless = len(block), True
            block, held = block[:whole], block[whole:]
            grown |= _continues(hasher, size, block, earlier)
            hasher.update(block)
            size += len(block)
            sample = block if not sample or (sample.isascii() and not block.isascii()) else sample
    if finished:
        grown |= _continues(hasher, size, held, earlier)
        hasher.update(held)
        size, sample, held = size + len(held), sample + held * sample.isascii(), b""
    return Contents(path, size, len(held), hasher.hexdigest(), grown, sample, start, endless)


def _continues(hasher: hashlib._Hash, size: int, block: bytes, earlier: tuple[int, str] | None) -> bool:
    if not earlier or not size <= earlier[0] <= size + len(block):
        return False
    prefix = hasher.copy()
    prefix.update(block[: earlier[0] - size])
    return prefix.hexdigest() == earlier[1]


def _complete_length(data: bytes) -> int:
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    # In little-endian UTF-16 a line ending is followed by its zero byte.
    return end + (end % 2 if data[end : end + 1] == b"\0" else 0)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast("IO[bytes]", file)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError("the gzip data is damaged or incomplete. Copy or export it again.") from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from error


class _Limited(io.RawIOBase):
    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._file.read(min(len(buffer), self._left))
        buffer[: len(data)] = data
        self._left -= len(data)
        return len(data)
