"""Why an order scored as it did: stored as codes, numbers and references, and worded when shown."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from orderwatch import fields
from orderwatch.arrays import Floats, Ints
from orderwatch.orders import Record, python_values, text_column
from orderwatch.scoring.features import SCALE, Feature
from orderwatch.scoring.model import Model
from orderwatch.scoring.signals import SIGNALS
from orderwatch.scoring.signals.base import Measure
from orderwatch.scoring.timeline import Timeline
from orderwatch.scoring.words import (
    ADJUSTMENTS,
    AUDIT,
    CONFIRMED_ALIKE,
    CONFIRMED_LINK,
    MANUAL,
    RULE,
    WATCHED,
    WORDS,
)

Reason = dict[str, Any]

TOPICS = {
    "total": "Large total",
    "small total": "Small total",
    "sums": "Discount or sums",
    "quantity": "Quantity",
    "price": "Price",
    "rush": "Rush on a product or coupon",
    "duplicate": "Duplicate",
    "account": "New account",
    "details": "New details",
    "pace": "Many orders",
    "sharing": "Shared identity",
    "cards": "Many cards",
    "declines": "Failed payments",
    "coupon": "Coupon reuse",
    "countries": "Countries differ",
    "numbers": "Another number",
    CONFIRMED_LINK: "Linked to a confirmed order",
    CONFIRMED_ALIKE: "Like a confirmed order",
    WATCHED: "Watch list",
    RULE: "Rule",
    MANUAL: "Flagged by a person",
    AUDIT: "Random check",
    "other": "Other",
}

_MOST_REASONS = 3
_CANDIDATES = 5
# A further reason must be this strong in itself, and have this share of the leading one's effect.
_LEAST_STRENGTH = 3.0 / SCALE
_LEAST_SHARE = 0.3


def find_reasons(timeline: Timeline, rows: Ints, model: Model) -> list[list[Reason]]:
    """Return up to three reasons for each row, the one that did most for its score first."""
    measured = list(model.features.measures(timeline, rows))
    strengths = np.column_stack([feature.strength(measure.values) for feature, measure in measured])
    families = np.array([feature.signal.family for feature, _ in measured])
    leaders = np.column_stack(
        [np.where(families == family, strengths, -1).argmax(axis=1) for family in model.features.families]
    )
    matrix = np.take_along_axis(strengths, leaders, axis=1)
    effects = _effects(matrix, model)

    chosen = [
        _chosen([measured[at][0] for at in leaders[i]], matrix[i], effects[i]) for i in range(len(rows))
    ]
    picks = [(i, leaders[i, column]) for i, columns in enumerate(chosen) for column in columns]
    reasons: list[list[Reason]] = [[] for _ in rows]
    quoted = {at: quoted_facts(measured[at][1], timeline) for at in {at for _, at in picks}}
    for i, at in picks:
        feature = measured[at][0]
        reasons[i].append(reason_from(feature.code, feature.subject, quoted[at], i))
    return reasons


def quoted_facts(measure: Measure, timeline: Timeline) -> dict[str, list[Any]]:
    """Return a measure's facts as plain values, with positions turned into lasting references."""
    facts = {name: np.nan_to_num(values).tolist() for name, values in measure.facts.items()}
    if "other" in facts:
        facts["other"] = timeline.names(measure.facts["other"])
    if "line" in facts:
        places = measure.facts["line"]
        lines = timeline.batch.lines.take(places)
        sku, description = text_column(lines, "sku"), text_column(lines, "description").str.slice(0, 60)
        product = (description + " (" + sku + ")").fillna(sku).fillna(description).fillna("one product")
        facts["product"] = python_values(product)
        facts["product_key"] = timeline.product[places].tolist()
        facts["line"] = (places - timeline.line_bounds[timeline.owners[places]]).tolist()
    return facts


def reason_from(code: str, subject: str, facts: Mapping[str, Sequence[Any]], at: int) -> Reason:
    """Return one row's reason in its stored form."""
    return {"code": code, "subject": subject} | {name: values[at] for name, values in facts.items()}


def word_reasons(reasons: Sequence[Reason], order: Record) -> list[str]:
    """Put stored reasons into words. Personal details come from the order as it is now."""
    return [WORDS[r["code"]](r) if r["code"] in WORDS else SIGNALS[r["code"]].word(r, order) for r in reasons]


def adjustments(reasons: Sequence[Reason]) -> list[Reason]:
    """Return the reasons that quote a verdict, a list or a rule."""
    return [reason for reason in reasons if reason["code"] in ADJUSTMENTS]


def with_learned(reasons: Sequence[Reason], learned: Sequence[Reason]) -> list[Reason]:
    """Put the adjustments of now in place of earlier ones: first what raises, and last what lowers."""
    learned = learned[: _MOST_REASONS - 1]
    own = [reason for reason in reasons if reason["code"] not in ADJUSTMENTS][: _MOST_REASONS - len(learned)]
    return sorted([*own, *learned], key=lambda reason: ADJUSTMENTS.get(reason["code"], 0)) or list(reasons)


def topic_of(reasons: Sequence[Reason]) -> str:
    """Return the key in TOPICS of what the first reason is about."""
    code = reasons[0]["code"] if reasons else ""
    topic = SIGNALS[code].family if code in SIGNALS else code
    return topic if topic in TOPICS else "other"


def reason_title(reason: Reason) -> str:
    """Name a reason's kind, with nothing from its order."""
    if reason["code"] in SIGNALS:
        return SIGNALS[reason["code"]].title.format(fields.label(reason["subject"]))
    return TOPICS.get(reason["code"], TOPICS["other"])


def _effects(matrix: Floats, model: Model) -> Floats:
    """Ask the detectors what each of a row's strongest columns would score alone, in a blank row."""
    count, width = matrix.shape
    columns = np.argsort(-matrix, axis=1, kind="stable")[:, :_CANDIDATES]
    rows = np.repeat(np.arange(count), columns.shape[1])
    alone = np.zeros((len(rows), width))
    alone[np.arange(len(rows)), columns.ravel()] = matrix[rows, columns.ravel()]
    effects = np.zeros_like(matrix)
    # The strength itself breaks ties, and orders the columns too mild for any detector to notice.
    scores = model.ensemble.combined(model.ensemble.surprises(alone)) + 1e-3 * alone.sum(axis=1)
    effects[rows, columns.ravel()] = scores
    return effects * (matrix > 0)


def _chosen(leaders: list[Feature], strengths: Floats, effects: Floats) -> list[int]:
    ranked = [int(column) for column in np.argsort(-effects, kind="stable") if effects[column] > 0]
    strong = [
        column
        for column in ranked[1:]
        if strengths[column] >= _LEAST_STRENGTH and effects[column] >= _LEAST_SHARE * effects[ranked[0]]
    ]
    kept = ranked[:1] + strong
    # A quantity of 500 makes the total large too, but it is the quantity that someone should check.
    cause = next((c for c in strong if leaders[kept[0]].signal.family in leaders[c].signal.explains), None)
    said = {code for column in kept for code in leaders[column].signal.includes}
    kept = [column for column in kept if leaders[column].code not in said]
    return sorted(kept, key=lambda column: column != cause)[:_MOST_REASONS]
