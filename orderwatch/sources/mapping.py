"""Guess which column holds which field, from the columns' names."""

import re
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from babel.numbers import list_currencies

from orderwatch.errors import InputError, suggestion

AMOUNT_FIELDS = ("total", "line_total", "unit_price")


def guess_mapping(header: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Return the column for each field found. `chosen` goes first, and an empty name there unmaps a field."""
    mapping = {}
    for field, wanted in chosen.items():
        exact = [column for column in header if column == wanted]
        if matches := exact or [column for column in header if wanted and _key(column) == _key(wanted)]:
            mapping[field] = matches[0]

    free: dict[str, str] = {}
    for column in header:
        if column not in mapping.values():
            free.setdefault(_key(column), column)
    for column in list(free.values()):
        free.setdefault(_key(_without_unit(column)), column)

    for field, names in vocabulary()["fields"].items():
        candidates = (free.get(_key(name)) for name in names)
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


def words_of(name: str) -> list[str]:
    """Split a column's name into lower-case words without accents: `InvoiceNo` gives `invoice`, `no`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    plain = "".join(c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", plain.casefold())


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


def _without_unit(name: str) -> str:
    bare = re.sub(r"\s*[(\[][^%]*[)\]]\s*$", "", name)
    words = words_of(bare)
    return " ".join(words[:-1]) if currency_in_name(bare) or words[-1:] in (["utc"], ["gmt"]) else bare


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    # A percentage is not an amount, so `Discount %` must not be taken for `Discount`.
    return "".join(words_of(name)) + "%" * ("%" in name)
