"""Time as whole microseconds since 1970 in UTC, the one form that is stored and computed with."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

lazy import numpy as np

lazy from orderwatch.arrays import Ints

SECOND = 1_000_000
MINUTE = 60 * SECOND
# Every time zone's days begin on a quarter of an hour.
QUARTER = 15 * MINUTE
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY

# An order that is older than this when it arrives is history.
HISTORY_AFTER = WEEK

Clock = Callable[[], int]
# The first and the last moment.
Span = tuple[int, int]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def from_datetime(moment: datetime) -> int:
    """Return an aware datetime as microseconds."""
    return (moment - _EPOCH) // timedelta(microseconds=1)


def to_datetime(moment: int, timezone: str = "UTC") -> datetime:
    """Return microseconds as a datetime in the given zone."""
    return (_EPOCH + timedelta(microseconds=int(moment))).astimezone(ZoneInfo(timezone))


def wall_clock(moments: Ints, timezone: str) -> Ints:
    """Return moments as the clocks in a zone showed them."""
    days = moments // DAY * DAY
    offsets = _offsets(days, timezone)
    changing = offsets != _offsets(days + DAY, timezone)
    offsets[changing] = _offsets(moments[changing] // QUARTER * QUARTER, timezone)
    return moments + offsets


def _offsets(moments: Ints, timezone: str) -> Ints:
    distinct = np.unique(moments)
    offsets = [to_datetime(moment, timezone).utcoffset() for moment in distinct.tolist()]
    return np.array(offsets, "timedelta64[us]").astype(np.int64)[distinct.searchsorted(moments)]


def iso_time(moment: int, timezone: str) -> str:
    """Return a moment for programs to read: `2026-03-06T14:05:00+01:00`."""
    return to_datetime(moment, timezone).isoformat(timespec="seconds")


def spoken_time(moment: int, timezone: str) -> str:
    """Return a moment as people write it: `6 Mar 2026, 14:05`."""
    local = to_datetime(moment, timezone)
    return f"{local.day} {local:%b %Y, %H:%M}"


def spoken_duration(duration: float) -> str:
    """Return microseconds in the largest unit that fits twice: `90 seconds`, `3 days`."""
    units = (("year", 365 * DAY), ("month", 30 * DAY), ("day", DAY), ("hour", HOUR), ("minute", MINUTE))
    name, size = next((unit for unit in units if duration >= 2 * unit[1]), ("second", SECOND))
    count = max(0, round(duration / size))
    return f"{count} {name}{'' if count == 1 else 's'}"
