"""The model card, and what an admin can do about the model."""

from flask import Blueprint, Response, flash, render_template
from flask_login import current_user

from orderwatch.db import sources, upkeep
from orderwatch.insights.drift import LARGE_SHIFT, SOME_SHIFT
from orderwatch.monitor import drift, training
from orderwatch.monitor.model_card import model_card
from orderwatch.monitor.sources import blind_spots
from orderwatch.monitor.status import warming_up
from orderwatch.web.auth import require_admin
from orderwatch.web.state import form_key, go_back, shop

pages = Blueprint("model", __name__)


@pages.get("/model")
def card() -> str:
    """Show the model card."""
    with shop().database.read() as connection:
        return render_template(
            "model.html",
            card=model_card(connection),
            blind=blind_spots({name for source in sources.all_sources(connection) for name in source.fields}),
            warming_up=warming_up(upkeep.count_orders(connection)),
            causes=training.CAUSES,
            shifts=(SOME_SHIFT, LARGE_SHIFT),
        )


@pages.post("/model/roll-back")
def roll_back() -> Response:
    """Use an earlier version until someone releases it."""
    require_admin()
    training.roll_back(shop(), form_key("version"), current_user.name)
    flash(f"Version {form_key('version')} scores new orders until you release it.")
    return go_back()


@pages.post("/model/release")
def release() -> Response:
    """End a rollback."""
    require_admin()
    training.release_model(shop(), current_user.name)
    flash("Released. The newest version is in use, and refits go on.")
    return go_back()


@pages.post("/model/accept")
def accept() -> Response:
    """Say that a change in the data is meant."""
    require_admin()
    drift.accept_faults(shop())
    flash("Accepted. The model will learn from the orders as they now are.")
    return go_back()
