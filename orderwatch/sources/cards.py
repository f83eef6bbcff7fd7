"""Full card numbers never reach the database: a column of them is replaced by a keyed hash."""

import hmac
import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd
import pyarrow.compute as pc

from orderwatch.orders import arrow_text
from orderwatch.sources.mapping import words_of
from orderwatch.sources.table import Table

_NUMBER = re.compile(r"(?<![0-9])[2-6](?:[ -]?[0-9]){12,18}(?![0-9])")
_CARD_WORDS = {"card", "cc", "pan", "creditcard", "cardnumber"}
# One number in ten passes the checksum by chance, so a column with another name needs several.
_ENOUGH_BY_CHANCE = 6
_SHORTEST = 13


def without_card_numbers(table: Table, spared: Collection[str], key: bytes) -> Table:
    """Return a table with any column of card numbers hashed, in its rejected rows and original texts too."""
    found = [name for name, cells in table.cells.items() if name not in spared and _holds_card_numbers(cells)]
    # A row that could not be split into columns may hold one as well.
    rejected = [
        replace(each, text=hash_card_numbers(each.text, key, only_valid=not found)) for each in table.rejected
    ]
    if not found:
        return replace(table, rejected=rejected)
    cells = table.cells.copy()
    for name in found:
        hashes = {cell: hash_card_numbers(cell, key) for cell in cells[name].dropna().unique()}
        cells[name] = cells[name].map(hashes).astype("str")
    texts = table.texts and {number: hash_card_numbers(text, key) for number, text in table.texts.items()}
    return replace(table, cells=cells, rejected=rejected, texts=texts)


def _holds_card_numbers(cells: pd.Series) -> bool:
    named = _CARD_WORDS.intersection(words_of(str(cells.name)))
    if not named and len(cells) < _ENOUGH_BY_CHANCE:
        return False
    sample = arrow_text(cells).drop_null()[:500].unique()
    likely = sample.filter(pc.greater_equal(pc.binary_length(sample), _SHORTEST)).to_pylist()
    numbers = sum(_is_card_number(cell.lstrip("'")) for cell in likely)
    return numbers > 0 if named else numbers >= max(_ENOUGH_BY_CHANCE, 0.8 * len(sample))


def hash_card_numbers(text: str, key: bytes, *, only_valid: bool = False) -> str:
    """Replace what looks like a card number, mistyped ones too unless `only_valid`, with its keyed hash."""

    def hashed(match: re.Match[str]) -> str:
        if only_valid and not _is_card_number(match[0]):
            return match[0]
        return "card-" + hmac.digest(key, _digits(match[0]).encode(), "sha256")[:10].hex()

    return _NUMBER.sub(hashed, text)


def _is_card_number(cell: str) -> bool:
    if not _NUMBER.fullmatch(cell):
        return False
    doubled = (int(digit) * (1 + at % 2) for at, digit in enumerate(reversed(_digits(cell))))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0


def _digits(text: str) -> str:
    return re.sub(r"[ -]", "", text)
