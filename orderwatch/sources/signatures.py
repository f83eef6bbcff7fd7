"""Check that a webhook's body was signed with one of our secrets."""

import base64
import hmac
from collections.abc import Sequence

# Stripe signs each retry afresh, so an older signature is a replay.
STRIPE_TOLERANCE_SECONDS = 300


def signed_in_base64(body: bytes, signature: str, secrets: Sequence[str]) -> bool:
    """Check Shopify's and WooCommerce's scheme: HMAC-SHA256 of the body, in base64."""
    return any(_same(base64.b64encode(_digest(secret, body)), signature.strip()) for secret in secrets)


def signed_by_stripe(body: bytes, header: str, secrets: Sequence[str], now_seconds: int) -> bool:
    """Check Stripe's scheme: any `v1` is the HMAC-SHA256, in hex, of a recent `t`, a dot and the body."""
    pairs = [part.strip().partition("=")[::2] for part in header.split(",")]
    moment = dict(pairs).get("t", "")
    if not (moment.isascii() and moment.isdigit() and len(moment) < 12):
        return False
    expected = [_digest(secret, moment.encode() + b"." + body).hex().encode() for secret in secrets]
    matches = any(_same(digest, value) for digest in expected for name, value in pairs if name == "v1")
    return matches and abs(now_seconds - int(moment)) <= STRIPE_TOLERANCE_SECONDS


def _digest(secret: str, message: bytes) -> bytes:
    return hmac.digest(secret.encode(), message, "sha256")


def _same(expected: bytes, given: str) -> bool:
    return hmac.compare_digest(expected, given.encode(errors="replace"))
