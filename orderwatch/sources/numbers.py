"""Amounts and quantities as people write them, read exactly, with one decimal mark for each column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

import pandas as pd

from orderwatch import money
from orderwatch.orders import distinct_texts, typed_column
from orderwatch.sources.mapping import currencies
from orderwatch.sources.options import DecimalMark

_SIGNS = {
    "€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₺": "TRY", "₪": "ILS", "₫": "VND", "₱": "PHP",
    "₦": "NGN", "₴": "UAH", "₽": "RUB", "฿": "THB", "US$": "USD", "A$": "AUD", "AU$": "AUD", "C$": "CAD",
    "CA$": "CAD", "NZ$": "NZD", "HK$": "HKD", "S$": "SGD", "R$": "BRL", "MX$": "MXN", "ZŁ": "PLN",
    "KČ": "CZK", "FT": "HUF",
    # Several currencies share each of these.
    "$": None, "¥": None, "KR": None, "RS": None, "FR": None, "R": None, "": None,
}  # fmt: skip
_MINUS = r"[-\u2212\u2013]"
_SIGN = r"[^\d\s.,()+\-\u2212\u2013]{1,3}\.?"
_PLAIN = re.compile(r"-?(?:[0-9]{1,13}(?:\.(?:[0-9]{1,2}|[0-9]{4,20}))?)")
_NUMBER = re.compile(
    rf"'?\(?(?:\+|{_MINUS})?\s*(?P<before>{_SIGN})?\s*(?:\(|{_MINUS})?\s*"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'\u2019\s]*[0-9])?)[.,]?(?P<power>[eE][-+]?[0-9]{1,2})?"
    rf"\s*\)?\s*(?P<after>{_SIGN})?\s*(?:\)|{_MINUS})?"
)
_SHAPES: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,'\u2019\s]\d{2,3})*[,'\u2019\s]\d{3})(?:\.\d+)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.'\u2019\s]\d{3})+)(?:,\d+)?"),
}
_MAX_LENGTH = 60


class _Reading(NamedTuple):
    """What a cell means under each decimal mark; None where it makes no sense."""

    dot: Decimal | None = None
    comma: Decimal | None = None
    currency: str | None = None


class NumberColumn:
    """A column of text to be read as numbers. Each distinct cell is read once."""

    def __init__(self, cells: pd.Series) -> None:
        self._index = cells.index
        self._codes, self._texts = distinct_texts(cells)
        self._readings = [_read(text) for text in self._texts]

    def votes(self) -> Counter[DecimalMark]:
        """Count the cells that make sense under one decimal mark only."""
        one_sided = (r for r in self._readings if (r.dot is None) != (r.comma is None))
        return Counter("," if reading.dot is None else "." for reading in one_sided)

    def ambiguous(self) -> str | None:
        """Return a cell such as `1,234`, whose value depends on the decimal mark."""
        pairs = zip(self._texts, self._readings, strict=True)
        return next((t for t, r in pairs if r.dot is not None and r.comma not in (None, r.dot)), None)

    def amounts(self, mark: DecimalMark) -> pd.Series:
        """Return the cells as money, with NA for blank or unreadable ones."""
        values = self._values(mark)
        return self._spread((None if v is None else round(v * money.SCALE) for v in values), "total")

    def floats(self, mark: DecimalMark) -> pd.Series:
        """Return the cells as floats, with NaN for blank or unreadable ones."""
        return self._spread((None if v is None else float(v) for v in self._values(mark)), "quantity")

    def currencies(self) -> pd.Series:
        """Return the currency that each cell's sign or code names."""
        return self._spread((reading.currency for reading in self._readings), "currency")

    def _values(self, mark: DecimalMark) -> Iterable[Decimal | None]:
        return (reading.dot if mark == "." else reading.comma for reading in self._readings)

    def _spread(self, values: Iterable[object], like: str) -> pd.Series:
        return pd.Series(typed_column(like, [*values, None]).take(self._codes), self._index)


def currency_codes(cells: pd.Series) -> pd.Series:
    """Return one spelling for each currency, whether it came as a code or as a sign that only it has."""
    places, texts = distinct_texts(cells)
    codes = (unicodedata.normalize("NFKC", text).upper().rstrip(".") for text in texts)
    known = typed_column("currency", [*(_SIGNS.get(code) or code for code in codes), None])
    return pd.Series(known.take(places), cells.index)


def _read(text: str) -> _Reading:
    if _PLAIN.fullmatch(text):
        value = Decimal(text)
        return _Reading(value, None if "." in text else value)
    text = unicodedata.normalize("NFKC", text)
    match = _NUMBER.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if not match or text.count("(") != text.count(")"):
        return _Reading()
    signs = [(match[side] or "").upper().rstrip(".") for side in ("before", "after")]
    if any(sign not in _SIGNS and sign not in currencies() for sign in signs):
        return _Reading()
    currency = next(filter(None, (_SIGNS.get(sign, sign) for sign in reversed(signs))), None)
    negative = re.search(rf"\(|{_MINUS}", text.replace(match["power"] or "", "")) is not None
    dot, comma = (_value(match["digits"], match["power"] or "", mark, negative) for mark in _SHAPES)
    return _Reading(dot, comma, currency)


def _value(digits: str, power: str, mark: DecimalMark, negative: bool) -> Decimal | None:
    if not _SHAPES[mark].fullmatch(digits):
        return None
    value = Decimal(re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + power)
    if value >= money.MAX_AMOUNT:
        return None
    return -value if negative else value
