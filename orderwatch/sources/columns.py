"""A table of text becomes typed columns named for their fields, with a fault noted for each bad row."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from orderwatch import fields
from orderwatch.arrays import Mask
from orderwatch.errors import AmbiguityError
from orderwatch.orders import arrow_text, text_mask
from orderwatch.sources.dates import DateColumn
from orderwatch.sources.mapping import AMOUNT_FIELDS, currency_in_name, words_of
from orderwatch.sources.numbers import NumberColumn, currency_codes
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.presets import Preset

_ESSENTIAL = ("placed_at", "quantity", *AMOUNT_FIELDS)
# What exports write for "nothing". Were these kept, they would link every order that lacks the field.
_NOTHING = (
    "null", "none", "nan", "nat", "nil", "n/a", "#n/a", "\\n", "undefined", "unknown", "(none)", "(blank)",
    "-", "--", "?", "0000-00-00", "0000-00-00 00:00:00",
)  # fmt: skip
_SCIENTIFIC = r"^\d[.,]\d+[eE]\+\d+$"
_MAX_ID_LENGTH = 200


@dataclass
class Layout:
    """How a file is read. Kept with the file, so that rows added later are read the same way."""

    mapping: dict[str, str] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)
    preset: str = ""
    # The roles that the preset gives to other columns.
    roles: dict[str, fields.Role] = field(default_factory=dict)
    # The header row, to put above rejected rows. Records that name their own fields have none.
    header: str = ""


@dataclass
class Rows:
    """Typed values and faults, both indexed by row number."""

    values: pd.DataFrame
    faults: dict[int, str] = field(default_factory=dict)

    def fault(self, cells: pd.Series, bad: Mask, reason: str | Callable[[Any], str]) -> None:
        """Note why the `bad` ones among some cells' rows are. The first reason given for a row stands."""
        if bad.any():
            reasons = {row: reason(cell) if callable(reason) else reason for row, cell in cells[bad].items()}
            self.faults = reasons | self.faults

    def good(self) -> pd.DataFrame:
        """Return the rows with no fault."""
        return self.values.drop(index=list(self.faults), errors="ignore") if self.faults else self.values


def read_columns(
    cells: pd.DataFrame, layout: Layout, options: ReadOptions, preset: Preset | None = None
) -> Rows:
    """Convert each mapped column, and keep the others as extras. Formats decided go into `layout`."""
    text = {name: cleaned_text(cells[column], name) for name, column in layout.mapping.items()}
    if "placed_time" in text:
        text["placed_at"] = _with_time(text["placed_at"], text.pop("placed_time"))
    numbers = {name: NumberColumn(text[name]) for name in fields.NUMBER_FIELDS if name in text}
    dates = {name: DateColumn(text[name]) for name in fields.TIME_FIELDS if name in text}

    rows, zones = (
        Rows(pd.DataFrame({n: c.array for n, c in text.items()}, cells.index, copy=False)),
        preset.zones_of(cells) if preset else None,
    )
    for name, mark in _decide(numbers, options.decimal_mark, layout, cells).items():
        parsed = numbers[name].floats(mark) if name == "quantity" else numbers[name].amounts(mark)
        _accept(rows, name, parsed, "a number", layout, options)
    for name, order in _decide(
        dates, options.date_order, layout, cells, preset.usual_date_order if preset else None
    ).items():
        in_utc = {"utc", "gmt"}.intersection(words_of(layout.mapping[name]))
        parsed = dates[name].moments(order, "UTC" if in_utc else options.timezone)
        for zone in zones.dropna().unique() if zones is not None else ():
            parsed = parsed.mask(zones == zone, dates[name].moments(order, zone))
        _accept(rows, name, parsed, "a date", layout, options)

    _add_currency(rows.values, numbers, layout, options)
    _check_ids(rows, layout)
    others = {
        name: cells[name].array for name in cells.columns.tolist() if name not in layout.mapping.values()
    }
    if extras := {fields.EXTRA + name: each for name, each in others.items() if not each.isna().all()}:
        rows.values = pd.concat([rows.values, pd.DataFrame(extras, cells.index, copy=False)], axis=1)
    return rows


def cleaned_text(cells: pd.Series, name: str) -> pd.Series:
    """Return a field's cells without the marks that programs add, and with words for nothing as blanks."""
    if name in ("note", "description"):
        return cells
    if name not in (*fields.TEXT_FIELDS, "sku"):
        return _blanked(cells, (*_NOTHING, "na"))
    # Spreadsheets guard digits with an apostrophe or ="...", and pandas writes 17850 as 17850.0.
    text = arrow_text(cells)
    if pc.any(pc.or_(pc.starts_with(text, "'"), pc.starts_with(text, '="'))).as_py():
        cells = cells.str.replace(r"^'([+\d][\d\s()-]*)$", r"\1", regex=True)
        cells = cells.str.replace(r'^="(.+)"$', r"\1", regex=True)
    if name in ("order_id", "customer_id") and pc.any(pc.ends_with(arrow_text(cells), ".0")).as_py():
        cells = cells.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return _blanked(cells, _NOTHING)


