"""Turn scores into priorities, by what the verdicts in force have taught."""

from dataclasses import dataclass

import numpy as np

from orderwatch.arrays import Floats, Ints
from orderwatch.orders import mix
from orderwatch.scoring.learning.cases import BULK, PRICE, Cases, Lessons
from orderwatch.scoring.learning.chances import fit_chances
from orderwatch.scoring.learning.excuses import Excuse, relief
from orderwatch.scoring.learning.ledger import Ledger
from orderwatch.scoring.learning.suspicion import HALF_LIFE_DAYS, Suspicion, expected_shares
from orderwatch.scoring.learning.trees import Examples, Trees, beats_guessing, earned_weight
from orderwatch.scoring.profiles import FAMILIES, ODD_LINE, PRICE_GAP
from orderwatch.scoring.reasons import Reason
from orderwatch.scoring.words import CONFIRMED_ALIKE, CONFIRMED_LINK, DISMISSED_LINK

# Priorities are logged odds, placed so that an order on the flag line has these odds of being bad.
_LINE_ODDS = 0.1
# Unjudged orders stand in as fine ones. They count for more once outcomes show the bad ones among them.
_BACKGROUND_ORDERS, _BACKGROUND_WEIGHT, _LATE_BACKGROUND_WEIGHT = 1500, 0.1, 1.0
# The least chance that the trees can give, either way.
_FLOOR = 0.001
# The trees lower an order by half as much as they would once this many like it have been dismissed.
_DISMISSALS_HALFWAY = 5
_MOST_LOWERED = 2.5
_MOST_EXAMPLES = 6000
_WORTH_SAYING = 0.3


def background_sample(unjudged: Ints) -> Ints:
    """Pick the unjudged orders to learn from. A hash keeps most of them the same as orders are added."""
    return np.sort(unjudged[np.argsort(mix(unjudged, unjudged))[:_BACKGROUND_ORDERS]])


@dataclass(frozen=True)
class _Parts:
    """What goes into a priority. `odds` has a column for each identity."""

    score: Floats
    line: float
    lowered: Floats
    excuse: Ints
    odds: Floats

    def priority(self, shift: Floats | float) -> Floats:
        own, odds = self.score - self.lowered + shift, self.odds.sum(axis=1)
        return np.where(odds > 0, np.log10(10**own + odds / _LINE_ODDS * 10**self.line), own).round(6)


