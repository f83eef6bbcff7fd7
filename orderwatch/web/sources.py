"""Where orders come from: each source's state, its rejected rows, and uploading a file."""

import secrets
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from flask import Blueprint, Response, abort, current_app, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from pydantic import ValidationError
from werkzeug.utils import secure_filename

from orderwatch import fields
from orderwatch.db import sources
from orderwatch.errors import InputError
from orderwatch.monitor.config import FileSource
from orderwatch.monitor.context import webhook_secrets
from orderwatch.monitor.results import defused_rows, encode_tables
from orderwatch.monitor.sources import rows_to_mend
from orderwatch.monitor.status import shop_status
from orderwatch.monitor.uploads import import_upload, preview_upload
from orderwatch.web.state import KEY, attachment, shop

pages = Blueprint("sources", __name__)

MAX_UPLOAD_BYTES = 2**27

_UPLOAD_KEPT_SECONDS = 3600
_GUESS = "*"


@pages.get("/sources")
def overview() -> str:
    """Show every source, and what was rejected or is unmatched."""
    hooks = {platform: bool(webhook_secrets(platform)) for platform in fields.WEBHOOKS}
    return render_template(
        "sources.html", status=shop_status(shop()), hooks=hooks, address=shop().config.web.public_url
    )


@pages.get("/export/rejected.csv")
def rejected() -> Response:
    """Download every rejected row with its reason."""
    with shop().database.read() as connection:
        rows = [
            (row.name, str(row.row), row.reason, row.text)
            for row in sources.latest_rejected(connection, None)
        ]
    table = pd.DataFrame(rows, columns=["source", "row", "reason", "text"], dtype="str")
    return attachment(encode_tables([table], "csv", shop().config.timezone), "rejected", "csv")


@pages.get(f"/sources/<{KEY}:source_id>/rejected")
def to_mend(source_id: int) -> Response:
    """Download one source's rejected rows as they came, to fix and upload."""
    rows, is_delimited = rows_to_mend(shop(), source_id) or abort(404, "There is no such source.")
    text = "".join(row + "\n" for row in (defused_rows(rows) if is_delimited else rows))
    return attachment([text.encode()], "to-fix", "csv" if is_delimited else "jsonl")


@pages.post("/sources/uploads")
def upload() -> ResponseReturnValue:
    """Keep a file aside, and go on to its preview."""
    file = request.files.get("file") or abort(400, "Choose a file first.")
    for old in _uploads().iterdir():
        if old.stat().st_mtime < time.time() - _UPLOAD_KEPT_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    folder = _uploads() / secrets.token_hex()
    folder.mkdir()
    file.save(folder / (secure_filename(file.filename or "")[-100:] or "orders"))
    return redirect(url_for("sources.preview", token=folder.name))


@pages.route("/sources/uploads/<string(length=64):token>", methods=["GET", "POST"])
def preview(token: str) -> ResponseReturnValue:
    """Show how an uploaded file reads with the reviewer's choices, and import it when asked."""
    path = next((_uploads() / token).glob("*"), None) if token.isalnum() else None
    if not path:
        abort(404, "That upload has been imported, or has expired. Upload it again.")
    source = _with_choices(path)
    if request.form.get("action") != "import":
        return render_template(
            "upload.html",
            name=path.name,
            source=source,
            preview=preview_upload(shop(), source),
            mappable=fields.MAPPABLE,
            guess=_GUESS,
        )
    stored = import_upload(shop(), source)
    shutil.rmtree(path.parent, ignore_errors=True)
    report = stored.report
    changes = (
        f"{stored.new:,} new and {stored.edited:,} changed orders"
        if not report.payments
        else f"{report.payments:,} payments"
    )
    flash(f"{path.name}: {changes}, {len(report.rejected):,} rows rejected.")
    return redirect(url_for("sources.overview"))


def _with_choices(path: Path) -> FileSource:
    form = request.form
    columns = {
        name: form[f"column {name}"]
        for name in fields.MAPPABLE
        if form.get(f"column {name}", _GUESS) != _GUESS
    }
    chosen = {
        name: form[name].strip()
        for name in ("store", "date_order", "decimal_mark")
        if form.get(name, "").strip()
    }
    try:
        return FileSource.model_validate({"path": path, "columns": columns, **chosen})
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ").capitalize()) from error


def _uploads() -> Path:
    """A private folder that goes when the service stops."""
    if "uploads" not in current_app.extensions:
        current_app.extensions["uploads"] = TemporaryDirectory(prefix="orderwatch-uploads-")
    return Path(current_app.extensions["uploads"].name)
