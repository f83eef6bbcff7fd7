"""Guess which column holds which field, from the columns' names."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

lazy from babel.numbers import list_currencies

from orderwatch.errors import InputError, suggestion
from orderwatch.fields import LINE_FIELDS

AMOUNT_FIELDS = ("total", "line_total", "unit_price")
# Columns that come from a record's list of lines begin with this.
LINES = "lines."


def guess_mapping(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Return the column for each field found. `chosen` goes first, and an empty name there unmaps a field."""
    return dict(_guessed(tuple(header), frozendict(chosen)))


@lru_cache(maxsize=16)
def _guessed(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    mapping = {}
    for field, wanted in chosen.items():
        exact = [column for column in header if column == wanted]
        if matches := exact or [
            column for column in header if wanted and name_key(column) == name_key(wanted)
        ]:
            mapping[field] = matches[0]

    free = [column for column in header if column not in mapping.values()]
    of_order = _by_key({column: column for column in free if not column.startswith(LINES)})
    of_lines = _by_key({column.removeprefix(LINES): column for column in free if column.startswith(LINES)})
    for field, names in vocabulary()["fields"].items():
        if of_lines and field in LINE_FIELDS:
            candidates = (
                of_lines.get(name_key(n)) for n in (*names, *vocabulary()["within_lines"].get(field, ()))
            )
        else:
            candidates = (of_order.get(name_key(name)) for name in names)
        found = next((column for column in candidates if column and column not in mapping.values()), None)
        if found and field not in chosen:
            mapping[field] = found
    return mapping


def require_fields(header: Sequence[str], mapping: Mapping[str, str], chosen: Mapping[str, str]) -> None:
    """Raise InputError unless the mapping is enough to make orders."""
    for field, wanted in chosen.items():
        if wanted and field not in mapping:
            raise InputError(f"there is no column {wanted!r} for {field}. {suggestion(wanted, header)}")
    listed = ", ".join(header[:40]) + (", ..." if len(header) > 40 else "")
    for field, meaning, found in (
        ("placed_at", "when the order was placed", "placed_at" in mapping),
        ("total", "the order's total or a line's price", any(name in mapping for name in AMOUNT_FIELDS)),
    ):
        if not found:
            raise InputError(
                f"no column looks like {meaning}. Name it with --map {field}=COLUMN, or under [columns] "
                f"in config.toml. The columns are: {listed}"
            )


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Split a column's name into lower-case words without accents: `InvoiceNo` gives `invoice`, `no`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    plain = "".join(c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return tuple(re.findall(r"[^\W_]+", plain.casefold()))


def currency_in_name(name: str) -> str | None:
    """Return the currency that a name such as `Total (EUR)` ends with."""
    words = words_of(name)
    return words[-1].upper() if len(words) > 1 and words[-1].upper() in currencies() else None


@cache
def currencies() -> frozenset[str]:
    """Return the ISO currency codes, without those that are also everyday words."""
    return frozenset(list_currencies()) - {"ALL", "TOP", "CUP", "XXX"}


@cache
def vocabulary() -> dict[str, Any]:
    """Return the contents of `column_names.toml`."""
    return tomllib.loads(files(__package__).joinpath("column_names.toml").read_text("utf-8"))


def _by_key(columns: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for spelling in (str, _without_unit):
        for name, column in columns.items():
            found.setdefault(name_key(spelling(name)), column)
    return found


def _without_unit(name: str) -> str:
    bare = re.sub(r"\s*[(\[][^%]*[)\]]\s*$", "", name)
    words = words_of(bare)
    return " ".join(words[:-1]) if currency_in_name(bare) or words[-1:] in (("utc",), ("gmt",)) else bare


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Return what two spellings of a column's name share. `Discount %` is no amount, so not `Discount`."""
    return "".join(words_of(name)) + "%" * ("%" in name)
