"""The model card: what the model in use learned from and looks at, and how well it has done."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import figures, marks, models
from orderwatch.db.tables import AnyRow
from orderwatch.monitor.drift import drift_summary
from orderwatch.monitor.overview import Tally
from orderwatch.scoring.reasons import TOPICS
from orderwatch.scoring.signals import SIGNALS

_SCORES_CHECKED, _CHANCES_CHECKED = 10_000, 2000
_CHANCE_EDGES = (0, 0.1, 0.3, 0.6, 1.0001)
_FAMILIES = TOPICS | {"absence": "Long absence", "rarity": "Rare values", "hour": "Unusual hour"}


class Promise(NamedTuple):
    """A share that the model promises, and the one seen among some orders."""

    name: str
    promised: float
    seen: float
    orders: int


@dataclass(frozen=True)
class ModelCard:
    """`signals` has the fields that each family looks at. `judged` has each version's verdicts."""

    current: AnyRow
    summary: dict[str, Any]
    signals: dict[str, list[str]]
    versions: list[AnyRow]
    judged: dict[int, Tally]
    score_levels: list[Promise]
    chances: list[Promise]
    drift: dict[str, Any]
    rollback: dict[str, Any] | None

    @property
    def flag_rate(self) -> tuple[int, int]:
        """How many orders reached the line under the versions kept, and how many were scored."""
        return sum(each.flagged for each in self.versions), sum(each.scored for each in self.versions)

    @property
    def total(self) -> Tally:
        """The verdicts on the flags of the versions kept."""
        return Tally(*map(sum, zip((0, 0, 0), *self.judged.values(), strict=True)))


def model_card(connection: Connection) -> ModelCard | None:
    """Return the card of the version in use, or None if there is none yet."""
    if not (in_use := models.current_model(connection)):
        return None
    versions, summary = (
        list(models.restorable_models(connection)),
        models.model_summary(connection, in_use.id),
    )
    signals: dict[str, dict[str, None]] = {}
    for code, subject, _ in (each for each in summary["features"] if each[0] in SIGNALS):
        signals.setdefault(_FAMILIES[SIGNALS[code].family], {})[fields.label(subject)] = None
    counts = figures.verdicts_by_model(connection, versions[-1].id)
    judged = {
        each.id: Tally(each.flagged, *(counts.get((each.id, verdict), 0) for verdict in fields.JUDGEMENTS))
        for each in versions
    }
    return ModelCard(
        current=next(each for each in versions if each.id == in_use.id),
        summary=summary,
        signals={family: list(filter(None, subjects)) for family, subjects in signals.items()},
        versions=versions,
        judged=judged,
        score_levels=_score_levels(np.array(figures.latest_scores(connection, _SCORES_CHECKED))),
        chances=_chances(
            np.array(figures.judged_chances(connection, _CHANCES_CHECKED), float).reshape(-1, 2)
        ),
        drift=drift_summary(connection),
        rollback=getattr(marks.find_mark(connection, models.HELD), "state", None),
    )


def _score_levels(scores: np.ndarray) -> list[Promise]:
    levels = (level for level in (1, 2, 3) if len(scores) >= 3 * 10**level)
    return [
        Promise(f"{level} or more", 10.0**-level, float((scores >= level).mean()), len(scores))
        for level in levels
    ]


def _chances(pairs: np.ndarray) -> list[Promise]:
    bands = np.digitize(pairs[:, 0], _CHANCE_EDGES)
    return [
        Promise(
            f"{_CHANCE_EDGES[band - 1]:.0%} to {_CHANCE_EDGES[band]:.0%}",
            pairs[bands == band, 0].mean(),
            pairs[bands == band, 1].mean(),
            int((bands == band).sum()),
        )
        for band in np.unique(bands).tolist()
    ]
