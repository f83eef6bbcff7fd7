"""Build the Flask app, closed by default."""

import hashlib
from datetime import timedelta
from ipaddress import ip_address
from urllib.parse import urlsplit

from flask import Flask, Response, abort, render_template, request
from flask_wtf import CSRFProtect
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import HTTPException

from orderwatch.errors import OrderwatchError, StorageError
from orderwatch.monitor.context import Context
from orderwatch.web import auth, health, queue, review, wording
from orderwatch.web.state import shop

MAX_BODY_BYTES = 2**20

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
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
        MAX_CONTENT_LENGTH=MAX_BODY_BYTES,
        WTF_CSRF_TIME_LIMIT=None,
    )
    app.extensions["orderwatch"] = context
    app.before_request(_check_host)
    auth.protect(app)
    CSRFProtect(app)
    wording.add_filters(app, context)
    for pages in (auth.pages, queue.pages, review.pages, health.pages):
        app.register_blueprint(pages)
    app.after_request(_with_headers)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(OrderwatchError, _failure)
    return app


def _check_host() -> None:
    """Refuse names that are not ours, so that another site cannot point its own at this machine."""
    web = shop().config.web
    name = urlsplit(f"//{request.host}").hostname or ""
    if name not in ("localhost", web.host, urlsplit(web.url()).hostname):
        try:
            ip_address(name)
        except ValueError:
            abort(400, "Orderwatch is not known by this name. Put the address in the setting web.public_url.")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response


def _refusal(error: HTTPException) -> tuple[str, int]:
    advice = error.description
    if isinstance(error, CSRFError):
        advice = "That form had expired, so nothing was changed. Go back, reload the page and try again."
    return render_template("error.html", title=error.name, advice=advice), error.code or 500


def _failure(error: OrderwatchError) -> tuple[str, int]:
    if isinstance(error, StorageError):
        advice = "The database is not answering, so nothing was changed. Run `orderwatch status` to see why."
        return render_template("error.html", title="Try again shortly", advice=advice), 503
    return render_template("error.html", title="That did not work", advice=str(error)), 400
