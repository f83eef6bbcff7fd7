"""Fetch the orders that have changed from WooCommerce's REST API."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Any

import requests

from orderwatch.errors import InputError, SourceError
from orderwatch.sources.records import parse_json

PAGE_SIZE = 100
MAX_PAGE_BYTES = 2**26

# An order can be saved a little after the time that it is stamped with.
_OVERLAP = timedelta(minutes=10)
_TIMEOUT_SECONDS = 60
_ADVICE = {
    401: "Check the consumer key and secret, and that the web server passes the Authorization header on.",
    403: "Give the key read access, and let Orderwatch through any firewall plugin.",
    404: "Check the address, and that WordPress has pretty permalinks switched on.",
}


def changed_orders(
    url: str, key: str, secret: str, cursor: dict[str, Any]
) -> Iterator[tuple[list[Any], dict[str, Any]]]:
    """Yield each page of orders, with the cursor to store along with it. An empty cursor fetches everything.

    Pages are in order of id, so an order that changes meanwhile can only push others back, to be seen twice.
    One that is deleted pulls another forward unseen, and then the same span is fetched again next time.
    """
    since, started, expected = cursor.get("since"), cursor.get("started"), cursor.get("total", 0)
    query: dict[str, Any] = {"orderby": "id", "order": "asc", "per_page": PAGE_SIZE}
    query |= {"modified_after": since, "dates_are_gmt": "true"} if since else {}
    with requests.Session() as session:
        for page in count(cursor.get("page", 1)):
            orders, headers = _page(session, url, (key, secret), query | {"page": page})
            total = int(headers.get("X-WP-Total", expected))
            # The shop's own clock is the one that stamps its orders.
            now = parsedate_to_datetime(headers["Date"]) if "Date" in headers else datetime.now(UTC)
            started = started or f"{now - _OVERLAP:%Y-%m-%dT%H:%M:%S}"
            started, expected = (since or "1970-01-01T00:00:00") if total < expected else started, total
            if not orders or page >= int(headers.get("X-WP-TotalPages", page + 1)):
                yield orders, {"since": started}
                return
            yield orders, {"since": since, "started": started, "total": total, "page": page + 1}


def _page(
    session: requests.Session, url: str, auth: tuple[str, str], query: dict[str, Any]
) -> tuple[list[Any], Any]:
    address = f"{url.rstrip('/')}/wp-json/wc/v3/orders"
    try:
        with session.get(
            address, params=query, auth=auth, timeout=_TIMEOUT_SECONDS, allow_redirects=False, stream=True
        ) as response:
            body = bytearray()
            for piece in response.iter_content(2**20):
                body += piece
                if len(body) > MAX_PAGE_BYTES:
                    raise SourceError(f"sent a page of more than {MAX_PAGE_BYTES // 2**20} MB.")
    except requests.RequestException as error:
        raise SourceError(f"cannot be reached ({type(error).__name__}). Check the address.") from error
    if response.is_redirect:
        raise SourceError(
            f"redirects to {response.headers['Location'].partition('?')[0]}. "
            "Put the shop's final address in `url`."
        )
    if response.status_code != 200:
        raise SourceError(
            f"answered {response.status_code}. {_ADVICE.get(response.status_code, '')}".rstrip()
        )
    try:
        orders = parse_json(bytes(body))
    except InputError:
        orders = None
    if not isinstance(orders, list):
        raise SourceError(f"did not answer with a list of orders. {_ADVICE[404]}")
    return orders, response.headers
