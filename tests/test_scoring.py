"""What the one scoring function promises, whoever calls it."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orderwatch.demo import trouble
from orderwatch.demo.shop import TIMEZONE
from orderwatch.detectors.registry import DetectorSpec
from orderwatch.orders import Batch, hash_text
from orderwatch.scoring.identities import DEPTH, identity_keys
from orderwatch.scoring.model import DEFAULT_DETECTORS, Recipe, fit_model
from orderwatch.scoring.packing import pack_model, unpack_model
from orderwatch.scoring.score import score_orders
from orderwatch.scoring.tails import fit_tail
from orderwatch.scoring.windows import Runs
from orderwatch.times import DAY
from tests.shops import END, NOON, trained_shop


@pytest.fixture
def day(shop):
    orders = [*shop.orders_between(END, END + DAY), *(o for kind in trouble.KINDS for o in kind(shop, NOON))]
    batch = Batch.from_records(orders)
    return batch.take(batch.time_order())


def scores(batch, *before, model=None):
    return score_orders(batch, Batch.concat([trained_shop().history, *before]), model or trained_shop().model)


def test_later_orders_change_nothing(day):
    half = np.arange(len(day) // 2)
    whole, early = scores(day), scores(day.take(half))
    np.testing.assert_array_equal(whole.score[half], early.score)
    assert early.reasons == {at: reasons for at, reasons in whole.reasons.items() if at < len(half)} != {}


def test_an_order_scores_the_same_alone_as_in_a_shuffled_batch(day):
    shuffle = np.random.default_rng(0).permutation(len(day))
    together = scores(day.take(shuffle)).score[np.argsort(shuffle)]
    for at in range(0, len(day), 12):
        assert scores(day.take(np.array([at])), day.take(np.arange(at))).score[0] == together[at]


@pytest.mark.parametrize("added", [{}, {"own": DetectorSpec("sklearn.mixture:GaussianMixture")}])
def test_a_model_is_plain_data_that_gives_the_same_scores(day, added):
    specs = DEFAULT_DETECTORS | added
    model = fit_model(trained_shop().history, Recipe(TIMEZONE, detectors=specs))
    summary, archive = pack_model(model)
    with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} <= set("fiu")
    restored = unpack_model(json.loads(json.dumps(summary, allow_nan=False)), archive, specs)
    assert list(restored.ensemble.members) == list(specs)
    np.testing.assert_array_equal(scores(day, model=restored).score, scores(day, model=model).score)


def test_a_score_says_how_rare_the_order_is():
    history = trained_shop().history
    found = score_orders(history, Batch.from_records([]), trained_shop().model).score
    assert 0.07 < (found >= 1).mean() < 0.13
    assert 0.005 < (found >= 2).mean() < 0.02


def test_a_lower_false_alarm_rate_moves_only_the_line(day):
    strict = fit_model(trained_shop().history, replace(Recipe(TIMEZONE), false_alarm_rate=0.001))
    assert strict.line == 3
    np.testing.assert_array_equal(scores(day, model=strict).score, scores(day).score)


def key(**order):
    keys = identity_keys(Batch.from_records([{"store": "default", **order}]), {})
    return next(iter(keys.values()))[0]


@pytest.mark.parametrize(
    ("field", "one", "same", "other"),
    [
        ("email", "Ann.Lee@example.com", " ann.lee+3@EXAMPLE.com", "annlee@example.com"),
        ("email", "a.b@gmail.com", "ab@googlemail.com", "a.c@gmail.com"),
        ("phone", "+44 20 7946 0958", "020 7946-0958", "020 7946 0959"),
        ("shipping_address", "12 Mill Street, Apt 3", "12 MILL ST. #3", "1 Mill Street, Apt 23"),
        ("ip", "2001:db8:1:2::1", "2001:DB8:1:2:aaaa::9", "2001:db8:1:3::1"),
    ],
)
def test_one_identity_typed_two_ways_is_one(field, one, same, other):
    assert 0 != key(**{field: one}) == key(**{field: same}) != key(**{field: other})


@pytest.mark.parametrize(
    "blank", [{"customer_id": "0"}, {"customer_id": "Guest"}, {"ip": "10.0.0.1"}, {"phone": "000000"}]
)
def test_a_placeholder_is_no_identity(blank):
    assert key(**blank) == 0


def test_hashes_never_change_since_databases_hold_them():
    assert hash_text(pd.Series(["ann@example.com", None], dtype="str"), "email").tolist() == [
        -6277559337348500275,
        0,
    ]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5), st.integers(0, 4)), min_size=2, max_size=200))
def test_windows_agree_with_counting_by_hand(rows):
    codes, gaps, others = (np.array(column) for column in zip(*rows, strict=True))
    times, others = np.cumsum(gaps), np.minimum(others, len(rows))
    windows = Runs(codes).before(np.arange(len(rows))).within(times, 20)
    earlier = [
        [j for j in [j for j in range(i) if codes[j] == codes[i] != 0][-DEPTH:] if times[i] - times[j] <= 20]
        for i in range(len(rows))
    ]
    assert windows.sizes.tolist() == [len(each) for each in earlier]
    assert windows.others(others).tolist() == [
        len(set(others[e]) - {0, others[i]}) for i, e in enumerate(earlier)
    ]


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=200))
def test_a_higher_value_is_never_less_surprising(sample):
    tail = fit_tail(np.array(sample), 0.5, np.ones(len(sample)))
    surprise = tail.surprise(np.sort([0, *sample, 2e6, 1e12]))
    assert np.isfinite(surprise).all()
    assert (np.diff(surprise) >= -1e-9).all()
    assert surprise[-1] > surprise[-2]
