"""Segments, patterns and the map. These pages only show what the background has worked out."""

from typing import Any, get_args

from flask import Blueprint, Response, abort, flash, render_template, request

from orderwatch.db import insights, orders, verdicts
from orderwatch.insights import projection, themes
from orderwatch.insights.grouping import STABLE
from orderwatch.insights.segments import MEASURES
from orderwatch.monitor import segments as kept_segments
from orderwatch.monitor.insights import MAP, PATTERNS, THEMES, choose_map_method, last_found, map_method
from orderwatch.monitor.results import Format
from orderwatch.monitor.rows import order_rows
from orderwatch.web.state import KEY, NO_PATTERN, attachment, go_back, shop

pages = Blueprint("insights", __name__)

# Later marks are drawn over earlier ones.
_MARKS = ("ordinary", "closed", "dismissed", "open", "confirmed")


@pages.get("/segments")
def segments() -> str:
    """Show what kinds of customer there are."""
    with shop().database.read() as connection:
        summary = kept_segments.segment_summary(connection)
    return render_template(
        "segments.html",
        summary=summary,
        measures=MEASURES,
        stable=STABLE,
        longest=kept_segments.MAX_NAME_LENGTH,
    )


@pages.post(f"/segments/<{KEY}:segment>/name")
def rename(segment: int) -> Response:
    """Name a segment."""
    kept_segments.rename_segment(shop(), segment, request.form.get("name", ""))
    flash("Renamed.")
    return go_back()


@pages.get("/segments.<any(csv, xlsx):kind>")
def members(kind: Format) -> Response:
    """Download every customer's segment."""
    return attachment(kept_segments.export_members(shop(), kind), "segments", kind)


@pages.get("/patterns")
def patterns() -> str:
    """Show the week's flags as patterns, and the themes in notes."""
    with shop().database.read() as connection:
        counts, written = insights.pattern_counts(connection), last_found(connection, THEMES)
        highest = insights.pattern_examples(connection)
        found = [theme for whose in ("orders", "reviewers") if written for theme in written[whose]["themes"]]
        return render_template(
            "patterns.html",
            week=last_found(connection, PATTERNS),
            counts=sorted(counts, key=lambda each: not each.name),
            examples=dict(zip(highest, order_rows(connection, list(highest.values())), strict=True)),
            no_pattern=NO_PATTERN,
            written=written,
            names=orders.names_of(connection, [pk for theme in found for pk in theme["examples"]]),
            least_notes=themes.LEAST_NOTES,
        )


@pages.get("/map")
def order_map() -> str:
    """Show recent orders as points, with their flags and verdicts as they stand."""
    with shop().database.read() as connection:
        drawn, method = last_found(connection, MAP), map_method(connection)
        pks = drawn["pks"] if drawn else []
        labels, logs = insights.map_labels(connection, pks), verdicts.logs_of(connection, pks)
    places, points = dict(zip(pks, drawn["places"], strict=True)) if drawn and pks else {}, list[Any]()
    for order in labels:
        verdict = verdicts.standing(logs.get(order.pk, ()))
        mark = verdict.verdict if verdict else "open" if order.topic else "ordinary"
        points.append((mark, order, *places[order.pk]))
    points.sort(key=lambda point: _MARKS.index(point[0]))
    return render_template(
        "map.html", drawn=drawn, method=method, points=points, least=projection.LEAST_ORDERS
    )


@pages.post("/map")
def choose_method() -> Response:
    """Have the map drawn another way."""
    method: Any = request.form.get("method")
    if method not in get_args(projection.Method):
        abort(400, "The map is drawn with pca or tsne.")
    choose_map_method(shop(), method)
    return go_back()
