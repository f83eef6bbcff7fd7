"""Scoring from the database: models, flags and incidents over time."""

import numpy as np
import pytest

from orderwatch.db.queue import Filter, list_items
from orderwatch.demo import trouble
from orderwatch.demo.shop import COFFEES, line
from orderwatch.monitor.context import open_context
from orderwatch.monitor.drift import keep_model
from orderwatch.monitor.scan import read_files, scan_orders
from orderwatch.monitor.scoring import score_pending
from orderwatch.monitor.training import current_version
from orderwatch.orders import Batch
from orderwatch.scoring.score import score_orders
from orderwatch.times import DAY, HOUR, MINUTE
from tests.shops import END, NOON, START, ids, trained_shop
from tests.test_detectors import Distance

pytestmark = pytest.mark.both_databases


def in_pieces(orders, number):
    orders = sorted(orders, key=lambda order: (order["placed_at"], order["order_id"]))
    return [orders[at * len(orders) // number : (at + 1) * len(orders) // number] for at in range(number)]


def test_a_first_import_scores_as_scan_does(desk, shop, folder, monkeypatch):
    monkeypatch.setattr("orderwatch.monitor.scoring._CHUNK", 400)
    desk.take(trained_shop().orders[-900:] + trouble.price_slip(shop, NOON), "all.csv")
    config = desk.context.config
    scan = scan_orders(*read_files([folder / "all.csv"], config, lambda _: None))
    expected = scan.table(scan.ranking(everything=True)).fillna("").to_dict("records")
    stored = desk.export()
    for name in ("score", "flagged", "reasons"):
        assert {i: row[name] for i, row in stored.items()} == {row["order_id"]: row[name] for row in expected}


def test_history_from_the_index_gives_the_scores_of_history_in_memory(stocked, shop):
    orders = [*shop.orders_between(END, END + DAY), *(o for kind in trouble.KINDS for o in kind(shop, NOON))]
    orders += [
        shop.order(shop.customers[0], NOON + at * MINUTE, [line(COFFEES[at % 9], 1)]) for at in range(90)
    ]
    expected = score_orders(
        Batch.from_records(orders), trained_shop().history, current_version(stocked.context).model
    )
    for piece in in_pieces(orders, 10):
        stocked.store(piece)
        with open_context(stocked.context.config, clock=stocked.context.clock) as restarted:
            assert score_pending(restarted) == len(piece)
    stored = stocked.export()
    np.testing.assert_allclose([float(stored[i]["score"]) for i in ids(orders)], expected.score, atol=1e-4)


def test_a_late_order_is_scored_against_only_what_came_before_it(stocked, shop):
    first, second = trouble.double_submit(shop, END - 3 * DAY + 12 * HOUR)
    stocked.take([second])
    stocked.take([first])
    assert not stocked.flag(first["order_id"])


def test_a_new_shop_flags_a_double_submit_and_scores_the_rest_once_it_can(desk, shop):
    orders, pair = trained_shop().orders[:60], trouble.double_submit(shop, START + 5 * HOUR)
    desk.take(orders[:10] + pair)
    assert desk.counts() == (12, 0, 0)
    assert "12 of the 50 orders needed" in desk.status()["inactive"][0]
    assert list(desk.export("open")) == [pair[1]["order_id"]]
    desk.take(orders[10:])
    assert desk.counts() == (62, 62, 0)
    assert "duplicate" in desk.export("open")[pair[1]["order_id"]]["reasons"]


def test_attacks_that_arrive_in_pieces_are_one_incident_each(stocked, shop):
    attacks = [
        trouble.card_testing(shop, NOON),
        trouble.card_testing(shop, NOON),
        trouble.reshipper(shop, NOON),
    ]
    for piece in in_pieces([order for attack in attacks for order in attack], 10):
        stocked.take(piece)
    rows = stocked.export()
    incidents = [{rows[i]["incident"] for i in ids(attack)[3:]} for attack in attacks]
    assert [len(each) for each in incidents] == [1, 1, 1]
    assert len(set.union(*incidents) - {""}) == 3


def test_flags_on_history_rank_below_recent_ones(stocked, shop):
    old = shop.order(shop.stranger(START), NOON - 20 * DAY, [line(COFFEES[0], 5000)])
    new = shop.order(shop.stranger(START), NOON, [line(COFFEES[0], 40)])
    stocked.take([old, new])
    with stocked.context.database.read() as connection:
        queue = [flag.order_pk for flag in list_items(connection, Filter(), 0, 100)]
    assert stocked.flag(old["order_id"]).score > stocked.flag(new["order_id"]).score
    assert queue.index(stocked.pk(new["order_id"])) < queue.index(stocked.pk(old["order_id"]))


def test_a_corrected_order_loses_its_flag_and_a_refund_raises_none(stocked, shop):
    buyer = shop.stranger(START)
    slip = shop.order(buyer, NOON, [line(COFFEES[0], 222)])
    stocked.take([slip])
    raised = stocked.flag(slip["order_id"])
    stocked.take([slip | {"status": "refunded"}])
    assert stocked.flag(slip["order_id"])[:-3] == raised[:-3]  # Only its place in the queue moves.
    stocked.take([shop.order(buyer, NOON, [line(COFFEES[0], 2)]) | {"order_id": slip["order_id"]}])
    withdrawn = stocked.flag(slip["order_id"])
    assert (withdrawn.open, withdrawn.reasons, withdrawn.score) == (False, raised.reasons, raised.score)
    assert stocked.export()[slip["order_id"]]["verdict"] == ""


def test_a_refit_catches_up_after_downtime_but_never_without_new_orders(stocked, shop):
    def version():
        keep_model(stocked.context, measuring=False)
        return stocked.status()["model"]["version"]

    stocked.take(list(shop.orders_between(END, NOON)))
    assert version() == 1
    stocked.context.clock.now += 9 * DAY
    assert version() == 2
    stocked.context.clock.now += 9 * DAY
    assert version() == 2


def test_refits_and_edits_keep_verdicts_and_what_a_flag_was_raised_with(stocked, shop):
    judged, waiting = trouble.quantity_slip(shop, NOON) + trouble.wrong_total(shop, NOON)
    stocked.take([judged, waiting])
    stocked.decide(judged["order_id"], "confirmed", "data error", "Rang them")
    before = stocked.flag(waiting["order_id"])
    stocked.context.clock.now += 2 * DAY
    keep_model(stocked.context, measuring=False)
    stocked.take([judged | {"shipping_fee": 0, "postcode": "ZZ1 1ZZ"}])
    after = stocked.flag(waiting["order_id"])
    assert (after.score, after.reasons, after.model_id) == (before.score, before.reasons, 1)
    assert stocked.flag(judged["order_id"]).model_id == 2
    assert judged["order_id"] not in stocked.export("open")
    assert stocked.export("confirmed")[judged["order_id"]]["verdict_note"] == "Rang them"


def test_a_lease_keeps_out_a_second_holder_until_it_expires(desk):
    with desk.context.lease("training") as first:
        with desk.context.lease("training") as second:
            assert (first, second) == (True, False)
        desk.context.clock.now += MINUTE
        with desk.context.lease("training") as third:
            assert third


def test_detectors_are_switched_off_and_added_in_the_settings(stocked, shop):
    stocked.configure(detectors={"lof": {"enabled": False}, "own": {"use": "tests.test_detectors:Distance"}})
    stocked.take([shop.ordinary_order(NOON)])
    assert stocked.status()["model"]["detectors"] == ["zscore", "mad", "isolation_forest", "pca", "own"]


class FailsWhenFarOut(Distance):
    def score(self, rows):
        if rows.max() > 7:
            raise OverflowError("too far out")
        return super().score(rows)


@pytest.mark.parametrize(
    ("use", "why"),
    [("tests.test_service:FailsWhenFarOut", "too far out"), ("tests.test_detectors:Rescaled", "other rows")],
)
def test_a_broken_detector_is_reported_while_the_others_go_on(stocked, shop, use, why):
    stocked.configure(detectors={"own": {"use": use}})
    slip = shop.order(shop.stranger(NOON), NOON, [line(COFFEES[0], 90_000)])
    stocked.take([slip])
    assert slip["order_id"] in stocked.export("open")
    (problem,) = stocked.status()["problems"]
    assert problem.startswith("The detector own is left out")
    assert why in problem


def test_a_failing_job_is_reported_until_it_next_succeeds(desk):
    desk.context.attempt("Scoring", lambda: 1 / 0)
    assert desk.status()["problems"] == ["Scoring failed: ZeroDivisionError('division by zero')"]
    desk.context.attempt("Scoring", lambda: None)
    assert desk.status()["problems"] == []
