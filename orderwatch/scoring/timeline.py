"""Orders in time order, as the plain arrays that signals are computed from."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from orderwatch import fields, money
from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.orders import Batch, float_column, hash_text, mix, payment_failed, text_column
from orderwatch.scoring.identities import BUYER_FIELDS, DEPTH, country_code, identity_keys
from orderwatch.scoring.windows import Runs, Windows
from orderwatch.times import DAY


class Sale(NamedTuple):
    """A span in which prices may be lower by up to `percent_off`, and a `coupon` may be used freely."""

    starts_at: int
    ends_at: int
    percent_off: int
    coupon: str | None = None


class Timeline:
    """A batch sorted by time, with what is derived from it worked out once. Money is in whole units here."""

    def __init__(
        self, batch: Batch, roles: Mapping[str, fields.Role], timezone: str, sales: Sequence[Sale] = ()
    ) -> None:
        order = batch.time_order()
        self.batch = batch if np.all(np.diff(order) > 0) else batch.take(order)
        # Where each order of the given batch went.
        self.places = np.argsort(order)
        self.roles = roles
        self.timezone = timezone
        self.sales = [sale for sale in sales if self._during(sale).any()]
        self.times = self.batch.times
        self.owners = self.batch.owners
        self.total = self.amount("total")
        self.keys = identity_keys(self.batch, roles)
        self._codes: dict[str, Ints] = {}
        self._runs: dict[str, Runs] = {}
        self._categories: dict[str, Ints] = {}
        self._numbers: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.batch)

    def amount(self, field: str) -> Floats:
        """Return a money field of the orders, with NaN for blanks."""
        return float_column(self.batch.orders, field) / money.SCALE

    def number(self, field: str) -> Floats:
        """Return an extra column as numbers, with NaN for anything else."""
        if field not in self._numbers:
            codes, distinct = pd.factorize(text_column(self.batch.orders, field))
            numbers = pd.to_numeric(distinct.str.replace(",", "."), errors="coerce").to_numpy(np.float64)
            self._numbers[field] = np.append(np.where(np.abs(numbers) < 1e30, numbers, np.nan), np.nan)[codes]
        return self._numbers[field]

    def category(self, field: str) -> Ints:
        """Return a key for each order's value of a text field, and 0 for blanks."""
        if field not in self._categories:
            spelling = country_code if field.endswith("_country") else _category
            self._categories[field] = hash_text(text_column(self.batch.orders, field), "", spelling)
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
        return Windows(rows, np.arange(len(self)), np.maximum(rows - DEPTH, 0), rows)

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
        return (self.batch.times >= sale.starts_at) & (self.batch.times <= sale.ends_at)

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
        return payment_failed(text_column(self.batch.orders, "status"))

    @cached_property
    def failure_sources(self) -> Ints:
        """A dense code for where each failed payment came from: its IP address, or else just itself."""
        return _dense(np.where(self.key("ip") != 0, self.key("ip"), 1 + np.arange(len(self))) * self.failed)

    @cached_property
    def credit(self) -> Mask:
        """Whether this is a credit note: money or goods going back."""
        returns = np.bincount(self.owners, self.quantity < 0, len(self)) > 0
        return (self.total < 0) | ((self.total == 0) & returns)

    @cached_property
    def local_times(self) -> Ints:
        """When each order was placed, on the shop's wall clock."""
        moments = pd.DatetimeIndex(self.times.astype("datetime64[us]"), tz="UTC")
        return moments.tz_convert(self.timezone).tz_localize(None).asi8

    @cached_property
    def timed(self) -> Mask:
        """False where the source seems to have given only a date."""
        return self.local_times % DAY != 0

    @cached_property
    def product(self) -> Ints:
        """A key for each line's product: its SKU, or else its description."""
        lines = self.batch.lines
        by_sku = hash_text(text_column(lines, "sku"), "", str.lower)
        if by_sku.all():
            return by_sku
        return np.where(by_sku != 0, by_sku, hash_text(text_column(lines, "description"), "", str.lower))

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
        alone = np.diff(self.batch.line_bounds)[self.owners] == 1
        added = np.nan_to_num(self.amount("shipping_fee")) + np.nan_to_num(self.amount("tax"))
        goods = (self.total + np.nan_to_num(self.amount("discount")) - added)[self.owners]
        amount = np.where(np.isnan(self.line_total) & alone, goods, self.line_total)
        return np.where(np.isnan(given), amount / np.where(self.quantity > 0, self.quantity, np.nan), given)

    @cached_property
    def basket(self) -> Ints:
        """A key that two orders share when they have the same lines and total."""
        baskets = mix(self.total.view(np.int64), self.category("currency"))
        np.add.at(baskets, self.owners, mix(self.product, np.nan_to_num(self.quantity).view(np.int64)))
        return baskets


def _category(text: str) -> str:
    return text.lower().replace("_", " ")


def _dense(keys: Ints) -> Ints:
    return pd.factorize(np.append(0, keys))[0][1:].astype(np.int64)
