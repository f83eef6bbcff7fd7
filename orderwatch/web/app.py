"""Build the Flask app, closed by default."""

import hashlib
from datetime import timedelta
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, abort, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf import CSRFProtect
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import HTTPException

from orderwatch.errors import OrderwatchError, StorageError
from orderwatch.monitor.context import Context, log
from orderwatch.web import (
    api,
    auth,
    deciding,
    health,
    insights,
    lists,
    metrics,
    model,
    orders,
    overview,
    queue,
    sources,
    stream,
    team,
    webhooks,
    wording,
)
from orderwatch.web.state import is_for_programs, is_from_htmx, shop

_MAX_FORM_BYTES = 2**20

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def create_app(context: Context) -> Flask:
    """Return the app for one shop. It starts no background work."""
    app, key = Flask(__name__), context.secret("sessions")
    app.config.update(
        SECRET_KEY=key,
        # Browsers share cookies between ports, and a demo must not sign anyone out of the real shop.
        SESSION_COOKIE_NAME=f"orderwatch_{hashlib.sha256(key).hexdigest()[:8]}",
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=(context.config.web.public_url or "").startswith("https:"),
        PERMANENT_SESSION_LIFETIME=timedelta(days=14),
        MAX_CONTENT_LENGTH=_MAX_FORM_BYTES,
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.extensions["orderwatch"] = context
    app.json.sort_keys = False  # type: ignore[attr-defined]
    metrics.measure(app, context)
    app.before_request(_check_host)
    auth.protect(app)
    app.before_request(_allow_uploads)
    csrf = CSRFProtect(app)
    for calls in (api.calls, webhooks.calls, metrics.calls):
        app.register_blueprint(csrf.exempt(calls))
    wording.add_filters(app, context)
    areas = (auth, queue, orders, deciding, lists, overview, stream, insights, model, team, sources, health)
    for area in areas:
        app.register_blueprint(area.pages)
    app.after_request(_with_headers)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(OrderwatchError, _failure)
    return app


def _check_host() -> None:
    """Refuse names that are not ours, so that another site cannot point its own at this machine."""
    if request.endpoint in ("health.healthz", "metrics.metrics"):  # Monitors use whatever name reaches it.
        return
    web = shop().config.web
    name = urlsplit(f"//{request.host}").hostname or ""
    if name not in ("localhost", web.host, urlsplit(web.url()).hostname):
        try:
            ip_address(name)
        except ValueError:
            abort(400, "Orderwatch is not known by this name. Put the address in the setting web.public_url.")


def _allow_uploads() -> None:
    if request.endpoint == "sources.upload":
        request.max_content_length = sources.MAX_UPLOAD_BYTES


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response


def _refusal(error: HTTPException) -> ResponseReturnValue:
    advice = error.description
    if isinstance(error, CSRFError):
        advice = "That form had expired, so nothing was changed. Go back, reload the page and try again."
    if error.code == 413 and advice == type(error).description:
        advice = f"At most {(request.max_content_length or 0) // 2**20} MB can be sent here at a time."
    headers = {name: value for name, value in error.get_headers() if name == "Allow"}
    return (
        _answer(error.name, advice),
        error.code or 500,
        headers | ({"WWW-Authenticate": "Bearer"} if error.code == 401 else {}),
    )


def _failure(error: OrderwatchError) -> ResponseReturnValue:
    if isinstance(error, StorageError):
        log.error("%s %s: %s", request.method, request.endpoint, error)
        advice = "The database is not answering, so nothing was changed. Run `orderwatch status` to see why."
        return _answer("Try again shortly", advice), 503
    return _answer("That did not work", str(error)), 400


def _answer(title: str, advice: str | None) -> Any:
    return (
        {"error": advice}
        if is_for_programs() or is_from_htmx()
        else render_template("error.html", title=title, advice=advice)
    )
