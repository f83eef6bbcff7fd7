"""A reviewer for the backtest, who knows the labels and gives away only what the protocol allows."""

import numpy as np

from orderwatch.arrays import Mask
from orderwatch.scoring.learning.cases import Cases, Lessons
from orderwatch.scoring.learning.learner import background_sample


class ScriptedReviewer:
    """With `verdicts`, judges the reviewed orders. Reports any bad order once it is `outcomes_after` old."""

    def __init__(self, bad: Mask, verdicts: bool, outcomes_after: int | None) -> None:
        self._bad, self._verdicts, self._outcomes_after = bad, verdicts, outcomes_after
        self._given_at = np.full(len(bad), -1)

    def lessons(self, cases: Cases, reviewed: Mask, first: int, start: int) -> Lessons | None:
        """Return what is known of the orders from `first` on, before the round that begins at `start`."""
        past = np.arange(first, start)
        known = reviewed[past] & self._verdicts
        if self._outcomes_after is not None:
            known |= self._bad[past] & (
                cases.placed_at[past] <= cases.placed_at[start] - self._outcomes_after
            )
        judged = past[known]
        self._given_at[judged[self._given_at[judged] < 0]] = start - 1
        if not len(judged):
            return None
        return Lessons(
            cases=cases.take(judged),
            confirmed=self._bad[judged],
            kinds=["fraud"] * len(judged),
            given_at=self._given_at[judged],
            reviewed=reviewed[judged] & self._verdicts,
            weight=np.ones(len(judged)),
            background=cases.take(background_sample(past[~known])),
            population=len(past) - len(judged),
        )
