"""The learner by itself, on made-up profiles whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orderwatch.orders import Batch
from orderwatch.scoring.learning.cases import Cases, Lessons
from orderwatch.scoring.learning.chances import fit_chances
from orderwatch.scoring.learning.learner import Learner
from orderwatch.scoring.learning.ledger import Ledger
from orderwatch.scoring.profiles import COLUMNS, FAMILIES
from orderwatch.scoring.signals import SIGNALS
from orderwatch.scoring.timeline import Timeline
from orderwatch.times import DAY, HOUR
from tests.shops import START, trained_shop

SHARING, HOUR_OF_DAY, CARDS = (FAMILIES.index(name) for name in ("sharing", "hour", "cards"))


def cases_of(records, score, profiles):
    timeline = Timeline(Batch.from_records(records), {}, "UTC")
    return Cases(timeline, timeline.places, score, profiles, np.arange(len(records)), trained_shop().model)


def strangers(seed):
    """Return 3,000 orders with nothing in common. One in six is flagged, for sharing or for its hour."""
    random, count = np.random.default_rng(seed), 3000
    score = np.where(
        np.arange(count) % 6 == 0, 2.3 + random.exponential(0.5, count), random.uniform(0, 2, count)
    )
    profiles = np.zeros((count, len(COLUMNS)), np.float16)
    profiles[np.arange(count), random.choice([SHARING, HOUR_OF_DAY], count)] = score
    records = [
        {
            "store": "default",
            "order_id": str(n),
            "placed_at": START + n * HOUR,
            "total": 100,
            "customer_id": f"c{n}",
        }
        for n in range(count)
    ]
    return cases_of(records, score, profiles)


def lessons_of(cases, judged, confirmed, given_at=None):
    count, rest = len(judged), np.setdiff1d(np.arange(min(2400, len(cases))), judged)
    given_at = judged if given_at is None else given_at
    return Lessons(
        cases.take(judged), confirmed, ["fraud"] * count, given_at, np.ones(count, bool), np.ones(count),
        cases.take(rest), len(rest),
    )  # fmt: skip


JUDGED, LATER = np.arange(0, 2400, 6), np.arange(2400, 3000, 6)


def test_every_family_of_signals_has_its_place_in_a_profile():
    assert {signal.family for signal in SIGNALS.values()} == set(FAMILIES)


def test_a_real_pattern_earns_weight_and_cannot_hide_a_kind_never_dismissed():
    cases = strangers(0)
    learner = Learner(lessons_of(cases, JUDGED, cases.lead[JUDGED] == SHARING))
    later = cases.take(LATER)
    priority, sharing = learner.priorities(later), later.lead == SHARING
    assert learner.weight > 0
    assert priority[sharing].min() > later.model.line > np.median(priority[~sharing])
    assert np.mean(learner.chances_of(priority[sharing])) > 0.8
    assert np.mean(learner.chances_of(priority[~sharing])) < 0.2
    unheard_of = replace(later, profiles=np.zeros_like(later.profiles))
    unheard_of.profiles[:, CARDS] = later.score
    assert (learner.priorities(unheard_of) >= later.score.round(6)).all()


@pytest.mark.parametrize("seed", range(10))
def test_useless_verdicts_leave_the_detectors_ranking(seed):
    cases = strangers(seed)
    learner = Learner(lessons_of(cases, JUDGED, np.random.default_rng(seed).random(len(JUDGED)) < 0.3))
    assert learner.weight == 0
    np.testing.assert_allclose(learner.priorities(cases.take(LATER)), cases.score[LATER], atol=1e-6)


def test_chances_match_how_often_flags_are_confirmed_and_need_enough_decisions():
    random = np.random.default_rng(0)
    priority = random.uniform(2.3, 6, 2000)
    truth = 1 / (1 + np.exp(4 - priority))
    confirmed = random.random(2000) < truth
    assert np.abs(fit_chances(priority, confirmed, np.ones(2000)).of(priority) - truth).max() < 0.06
    assert fit_chances(priority[:20], confirmed[:20], np.ones(20)) is None
    assert fit_chances(priority, confirmed, np.full(2000, 1 / 1000)) is None


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30), st.booleans()), min_size=1, max_size=25))
def test_a_ledger_sums_only_what_was_known_about_other_orders(rows):
    cards, given_at, counted = (np.array(column) for column in zip(*rows, strict=True))
    records = [
        {"store": "default", "order_id": str(n), "placed_at": START + n * DAY, "card_id": str(card)}
        for n, card in enumerate(cards)
    ]
    everyone = np.arange(len(rows))
    cases = cases_of(records, np.zeros(len(rows)), np.zeros((len(rows), len(COLUMNS))))
    ledger = Ledger(
        lessons_of(cases, everyone, counted, given_at), "card_id", counted, np.ones((len(rows), 1)), 10
    )
    expected = [
        sum(
            0.5 ** ((i - j) / 10)
            for j in range(i)
            if counted[j] and cards[j] == cards[i] != 0 and given_at[j] < i
        )
        for i in everyone
    ]
    np.testing.assert_allclose(ledger.sums(cases)[:, 0], expected)
