"""What a user can say about how files are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from orderwatch.fields import DEFAULT_STORE

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal[".", ","]


@dataclass(frozen=True)
class ReadOptions:
    """Settings for reading; whatever is None is worked out from the file."""

    timezone: str = "UTC"
    store: str = DEFAULT_STORE
    currency: str | None = None
    encoding: str | None = None
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    # A column that must not become part of the orders, such as a backtest's labels.
    set_aside: str = ""
    card_key: bytes = b""
    # The key of a preset to use, where the source is known and need not be recognised.
    preset: str = ""
    keep_tests: bool = False
