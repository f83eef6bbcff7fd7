"""A reason as two bars: this order's value, and the usual one."""

from collections.abc import Callable
from typing import NamedTuple

from orderwatch.orders import Record
from orderwatch.scoring.identities import DEPTH
from orderwatch.scoring.reasons import Reason
from orderwatch.scoring.signals import SIGNALS
from orderwatch.scoring.signals.base import amount, number, share
from orderwatch.times import spoken_duration


class Bar(NamedTuple):
    """`length` is from 0 to 1, and `text` is the value in words."""

    label: str
    length: float
    text: str


_UNITS: dict[str, Callable[[float, Record], str]] = {
    "amount": amount,
    "number": lambda value, _: number(value),
    "share": lambda value, _: share(value) if value else "none",
    "duration": lambda value, _: spoken_duration(value),
}
_FAMILY_UNITS = {
    **dict.fromkeys(("total", "small total", "sums", "price"), "amount"),
    **dict.fromkeys(("absence", "account"), "duration"),
    **dict.fromkeys(("rush", "rarity", "hour", "countries"), "share"),
}
_LABELS = {
    "total_mismatch": ("Total", "Its lines"),
    "details_new": ("Orders with these", "Earlier orders"),
    **dict.fromkeys(("category_rare", "hour_rare", "country_mismatch"), ("Orders like this", "Other orders")),
    **dict.fromkeys(("spend_high", "takeover"), ("This order", "Their usual")),
}


def picture(reason: Reason, order: Record) -> list[Bar]:
    """Return the two bars, or none for a reason that compares nothing."""
    if reason["code"] not in SIGNALS or reason["code"] == "duplicate":
        return []
    unit, *values = _compared(reason)
    longest = max(map(abs, values)) or 1.0
    own = "This order" if unit in ("amount", "duration") or "line" in reason else "Here"
    return [
        Bar(label, abs(value) / longest, _UNITS[unit](value, order))
        for label, value in zip(_LABELS.get(reason["code"], (own, "Usual")), values, strict=True)
    ]


def _compared(facts: Reason) -> tuple[str, float, float]:
    code, family = facts["code"], SIGNALS[facts["code"]].family
    unit = _FAMILY_UNITS.get(family, "number")
    match code:
        case "details_new":
            return unit, 0, facts["orders"]
        case "absence_long":
            return unit, facts["gap"], facts["usual"]
        case "takeover":
            unit = "amount"
        case "declines_run":
            return "share", facts["actual"] / facts["orders"], facts["usual"]
        case "number_low":
            return unit, facts["actual"], facts["low"]
        case _ if code == "discount_deep" or facts["subject"] == "tax":
            unit = "share"
        case _ if family == "rush":
            return unit, facts["actual"] / DEPTH, facts["usual"]
        case _ if "actual" not in facts:
            return unit, facts["usual"], 1 - facts["usual"]
    return unit, facts["actual"], facts.get("usual", int(code != "failures"))
