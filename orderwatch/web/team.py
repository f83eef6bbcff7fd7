"""The team's page, for admins."""

from flask import Blueprint, abort, render_template, request
from flask_login import current_user

from orderwatch.errors import InputError
from orderwatch.monitor import accounts
from orderwatch.web.auth import require_admin
from orderwatch.web.state import shop

pages = Blueprint("team", __name__)
pages.before_request(require_admin)


@pages.route("/team", methods=["GET", "POST"])
def members() -> tuple[str, int]:
    """List the users, after any change. A new sign-in link is shown once, and kept nowhere."""
    name, link, error = request.form.get("name", ""), None, None
    try:
        link = (
            _change(request.form["action"], accounts.checked_name(name)) if request.method == "POST" else None
        )
    except InputError as problem:
        error = str(problem)
    address = (shop().config.web.public_url or request.host_url).rstrip("/")
    users = accounts.list_users(shop())
    page = render_template("team.html", users=users, name=name, link=link and address + link, error=error)
    return page, 400 if error else 200


def _change(action: str, name: str) -> str | None:
    """Nobody can change themselves here, so there is always an admin left."""
    if name == current_user.name and action != "add":
        raise InputError("Ask another admin to do that to your own account.")
    match action:
        case "add":
            accounts.add_user(shop(), name, None, request.form.get("role") == "admin")
            return accounts.issue_link(shop(), name)
        case "reset":
            return accounts.reset_user(shop(), name)
        case "disable":
            accounts.disable_user(shop(), name)
        case "admin" | "reviewer":
            accounts.set_admin(shop(), name, action == "admin")
        case _:
            abort(400)
    return None
