"""Full card numbers never reach the database: a column of them is replaced by a keyed hash."""

import hmac
import re

import pandas as pd

from orderwatch.sources.mapping import words_of

_NUMBER = re.compile(r"(?<![0-9])[2-6](?:[ -]?[0-9]){12,18}(?![0-9])")
_CARD_WORDS = {"card", "cc", "pan", "creditcard", "cardnumber"}
# One number in ten passes the checksum by chance, so a column with another name needs several.
_ENOUGH_BY_CHANCE = 6


def holds_card_numbers(cells: pd.Series) -> bool:
    """Tell whether a column is one of full card numbers."""
    sample = cells.dropna().head(500).unique().tolist()
    numbers = sum(_is_card_number(cell.lstrip("'")) for cell in sample)
    if _CARD_WORDS.intersection(words_of(str(cells.name))):
        return numbers > 0
    return numbers >= max(_ENOUGH_BY_CHANCE, 0.8 * len(sample))


def hash_card_numbers(text: str, key: bytes) -> str:
    """Replace whatever looks like a card number, mistyped ones too, with its keyed hash."""

    def hashed(match: re.Match[str]) -> str:
        return "card-" + hmac.digest(key, _digits(match[0]).encode(), "sha256")[:10].hex()

    return _NUMBER.sub(hashed, text)


def _is_card_number(cell: str) -> bool:
    if not _NUMBER.fullmatch(cell):
        return False
    doubled = (int(digit) * (1 + at % 2) for at, digit in enumerate(reversed(_digits(cell))))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0


def _digits(text: str) -> str:
    return re.sub(r"[ -]", "", text)
