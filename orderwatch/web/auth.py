"""Signing in and out. Every route needs a sign-in unless it is listed here."""

from collections import deque
from dataclasses import dataclass
from threading import Lock
from typing import Any

from flask import (
    Blueprint,
    Flask,
    abort,
    current_app,
    flash,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, UserMixin, current_user, login_user, logout_user

from orderwatch.errors import InputError
from orderwatch.monitor import accounts
from orderwatch.times import MINUTE
from orderwatch.web.state import go_to, is_for_programs, is_from_htmx, shop

pages = Blueprint("auth", __name__)

_OPEN_ENDPOINTS = ("static", "auth.sign_in", "auth.follow_link", "health.healthz")
_ATTEMPTS_PER_NAME, _ATTEMPTS_IN_ALL, _ATTEMPT_SPAN = 8, 200, 10 * MINUTE


@dataclass
class Reviewer(UserMixin):
    """A signed-in user."""

    name: str
    id: str
    has_password: bool
    admin: bool


class _Attempts:
    """Recent failed sign-ins. They are counted by name, since behind a proxy all come from one address."""

    def __init__(self) -> None:
        self._recent: deque[tuple[int, str]] = deque()
        self._lock = Lock()

    def begin(self, name: str, now: int) -> bool:
        """Count an attempt, unless there have been too many."""
        with self._lock:
            while self._recent and self._recent[0][0] < now - _ATTEMPT_SPAN:
                self._recent.popleft()
            allowed = (
                len(self._recent) < _ATTEMPTS_IN_ALL
                and sum(n == name for _, n in self._recent) < _ATTEMPTS_PER_NAME
            )
            self._recent.extend([(now, name)] * allowed)
            return allowed

    def forgive(self, name: str) -> None:
        """Forget the attempts of someone who got in."""
        with self._lock:
            self._recent = deque(attempt for attempt in self._recent if attempt[1] != name)


def protect(app: Flask) -> None:
    """Put the whole app behind a sign-in."""
    LoginManager(app).user_loader(lambda key: _reviewer(accounts.user_by_session(shop(), key)))
    app.extensions["attempts"] = _Attempts()

    @app.before_request
    def require_sign_in() -> ResponseReturnValue | None:
        # The API, the metrics and the webhooks check their own credentials.
        if request.endpoint in _OPEN_ENDPOINTS or is_for_programs() or current_user.is_authenticated:
            return None
        if request.method == "GET" and request.endpoint and not is_from_htmx():
            session["wanted"] = request.full_path.rstrip("?")
        return go_to(url_for("auth.sign_in"))


def require_admin() -> None:
    """Refuse anyone but an admin."""
    if not current_user.admin:
        abort(403, "Only an admin can do that.")


@pages.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    """Ask for a name and password."""
    if request.method != "POST":
        return render_template("sign_in.html")
    name, attempts = request.form["name"].strip().casefold()[:200], current_app.extensions["attempts"]
    if not attempts.begin(name, shop().clock()):
        return render_template("sign_in.html", error="Too many attempts. Try again in ten minutes."), 429
    if user := accounts.user_by_password(shop(), name, request.form["password"]):
        attempts.forgive(name)
        return _enter(user)
    return render_template("sign_in.html", error="That name and password do not match."), 401


@pages.get("/sign-in/<token>")
def follow_link(token: str) -> ResponseReturnValue:
    """Sign in by a one-time link. A link preview's HEAD request does not use it up."""
    if request.method == "GET" and (user := accounts.user_by_link(shop(), token)):
        return _enter(user)
    if current_user.is_authenticated:
        return redirect(url_for("queue.listing"))
    return render_template("sign_in.html", error="That link has been used or has expired."), 401


@pages.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    """End the session."""
    logout_user()
    session.clear()
    return redirect(url_for("auth.sign_in"))


@pages.route("/account", methods=["GET", "POST"])
def account() -> ResponseReturnValue:
    """Set one's own password."""
    if request.method != "POST":
        return render_template("account.html")
    name = current_user.name
    try:
        if current_user.has_password and not accounts.user_by_password(shop(), name, request.form["current"]):
            raise InputError("The current password is wrong.")
        response = _enter(accounts.set_password(shop(), name, request.form["password"]))
    except InputError as error:
        return render_template("account.html", error=str(error)), 400
    flash(f"Password set. From now on, sign in as {name}.")
    return response


def _reviewer(user: Any) -> Reviewer | None:
    return Reviewer(user.name, user.session_key, bool(user.password_hash), user.admin) if user else None


def _enter(user: Any) -> ResponseReturnValue:
    wanted = session.get("wanted") or url_for("queue.listing")
    session.clear()
    session.permanent = True
    login_user(_reviewer(user))
    return redirect(wanted)
