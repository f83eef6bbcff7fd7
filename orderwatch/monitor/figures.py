"""What a replay amounts to: its flags a day and, given labels, what the reviews found."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from orderwatch.arrays import Floats, Mask
from orderwatch.monitor.backtest import ROUNDS, Replay, top_of_round
from orderwatch.scoring.timeline import Timeline
from orderwatch.times import DAY

ENSEMBLE = "ensemble"
_RESAMPLES = 2000


def replay_figures(replay: Replay, bad: Mask | None, budget: float, timezone: str) -> dict[str, Any]:
    """Return the figures as plain data. `bad` covers the whole file; without it, `found` is None."""
    days = Timeline(replay.orders, {}, timezone).local_times // DAY
    daily = np.bincount(days - days.min(), replay.flagged)
    figures = {
        "orders": len(replay.orders),
        "rounds": ROUNDS,
        "models_fitted": replay.fits,
        "reviews": int(replay.reviewed.sum()),
        "found": None,
        "flags": int(replay.flagged.sum()),
        "flag_share": float(replay.flagged.mean()),
        "flags_per_day": {
            "mean": float(daily.mean()),
            "median": float(np.median(daily)),
            "most": int(daily.max()),
            "days": len(daily),
            "days_with_none": int((daily == 0).sum()),
        },
    }
    if bad is None:
        return figures
    bad = bad[-len(replay.orders) :]
    groups = {"new": ~replay.returning, "returning": replay.returning}
    return (
        figures
        | _yield(replay.reviewed, bad, replay.priority)
        | {
            "bad_among_flags": int((replay.flagged & bad).sum()),
            "rankers": _rankers(replay, bad, budget),
            "customers": {
                name: _yield(replay.reviewed[m], bad[m], replay.priority[m]) for name, m in groups.items()
            },
        }
    )


def _yield(reviewed: Mask, bad: Mask, score: Floats) -> dict[str, Any]:
    reviews, found, total = int(reviewed.sum()), int((reviewed & bad).sum()), int(bad.sum())
    return {
        "orders": len(bad),
        "bad": total,
        "reviews": reviews,
        "found": found,
        "precision": found / reviews if reviews else None,
        "recall": found / total if total else None,
        "average_precision": float(average_precision_score(bad, score)) if total else None,
        "lift": found / reviews / (total / len(bad)) if reviews and total else None,
    }


def _rankers(replay: Replay, bad: Mask, budget: float) -> dict[str, dict[str, Any]]:
    """Compare ways to rank. Whole rounds are resampled, the same for each, as trouble comes in bursts."""
    ranks = pd.DataFrame(replay.detectors).groupby(replay.rounds).rank(pct=True).mean(axis=1).to_numpy()
    scores = {ENSEMBLE: replay.score, **replay.detectors, "average of ranks": ranks}
    scores |= {"with learning": replay.priority} if replay.taught else {}
    draws = np.random.default_rng(0).integers(ROUNDS, size=(_RESAMPLES, ROUNDS))
    splits = np.flatnonzero(np.diff(replay.rounds)) + 1
    resampled, figures = {}, {}
    for name, score in scores.items():
        reviewed = np.concatenate([top_of_round(part, budget) for part in np.split(score, splits)])
        resampled[name] = np.bincount(replay.rounds, reviewed & bad, ROUNDS)[draws].sum(axis=1)
        figures[name] = _yield(reviewed, bad, score) | {
            "found_interval": _interval(resampled[name]),
            "against_ensemble_interval": _interval(resampled[name] - resampled[ENSEMBLE]),
        }
    return figures


def _interval(samples: Floats) -> list[int]:
    return [round(end) for end in np.quantile(samples, [0.025, 0.975]).tolist()]
