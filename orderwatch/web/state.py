"""What a request can reach of the running service."""

from collections.abc import Iterable
from typing import Any

from flask import Response, current_app, request, url_for

from orderwatch.monitor.context import Context
from orderwatch.monitor.results import MEDIA_TYPES, Format

PAGE_SIZE = 50
LARGEST_KEY = 2**62
# The URL converter for a database key.
KEY = f"int(max={LARGEST_KEY})"
_LAST_PAGE = 10**6


def shop() -> Context:
    """Return the shop that this app serves."""
    return current_app.extensions["orderwatch"]


def is_for_programs() -> bool:
    """Tell whether this request is to the API or a webhook, which answer in JSON and have no session."""
    return request.path.startswith(("/api/", "/webhooks/"))


def page_number() -> int:
    """Return the page asked for, from 1."""
    return min(max(request.args.get("page", 1, int), 1), _LAST_PAGE)


def by_value() -> bool:
    """Tell whether the queue is being worked in order of value at risk."""
    return request.args.get("order") == "value"


def place_in_queue() -> int:
    """Return how far down the queue the item on show was, from 0."""
    return min(max(request.args.get("at", 0, int), 0), _LAST_PAGE)


def queue_url(endpoint: str, **values: Any) -> str:
    """Return a URL that remembers the queue's order and the reviewer's place in it."""
    kept: dict[str, Any] = {"order": "value" if by_value() else None, "at": place_in_queue()} | values
    return url_for(endpoint, **{name: value for name, value in kept.items() if value})


def attachment(pieces: Iterable[bytes], name: str, kind: Format) -> Response:
    """Return a download."""
    headers = {"Content-Disposition": f"attachment; filename={name}.{kind}"}
    return Response(pieces, mimetype=MEDIA_TYPES[kind], headers=headers)
