"""Take a signed webhook's body. Whatever is not understood is kept, since it may never be sent again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from orderwatch import fields, money
from orderwatch.db import payments
from orderwatch.errors import InputError, StorageError
from orderwatch.monitor.context import Context, log, webhook_secrets
from orderwatch.monitor.deliveries import Route, deliver
from orderwatch.monitor.intake import Intake
from orderwatch.monitor.payments import metadata_columns
from orderwatch.orders import Rejected
from orderwatch.sources.presets import presets
from orderwatch.sources.records import parse_json
from orderwatch.sources.signatures import signed_by_stripe, signed_in_base64
from orderwatch.times import SECOND

_SIGNATURES = {
    "shopify": "shopify-hmac-sha256",
    "woocommerce": "wc-webhook-signature",
    "stripe": "stripe-signature",
}
_TOPICS = {"shopify": "shopify-topic", "woocommerce": "wc-webhook-topic"}
_PASSED_OVER = ("orders/delete", "order.deleted", "draft_orders/")


def is_signed(context: Context, platform: str, body: bytes, headers: Mapping[str, str]) -> bool:
    """Check a delivery's signature. Those that fail are counted, since a wrong secret loses every order."""
    signature, secrets = _header(headers, _SIGNATURES[platform]), webhook_secrets(platform)
    if platform == "stripe":
        signed = signed_by_stripe(body, signature, secrets, context.clock() // SECOND)
    else:
        signed = signed_in_base64(body, signature, secrets)
    refused: dict[str, int] = context.cache.setdefault("refused", {})
    refused[platform] = 0 if signed else refused.get(platform, 0) + 1
    if refused[platform] == 1:
        log.warning("A %s webhook had a wrong signature. If it was yours, check the secret.", platform)
    return signed


def take_webhook(context: Context, platform: str, body: bytes, headers: Mapping[str, str]) -> None:
    """Commit a signed delivery, as an order, a payment or a rejected row."""
    store = context.config.webhooks.stores.get(platform, fields.DEFAULT_STORE)  # type: ignore[call-overload]
    route = Route(f"{platform} webhooks", "webhook", platform, store)
    intake = Intake(context, route.name, route.kind, store)
    try:
        document = parse_json(body)
        if not isinstance(document, dict):
            raise InputError("is not a JSON object")
        if platform == "stripe":
            _take_event(context, intake, route, document)
        else:
            _take_order(context, intake, route, document, headers)
    except StorageError:
        raise  # The platform must hear that this was not kept.
    except Exception as error:  # Even a fault of ours must not lose the body.
        if not isinstance(error, InputError):
            log.exception("A %s webhook could not be read", platform)
        why = error if isinstance(error, InputError) else f"could not be read: {error!r}"
        intake.note([Rejected(1, f"it {why}", body.decode(errors="backslashreplace"))])


def _header(headers: Mapping[str, str], name: str) -> str:
    lower = {key.lower().removeprefix("x-"): value for key, value in headers.items()}
    return lower.get(name, "")


def _take_order(
    context: Context, intake: Intake, route: Route, order: dict[str, Any], headers: Mapping[str, str]
) -> None:
    topic = _header(headers, _TOPICS[route.preset]).lower()
    is_test = _header(headers, "shopify-test") == "true" and not context.config.keep_test_orders
    if is_test or topic.startswith(_PASSED_OVER):
        intake.note(skipped=1)
    elif topic and not topic.startswith(("orders/", "order.")):
        raise InputError(f"is about {topic[:60]}, and not an order")
    else:
        deliver(context, route, [order])


def _take_event(context: Context, intake: Intake, route: Route, event: dict[str, Any]) -> None:
    data = event.get("data")
    subject = data.get("object") if isinstance(data, dict) else None
    if event.get("livemode") is False and not context.config.keep_test_orders:
        intake.note(skipped=1)
    elif not isinstance(subject, dict) or subject.get("object") not in ("charge", "dispute"):
        raise InputError(f"is the event {str(event.get('type'))[:60]}, and not about a charge or a dispute")
    elif subject["object"] == "charge":
        charge = subject | {"event_created": event.get("created")}
        deliver(context, replace(route, also_keep=tuple(metadata_columns(context.config.stripe))), [charge])
    else:
        with context.database.write() as connection:
            payments.save_payments(connection, [_dispute(subject, event)])
        intake.note()


def _dispute(dispute: dict[str, Any], event: dict[str, Any]) -> dict[str, Any]:
    """An inquiry is only a question from the bank, and most other reasons are about the goods."""
    amount = presets()["stripe"].major_units(
        pd.Series([str(dispute.get("amount") or 0)]), pd.Series([dispute.get("currency")])
    )
    charge, intent = (
        value["id"] if isinstance(value, dict) else value
        for value in map(dispute.get, ("charge", "payment_intent"))
    )
    return {
        "id": str(dispute["id"]),
        "kind": "dispute",
        "charge": charge and str(charge),
        "intent": intent and str(intent),
        "happened_at": int(dispute.get("created") or event["created"]) * SECOND,
        "updated_at": int(event.get("created") or 0) * SECOND,
        "amount": round(float(amount[0]) * money.SCALE),
        "currency": str(dispute.get("currency") or "").upper() or None,
        "reason": str(dispute.get("reason") or "general"),
        "is_fraud": dispute.get("reason") == "fraudulent"
        and not str(dispute.get("status")).startswith("warning"),
    }
