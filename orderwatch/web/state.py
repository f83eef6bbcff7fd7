"""What a request can reach of the running service."""

from flask import current_app, request

from orderwatch.monitor.context import Context

PAGE_SIZE = 50
_LAST_PAGE = 10**6


def shop() -> Context:
    """Return the shop that this app serves."""
    return current_app.extensions["orderwatch"]


def page_number() -> int:
    """Return the page asked for, from 1."""
    return min(max(request.args.get("page", 1, int), 1), _LAST_PAGE)
