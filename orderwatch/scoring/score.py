"""The one function that scores orders, whether they come from a file in memory or from the database."""

from dataclasses import dataclass

import numpy as np

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.orders import Batch
from orderwatch.scoring.incidents import Cause, find_causes
from orderwatch.scoring.model import Model, Recipe
from orderwatch.scoring.reasons import Reason, find_reasons, quoted_facts, reason_from
from orderwatch.scoring.signals.base import Scene
from orderwatch.scoring.signals.customers import Duplicate, find_duplicates
from orderwatch.scoring.timeline import Timeline

_BLOCK_ROWS = 100_000


@dataclass(frozen=True)
class Scores:
    """Results by position in the batch. `score` is NaN without a model; `detectors` has a column for each."""

    score: Floats
    detectors: Floats
    flagged: Mask
    reasons: dict[int, list[Reason]]
    causes: dict[int, list[Cause]]


def score_orders(batch: Batch, history: Batch, model: Model, explain_from: float | None = None) -> Scores:
    """Score each order against those before it, in the batch or in `history`.

    Flagged orders get reasons, and so do any others that score `explain_from` or more.
    """
    timeline = Timeline(Batch.concat([batch, history]), model.roles, model.timezone)
    rows = timeline.places[: len(batch)]
    score, detectors = score_rows(timeline, rows, model)
    flagged = score >= model.line
    reasons: dict[int, list[Reason]] = {}
    for block in _blocks(
        np.flatnonzero(flagged if explain_from is None else flagged | (score >= explain_from))
    ):
        reasons.update(zip(block.tolist(), find_reasons(timeline, rows[block], model), strict=True))
    scene = Scene(timeline, model.features.norms, rows[flagged])
    return Scores(score, detectors, flagged, reasons, _causes(scene, flagged, reasons))


def score_rows(timeline: Timeline, rows: Ints, model: Model) -> tuple[Floats, Floats]:
    """Return the scores of some rows of a timeline, and each detector's on the same scale."""
    score, detectors = np.zeros(len(rows)), np.zeros((len(rows), len(model.ensemble.members)), np.float32)
    for block in _blocks(np.arange(len(rows))):
        matrix = model.features.matrix(timeline, rows[block])
        surprises = model.ensemble.surprises(matrix)
        score[block], detectors[block] = model.scores(matrix, surprises), surprises / np.log(10)
    return score, detectors


def screen_orders(batch: Batch, history: Batch, recipe: Recipe) -> Scores:
    """Flag what is plain without a model, which is a double submit, and score nothing."""
    timeline = Timeline(Batch.concat([batch, history]), recipe.roles, recipe.timezone)
    rows = timeline.places[: len(batch)]
    measure = find_duplicates(timeline, rows)
    flagged, facts = measure.values > 0, quoted_facts(measure, timeline)
    reasons = {at: [reason_from(Duplicate.code, "", facts, at)] for at in np.flatnonzero(flagged).tolist()}
    causes = _causes(Scene(timeline, {}, rows[flagged]), flagged, reasons)
    return Scores(np.full(len(rows), np.nan), np.zeros((len(rows), 0)), flagged, reasons, causes)


def _causes(scene: Scene, flagged: Mask, reasons: dict[int, list[Reason]]) -> dict[int, list[Cause]]:
    positions = np.flatnonzero(flagged).tolist()
    return dict(zip(positions, find_causes(scene, [reasons[at] for at in positions]), strict=True))


def _blocks(positions: Ints) -> list[Ints]:
    return [positions[start : start + _BLOCK_ROWS] for start in range(0, len(positions), _BLOCK_ROWS)]
