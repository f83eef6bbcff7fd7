"""The overview: how many orders and flags there are, and what comes of them."""

from flask import Blueprint, render_template

from orderwatch.monitor.overview import shop_overview
from orderwatch.web.state import shop

pages = Blueprint("overview", __name__)


@pages.get("/overview")
def figures() -> str:
    """Show the last weeks."""
    with shop().database.read() as connection:
        overview = shop_overview(connection, shop().config.timezone, shop().clock())
    return render_template("overview.html", overview=overview)
