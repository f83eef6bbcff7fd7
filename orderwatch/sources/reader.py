"""Tables become orders, with every row that cannot be one kept as rejected."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace

import pandas as pd

from orderwatch.arrays import Ints
from orderwatch.errors import AmbiguityError
from orderwatch.orders import Batch, Rejected, hash_text
from orderwatch.sources.assembly import assemble
from orderwatch.sources.cards import without_card_numbers
from orderwatch.sources.columns import Layout, read_columns
from orderwatch.sources.delimited import cells_of
from orderwatch.sources.labels import columns_named
from orderwatch.sources.mapping import guess_mapping, require_fields
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.parts import Parts
from orderwatch.sources.presets import Preset, presets, recognised
from orderwatch.sources.table import Table, joined
from orderwatch.versions import CLASH, with_fingerprints


@dataclass(frozen=True)
class Reading:
    """The orders of one table. `skipped` rows are sound, but no orders: drafts and tests.

    `ids` has the order id of each row where an order may have several, and is otherwise empty.
    """

    batch: Batch
    faults: dict[int, str]
    skipped: list[Rejected]
    layout: Layout
    table: Table
    ids: pd.Series
    is_last: bool = True

    def rejected(self, clashes: Batch | None = None) -> list[Rejected]:
        """Return the bad rows, with those of orders whose ids turned out to belong to other orders."""
        reasons = dict(self.faults)
        for order in clashes.records() if clashes else ():
            rows = self.ids.index[self.ids == order["order_id"]].tolist() or [order["row"]]
            reasons = dict.fromkeys(rows, CLASH.format(order_id=order["order_id"])) | reasons
        found = sorted([*self.table.rejected, *_rejected(self.table, reasons)], key=lambda each: each.row)
        return self._with_other_lines(found) if found and len(self.ids) else found

    def _with_other_lines(self, rejected: list[Rejected]) -> list[Rejected]:
        """A file's lines are an order's whole set, so a mended line has to be sent with the others."""
        owners = (
            self.ids.to_dict()
            if len(rejected) > 1000
            else self.ids.filter([each.row for each in rejected]).to_dict()
        )
        if (column := self.layout.mapping.get("order_id", "").split(" or ")[0]) in self.table.cells:
            at = self.table.cells.columns.get_loc(column)
            owners |= {
                e.row: "".join(cells_of(e.text, self.table.delimiter)[at : at + 1])
                for e in self.table.rejected
            }
        good = self.ids[self.ids.isin({owners.get(each.row) for each in rejected}) & self.ids.notna()]
        good = good.drop([each.row for each in rejected], errors="ignore")
        others = pd.Series(self.table.text_of(good.index), dtype="str").groupby(good).agg("\n".join).to_dict()
        return [replace(each, others=others.pop(owners.get(each.row), "")) for each in rejected]


def read_tables(
    tables: Iterable[Table],
    options: ReadOptions,
    layout: Layout | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Iterator[Reading]:
    """Read the tables of one source in parts that each hold whole orders, all with one layout."""
    with closing(Parts(tables, lambda table: _order_keys(table, options))) as parts:
        layout, open_questions = layout or Layout(), []
        for number in range(len(parts)):
            try:
                yield replace(read_table(parts[number], options, layout), is_last=number + 1 == len(parts))
            except AmbiguityError:  # A later part may settle it.
                open_questions.append(number)
            progress((number + 1) / len(parts))
        for number in open_questions:
            yield replace(read_table(parts[number], options, layout), is_last=number + 1 == len(parts))


def read_table(table: Table, options: ReadOptions, layout: Layout) -> Reading:
    """Return a table's orders. An empty layout is filled in, and so are formats as they are decided."""
    header = list(table.cells)
    preset = presets().get(layout.preset or options.preset) or (
        None if layout.mapping else recognised(header)
    )
    layout.header = joined(header, table.delimiter) if table.texts is None else ""
    table = without_card_numbers(table, _id_columns(header, preset, options), options.card_key)
    source = table
    table = preset.unpacked(replace(table, cells=preset.respelt(table.cells))) if preset else table
    cells, skipped = table.cells, []
    if options.set_aside:
        cells = cells.drop(columns=columns_named(cells, options.set_aside))
    if preset:
        if reasons := _by_origin(preset.skipped(cells, options.keep_tests), table):
            skipped = _rejected(table, reasons)
            cells = cells[~(cells.index if table.origin is None else table.origin).isin(list(reasons))]
        cells = _by_preset(cells, preset, layout, options)
    elif not layout.mapping:
        layout.mapping = guess_mapping(list(cells), options.columns)
    require_fields(list(cells), layout.mapping, {} if options.preset else options.columns)
    rows = read_columns(cells, layout, options, preset)
    batch = with_fingerprints(assemble(rows, layout, options, table.origin))
    has_rows_per_line = table.origin is None and len(batch.lines) and "order_id" in layout.mapping
    ids = rows.values["order_id"] if has_rows_per_line else pd.Series(dtype="str")
    return Reading(
        batch,
        _by_origin(rows.faults, table),
        skipped,
        deepcopy(layout),  # Later tables may add to it.
        table if table.origin is not None else source,
        ids,
    )


def _by_preset(cells: pd.DataFrame, preset: Preset, layout: Layout, options: ReadOptions) -> pd.DataFrame:
    """The user's own choice of columns goes over the preset's."""
    chosen = {
        name: column
        for name, column in guess_mapping(list(cells), options.columns).items()
        if name in options.columns
    }
    original = cells
    cells, mapping = preset.applied(cells, chosen.values())
    mapping = {
        name: column
        for name, column in mapping.items()
        if name not in options.columns and column not in chosen.values()
    }
    cells = cells.assign(**{column: original[column] for column in chosen.values()}) if chosen else cells
    layout.preset, layout.mapping, layout.formats = (
        preset.key,
        mapping | chosen,
        preset.formats | layout.formats,
    )
    if not preset.guess_roles:
        others = [name for name in cells if name not in layout.mapping.values()]
        layout.roles |= {name: preset.roles.get(name, "shown") for name in others}
    return cells


def _id_columns(header: list[str], preset: Preset | None, options: ReadOptions) -> list[str]:
    """One long id in ten passes for a card number, so these columns are never taken for them."""
    guessed = guess_mapping(header, options.columns)
    named = [
        column
        for name in ("order_id", "customer_id", "sku")
        for column in (preset.sources_of(name) if preset else ())
    ]
    return [*named, *(guessed[name] for name in ("order_id", "sku") if name in guessed)]


def _order_keys(table: Table, options: ReadOptions) -> Ints | None:
    """Return what the rows of one order share, or None if every record is whole in itself."""
    preset = presets().get(options.preset) or recognised(table.cells)
    if table.origin is not None:
        return None
    cells = preset.respelt(table.cells) if preset else table.cells
    column = (
        preset.group_by
        if preset and preset.group_by
        else guess_mapping(list(cells), options.columns).get("order_id")
    )
    if column not in cells:
        # Ids are then made by counting identical rows, so those belong together.
        return pd.util.hash_pandas_object(cells, index=False).to_numpy().view("int64")
    return hash_text(cells[column].ffill())


def _by_origin(reasons: Mapping[int, str], table: Table) -> dict[int, str]:
    if table.origin is None:
        return dict(reasons)
    return {int(table.origin[row]): reasons[row] for row in sorted(reasons, reverse=True)}


def _rejected(table: Table, reasons: Mapping[int, str]) -> list[Rejected]:
    return [Rejected(number, reasons[number], text) for number, text in table.text_of(reasons).items()]
