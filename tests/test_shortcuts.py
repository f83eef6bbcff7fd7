"""Each quick way gives what the plain way does."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import decomposition, neighbors, preprocessing

from orderwatch import money
from orderwatch.db import flags, history, identities, orders
from orderwatch.demo import trouble
from orderwatch.detectors.lof import LocalOutlierFactor
from orderwatch.detectors.pca import ReconstructionError
from orderwatch.detectors.zscore import RobustZScore, ZScore
from orderwatch.monitor import fresh, scoring, steps
from orderwatch.monitor.lists import current_policy
from orderwatch.monitor.results import encode_tables, money_text
from orderwatch.monitor.training import current_version
from orderwatch.orders import Batch
from orderwatch.scoring.profiles import unpack_profiles
from orderwatch.scoring.score import score_orders
from orderwatch.sources import delimited
from orderwatch.sources.options import ReadOptions
from orderwatch.times import DAY, HOUR, MINUTE, SECOND, wall_clock
from tests.shops import END, NOON, trained_shop

CELLS = st.sampled_from(["1", "", " x ", "NA", '"a;b,c"', '"say ""hi"""', "é\0", "order_id", 'a"b', ' "q"'])


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=3), st.sampled_from(",;\t|"))
def test_arrow_splits_tidy_rows_as_the_forgiving_reader_does(rows, delimiter):
    lines = [delimiter.join(row) + "\r\n" for row in [("order_id", "placed_at", "total"), *rows]]
    (plain,) = delimited.delimited_tables(iter([lines]), ReadOptions())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_LEAST_TIDY_LINES", 1)
        (quick,) = delimited.delimited_tables(iter([lines]), ReadOptions())
    pd.testing.assert_frame_equal(quick.cells, plain.cells, check_index_type=False)
    assert quick.rejected == plain.rejected


@given(st.lists(st.tuples(st.integers(-(10**17), 10**17), st.sampled_from([None, "EUR", "JPY", "KWD"]))))
def test_exported_amounts_are_the_exact_decimals(amounts):
    amounts += [(0, "JPY"), (10_000_000, "JPY"), (5000, "JPY"), (-1, "EUR"), (0, None)]
    frame = Batch.from_records([{"total": total, "currency": code} for total, code in amounts]).orders
    assert money_text(frame, "total").tolist() == [f"{money.to_decimal(*each):f}" for each in amounts]


@given(st.lists(st.text(' a,"\r\n\té').map("x".__add__), min_size=1))
def test_exported_text_reads_back_as_it_was(texts):
    table = pd.DataFrame({"a, b": texts, "blank": None}, dtype="str")
    written = b"".join(encode_tables([table], "csv", "UTC")).decode()
    assert list(csv.reader(io.StringIO(written, newline=""))) == [
        ["a, b", "blank"],
        *([t, ""] for t in texts),
    ]


@pytest.mark.parametrize(("size", "width", "count"), [(3, 1, 2), (50, 5, 20), (700, 17, 1), (700, 4, 90)])
def test_lof_gives_scikit_learns_scores_in_any_shape(size, width, count):
    rows, new = (np.random.default_rng(seed).normal(size=(n, width)) for seed, n in enumerate((size, 101)))
    detector = LocalOutlierFactor(neighbours=count)
    detector.fit(rows)
    reference = neighbors.LocalOutlierFactor(count, novelty=True).fit(rows)
    np.testing.assert_allclose(detector.score(new), -reference.score_samples(new), rtol=1e-5)


def test_the_z_scores_and_pca_give_scikit_learns_scores_across_threads():
    random = np.random.default_rng(0)
    rows, new = np.split(random.normal(size=(10_000, 4)) @ random.normal(size=(4, 4)), [500])
    standard, robust = preprocessing.StandardScaler().fit(rows), preprocessing.RobustScaler().fit(rows)
    robust.scale_ = 1.4826 * np.median(np.abs(rows - robust.center_), axis=0)
    pca = decomposition.PCA().fit(standard.transform(rows))
    errors = pca.transform(standard.transform(new)) / np.sqrt(pca.explained_variance_ * 499 / 500 + 0.01)
    for detector, expected in {
        ZScore(): np.linalg.norm(standard.transform(new), axis=1),
        RobustZScore(): np.abs(robust.transform(new)).max(axis=1),
        ReconstructionError(variance=0.01): np.linalg.norm(errors[:, 1:], axis=1),
    }.items():
        detector.fit(rows)
        np.testing.assert_allclose(detector.score(new), expected)


