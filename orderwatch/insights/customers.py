"""Customers as a table of their habits, from the orders that they have paid for."""

import numpy as np
import pandas as pd

from orderwatch.arrays import Floats, Ints
from orderwatch.orders import Batch, float_column, text_column
from orderwatch.scoring.identities import identity_keys
from orderwatch.times import DAY

# A coupon rate counts the shop's own as this many orders more, so one coupon does not make a habit.
_PRIOR_ORDERS = 2
# A day more or less says little about someone who was here this week.
_RECENCY_DAYS = 7
# Coupon rates this far apart are as different as one spend is from e times as much.
_COUPON_UNIT = 0.2


def purchases_in(batch: Batch, values: Floats) -> pd.DataFrame:
    """Return a row for each order that names its customer. `values` are totals in one currency."""
    keys, orders, blank = identity_keys(batch, {}), batch.orders, np.zeros(len(batch), np.int64)
    table = pd.DataFrame(
        {
            "pk": float_column(orders, "pk").astype(np.int64),
            "account": keys.get("customer_id", blank),
            "mailbox": keys.get("email", blank),
            "name": text_column(orders, "customer_id")
            .where(keys.get("customer_id", blank) != 0)
            .fillna(text_column(orders, "email")),
            "store": orders["store"],
            "placed_at": batch.times,
            "value": values,
            "items": float_column(orders, "items").astype(np.float32),
            "coupon": keys.get("coupon", blank) != 0,
            "paid": (values > 0) & ~batch.failed,
        }
    )
    return table[(table["account"] != 0) | (table["mailbox"] != 0)]


def owners_of(purchases: pd.DataFrame) -> Ints:
    """Return a key for each order's customer. A guest is the account that last used their mailbox."""
    account, mailbox = purchases["account"].to_numpy(), purchases["mailbox"].to_numpy()
    known = purchases.loc[(account != 0) & (mailbox != 0), ["mailbox", "account"]]
    known = known.drop_duplicates("mailbox", keep="last")
    places = pd.Index(known["mailbox"]).get_indexer(mailbox)
    linked = np.append(known["account"].to_numpy(), 0)[places]
    return np.where(account != 0, account, np.where(linked != 0, linked, mailbox))


def customer_habits(purchases: pd.DataFrame, owners: Ints, now: int) -> pd.DataFrame:
    """Return a row for each customer who has paid for something, by their key."""
    paid = purchases["paid"].to_numpy()
    own = purchases.loc[paid, ["placed_at", "value", "items", "coupon"]].groupby(owners[paid])
    habits = pd.DataFrame(
        {
            "recency": np.maximum(now - own["placed_at"].max(), 0) / DAY,
            "orders": own.size(),
            "spend": own["value"].sum(),
            "items": own["items"].mean().astype(np.float64),
            "coupons": own["coupon"].mean(),
        }
    )
    return habits.assign(order_value=habits["spend"] / habits["orders"])


def logged_habits(habits: pd.DataFrame, coupon_rate: float) -> Floats:
    """Return the columns that customers are grouped by. The basket is NaN for orders without lines."""
    orders = habits["orders"].to_numpy(np.float64)
    coupons = (habits["coupons"] * orders + _PRIOR_ORDERS * coupon_rate) / (orders + _PRIOR_ORDERS)
    sizes = [habits["recency"] + _RECENCY_DAYS, orders, habits["spend"], habits["items"].clip(lower=0.1)]
    return np.column_stack([*map(np.log, sizes), coupons / _COUPON_UNIT])