def _blanked(cells: pd.Series, words: tuple[str, ...]) -> pd.Series:
    blank = pc.is_in(pc.ascii_lower(arrow_text(cells)), pa.array(words, pa.large_string()))
    return cells.mask(text_mask(blank)) if pc.any(blank).as_py() else cells


def _with_time(days: pd.Series, clocks: pd.Series) -> pd.Series:
    dated = days.str.replace(r"[T ]00:00(:00)?$", "", regex=True)
    joinable = clocks.str.match(r"\d\d?[:.h]\d\d|\d\d?\s*[apAP]") & ~dated.str.contains(":")
    return (dated + " " + clocks).where(joinable, days)


def _decide(
    columns: Mapping[str, NumberColumn | DateColumn],
    chosen: str | None,
    layout: Layout,
    cells: pd.DataFrame,
    usual: str | None = None,
) -> dict[str, Any]:
    """Pick each column's format: the setting, its own evidence, then that of the file's other columns."""
    votes: dict[str, Counter[Any]] = {name: column.votes() for name, column in columns.items()}
    everywhere = sum(votes.values(), Counter[Any]())
    everywhere.update(layout.formats[name] for name in columns if name in layout.formats)
    decided = {}
    for name, column in columns.items():
        ranked = (votes[name] or everywhere).most_common()
        clear = len(ranked) == 1 or (len(ranked) == 2 and ranked[0][1] >= 3 * ranked[1][1])
        found = chosen or layout.formats.get(name) or (ranked[0][0] if clear else usual)
        if found:
            layout.formats[name] = found
        elif example := column.ambiguous():
            raise _ambiguity(column, example, cells[layout.mapping[name]])
        fallback = "." if isinstance(column, NumberColumn) else "day-first"
        decided[name] = found or (ranked[0][0] if ranked else fallback)
    return decided


def _ambiguity(column: NumberColumn | DateColumn, example: str, cells: pd.Series) -> AmbiguityError:
    where = f"row {cells.str.contains(example, regex=False).idxmax()}, column {cells.name!r}: {example!r}"
    if isinstance(column, NumberColumn):
        return AmbiguityError(
            f"{where} has either decimals or thousands, and nothing in the file settles it. Give the "
            "setting files.decimal_mark: --set files.decimal_mark=. or --set files.decimal_mark=,"
        )
    return AmbiguityError(
        f"{where} is either day first or month first, and nothing in the file settles it. Give the "
        "setting files.date_order: --set files.date_order=day-first or --set files.date_order=month-first"
    )


def _accept(
    rows: Rows, name: str, parsed: pd.Series, kind: str, layout: Layout, options: ReadOptions
) -> None:
    """Keep a converted column, unless it was only a guess and mostly holds something else."""
    text = rows.values[name]
    bad = parsed.array.isna() & ~text.array.isna()
    guessed = not layout.preset and name not in (*_ESSENTIAL, *options.columns)
    if guessed and bad.sum() > text.count() / 2:
        del layout.mapping[name], rows.values[name]
        return
    rows.fault(text, bad, lambda cell: f"{layout.mapping[name]} is not {kind}: '{cell[:60]}'")
    rows.values[name] = parsed


def _add_currency(
    values: pd.DataFrame, numbers: Mapping[str, NumberColumn], layout: Layout, options: ReadOptions
) -> None:
    """Fill blanks from a sign beside the amount, a code in its column's name, or the shop's setting."""
    amount = next(name for name in AMOUNT_FIELDS if name in numbers)
    currency = numbers[amount].currencies()
    if "currency" in values:
        currency = currency_codes(values["currency"]).fillna(currency)
    if assumed := currency_in_name(layout.mapping[amount]) or options.currency:
        currency = currency.fillna(assumed)
    values["currency"] = currency


def _check_ids(rows: Rows, layout: Layout) -> None:
    if "order_id" not in rows.values:
        return
    ids, column = rows.values["order_id"], layout.mapping["order_id"]
    damaged = text_mask(pc.match_substring_regex(arrow_text(ids), _SCIENTIFIC))
    advice = "was rounded by a spreadsheet; export it again without opening it"
    rows.fault(ids, damaged, lambda cell: f"{column} '{cell}' {advice}")
    too_long = text_mask(pc.greater(pc.utf8_length(arrow_text(ids)), _MAX_ID_LENGTH))
    rows.fault(ids, too_long, f"{column} is longer than {_MAX_ID_LENGTH} characters")
