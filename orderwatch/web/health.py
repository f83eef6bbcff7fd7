"""How the service is doing: a page for people, and `/healthz` for machines."""

import pandas as pd
from flask import Blueprint, Response, render_template
from flask.typing import ResponseReturnValue
from flask_login import current_user

from orderwatch.db import sources
from orderwatch.errors import StorageError
from orderwatch.monitor.results import encode_tables
from orderwatch.monitor.status import current_problems, learning_lines, shop_status
from orderwatch.web.state import shop

pages = Blueprint("health", __name__)


@pages.get("/status")
def status() -> str:
    """Show what `orderwatch status` does."""
    found = shop_status(shop())
    return render_template("status.html", status=found, learning=learning_lines(found))


@pages.get("/export/rejected.csv")
def rejected() -> Response:
    """Download every rejected row with its reason."""
    with shop().database.read() as connection:
        rows = [
            (row.path, str(row.row), row.reason, row.text)
            for row in sources.latest_rejected(connection, None)
        ]
    table = pd.DataFrame(rows, columns=["file", "row", "reason", "text"], dtype="str")
    headers = {"Content-Disposition": "attachment; filename=rejected.csv"}
    return Response(
        encode_tables([table], "csv", shop().config.timezone), mimetype="text/csv", headers=headers
    )


@pages.get("/healthz")
def healthz() -> ResponseReturnValue:
    """Answer 200 when nothing is wrong, and 503 otherwise. Only someone signed in is told what."""
    try:
        problems = current_problems(shop())
        details = {"problems": problems} if current_user.is_authenticated else {}
    except StorageError:
        return {"status": "failing"}, 503
    return {"status": "degraded" if problems else "ok", **details}, 503 if problems else 200