@pytest.mark.both_databases
def test_orders_kept_from_an_import_are_those_stored_until_one_is_edited(desk):
    desk.store(trained_shop().orders[:60])
    everything = history.placed(0, END)
    with desk.context.database.read() as connection:
        kept = fresh.load_orders(desk.context, connection, everything)
        stored = orders.load_orders(connection, everything, "received_at")
        assert kept is fresh.load_orders(desk.context, connection, everything)
    assert (kept.records(), set(kept.orders)) == (stored.records(), set(stored.orders))
    with desk.context.database.write() as connection:
        orders.make_pending(connection, [1])
        assert fresh.load_orders(desk.context, connection, everything).records()[0]["version"] == 2


@pytest.mark.both_databases
def test_history_is_found_in_both_parts_of_the_index(desk, monkeypatch):
    monkeypatch.setattr(identities, "_SLICES", 2)
    monkeypatch.setattr(identities, "_ORDERS_PER_SLICE", 7)
    with desk.context.database.write() as connection:
        rows = [{"order_id": str(n), "store": "s", "placed_at": n * HOUR, "total": 1} for n in range(1, 11)]
        batch = Batch.from_records([row | {"version": 1, "seen": b""} for row in rows])
        for pk in orders.insert_orders(connection, batch, None, 0).reshape(-1, 1):
            identities.index_identities(connection, {"email": np.array([5])}, pk * HOUR, pk)
        latest = history.keys_where(connection, identities.sharing_before([5], 10 * HOUR, 4))
        assert {6, 7, 8, 9} <= set(latest) <= set(range(4, 10))
        assert identities.sharing_around(connection, [5], 8 * HOUR, 2) == [7, 8, 9, 10]
        identities.unindex_keys(connection, [5], [1, 10])
        assert identities.orders_under(connection, [5]) == list(range(2, 10))


@pytest.mark.parametrize("largest_step", [97, 10_000], ids=["swept", "from the index"])
def test_a_cut_down_past_gives_the_scores_and_reasons_of_the_whole(stocked, shop, monkeypatch, largest_step):
    coming = list(shop.orders_between(END, END + 14 * DAY))
    coming += [order for day, kind in enumerate(trouble.KINDS) for order in kind(shop, NOON + day * DAY)]
    rush = [shop.ordinary_order(NOON + 10 * DAY + at * SECOND) for at in range(220)]
    coming += rush + [
        o | {"order_id": f"{o['order_id']}b", "placed_at": o["placed_at"] + 9 * MINUTE} for o in rush
    ]
    stocked.context.clock.now = END + 15 * DAY
    stocked.configure(rules=[{"name": "Large", "field": "total", "comparison": ">", "value": 400}])
    stocked.store(coming)
    monkeypatch.setattr(steps, "_WHOLE_ORDERS", 300)
    monkeypatch.setattr(scoring, "_LARGEST_STEP", largest_step)
    monkeypatch.setattr(scoring, "_BACKLOG_STEP", largest_step)
    monkeypatch.setattr(scoring, "_between_fits", lambda _: 97)
    monkeypatch.setattr(scoring, "refit", lambda *_: None)
    assert scoring.score_pending(stocked.context) == len(coming)

    with stocked.context.database.read() as connection:
        batch = orders.load_orders(connection, history.placed_from(END), "score", "profile")
        before = orders.load_orders(connection, history.placed(0, END - 1))
        raised = flags.latest_flags(connection, orders.keys_of(batch).tolist())
    model, policy = current_version(stocked.context).model, current_policy(stocked.context)
    whole = score_orders(batch, before, model, policy=policy)
    assert batch.orders["score"].tolist() == whole.score.tolist()
    assert np.array_equal(unpack_profiles(batch.orders["profile"].tolist()), whole.profiles, equal_nan=True)
    expected = {orders.keys_of(batch)[at]: reasons for at, reasons in whole.reasons.items()}
    assert {pk: flag.reasons for pk, flag in raised.items()} == expected
    assert {"duplicate", "rule"} <= {reason["code"] for reasons in expected.values() for reason in reasons}


@pytest.mark.parametrize("zone", ["UTC", "Europe/London", "America/St_Johns", "Australia/Lord_Howe"])
def test_the_wall_clock_is_that_of_pandas_through_clock_changes(zone):
    moments = np.random.default_rng(0).integers(END, END + 365 * DAY, 50_000)
    expected = pd.to_datetime(moments, unit="us", utc=True).tz_convert(zone).tz_localize(None).as_unit("us")
    assert np.array_equal(wall_clock(moments, zone), expected.asi8)
