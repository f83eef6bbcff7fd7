"""Where alerts go: chat and e-mail through Apprise, and the shop's own signed webhook."""

import json
import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import uuid4

import requests
from standardwebhooks import Webhook
lazy import apprise

from orderwatch.db import outbox
from orderwatch.errors import AlertError, ConfigError
from orderwatch.monitor.config import Config

TIMEOUT_SECONDS = 10

# These are about the endpoint. Any other 4xx is about one event, and must not hold up the rest.
_UNAVAILABLE = (401, 403, 408, 429)
_SHORTEST_SECRET = 24


class Message(NamedTuple):
    """Plain text for people."""

    title: str
    body: str


@dataclass(frozen=True)
class Chat:
    """One Apprise URL."""

    name: str
    service: Any = field(repr=False)
    kind = outbox.CHAT

    def send(self, message: Message) -> None:
        """Send a message, or raise AlertError."""
        if not self.service.notify(title=message.title, body=message.body, body_format="text"):
            raise AlertError(f"{self.service[0].service_name} did not take the message. Check its URL.")


@dataclass(frozen=True)
class Hook:
    """An endpoint that takes events, signed by the Standard Webhooks scheme."""

    url: str = field(repr=False)
    signer: Webhook = field(repr=False)
    name = kind = outbox.WEBHOOK

    def send(self, event: dict[str, Any]) -> None:
        """Post an event, or raise AlertError. Its `id` is the same each time that it is tried."""
        body, now = json.dumps(event), datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": event["id"],
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self.signer.sign(event["id"], now, body),
        }
        call("POST", self.url, data=body, headers=headers)


Destination = Chat | Hook


def call(method: str, url: str, **options: Any) -> None:
    """Make a request, or raise AlertError. The URL may hold a secret, so no message quotes it."""
    try:
        with requests.request(
            method, url, timeout=TIMEOUT_SECONDS, allow_redirects=False, stream=True, **options
        ) as response:
            status = response.status_code
    except requests.RequestException as error:
        raise AlertError(f"the endpoint cannot be reached ({type(error).__name__}).") from None
    if status >= 300:
        raise AlertError(
            f"the endpoint answered {status}.", refused=400 <= status < 500 and status not in _UNAVAILABLE
        )


def configured_destinations(config: Config) -> list[Destination]:
    """Return where this process sends alerts, or raise ConfigError for one that cannot work."""
    urls = re.split(r"\s+|,(?=\s|\w+://)", os.environ.get("ORDERWATCH_ALERT_URLS", ""))
    found: list[Destination] = [_chat(number, url) for number, url in enumerate(filter(None, urls), 1)]
    return found + ([Hook(config.alerts.webhook_url, _signer())] if config.alerts.webhook_url else [])


def send_test(destination: Destination) -> None:
    """Send something that asks for no action, or raise AlertError."""
    words = "This is a test. Alerts from Orderwatch will arrive here."
    if isinstance(destination, Chat):
        destination.send(Message("Orderwatch test", words))
    else:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        destination.send(
            {"id": f"evt_{uuid4().hex}", "type": "test", "timestamp": now, "data": {"summary": words}}
        )


def _chat(number: int, url: str) -> Chat:
    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # Its messages can quote the URL.
    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Orderwatch", app_desc="Orderwatch"))
    if not service.add(url):
        raise ConfigError(
            f"URL number {number} in ORDERWATCH_ALERT_URLS is not one that Apprise knows. Write it like "
            "mailtos://user:password@example.com or slack://TOKEN_A/TOKEN_B/TOKEN_C."
        )
    return Chat(f"alert URL {number}", service)


def _signer() -> Webhook:
    secret = os.environ.get("ORDERWATCH_ALERT_SECRET", "")
    with suppress(ValueError):
        if len(secret) >= _SHORTEST_SECRET and re.fullmatch(r"(whsec_)?[A-Za-z0-9+/]+=*", secret):
            return Webhook(secret)
    raise ConfigError(
        "alerts.webhook_url needs a secret to sign with. Set ORDERWATCH_ALERT_SECRET to whsec_ followed by "
        "the output of `openssl rand -base64 32`."
    )
