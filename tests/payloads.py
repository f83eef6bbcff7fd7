"""Orders in the shapes that the platforms send, and their signatures."""

import base64
import hmac
import json

from orderwatch.money import to_decimal
from orderwatch.times import SECOND, iso_time

SECRET = "test-secret"


def as_json(order):
    """Return a simulated order as a program would post it."""
    amounts = ("total", "discount", "shipping_fee", "unit_price", "line_total")

    def plain(record):
        times = {
            name: iso_time(record[name], "UTC")
            for name in ("placed_at", "account_created_at")
            if name in record
        }
        return record | times | {name: str(to_decimal(record[name])) for name in amounts if name in record}

    return plain(order) | {"lines": [plain(line) for line in order["lines"]]}


def shopify_order(order):
    sent = as_json(order)
    address = {
        "address1": sent["shipping_address"],
        "zip": sent["postcode"],
        "country_code": sent["shipping_country"],
    }
    return {
        "id": 820982911946000000 + int(sent["order_id"]),
        "admin_graphql_api_id": "gid://shopify/Order/1",
        "name": f"#{sent['order_id']}",
        "created_at": sent["placed_at"],
        "updated_at": sent["placed_at"],
        "total_price": sent["total"],
        "total_discounts": sent["discount"],
        "total_shipping_price_set": {"shop_money": {"amount": sent["shipping_fee"]}},
        "currency": "GBP",
        "financial_status": "paid",
        "source_name": "web",
        "payment_gateway_names": ["shopify_payments"],
        "discount_codes": [{"code": sent["coupon"]}] if sent["coupon"] else [],
        "email": sent["email"],
        "browser_ip": sent["ip"],
        "customer": {"id": sent["customer_id"][1:], "created_at": sent["account_created_at"]}
        if "customer_id" in sent
        else None,
        "shipping_address": address,
        "billing_address": address,
        "line_items": [
            {
                "sku": line["sku"],
                "name": line["description"],
                "quantity": int(line["quantity"]),
                "price": line["unit_price"],
            }
            for line in sent["lines"]
        ],
        "test": False,
    }


def shopify_export(orders):
    """A row per line, newest first, with the order's own fields on its first row only."""
    rows = [
        "Name,Email,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,"
        "Financial Status,Currency,"
        "Shipping,Total,Discount Amount,Shipping Address1,Shipping Zip,Shipping Country,"
        "Billing Country,Payment Method,"
        "Payment Reference,Source,Id,Risk Level,Device ID"
    ]
    for order in map(shopify_order, reversed(orders)):
        address, fee = order["shipping_address"], order["total_shipping_price_set"]["shop_money"]["amount"]
        own = [
            "paid", "GBP", fee, order["total_price"], order["total_discounts"],
            address["address1"], address["zip"],
            *[address["country_code"]] * 2, "Shopify Payments", f"pi_{order['name'][1:]}",
            "web", order["id"], "Low", "7",
        ]  # fmt: skip
        for line in order["line_items"]:
            shared = [
                order["name"],
                order["email"],
                order["created_at"],
                line["quantity"],
                f'"{line["name"]}"',
            ]
            rows.append(",".join(map(str, [*shared, line["price"], line["sku"], *own])))
            own = [""] * len(own)
    return "\n".join(rows) + "\n"


def woocommerce_order(number, modified="2026-02-14T12:00:00", **changes):
    return {
        "id": number,
        "number": str(number),
        "order_key": "wc_order_x",
        "status": "processing",
        "currency": "EUR",
        "date_created": "2026-02-14T13:00:00",
        "date_created_gmt": "2026-02-14T12:00:00",
        "date_modified_gmt": modified,
        "total": "45.00",
        "discount_total": "5.00",
        "customer_id": 0,
        "billing": {"email": f"buyer{number}@example.com", "country": "SE"},
        "line_items": [
            {"name": "Tea", "sku": "TEA", "quantity": 2, "subtotal": "50.00", "total": "45.00", "price": 22.5}
        ],
    } | changes


def stripe_event(now, kind="charge", **changes):
    subject = {
        "id": "ch_1",
        "object": kind,
        "amount": 2000,
        "currency": "gbp",
        "created": now // SECOND,
        "status": "succeeded",
    }
    return {
        "id": "evt_1",
        "type": f"{kind}.x",
        "created": now // SECOND,
        "livemode": True,
        "data": {"object": subject | changes},
    }


def deliver(client, platform, document, now=0, secret=SECRET, **headers):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    if platform == "stripe":
        moment = now // SECOND
        digest = hmac.digest(secret.encode(), b"%d.%s" % (moment, body), "sha256").hex()
        headers["Stripe-Signature"] = f"t={moment},v1={digest}"
    else:
        name = "X-Shopify-Hmac-Sha256" if platform == "shopify" else "X-WC-Webhook-Signature"
        headers[name] = base64.b64encode(hmac.digest(secret.encode(), body, "sha256")).decode()
    return client.http.post(
        f"/webhooks/{platform}", data=body, headers=headers, content_type="application/json"
    )