class Learner:
    """Evidence along identities acts at once. The trees' `weight` is 0 until they have earned it."""

    def __init__(self, lessons: Lessons) -> None:
        self.lessons = lessons
        cases, expected = lessons.cases, expected_shares(lessons)
        self._suspicions = [Suspicion(lessons, field, expected) for field in cases.identities]
        self._excuses = [Excuse(lessons, field) for field in (*cases.identities, PRICE, BULK)]
        tally = np.column_stack([lessons.confirmed, np.ones(len(cases))]) * lessons.weight[:, None]
        everything = np.ones(len(cases), bool)
        self._traits = [
            Ledger(lessons, field, everything, tally, 2 * HALF_LIFE_DAYS) for field in cases.traits
        ]
        dismissed = np.bincount(cases.lead, lessons.weight * ~lessons.confirmed, len(FAMILIES))
        self._may_lower = dismissed / (dismissed + _DISMISSALS_HALFWAY)
        # In a shop where few flags are confirmed, the trees must not put every order under the line.
        confirmed, reviewed = lessons.reviewed @ tally
        self._line_odds = min(_LINE_ODDS, (confirmed + 1) / (reviewed + 2) / 2)

        self.weight = 0.0
        self._trees: Trees | None = None
        priority, tested = self._fit_trees()
        attempts = (
            fit_chances(priority[m], lessons.confirmed[m], lessons.weight[m])
            for m in (tested, lessons.reviewed)
        )
        self.chances = next(filter(None, attempts), None)

    def priorities(self, cases: Cases, *, fitted: bool = True) -> Floats:
        """Return each order's priority, on its score's scale. Unless `fitted`, the trees are left out."""
        return self._parts(cases).priority(self._shift(cases) if fitted else 0.0)

    def reasons(self, cases: Cases) -> list[list[Reason]]:
        """Return, for each order, the verdicts that moved it most."""
        parts, shift, found = (
            self._parts(cases),
            self._shift(cases),
            [list[Reason]() for _ in range(len(cases))],
        )
        # Evidence is given if it raises a flag, or made a difference.
        raised = parts.priority(shift) - (parts.score - parts.lowered + shift) >= _WORTH_SAYING
        raised |= parts.odds.sum(axis=1) >= _LINE_ODDS
        raised |= (cases.score < parts.line) & (parts.priority(0.0) >= parts.line)
        strongest = parts.odds.argmax(axis=1) if self._suspicions else np.zeros(len(cases))
        for column, suspicion in enumerate(self._suspicions):
            picks = np.flatnonzero(raised & (strongest == column))
            self._quote(found, picks, CONFIRMED_LINK, suspicion.field, suspicion.latest(cases.take(picks)))
        alike = np.flatnonzero(~raised & (cases.score < parts.line) & (parts.priority(shift) >= parts.line))
        if self._trees and len(alike):
            confirmed = np.flatnonzero(self.lessons.confirmed)[-_MOST_EXAMPLES:]
            theirs = self._inputs(self.lessons.cases.take(confirmed))
            nearest = self._trees.nearest(self._inputs(cases.take(alike)), theirs)
            self._quote(found, alike, CONFIRMED_ALIKE, "", confirmed[nearest])
        for column, excuse in enumerate(self._excuses):
            picks = np.flatnonzero((parts.lowered >= _WORTH_SAYING) & (parts.excuse == column))
            self._quote(found, picks, DISMISSED_LINK, excuse.field, excuse.latest(cases.take(picks)))
        return found

    def chances_of(self, priority: Floats) -> list[float | None]:
        """Return the chance that each of some flags is confirmed, or None while verdicts are too few."""
        return self.chances.of(priority).round(4).tolist() if self.chances else [None] * len(priority)

    def _quote(self, found: list[list[Reason]], picks: Ints, code: str, field: str, quoted: Ints) -> None:
        lessons = self.lessons
        for at, lesson, name in zip(picks, quoted.tolist(), lessons.cases.take(quoted).names(), strict=True):
            facts = {"other": name, "kind": lessons.kinds[lesson], "given_at": int(lessons.given_at[lesson])}
            found[at].append(
                {"code": code, "subject": field, "timezone": lessons.cases.model.timezone, **facts}
            )

    def _parts(self, cases: Cases) -> _Parts:
        odds = np.array([each.odds(cases) for each in self._suspicions]).reshape(
            len(self._suspicions), len(cases)
        )
        return _Parts(cases.score, cases.model.line, *relief(self._excuses, cases), odds.T)

    def _inputs(self, cases: Cases) -> Floats:
        tallies = [each.sums(cases) for each in self._traits]
        columns = [
            cases.score,
            cases.profiles[:, :ODD_LINE],
            np.abs(cases.profiles[:, PRICE_GAP]),
            cases.numbers(),
        ]
        columns += [each.inputs(cases) for each in self._suspicions]
        columns += [(tally[:, 0] + 0.5) / (tally[:, 1] + 2) for tally in tallies]
        return np.column_stack(columns).astype(np.float32)

    def _shift(self, cases: Cases) -> Floats:
        if not self._trees or not len(cases):
            return np.zeros(len(cases))
        return self.weight * self._gap(cases, self._trees.chances(self._inputs(cases)))

    def _gap(self, cases: Cases, chances: Floats) -> Floats:
        """Return how far the trees would move each order. They cannot hide a kind never dismissed."""
        odds = (chances + _FLOOR) / (1 - chances + _FLOOR)
        gap = cases.model.line + np.log10(odds / self._line_odds) - cases.score
        return np.where(gap > 0, gap, np.maximum(gap, -_MOST_LOWERED) * self._may_lower[cases.lead])

    def _fit_trees(self) -> tuple[Floats, Ints]:
        """Returns each lesson's priority without its own verdict, and the reviews where that is known."""
        lessons = self.lessons
        priority, reviews = self._parts(lessons.cases).priority(0.0), np.flatnonzero(lessons.reviewed)
        used = np.sort(np.argsort(lessons.given_at, kind="stable")[-_MOST_EXAMPLES:])
        groups = (lessons.cases.take(used), lessons.background)
        examples = self._examples(used, *groups)
        later = examples.later()
        if not (examples.teach(later) and examples.teach(~later)):
            return priority, reviews

        trial = Trees(examples, ~later).chances(examples.inputs[later])
        if not beats_guessing(trial, examples, later):
            return priority, reviews
        judged, others = used[later[: len(used)]], np.flatnonzero(later[len(used) :])
        held_out = (lessons.cases.take(judged), lessons.background.take(others))
        chances = np.split(trial, [len(judged)])
        moves = [
            (self._parts(each), self._gap(each, its)) for each, its in zip(held_out, chances, strict=True)
        ]

        def priorities(weight: float) -> Floats:
            return np.concatenate([parts.priority(weight * gap) for parts, gap in moves])

        self.weight = earned_weight(priorities, examples.bad[later], examples.weight[later])
        if not self.weight:
            return priority, reviews
        self._trees = Trees(examples, np.ones(len(later), bool))
        priority[judged] = priorities(self.weight)[: len(judged)]
        return priority, judged[lessons.reviewed[judged]]

    def _examples(self, used: Ints, judged: Cases, background: Cases) -> Examples:
        """Outcomes that came unasked are from all the unreviewed orders, so they are thinned as those are."""
        lessons, count = self.lessons, len(background)
        reviewed = lessons.reviewed[used]
        each = _BACKGROUND_WEIGHT if reviewed.all() else _LATE_BACKGROUND_WEIGHT
        thinned = min(1.0, each * count / lessons.population) if count else 1.0
        return Examples(
            inputs=np.vstack([self._inputs(judged), self._inputs(background)]),
            bad=np.r_[lessons.confirmed[used], np.zeros(count, bool)],
            judged=np.r_[np.ones(len(used), bool), np.zeros(count, bool)],
            reviewed=np.r_[reviewed, np.zeros(count, bool)],
            weight=np.r_[np.where(reviewed, lessons.weight[used], thinned), np.full(count, each)],
            placed_at=np.r_[judged.placed_at, background.placed_at],
        )
