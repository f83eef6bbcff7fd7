"""Orders in time order, as the plain arrays that signals are computed from."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from orderwatch import fields, money
from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.orders import Batch, float_column, hash_text, mix, order_names, text_column
from orderwatch.scoring.identities import BUYER_FIELDS, DEPTH, country_code, identity_keys
from orderwatch.scoring.past import CATEGORIES, NO_PAST, Lines, Past, joined_columns
from orderwatch.scoring.windows import Runs, Windows
from orderwatch.times import DAY, wall_clock


class Sale(NamedTuple):
    """A span in which prices may be lower by up to `percent_off`, and a `coupon` may be used freely."""

    starts_at: int
    ends_at: int
    percent_off: int
    coupon: str | None = None


class Timeline:
    """A batch sorted by time, with what is derived from it worked out once. Money is in whole units here.

    Any `past` takes the first positions. Its orders are blank but for what it holds, and have no lines here.
    """

    def __init__(
        self,
        batch: Batch,
        roles: Mapping[str, fields.Role],
        timezone: str,
        sales: Sequence[Sale] = (),
        past: Past = NO_PAST,
    ) -> None:
        order = batch.time_order()
        self.batch = batch if np.all(np.diff(order) > 0) else batch.take(order)
        self.past = past
        # Where each order of the given batch went.
        self.places = np.argsort(order) + len(past)
        self.roles = roles
        self.timezone = timezone
        self.times = np.concatenate([past.times, self.batch.times]) if len(past) else self.batch.times
        self.sales = [sale for sale in sales if self._during(sale).any()]
        self.owners = self.batch.owners + len(past)
        self.total = self.padded(float_column(self.batch.orders, "total") / money.SCALE, "total")
        self.keys = identity_keys(self.batch, roles)
        if len(past):
            self.keys = joined_columns([past.keys, self.keys], [len(past), len(batch)])
        # What scenes have worked out for the whole timeline, and the norms that they did it by.
        self.derived: tuple[object, dict[object, Any]] = (None, {})
        self._codes: dict[str, Ints] = {}
        self._runs: dict[str, Runs] = {}
        self._categories: dict[str, Ints] = {}
        self._numbers: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.times)

    def as_past(self) -> Past:
        """Return the batch's orders as later ones look back on them."""
        own = slice(len(self.past), None)
        columns = {"total": self.total, "failed": self.failed, "credit": self.credit}
        columns |= {name: self.category(name) for name in CATEGORIES}
        keys, filled = (
            {name: each[own].copy() for name, each in part.items() if each[own].any()}
            for part in (self.keys, columns)
        )
        return Past(self.batch.times, keys, filled, self.lines._replace(owners=self.batch.owners))

    def padded(self, values: NDArray[Any], name: str = "", blank: Any = 0) -> NDArray[Any]:
        """Return a value for each of the batch's orders as one for each position."""
        if not len(self.past):
            return values
        known = self.past.columns.get(name)
        return np.concatenate(
            [np.full(len(self.past), blank, values.dtype) if known is None else known, values]
        )

    def names(self, rows: Ints) -> list[str]:
        """Return the labels that people know some of the batch's orders by."""
        return order_names(self.batch.orders.take(np.maximum(rows - len(self.past), 0)))

    def column(self, field: str) -> Floats:
        """Return a numeric field of the orders as it is stored, with NaN for blanks."""
        return self.padded(float_column(self.batch.orders, field), blank=np.nan)

    def amount(self, field: str) -> Floats:
        """Return a money field of the orders, with NaN for blanks."""
        return self.column(field) / money.SCALE

    def number(self, field: str) -> Floats:
        """Return an extra column as numbers, with NaN for anything else."""
        if field not in self._numbers:
            codes, distinct = pd.factorize(text_column(self.batch.orders, field))
            numbers = pd.to_numeric(distinct.str.replace(",", "."), errors="coerce").to_numpy(np.float64)
            usable = np.append(np.where(np.abs(numbers) < 1e30, numbers, np.nan), np.nan)
            self._numbers[field] = self.padded(usable[codes], blank=np.nan)
        return self._numbers[field]

    def category(self, field: str) -> Ints:
        """Return a key for each order's value of a text field, and 0 for blanks."""
        if field not in self._categories:
            spelling = country_code if field.endswith("_country") else _category
            self._categories[field] = self.padded(_hashed(self.batch.orders, field, spelling), field)
        return self._categories[field]

    def key(self, field: str) -> Ints:
        """Return each order's key under an identity, and 0 for blanks."""
        return self.keys[field] if field in self.keys else np.zeros(len(self), np.int64)

    def codes(self, field: str) -> Ints:
        """Return an identity's keys renumbered from 1, with 0 still blank."""
        if field not in self._codes:
            self._codes[field] = _dense(self.key(field))
        return self._codes[field]

    def sharing(self, field: str, rows: Ints) -> Windows:
        """Return the earlier orders that share each row's identity."""
        if field not in self._runs:
            self._runs[field] = Runs(self.codes(field))
        return self._runs[field].before(rows)

    def customer_history(self, rows: Ints) -> Windows:
        """Return each customer's earlier orders: under their id, and those as a guest with their e-mail."""
        by_id = self.sharing("customer_id", rows)
        if "email" not in self.keys:
            return by_id
        by_email, guest = self.sharing("email", rows), self.key("customer_id") == 0
        return by_id.joined(by_email, guest, ~guest[rows]).replaced(by_email, guest[rows])

    def shop_history(self, rows: Ints) -> Windows:
        """Return the shop's latest orders before each row."""
        return Windows(rows, np.arange(len(self), dtype=np.int32), np.maximum(rows - DEPTH, 0), rows)

    @cached_property
    def on_sale(self) -> Mask:
        """Whether each order was placed during a declared sale."""
        return np.any([np.zeros(len(self), bool), *map(self._during, self.sales)], axis=0)

    @cached_property
    def sale_factor(self) -> Floats:
        """The least share of its usual price that each order may be expected to pay."""
        cuts = (self._during(sale) * sale.percent_off / 100 for sale in self.sales)
        return 1 - np.max([np.zeros(len(self)), *cuts], axis=0)

    @cached_property
    def sale_coupon(self) -> Mask:
        """Whether each order has the coupon of a sale that was on."""
        used = np.zeros(len(self), bool)
        for sale in (sale for sale in self.sales if sale.coupon):
            codes = Batch.from_records([{"coupon": code} for code in str(sale.coupon).split(",")])
            used |= self._during(sale) & np.isin(self.key("coupon"), identity_keys(codes, {})["coupon"])
        return used

    def _during(self, sale: Sale) -> Mask:
        return (self.times >= sale.starts_at) & (self.times <= sale.ends_at)

    @cached_property
    def person(self) -> Ints:
        """A dense code for whoever ordered: their mailbox, or else their customer id."""
        return _dense(np.where(self.key("email") != 0, self.key("email"), self.key("customer_id")))

    @cached_property
    def has_buyer(self) -> Mask:
        """Whether anything says who ordered."""
        return np.any([self.key(field) != 0 for field in BUYER_FIELDS], axis=0)

    @cached_property
    def failed(self) -> Mask:
        """Whether the payment failed."""
        return self.padded(self.batch.failed, "failed")

    @cached_property
    def failure_sources(self) -> Ints:
        """A dense code for where each failed payment came from: its IP address, or else just itself."""
        return _dense(np.where(self.key("ip") != 0, self.key("ip"), 1 + np.arange(len(self))) * self.failed)

    @cached_property
    def credit(self) -> Mask:
        """Whether this is a credit note: money or goods going back."""
        total = self.total[len(self.past) :]
        returns = np.bincount(self.batch.owners, self.quantity < 0, len(total)) > 0
        return self.padded((total < 0) | ((total == 0) & returns), "credit")

    @cached_property
    def local_times(self) -> Ints:
        """When each order was placed, on the shop's wall clock."""
        return self.padded(wall_clock(self.batch.times, self.timezone))

    @cached_property
    def timed(self) -> Mask:
        """False where the source seems to have given only a date."""
        return self.local_times % DAY != 0

    @cached_property
    def line_bounds(self) -> Ints:
        """The order at position `i` owns the lines from `line_bounds[i]` up to `line_bounds[i + 1]`."""
        return self.padded(self.batch.line_bounds)

    @cached_property
    def line_counts(self) -> Ints:
        """How many lines each order has."""
        return np.diff(self.line_bounds)

    @cached_property
    def lines(self) -> Lines:
        """The lines in the form that the past has its own in."""
        return Lines(self.owners, self.product, self.quantity, self.price)

    @cached_property
    def product(self) -> Ints:
        """A key for each line's product: its SKU, or else its description."""
        lines = self.batch.lines
        by_sku = _hashed(lines, "sku", str.lower)
        if by_sku.all():
            return by_sku
        return np.where(by_sku != 0, by_sku, _hashed(lines, "description", str.lower))

    @cached_property
    def quantity(self) -> Floats:
        """Each line's quantity."""
        return float_column(self.batch.lines, "quantity")

    @cached_property
    def line_total(self) -> Floats:
        """Each line's amount, where the source gave it or a price."""
        return float_column(self.batch.lines, "line_total") / money.SCALE

    @cached_property
    def price(self) -> Floats:
        """Each line's unit price: as given, or from its amount, or from the total if it is the only line."""
        given = float_column(self.batch.lines, "unit_price") / money.SCALE
        alone = self.line_counts[self.owners] == 1
        added = np.nan_to_num(self.amount("shipping_fee")) + np.nan_to_num(self.amount("tax"))
        goods = (self.total + np.nan_to_num(self.amount("discount")) - added)[self.owners]
        amount = np.where(np.isnan(self.line_total) & alone, goods, self.line_total)
        return np.where(np.isnan(given), amount / np.where(self.quantity > 0, self.quantity, np.nan), given)

    @cached_property
    def basket(self) -> Ints:
        """A key that two orders share when they have the same lines and total, and 0 if nothing was paid."""
        baskets = mix(self.total.view(np.int64), self.category("currency"))
        np.add.at(baskets, self.owners, mix(self.product, np.nan_to_num(self.quantity).view(np.int64)))
        return np.where((self.total > 0) & ~self.failed, baskets, 0)


def _hashed(frame: pd.DataFrame, name: str, spelling: Callable[[str], str]) -> Ints:
    return hash_text(frame[name], "", spelling) if name in frame else np.zeros(len(frame), np.int64)


def _category(text: str) -> str:
    return text.lower().replace("_", " ")


def _dense(keys: Ints) -> Ints:
    return pd.factorize(np.append(0, keys))[0][1:].astype(np.int32)
