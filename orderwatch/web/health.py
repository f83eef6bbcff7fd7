"""How the service is doing: a page for people, and `/healthz` for machines."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue
from flask_login import current_user

from orderwatch.errors import StorageError
from orderwatch.monitor.status import current_problems, learning_lines, shop_status
from orderwatch.web.state import shop

pages = Blueprint("health", __name__)


@pages.get("/status")
def status() -> str:
    """Show what `orderwatch status` does."""
    found = shop_status(shop())
    return render_template("status.html", status=found, learning=learning_lines(found))


@pages.get("/healthz")
def healthz() -> ResponseReturnValue:
    """Answer 200 when nothing is wrong, and 503 otherwise. Only someone signed in is told what."""
    try:
        problems = current_problems(shop())
        details = {"problems": problems} if current_user.is_authenticated else {}
    except StorageError:
        return {"status": "failing"}, 503
    return {"status": "degraded" if problems else "ok", **details}, 503 if problems else 200
