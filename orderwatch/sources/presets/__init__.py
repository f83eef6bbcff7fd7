"""What each platform's export or payload means. Presets are the TOML files here, and this applies them."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import Any
from zoneinfo import available_timezones

lazy import pandas as pd

from orderwatch import fields, money
from orderwatch.fields import Role
from orderwatch.sources.mapping import LINES, name_key
lazy from orderwatch.sources.numbers import NumberColumn
lazy from orderwatch.sources.table import Table, text_frame

OWN = "orderwatch"
# The platforms whose orders may also be among Stripe's charges.
SHOPS = ("shopify", "woocommerce", "magento")

_ALWAYS_MAPPED = ("order_id", "placed_at", "total")


@dataclass(frozen=True)
class Preset:
    """One format. Each TOML table here has these settings, or `zones_from` to borrow another's zones."""

    key: str
    name: str
    platform: str
    # A table is this format if it has all of these columns.
    recognise: list[str]
    # For each field: a column, columns to take the first filled of, or {join = [...]} or {add = [...]}.
    columns: dict[str, Any]
    # The other columns that were known when the order was placed. All the rest are only shown.
    roles: dict[str, Role] = field(default_factory=dict)
    # If given, the only other columns that are kept.
    keep: list[str] | None = None
    # Whether other columns get a role as in any unknown file.
    guess_roles: bool = False
    # Formats that need no guessing, as a Layout holds them.
    formats: dict[str, str] = field(default_factory=dict)
    # Rows that are no orders: {column, values, reason}, and `test` if it is a platform's test order.
    skip: list[dict[str, Any]] = field(default_factory=list)
    # A column whose value is on every row of an order, when the id is only on the first.
    group_by: str | None = None
    # For each field: values that mean nothing, and what a blank means.
    nothing: dict[str, str] = field(default_factory=dict)
    blank: dict[str, str] = field(default_factory=dict)
    # {column, value}: rows that are refunds, which may repeat the id of their sale.
    refunds: dict[str, str] | None = None
    # {column, names}: the column that names the time zone, and what its names mean.
    zones: dict[str, Any] | None = None
    # A pattern for columns that each hold one line, as `name:value|name:value`.
    packed_lines: str | None = None
    usual_date_order: str | None = None
    # If amounts are whole minor units: the currencies that have other than two decimals, by their number.
    minor_units: dict[str, list[str]] | None = None

    @property
    def wanted(self) -> list[str]:
        """Every column that the preset names."""
        named = [name for rule in self.columns.values() for name in _sources(rule)]
        return [*named, *self.roles, *(self.keep or ()), *(rule["column"] for rule in self.skip)]

    def sources_of(self, name: str) -> list[str]:
        """Return the columns that a field is made from."""
        return _sources(self.columns.get(name, []))

    def zones_of(self, cells: pd.DataFrame) -> pd.Series | None:
        """Return each row's time zone, if the format names it. One that is not known is blank."""
        if not self.zones or self.zones["column"] not in cells:
            return None
        by_city = {zone.rpartition("/")[2].replace("_", " "): zone for zone in sorted(available_timezones())}
        return cells[self.zones["column"]].map(by_city | self.zones["names"])

    def unpacked(self, table: Table) -> Table:
        """Spread rows that hold several lines over a row for each."""
        packed = [
            name for name in table.cells if self.packed_lines and re.fullmatch(self.packed_lines, name, re.I)
        ]
        if not packed or table.origin is not None:
            return table
        items = table.cells[packed].stack().dropna().droplevel(1)
        lines = pd.DataFrame(
            [dict(p.partition(":")[::2] for p in item.split("|")) for item in items], items.index
        )
        lines = lines.add_prefix(LINES).filter(self.wanted).fillna("")
        clean = text_frame(dict(enumerate(lines.itertuples(index=False, name=None))), lines.shape[1])
        cells = table.cells.drop(columns=packed).join(
            clean.set_axis(lines.columns, axis=1).set_axis(lines.index)
        )
        own = [name for name in cells if not name.startswith(LINES)]
        origin, cells = pd.Series(cells.index), cells.reset_index(drop=True)
        cells.loc[origin.duplicated(), own] = None
        return replace(table, cells=cells, origin=origin, texts=table.text_of(table.cells.index))

    def skipped(self, cells: pd.DataFrame, keep_tests: bool) -> dict[int, str]:
        """Return the reason for each row that is no order."""
        reasons: dict[int, str] = {}
        for rule in self.skip:
            if rule["column"] in cells and not (keep_tests and rule.get("test")):
                rows = cells.index[cells[rule["column"]].str.lower().isin(rule["values"])]
                reasons |= dict.fromkeys(rows.tolist(), rule["reason"])
        return reasons

    def respelt(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Give columns the preset's spelling of their names."""
        if self.guess_roles:
            return cells
        others = filter(
            None, [self.group_by, *(rule["column"] for rule in (self.zones, self.refunds) if rule)]
        )
        spellings = {name_key(name): name for name in (*self.wanted, *others) if name not in cells}
        return cells.rename(columns={name: spellings.pop(name_key(name), name) for name in cells})

    def applied(self, cells: pd.DataFrame, spare: Iterable[str]) -> tuple[pd.DataFrame, dict[str, str]]:
        """Return the cells with a column for each field, and the mapping. Columns in `spare` are kept."""
        made, mapping, used = {}, {}, set[str]()
        for name, rule in self.columns.items():
            present = [source for source in _sources(rule) if source in cells]
            if present or name in (*_ALWAYS_MAPPED, *self.blank):
                label, values = self._field(name, rule, cells, present)
                mapping[name] = label if label not in made else f"{label} ({name})"
                made[mapping[name]] = values
                used.update(present if isinstance(rule, dict) or self.guess_roles else ())
        if self.minor_units is not None:
            made[mapping["total"]] = self.major_units(
                made[mapping["total"]], cells.get(mapping.get("currency"))
            )
        kept = [
            n
            for n in cells
            if n not in made and n not in used and (self.keep is None or n in (*self.roles, *self.keep))
        ]
        kept += [name for name in spare if name in cells and name not in made and name not in kept]
        arrays = {name: column.array for name, column in (made | {n: cells[n] for n in kept}).items()}
        return pd.DataFrame(arrays, cells.index, copy=False), mapping

    def major_units(self, amounts: pd.Series, currencies: pd.Series | None) -> pd.Series:
        """Turn whole minor units, as text, into decimal text."""
        places = {code: int(number) for number, codes in (self.minor_units or {}).items() for code in codes}

        def converted(amount: str, currency: str) -> str:
            if not re.fullmatch(r"-?[0-9]{1,18}", amount):
                return amount
            return f"{Decimal(amount).scaleb(-places.get(str(currency).upper(), 2)):.4f}"

        codes = currencies if currencies is not None else pd.Series("", amounts.index)
        texts = map(converted, amounts.fillna(""), codes, strict=True)
        return pd.Series(texts, amounts.index, "str").replace("", None)

    def _field(self, name: str, rule: Any, cells: pd.DataFrame, present: list[str]) -> tuple[str, pd.Series]:
        columns = [cells[source] for source in present]
        if not columns:
            label, values = _sources(rule)[0], pd.Series(index=cells.index, dtype="str")
        elif isinstance(rule, dict) and len(columns) > 1:
            label, values = " + ".join(present), (_added if "add" in rule else _joined)(columns)
        else:
            label, values = " or ".join(present), columns[0]
            if name == "order_id" and self.group_by in cells:
                groups = cells[self.group_by].ffill()
                values = values.groupby(groups).ffill().groupby(groups).bfill().fillna(values)
            for column in columns[1:]:
                values = values.fillna(column)
        if name == "order_id" and self.refunds and self.refunds["column"] in cells:
            values = values.mask(
                cells[self.refunds["column"]].str.lower() == self.refunds["value"], values + "-refund"
            )
        values = values.mask(values == self.nothing[name]) if name in self.nothing else values
        return label, values.fillna(self.blank[name]) if name in self.blank else values


@cache
def presets() -> dict[str, Preset]:
    """Return every preset, by its key."""
    paths = sorted((path for path in files(__package__).iterdir() if path.name.endswith(".toml")), key=str)
    loaded = {key: values for path in paths for key, values in tomllib.loads(path.read_text("utf-8")).items()}
    for values in loaded.values():
        if "zones_from" in values:
            values["zones"] = loaded[values.pop("zones_from")]["zones"]
    return {key: Preset(key, **values) for key, values in loaded.items()} | {OWN: _own_format()}


def _own_format() -> Preset:
    """Programs send Orderwatch's own names, with a point for decimals, so nothing is guessed from a batch."""
    columns = {name: name for name in fields.ORDER_FIELDS} | {
        name: [LINES + name, name] for name in fields.LINE_FIELDS
    }
    formats = dict.fromkeys(fields.NUMBER_FIELDS, ".") | dict.fromkeys(fields.TIME_FIELDS, "either")
    return Preset(OWN, "Orderwatch JSON", "", [], columns, guess_roles=True, formats=formats)


def platform_of(key: str) -> str:
    """Return the platform that a preset is for, or nothing."""
    return presets()[key].platform if key in presets() else ""


def recognised(header: Iterable[str]) -> Preset | None:
    """Return the preset for a table with these columns, if there is one."""
    names = set(map(name_key, header))
    return next(
        (p for p in presets().values() if p.recognise and names.issuperset(map(name_key, p.recognise))), None
    )


def _sources(rule: Any) -> list[str]:
    return [rule] if isinstance(rule, str) else rule if isinstance(rule, list) else next(iter(rule.values()))


def _joined(columns: list[pd.Series]) -> pd.Series:
    text = columns[0]
    for column in columns[1:]:
        text = (text + ", " + column).fillna(text).fillna(column)
    return text


def _added(columns: list[pd.Series]) -> pd.Series:
    """A cell that is no number is passed on as it is, so that its row is rejected."""
    numbers = [NumberColumn(column) for column in columns]
    votes = sum((number.votes() for number in numbers[1:]), numbers[0].votes())
    amounts = pd.concat(
        [number.amounts("," if votes[","] > votes["."] else ".") for number in numbers], axis=1
    )
    text = (
        amounts.sum(axis=1, min_count=1).dropna().map(lambda amount: f"{money.to_decimal(int(amount)):.4f}")
    )
    text = text.astype("str").reindex(amounts.index)
    for at, column in enumerate(columns):
        text = text.mask(column.notna() & amounts.iloc[:, at].isna(), column)
    return text
