"""What a request can reach of the running service."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from flask import Response, abort, current_app, request, url_for

from orderwatch.db.queue import STATUSES, Filter
from orderwatch.monitor.context import Context
from orderwatch.monitor.export import select_orders
from orderwatch.monitor.results import MEDIA_TYPES, Format
from orderwatch.scoring.reasons import TOPICS

PAGE_SIZE = 25
LARGEST_KEY = 2**62
# The URL converter for a database key.
KEY = f"int(max={LARGEST_KEY})"
_LAST_PAGE = 10**6
_LONGEST_SEARCH = 200
_FILTERS = ("status", "q", "reason", "since", "until", "order", "pattern")
NO_PATTERN = "none"


def shop() -> Context:
    """Return the shop that this app serves."""
    return current_app.extensions["orderwatch"]


def is_for_programs() -> bool:
    """Tell whether this request is to the API or a webhook, which answer in JSON and have no session."""
    return request.path.startswith(("/api/", "/webhooks/", "/metrics"))


def page_number() -> int:
    """Return the page asked for, from 1."""
    return min(max(request.args.get("page", 1, int), 1), _LAST_PAGE)


def current_filter() -> Filter:
    """Return the list that the URL asks for."""
    args = request.args
    status, topic = args.get("status") or "open", args.get("reason", "")
    if status not in STATUSES or topic not in ("", *TOPICS):
        abort(404, "There is no such list.")
    span = select_orders("all", args.get("since"), args.get("until"), shop().config.timezone)
    search = args.get("q", "").replace("\0", "").strip()[:_LONGEST_SEARCH]
    pattern = "" if args.get("pattern") == NO_PATTERN else args.get("pattern") or None
    by_value = args.get("order") == "value"
    return Filter(status, search, topic, span.since, span.until, by_value=by_value, pattern=pattern)


def place_in_queue() -> int | None:
    """Return how far down the queue the item on show was, from 0, if it was opened from there."""
    place = request.args.get("at", None, int)
    return None if place is None else min(max(place, 0), _LAST_PAGE)


def queue_url(endpoint: str, **values: Any) -> str:
    """Return a URL that remembers the list's filters and order."""
    kept: dict[str, Any] = {name: value for name, value in request.args.items() if name in _FILTERS} | values
    return url_for(endpoint, **{name: value for name, value in kept.items() if value not in (None, "")})


def form_key(name: str) -> int:
    """Return a database key from the form."""
    return min(max(request.form.get(name, 0, int), 0), LARGEST_KEY)


def is_from_htmx() -> bool:
    """Tell whether the answer will go into a page that stays where it is."""
    return "HX-Request" in request.headers


def go_to(url: str) -> Response:
    """Send the browser to another page."""
    return Response(headers={"HX-Redirect": url}) if is_from_htmx() else Response("", 302, {"Location": url})


def go_back() -> Response:
    """Send the browser to the page that a form was on."""
    back = urlsplit(request.referrer or "/")
    return go_to(urlunsplit(("", "", "/" + back.path.lstrip("/\\"), back.query, "")))


def attachment(pieces: Iterable[bytes], name: str, kind: Format) -> Response:
    """Return a download."""
    headers = {"Content-Disposition": f"attachment; filename={name}.{kind}"}
    return Response(pieces, mimetype=MEDIA_TYPES[kind], headers=headers)
