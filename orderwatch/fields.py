"""The names of an order's fields, and the few other names that all layers share."""

from typing import Literal

TIME_FIELDS = ("placed_at", "updated_at", "account_created_at")
MONEY_FIELDS = ("total", "discount", "shipping_fee", "tax")
TEXT_FIELDS = (
    "order_id",
    "store",
    "order_name",
    "currency",
    "status",
    "fulfilment",
    "channel",
    "coupon",
    "payment_method",
    "payment_reference",
    "customer_id",
    "email",
    "phone",
    "ip",
    "device_id",
    "card_id",
    "shipping_address",
    "postcode",
    "shipping_country",
    "billing_country",
    "note",
)
ORDER_FIELDS = (*TEXT_FIELDS, *TIME_FIELDS, *MONEY_FIELDS)

LINE_TEXT_FIELDS = ("sku", "description")
LINE_MONEY_FIELDS = ("unit_price", "line_total")
LINE_FIELDS = (*LINE_TEXT_FIELDS, "quantity", *LINE_MONEY_FIELDS)

NUMBER_FIELDS = (*MONEY_FIELDS, *LINE_MONEY_FIELDS, "quantity")

# A file may have the time of day in a column of its own.
MAPPABLE = (*ORDER_FIELDS, *LINE_FIELDS, "placed_time")

DEFAULT_STORE = "default"

# Any other column travels under this prefix, so that it cannot collide with a field.
EXTRA = "extra:"
Role = Literal["number", "category", "identity", "shown"]

SegmentMethod = Literal["kmeans", "mixture", "ward"]

WEBHOOKS = ("shopify", "woocommerce", "stripe")

# With fewer orders than this there is no model, and orders wait for their scores.
MIN_ORDERS = 50

# Closing an order takes it off the queue and teaches nothing.
JUDGEMENTS = ("confirmed", "dismissed")
VERDICTS = (*JUDGEMENTS, "closed")
VERDICT_KINDS = ("fraud", "abuse", "pricing", "duplicate", "data error", "other")

Comparison = Literal["=", "!=", ">", ">=", "<", "<=", "in", "not in", "contains", "starts with", "ends with"]
TEXT_COMPARISONS = ("contains", "starts with", "ends with")

_LABELS = {
    "card_id": "card",
    "customer_id": "customer",
    "device_id": "device",
    "email": "e-mail address",
    "ip": "IP address",
    "sku": "product",
}


def label(field: str) -> str:
    """Return what a shopkeeper calls a field."""
    if field.startswith(EXTRA):
        return field.removeprefix(EXTRA)
    return _LABELS.get(field, field.replace("_", " "))
