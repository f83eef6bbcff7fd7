"""What people have decided in advance: trust and watch lists, and rules. These need no model."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from orderwatch import fields, money
from orderwatch.arrays import Ints, Mask
from orderwatch.orders import float_column, text_column
from orderwatch.scoring.identities import country_code
from orderwatch.scoring.reasons import Reason
from orderwatch.scoring.timeline import Sale, Timeline
from orderwatch.scoring.words import RULE, TRUSTED, WATCHED

# Where a flag ranks that someone asked for, unless its own score is higher.
ASKED_FOR = 4.0
PRODUCT = "sku"

_ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_TEXT_METHODS = dict(zip(fields.TEXT_COMPARISONS, ("__contains__", "startswith", "endswith"), strict=True))


class Entry(NamedTuple):
    """An identity or product on the `trust` or `watch` list, for orders placed until it expires."""

    list: str
    field: str
    key: int
    reason: str
    expires_at: int | None


class Condition(NamedTuple):
    """A field, a comparison, and a value or a list of them."""

    field: str
    comparison: str
    value: Any


class Rule(NamedTuple):
    """Its `action`, `flag` or `trust`, applies to orders that meet all of its conditions."""

    name: str
    action: str
    conditions: Sequence[Condition]


@dataclass(frozen=True)
class Policy:
    """The lists, rules and sales in force."""

    entries: Sequence[Entry] = ()
    rules: Sequence[Rule] = ()
    sales: Sequence[Sale] = ()

    def rulings(self, timeline: Timeline, rows: Ints) -> dict[int, list[Reason]]:
        """Return what applies to some rows, by their positions among them."""
        found: dict[int, list[Reason]] = {}
        positions = np.full(len(timeline), -1)
        positions[rows] = np.arange(len(rows))
        for field in dict.fromkeys(entry.field for entry in self.entries):
            for row, ruling in self._listed(timeline, field):
                found.setdefault(int(positions[row]), []).append(ruling)
        for rule in self.rules:
            ruling = {"code": RULE if rule.action == "flag" else TRUSTED, "subject": "", "why": rule.name}
            for at in np.flatnonzero(matches(rule, timeline)[rows]).tolist():
                found.setdefault(at, []).append(ruling)
        found.pop(-1, None)
        return found

    def _listed(self, timeline: Timeline, field: str) -> list[tuple[int, Reason]]:
        entries = {(entry.key, entry.list): entry for entry in self.entries if entry.field == field}
        keys = timeline.product if field == PRODUCT else timeline.key(field)
        listed = []
        for at in np.flatnonzero(np.isin(keys, [key for key, _ in entries])).tolist():
            row = int(timeline.owners[at]) if field == PRODUCT else at
            line = {"line": at - int(timeline.line_bounds[row])} if field == PRODUCT else {}
            for name, code in (("watch", WATCHED), ("trust", TRUSTED)):
                entry = entries.get((keys[at], name))
                if entry and (entry.expires_at is None or timeline.times[row] <= entry.expires_at):
                    listed.append((row, {"code": code, "subject": field, "why": entry.reason, **line}))
        return listed


NO_POLICY = Policy()


def raises(rulings: Sequence[Reason]) -> bool:
    """Tell whether any of an order's rulings asks for a flag."""
    return any(ruling["code"] != TRUSTED for ruling in rulings)


def ruled(
    priority: float, line: float, reasons: Sequence[Reason], rulings: Sequence[Reason]
) -> tuple[float, list[Reason]]:
    """Return an order's priority after its rulings, and the one that decided it. A watch outweighs trust.

    A trusted product excuses only a flag that is about it, or it would hide any order that it is in.
    """
    if raises(rulings):
        asking = next(ruling for ruling in rulings if ruling["code"] != TRUSTED)
        return float(np.nanmax([priority, line, ASKED_FOR])), [asking]
    odd_line = next((reason.get("line", -1) for reason in reasons if reason["code"] != TRUSTED), -1)
    trusting = [ruling for ruling in rulings if ruling.get("line", odd_line) == odd_line]
    return (0.0, trusting[:1]) if trusting else (priority, [])


def matches(rule: Rule, timeline: Timeline) -> Mask:
    """Tell which orders meet a rule. Its conditions on lines must all hold on one line."""
    met = np.ones(len(timeline), bool)
    on_lines = [_meets(each, timeline) for each in rule.conditions if each.field in fields.LINE_FIELDS]
    if on_lines:
        met = np.bincount(timeline.owners, np.all(on_lines, axis=0), len(timeline)) > 0
    for condition in (each for each in rule.conditions if each.field not in fields.LINE_FIELDS):
        met &= _meets(condition, timeline)
    return met


def column_of(field: str) -> str:
    """Return the column that a rule's field means."""
    return field if field in fields.MAPPABLE or field.startswith(fields.EXTRA) else fields.EXTRA + field


def _meets(condition: Condition, timeline: Timeline) -> Mask:
    """A blank meets nothing, and letter case does not matter."""
    field, comparison, value = condition
    of_lines = field in fields.LINE_FIELDS
    frame = timeline.batch.lines if of_lines else timeline.batch.orders
    wanted = pd.Series(value if isinstance(value, list) else [value], dtype=object)
    if field in fields.NUMBER_FIELDS:
        amounts = float_column(frame, field) / (1 if field == "quantity" else money.SCALE)
        values = pd.Series(timeline.price if field == "unit_price" else amounts)
    elif comparison in _ORDERINGS:
        values = pd.Series(timeline.number(column_of(field))[len(timeline.past) :])
    else:
        spelling = country_code if field.endswith("_country") else str.lower
        values = text_column(frame, column_of(field)).map(spelling, na_action="ignore")
        wanted = wanted.map(str).map(spelling)
    if comparison in _ORDERINGS:
        met = _ORDERINGS[comparison](values, value)
    elif comparison in _TEXT_METHODS:
        method = _TEXT_METHODS[comparison]
        met = values.isin([text for text in values.dropna().unique() if getattr(text, method)(wanted[0])])
    else:
        met = values.isin(wanted.tolist()) == (comparison in ("=", "in"))
    mask = (met & values.notna()).to_numpy(bool)
    return mask if of_lines else timeline.padded(mask)
