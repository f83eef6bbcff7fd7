"""The platforms' webhooks. Each is off without its secret."""

import re

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from orderwatch import fields
from orderwatch.monitor.context import webhook_secrets
from orderwatch.monitor.webhooks import is_signed, take_webhook
from orderwatch.web.openapi import MAX_BODY_BYTES
from orderwatch.web.state import shop

calls = Blueprint("webhooks", __name__)


@calls.post(f"/webhooks/<any({', '.join(fields.WEBHOOKS)}):platform>", strict_slashes=False)
def deliver(platform: str) -> ResponseReturnValue:
    """Answer 200 once a signed body is committed."""
    if not webhook_secrets(platform):
        abort(404, f"This webhook is off. Set ORDERWATCH_{platform.upper()}_SECRET to switch it on.")
    request.max_content_length = MAX_BODY_BYTES
    body, headers = request.get_data(), dict(request.headers)
    # WooCommerce tries a new webhook with this, unsigned, and wants exactly 200.
    if platform == "woocommerce" and re.fullmatch(rb"webhook_id=\d+", body):
        return {"status": "ok"}
    if not is_signed(shop(), platform, body, headers):
        abort(401, "The signature is wrong.")
    take_webhook(shop(), platform, body, headers)
    return {"status": "ok"}
