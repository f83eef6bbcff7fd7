"""The one function that scores orders, whether they come from a file in memory or from the database."""

from dataclasses import dataclass

import numpy as np

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.compiled import ahead
from orderwatch.orders import Batch
from orderwatch.scoring.incidents import Cause, find_causes
from orderwatch.scoring.learning.cases import NOW, Cases
from orderwatch.scoring.learning.learner import Learner
from orderwatch.scoring.model import Model, Recipe
from orderwatch.scoring.policy import NO_POLICY, Policy, raises, ruled
from orderwatch.scoring.profiles import COLUMNS, observe
from orderwatch.scoring.reasons import (
    Reason,
    adjustments,
    find_reasons,
    quoted_facts,
    reason_from,
    with_learned,
)
from orderwatch.scoring.signals.base import Scene
from orderwatch.scoring.signals.customers import Duplicate, find_duplicates
from orderwatch.scoring.timeline import Timeline
from orderwatch.scoring.words import CONFIRMED_LINK

_BLOCK_ROWS = 100_000
# An order raised by a verdict or a rule keeps reasons of its own only from this score on.
_OWN_REASONS_FROM = 1.5


@dataclass(frozen=True)
class Scores:
    """Results by position in the batch. `score` is NaN without a model; `detectors` has a column for each.

    `priority` is the score as verdicts, lists and rules adjust it, and decides what is flagged.
    """

    score: Floats
    detectors: Floats
    profiles: Floats
    priority: Floats
    flagged: Mask
    reasons: dict[int, list[Reason]]
    causes: dict[int, list[Cause]]


def score_orders(
    batch: Batch,
    history: Batch,
    model: Model,
    explain_from: float = np.inf,
    learner: Learner | None = None,
    policy: Policy = NO_POLICY,
) -> Scores:
    """Score each order against those before it, in the batch or in `history`.

    Orders whose score or priority reaches the line get reasons, and so do any that score `explain_from`.
    """
    timeline = Timeline(Batch.concat([batch, history]), model.roles, model.timezone, policy.sales)
    return score_within(timeline, timeline.places[: len(batch)], model, explain_from, learner, policy)


def score_within(
    timeline: Timeline, rows: Ints, model: Model, explain_from: float, learner: Learner | None, policy: Policy
) -> Scores:
    """Do what `score_orders` does, for some rows of a timeline."""
    score, detectors, profiles = score_rows(timeline, rows, model)
    cases, priority = Cases(timeline, rows, score, profiles, np.full(len(rows), NOW), model), score.copy()
    if learner:
        for block in _blocks(np.arange(len(rows))):
            priority[block] = learner.priorities(cases.take(block))
    rulings, marked = policy.rulings(timeline, rows), np.maximum(score, priority) >= model.line
    marked[[at for at, its in rulings.items() if raises(its)]] = True
    reasons: dict[int, list[Reason]] = {}
    for block in _blocks(np.flatnonzero(marked | (score >= explain_from))):
        reasons.update(zip(block.tolist(), _reasons(cases.take(block), learner), strict=True))
    for at in rulings.keys() & reasons.keys():
        priority[at], ruling = ruled(priority[at], model.line, reasons[at], rulings[at])
        own = reasons[at] if score[at] >= min(model.line, _OWN_REASONS_FROM) else []
        reasons[at] = with_learned(own, ruling + adjustments(reasons[at]))
    causes = _causes(Scene(timeline, model.features.norms, rows[marked]), marked, reasons)
    return Scores(score, detectors, profiles, priority, priority >= model.line, reasons, causes)


def score_rows(timeline: Timeline, rows: Ints, model: Model) -> tuple[Floats, Floats, Floats]:
    """Return the scores of some rows of a timeline, each detector's on the same scale, and their profiles."""
    score, detectors = np.zeros(len(rows)), np.zeros((len(rows), len(model.ensemble.members)), np.float32)
    profiles = np.zeros((len(rows), len(COLUMNS)), np.float16)
    blocks = _blocks(np.arange(len(rows)))
    # Signals are measured a block ahead. Detectors stay in this thread, as a plugin may expect.
    observed = ahead(lambda block: observe(model.features, timeline, rows[block]), blocks)
    for block, (matrix, profile) in zip(blocks, observed, strict=True):
        surprises, profiles[block] = model.ensemble.surprises(matrix), profile
        score[block], detectors[block] = model.scores(matrix, surprises), surprises / np.log(10)
    return score, detectors, profiles


def screen_orders(batch: Batch, history: Batch, recipe: Recipe, policy: Policy = NO_POLICY) -> Scores:
    """Flag what needs no model, which is double submits, watch lists and rules, and score nothing."""
    timeline = Timeline(Batch.concat([batch, history]), recipe.roles, recipe.timezone)
    rows = timeline.places[: len(batch)]
    measure = find_duplicates(timeline, rows)
    flagged, facts = measure.values > 0, quoted_facts(measure, timeline)
    reasons = {at: [reason_from(Duplicate.code, "", facts, at)] for at in np.flatnonzero(flagged).tolist()}
    for at, its in policy.rulings(timeline, rows).items():
        priority, ruling = ruled(float(flagged[at]), 1.0, reasons.get(at, []), its)
        flagged[at], reasons[at] = priority > 0, with_learned(reasons.get(at, []), ruling)
    reasons = {at: its for at, its in reasons.items() if flagged[at]}
    causes = _causes(Scene(timeline, {}, rows[flagged]), flagged, reasons)
    unscored, nothing = np.full(len(rows), np.nan), np.zeros((len(rows), 0))
    return Scores(unscored, nothing, nothing, unscored, flagged, reasons, causes)


def _reasons(cases: Cases, learner: Learner | None) -> list[list[Reason]]:
    found = find_reasons(cases.timeline, cases.rows, cases.model)
    for at, learned in enumerate(learner.reasons(cases) if learner else ()):
        only_linked = cases.score[at] < _OWN_REASONS_FROM and any(
            r["code"] == CONFIRMED_LINK for r in learned
        )
        found[at] = with_learned([] if only_linked else found[at], learned)
    return found


def _causes(scene: Scene, flagged: Mask, reasons: dict[int, list[Reason]]) -> dict[int, list[Cause]]:
    positions = np.flatnonzero(flagged).tolist()
    return dict(zip(positions, find_causes(scene, [reasons[at] for at in positions]), strict=True))


def _blocks(positions: Ints) -> list[Ints]:
    return [positions[start : start + _BLOCK_ROWS] for start in range(0, len(positions), _BLOCK_ROWS)]
