"""Dates and times as people write them, with one order of day and month for each column."""

import re
from collections import Counter
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from babel.dates import get_month_names

from orderwatch.arrays import Ints, Mask
from orderwatch.orders import arrow_text, text_mask
from orderwatch.sources.options import DateOrder

_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z| ?[+-]\d\d:?\d\d)?)?"
_ISO_OFFSET = r"\d\d:\d\d.*(?:Z|[+-]\d\d:?\d\d)$"
_TIME = re.compile(
    r"(?:(?<=\d)T|[\s,]+(?:at\s+|-\s+)?)(?P<hour>\d{1,2})"
    r"(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?|(?=\s*[ap]\.?m))"
    r"\s*(?:(?P<half>[ap])\.?m\.?|uhr)?\s*(?P<zone>[a-z]{1,4})?"
    r"\s*(?:(?P<hours>[+-]\d\d?):?(?P<minutes>\d\d)?)?(?:\s+(?P<year>\d{4}))?(?:\s*[(\[].*[)\]])?$",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(r"(?:[^\W\d]+\.?,?\s+)?(\d{1,4})([-/. ]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d)(Z?))?")
_ZONE_HOURS = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "BST": 1, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6,
    "MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}  # fmt: skip
_MONTH_LANGUAGES = ("nl", "pt", "it", "es", "fr", "de", "en_GB", "en")
_SPREADSHEET_DAY_OF_1970 = 25569
_EARLIEST, _LATEST = (np.datetime64(year, "us").astype(np.int64) for year in ("1971", "2200"))
_NOT_A_TIME = np.iinfo(np.int64).min
_MAX_LENGTH = 80


class DateColumn:
    """A column of text to be read as times. ISO 8601 is read in bulk; other spellings are rewritten to it."""

    def __init__(self, cells: pd.Series) -> None:
        self._cells = cells
        texts = arrow_text(cells)
        self._is_other = text_mask(pc.invert(pc.match_substring_regex(texts, f"^{_ISO}$")))
        self._parts = {text: _split(text) for text in texts.filter(self._is_other).unique().to_pylist()}
        self._days = list(dict.fromkeys(day for day, _ in self._parts.values()))

    def votes(self) -> Counter[DateOrder]:
        """Count the days that make sense in one order only."""
        readings = ((_day(text, "day-first"), _day(text, "month-first")) for text in self._days)
        return Counter("day-first" if a else "month-first" for a, b in readings if bool(a) != bool(b))

    def ambiguous(self) -> str | None:
        """Return a date such as `01/02/2026`, whose meaning depends on the order."""
        readings = ((text, _day(text, "day-first"), _day(text, "month-first")) for text in self._days)
        return next((text for text, a, b in readings if a and b and a != b), None)

    def moments(self, order: str, timezone: str) -> pd.Series:
        """Return microseconds in UTC, with NA for blank or unreadable cells.

        In the order `either`, a date that could be read both ways is unreadable.
        """
        iso = self._cells
        if self._parts:
            rewritten = {text: _iso(_day(day, order), clock) for text, (day, clock) in self._parts.items()}
            iso = iso.mask(self._is_other, iso[self._is_other].map(rewritten).astype("str"))
        has_offset = text_mask(pc.match_substring_regex(arrow_text(iso), _ISO_OFFSET))
        moments = np.full(len(iso), _NOT_A_TIME)
        if has_offset.any():
            moments[has_offset] = _parsed(iso.array[has_offset], utc=True).asi8
        if not has_offset.all():
            local = _parsed(iso.array[~has_offset], utc=False)
            local = local.where(_is_plausible(local.asi8))
            # In the hour that a clock change repeats, the first is taken.
            local = local.tz_localize(timezone, np.ones(len(local), bool), nonexistent=timedelta(hours=1))
            moments[~has_offset] = local.asi8
        return pd.Series(pd.arrays.IntegerArray(moments, ~_is_plausible(moments)), iso.index)


def _parsed(texts: Any, *, utc: bool) -> pd.DatetimeIndex:
    return pd.to_datetime(texts.to_numpy(), format="ISO8601", utc=utc, errors="coerce", cache=False).as_unit(
        "us"
    )


def _is_plausible(moments: Ints) -> Mask:
    return (moments >= _EARLIEST) & (moments <= _LATEST)


def _iso(day: date | None, clock: str | None) -> str | None:
    return f"{day}{clock}" if day and clock is not None else None


def _split(text: str) -> tuple[str, str | None]:
    """Return the day as written, and the time in ISO form, or None if the time makes no sense."""
    text = text.lstrip("'")
    if len(text) > _MAX_LENGTH:
        return "", None
    if match := _COMPACT.fullmatch(text):
        return "-".join(match.group(1, 2, 3)), "T{}:{}:{}{}".format(*match.groups()[3:]) if match[4] else ""
    if re.fullmatch(r"[0-9]+(?:[.,][0-9]+)?", text):
        return _from_number(float(text.replace(",", ".")))
    if match := _TIME.search(text):
        return f"{text[: match.start()]} {match['year'] or ''}".strip(), _clock(match)
    return text, ""


def _from_number(number: float) -> tuple[str, str | None]:
    """Read a spreadsheet's day number, or seconds or milliseconds since 1970."""
    if 30_000 <= number < 80_000:
        milliseconds, zone = round((number - _SPREADSHEET_DAY_OF_1970) * 86_400) * 1000, ""
    elif 5e8 <= number < 5e9 or 5e11 <= number < 5e12:
        milliseconds, zone = round(number * 1000 if number < 5e9 else number), "Z"
    else:
        return "", None
    stamp = str(np.datetime64(milliseconds, "ms"))
    return stamp[:10], stamp[10:] + zone


def _clock(match: re.Match[str]) -> str | None:
    hour, zone = int(match["hour"]), (match["zone"] or "").upper()
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    if match["hours"]:
        offset = f"{match['hours'][0]}{match['hours'][1:]:0>2}:{match['minutes'] or '00'}"
    elif zone in _ZONE_HOURS:
        offset = f"{_ZONE_HOURS[zone]:+03}:00"
    elif zone:
        return None
    else:
        offset = ""
    fraction = f".{match['fraction'][:6]}" if match["fraction"] else ""
    return f"T{hour:02}:{match['minute'] or '00'}:{match['second'] or '00'}{fraction}{offset}"


@lru_cache(maxsize=16384)
def _day(text: str, order: str) -> date | None:
    if order == "either":
        readings = {_day(text, "day-first"), _day(text, "month-first")} - {None}
        return readings.pop() if len(readings) == 1 else None
    if match := _NUMERIC_DATE.fullmatch(text):
        first, separator, second, last = match.groups()
        if len(first) == 4:
            return _date(first, second, last)
        # Dates written with dots are day first wherever they are used.
        if order == "day-first" or (separator == "." and int(second) <= 12):
            return _date(last, second, first)
        return _date(last, first, second)
    months = [_months()[word] for word in re.findall(r"[^\W\d_]+", text.casefold()) if word in _months()]
    numbers = re.findall(r"[0-9]+", text)
    if not months or len(numbers) != 2:
        return None
    day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
    return _date(year, str(months[-1]), day)


def _date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError, OverflowError:
        return None


@cache
def _months() -> dict[str, int]:
    return {
        name.casefold().rstrip("."): number
        for language in _MONTH_LANGUAGES
        for width in ("wide", "abbreviated")
        for number, name in get_month_names(width, locale=language).items()
    }
