"""Declare a sale, before or afterwards, or take one back."""

from sqlalchemy import Connection

from orderwatch.db import flags, history, orders, stream, verdicts
from orderwatch.errors import InputError
from orderwatch.insights.volume import SURGE
from orderwatch.monitor.context import Context
from orderwatch.times import DAY, HOUR, Span

MAX_DAYS, MAX_PERCENT_OFF, MAX_TEXT_LENGTH = 62, 80, 100

_CHUNK = 5000


def declare_sale(
    context: Context, name: str, span: Span, percent_off: int, coupon: str, reviewer: str
) -> int:
    """Store a sale, and return how many undecided flags in it will be scored again."""
    if not name or max(len(name), len(coupon)) > MAX_TEXT_LENGTH:
        raise InputError(
            f"A sale needs a name. That and its coupons have up to {MAX_TEXT_LENGTH} characters."
        )
    if not 0 < span[1] - span[0] <= MAX_DAYS * DAY:
        raise InputError(
            f"A sale ends after it starts, and within {MAX_DAYS} days. Longer is the new normal."
        )
    if not 0 <= percent_off <= MAX_PERCENT_OFF:
        raise InputError(f"Give the deepest discount as a number from 0 to {MAX_PERCENT_OFF}.")
    with context.database.write() as connection:
        described = {"name": name, "percent_off": percent_off, "coupon": coupon or None, "added_by": reviewer}
        stream.add_sale(connection, starts_at=span[0], ends_at=span[1], **described)
        for surge in stream.latest_disruptions(connection, 100, kind=SURGE, excuse=None):
            if span[0] - HOUR <= surge.started_at <= span[1]:
                ended_at = surge.ended_at or context.clock()
                stream.update_disruption(connection, surge.id, excuse="sale", ended_at=ended_at)
        return _score_again(connection, flags.flagged_keys(connection, True, *span))


def remove_sale(context: Context, sale_id: int) -> None:
    """Delete a sale, and have its orders scored again as those of any other day."""
    with context.database.write() as connection:
        sale = stream.remove_sale(connection, sale_id)
        pks = history.keys_placed(connection, sale.starts_at, sale.ends_at) if sale else []
    for start in range(0, len(pks), _CHUNK):
        with context.database.write_chunk() as connection:
            _score_again(connection, pks[start : start + _CHUNK])


def _score_again(connection: Connection, pks: list[int]) -> int:
    decided = {pk for pk, log in verdicts.logs_of(connection, pks).items() if verdicts.standing(log)}
    orders.make_pending(connection, set(pks) - decided)
    return len(pks) - len(decided)
