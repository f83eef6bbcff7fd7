"""The JSON API. Every call needs a token."""

from typing import Any, get_args

from flask import Blueprint, Response, abort, g, request, url_for
from flask.typing import ResponseReturnValue

from orderwatch.db import flags, orders
from orderwatch.errors import InputError, suggestion
from orderwatch.monitor.deliveries import Route, deliver
from orderwatch.monitor.export import Status, export_orders, select_orders
from orderwatch.monitor.outcomes import take_outcomes
from orderwatch.monitor.results import MEDIA_TYPES
from orderwatch.monitor.rows import assessed_rows, assessment, flag_document
from orderwatch.monitor.scoring import score_pending
from orderwatch.monitor.tokens import token_record
from orderwatch.sources.outcomes import outcomes_in
from orderwatch.sources.records import parse_json
from orderwatch.web.openapi import DEFAULT_PAGE, MAX_BATCH, MAX_BODY_BYTES, MAX_PAGE, document
from orderwatch.web.state import LARGEST_KEY, shop

calls = Blueprint("api", __name__, url_prefix="/api")

_FOR_ANY_TOKEN = ("api.send_orders", "api.describe")


@calls.before_request
def require_token() -> None:
    """Refuse a call whose token is missing, revoked or only for sending orders."""
    given = request.authorization
    g.token = token_record(shop(), given.token) if given and given.type == "bearer" and given.token else None
    if not g.token:
        abort(401, "Send `Authorization: Bearer TOKEN`. `orderwatch token add NAME` makes one.")
    if g.token.orders_only and request.endpoint not in _FOR_ANY_TOKEN:
        abort(403, "This token can only send orders.")
    request.max_content_length = MAX_BODY_BYTES


@calls.post("/orders")
def send_orders() -> ResponseReturnValue:
    """Store one order or a list, and answer once they are committed."""
    wait, records = _choice("wait", ("false", "true")) == "true", _records()
    receipt = deliver(shop(), Route(f"API token {g.token.name}", "api", urgent=wait), records)
    results: list[dict[str, Any]] = [{"order_id": _id_of(record), "accepted": True} for record in records]
    for each in receipt.rejected:
        results[each.row - 1] |= {"accepted": False, "error": each.reason}
    if wait and (keys := {row: key for row, key in receipt.keys.items() if results[row - 1]["accepted"]}):
        with shop().database.read() as connection:
            stored = orders.find_stored(connection, [order_id for _, order_id in keys.values()])
        keys = {row: key for row, key in keys.items() if key in stored}  # Retention may have left one out.
        pks = [stored[key][0] for key in keys.values()]
        score_pending(shop(), only=pks)
        with shop().database.read() as connection:
            for row, scored in zip(keys, assessed_rows(connection, pks), strict=True):
                results[row - 1] |= assessment(scored)
    return _outcome(results, new=receipt.new, changed=receipt.edited)


@calls.get("/flags")
def list_flags() -> ResponseReturnValue:
    """List flags in the order they were raised, a page at a time."""
    status, limit = _choice("status", ("open", "all")), _number("limit", DEFAULT_PAGE, 1, MAX_PAGE)
    with shop().database.read() as connection:
        found = flags.flags_after(
            connection, _number("after", 0, 0, LARGEST_KEY), limit + 1, status == "open"
        )
        rows = assessed_rows(connection, [flag.order_pk for flag in found[:limit]])
    following = (
        url_for(".list_flags", status=status, limit=limit, after=found[limit - 1].id)
        if found[limit:]
        else None
    )
    return {"flags": [flag_document(row, shop().config.timezone) for row in rows], "next": following}


@calls.post("/verdicts")
def send_verdicts() -> ResponseReturnValue:
    """Record one verdict or a list."""
    records = _records()
    taken = take_outcomes(shop(), outcomes_in(records), f"API token {g.token.name}", repeatable=True)
    results: list[dict[str, Any]] = [
        {"order_id": _id_of(record), "accepted": True, "matched": True} for record in records
    ]
    for each in taken.refused:
        results[each.row - 1] |= {"accepted": False, "matched": False, "error": each.reason}
    for outcome in taken.unmatched:
        results[outcome.row - 1]["matched"] = False
    return _outcome(results, new=taken.added)


@calls.get("/export")
def export() -> Response:
    """Stream what `orderwatch export` would write."""
    status, kind = _choice("status", get_args(Status)), _choice("format", tuple(MEDIA_TYPES))
    selection = select_orders(
        status, request.args.get("since"), request.args.get("until"), shop().config.timezone
    )
    return Response(export_orders(shop(), selection, kind), mimetype=MEDIA_TYPES[kind])


@calls.get("/openapi.json")
def describe() -> ResponseReturnValue:
    """Describe the API."""
    return document()


def _records() -> list[Any]:
    try:
        body = parse_json(request.get_data())
    except InputError as error:
        raise InputError(f"The body {error}") from error
    if not isinstance(body, dict | list):
        raise InputError("The body must be an object, or a list of them.")
    if isinstance(body, list) and len(body) > MAX_BATCH:
        abort(413, f"Send at most {MAX_BATCH:,} at a time.")
    return body if isinstance(body, list) else [body]


def _outcome(results: list[dict[str, Any]], **counts: int) -> ResponseReturnValue:
    """Answer 200 unless nothing at all was accepted, so that a caller who reads only the status is told."""
    accepted = sum(result["accepted"] for result in results)
    body = {"accepted": accepted, "rejected": len(results) - accepted, **counts, "results": results}
    return body, 200 if accepted or not results else 422


def _id_of(record: Any) -> str | None:
    given = record.get("order_id") if isinstance(record, dict) else None
    return str(given) if isinstance(given, str | int) else None


def _choice(name: str, choices: tuple[str, ...]) -> Any:
    if (value := request.args.get(name, choices[0]).lower()) not in choices:
        raise InputError(f"{name} cannot be {value[:40]!r}. {suggestion(value, choices)}")
    return value


def _number(name: str, default: int, least: int, most: int) -> int:
    value = request.args.get(name, None, int) if name in request.args else default
    if value is None or not least <= value <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}.")
    return value
