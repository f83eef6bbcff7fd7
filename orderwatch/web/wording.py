"""How values are written on pages."""

from datetime import datetime

from flask import Flask

from orderwatch import fields
from orderwatch.db.flags import Tier
from orderwatch.insights.segments import spoken_measure
from orderwatch.money import spoken_money, to_decimal
from orderwatch.monitor.accounts import MIN_PASSWORD_LENGTH
from orderwatch.monitor.context import Context
from orderwatch.monitor.review import MAX_NOTE_LENGTH
from orderwatch.monitor.status import current_problems
from orderwatch.monitor.stream import disruption_title, disruption_words, unseen_disruptions
from orderwatch.orders import order_name
from orderwatch.scoring.reasons import TOPICS
from orderwatch.scoring.signals.base import counted
from orderwatch.sources.presets import presets
from orderwatch.times import DAY, MINUTE, SECOND, from_datetime, spoken_duration, spoken_time
from orderwatch.web.state import PAGE_SIZE, place_in_queue, queue_url

# Scores from which an order is stranger than 1 in 10,000, and than 1 in 1,000, ordinary ones.
_LEVELS = ((4.0, "high"), (3.0, "medium"))
_DETECTORS = {
    "zscore": "z-score",
    "mad": "Robust z-score",
    "isolation_forest": "Isolation Forest",
    "lof": "Local Outlier Factor",
    "pca": "PCA error",
}


def add_filters(app: Flask, context: Context) -> None:
    """Give the templates their filters and constants."""

    def ago(moment: int) -> str:
        age = context.clock() - moment
        if abs(age) < MINUTE:
            return "just now"
        return f"{spoken_duration(age)} ago" if age > 0 else f"in {spoken_duration(-age)}"

    def lately(moment: int) -> str:
        is_recent = context.clock() - moment < 30 * DAY
        return ago(moment) if is_recent else spoken_time(moment, context.config.timezone).partition(",")[0]

    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(
        ago=ago,
        lately=lately,
        when=lambda moment: spoken_time(moment, context.config.timezone),
        money=lambda amount, currency: spoken_money(amount, currency or None),
        plain_money=lambda amount, currency: f"{to_decimal(amount, currency or None):,}",
        count="{:,}".format,
        quantity=lambda value: f"{value:,.4f}".rstrip("0").rstrip("."),
        label=lambda field: (text := fields.label(field))[:1].upper() + text[1:],
        noun=fields.label,
        level=_level,
        day=lambda day: f"{day.day} {day:%b}",
        plural=counted,
        state=lambda text: text.removeprefix("wc-").replace("_", " ").capitalize(),
        rate=lambda share: (
            f"{share:.0%}" if share >= 0.0995 else f"{share:.1%}" if share >= 0.00995 else f"{share:.2%}"
        ),
        date=lambda moment: spoken_time(moment, context.config.timezone).partition(",")[0],
        disruption_title=disruption_title,
        disruption_words=lambda disruption: disruption_words(disruption, context.config.timezone),
        percent="{:.0%}".format,
        about=lambda value, currency: f"{value:,.0f} {currency or ''}".rstrip(),
        seconds=lambda seconds: spoken_duration(seconds * SECOND),
        preset=lambda key: presets()[key].name,
        twice=lambda value: (value, value),
        detector=lambda name: _DETECTORS.get(name, name),
        name=order_name,
        measure=lambda value, name, currency: spoken_measure(name, value, currency),
        from_iso=lambda text: from_datetime(datetime.fromisoformat(text)),
    )
    app.jinja_env.globals.update(
        queue_url=queue_url,
        place_in_queue=place_in_queue,
        now=context.clock,
        Tier=Tier,
        page_size=PAGE_SIZE,
        topics=TOPICS,
        kinds=fields.VERDICT_KINDS,
        time_fields=fields.TIME_FIELDS,
        max_note_length=MAX_NOTE_LENGTH,
        min_password_length=MIN_PASSWORD_LENGTH,
        problems=lambda: current_problems(context),
        unseen_disruptions=lambda: unseen_disruptions(context),
    )


def _level(score: float | None) -> str:
    return next((name for least, name in _LEVELS if score is None or round(score, 1) >= least), "low")
