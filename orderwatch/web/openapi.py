"""The API's limits, and its OpenAPI description."""

from importlib.metadata import version
from typing import Any, get_args

from orderwatch import fields
from orderwatch.monitor.export import Status
from orderwatch.monitor.results import MEDIA_TYPES
from orderwatch.monitor.review import MAX_NOTE_LENGTH
from orderwatch.sources.records import MAX_LINES

MAX_BODY_BYTES = 2**24
MAX_BATCH = 10_000
DEFAULT_PAGE, MAX_PAGE = 100, 1000

Schema = dict[str, Any]


def document() -> Schema:
    """Return the OpenAPI document."""
    export = {"description": "The orders", "content": {media: {} for media in MEDIA_TYPES.values()}}
    flags = _object(flags=_list(_named("Flag")), next=_maybe("string", "The path of the next page"))
    paths = {
        "/api/orders": {
            "post": _sending("Store orders. The answer comes after the commit.", "Order")
            | {
                "parameters": [
                    _query("wait", {"type": "boolean"}, "Also score them now, ahead of any backlog")
                ]
            }
        },
        "/api/verdicts": {
            "post": _sending("Record verdicts. One that is already in force is not repeated.", "Verdict")
        },
        "/api/flags": {
            "get": _reading(
                "List flags in the order they were raised.",
                _json("A page of flags", flags),
                _query("status", {"enum": ["open", "all"]}),
                _query(
                    "limit", {"type": "integer", "minimum": 1, "maximum": MAX_PAGE, "default": DEFAULT_PAGE}
                ),
                _query(
                    "after",
                    {"type": "integer", "format": "int32", "minimum": 0},
                    "The id of the last flag seen",
                ),
            )
        },
        "/api/export": {
            "get": _reading(
                "Export the confirmed orders, or others.",
                export,
                _query("status", {"enum": list(get_args(Status))}),
                _query("format", {"enum": list(MEDIA_TYPES)}),
                *(
                    _query(end, {"type": "string", "format": "date"}, "Or a date and time")
                    for end in ("since", "until")
                ),
            )
        },
        **{f"/webhooks/{platform}": {"post": _webhook(platform)} for platform in fields.WEBHOOKS},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Orderwatch", "version": version("orderwatch")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": _schemas(),
        },
    }


def _schemas() -> Schema:
    text, amount = (
        {"type": ["string", "integer", "null"]},
        {"type": ["string", "number", "null"], "examples": ["19.90"]},
    )
    moment = {
        "type": "string",
        "format": "date-time",
        "description": "With no offset, it is in the shop's zone",
    }
    line = dict.fromkeys(fields.LINE_TEXT_FIELDS, text) | dict.fromkeys(
        ("quantity", *fields.LINE_MONEY_FIELDS), amount
    )
    order = (
        dict.fromkeys(fields.TEXT_FIELDS, text)
        | dict.fromkeys(fields.MONEY_FIELDS, amount)
        | dict.fromkeys(fields.TIME_FIELDS, moment)
    )
    assessment = {
        "score": _maybe("number", "Higher is stranger. Null while there is too little history"),
        "priority": _maybe("number", "The score, as verdicts adjust it"),
        "flagged": {"type": "boolean"},
        "reasons": _list({"type": "string"}),
        "incident": _maybe("integer"),
        "chance": _maybe("number", "Of being confirmed. Null until verdicts support it"),
    }
    result = _object(order_id=_maybe("string"), accepted={"type": "boolean"})
    result["properties"] |= {"error": {"type": "string"}, "matched": {"type": "boolean"}, **assessment}
    count = {"type": "integer"}
    texts = ("store", "order_id", "order_name", "placed_at", "total", "currency", "raised_at", "verdict")
    return {
        "Order": {
            "type": "object",
            "description": "Needs a total, or lines to add up. Any other key is kept, and used by its role.",
            "required": ["order_id", "placed_at"],
            "properties": order
            | {"lines": _list({"type": "object", "properties": line}) | {"maxItems": MAX_LINES}},
        },
        "Verdict": {
            "type": "object",
            "required": ["order_id", "verdict"],
            "properties": {
                "order_id": text | {"description": "The order's id, name or payment reference"},
                "verdict": {"enum": list(fields.VERDICTS)},
                "kind": {"enum": [*fields.VERDICT_KINDS, None]},
                "note": _maybe("string") | {"maxLength": MAX_NOTE_LENGTH},
                "store": text,
            },
        },
        "Results": _object(accepted=count, rejected=count, new=count, results=_list(result)),
        "Flag": _object(id={"type": "integer"}, **dict.fromkeys(texts, _maybe("string")), **assessment),
        "Error": _object(error={"type": "string"}),
    }


def _sending(summary: str, name: str) -> Schema:
    body = {"anyOf": [_named(name), _list(_named(name)) | {"maxItems": MAX_BATCH}]}
    answers = {"200": "A result for each, in the order sent", "422": "None was accepted"}
    responses = {code: _json(meaning, _named("Results")) for code, meaning in answers.items()}
    return {
        "summary": summary,
        "requestBody": _json("One, or a list", body) | {"required": True},
        "responses": responses | _refusals(),
    }


def _reading(summary: str, answer: Schema, *parameters: Schema) -> Schema:
    return {"summary": summary, "parameters": list(parameters), "responses": {"200": answer, **_refusals()}}


def _webhook(platform: str) -> Schema:
    answers = {"200": "Committed", "401": "The signature is wrong", "404": "No secret is set, so this is off"}
    return {
        "summary": f"Take a webhook, signed by {platform}'s own scheme.",
        "security": [],
        "requestBody": _json("As the platform sends it", {"type": "object"}),
        "responses": {code: {"description": meaning} for code, meaning in answers.items()},
    }


def _refusals() -> Schema:
    meanings = {
        "400": "The request cannot be read",
        "401": "The token is missing or revoked",
        "403": "The token can only send orders",
        "413": f"More than {MAX_BODY_BYTES // 2**20} MB, or {MAX_BATCH:,} items",
        "503": "The database is not answering, so send it again",
    }
    return {code: _json(meaning, _named("Error")) for code, meaning in meanings.items()}


def _json(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _query(name: str, schema: Schema, description: str = "") -> Schema:
    return {"name": name, "in": "query", "schema": schema} | (
        {"description": description} if description else {}
    )


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "required": list(properties), "properties": properties}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _maybe(kind: str, description: str = "") -> Schema:
    return {"type": [kind, "null"]} | ({"description": description} if description else {})


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
