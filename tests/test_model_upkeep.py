import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from orderwatch.demo import trouble
from orderwatch.insights.drift import population_stability
from orderwatch.monitor.drift import keep_model
from orderwatch.monitor.tokens import add_token
from orderwatch.times import DAY, HOUR, WEEK
from tests.pages import Client
from tests.shops import END, NOON, scaled


def version(desk, after=HOUR):
    desk.context.clock.now += after
    keep_model(desk.context)
    return desk.status()["model"]["version"]


@pytest.fixture
def days(stocked, shop):
    """Three more days of orders, which are too few and too soon for a refit to be due."""
    stocked.configure(schedule={"retrain_hours": 100})
    stocked.context.clock.now = END + 3 * DAY
    return list(shop.orders_between(END, END + 3 * DAY))


def test_psi_is_the_textbook_sum_and_nothing_for_two_samples_of_one_thing():
    random = np.random.default_rng(0)
    before, same, shifted = (random.choice(2, 50_000, p=p) for p in ([0.5, 0.5], [0.5, 0.5], [0.8, 0.2]))
    assert population_stability(before, same) < 0.001
    assert population_stability(before, shifted) == pytest.approx(0.3 * np.log(4), rel=0.03)


def test_ordinary_days_and_an_attack_are_no_drift(stocked, shop, days):
    stocked.take(days + trouble.card_testing(shop, END + 3 * DAY))
    assert (version(stocked), stocked.status()["problems"]) == (1, [])
    assert "Recent orders look like those" in Client(stocked).text("/model")


@pytest.mark.both_databases
def test_a_change_in_the_world_is_put_into_words_and_refits_once(stocked, days):
    abroad = {"shipping_country": "IE", "billing_country": "IE"}
    moved = [order | abroad if at % 2 else order for at, order in enumerate(days)]
    stocked.take(moved[:-5])
    assert version(stocked) == 2
    stocked.take(moved[-5:])
    assert (version(stocked), stocked.status()["problems"]) == (2, [])
    page = Client(stocked).text("/model")
    assert "most in shipping country" in page
    assert "IE is 5" in page
    assert "Orders had drifted" in page


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (lambda order: scaled(order, 100), "Totals seem to be in cents"),
        (lambda order: order | {"email": None}, "The e-mail address has gone blank"),
        (lambda order: order | {"ip": "203.0.113.9"}, "The IP address is the same on every order"),
    ],
)
def test_a_broken_pipeline_is_a_problem_and_is_not_learned(stocked, days, broken, words):
    stocked.take([broken(order) for order in days[:60]])
    assert version(stocked, 5 * DAY) == 1
    assert any(problem.startswith(words) for problem in stocked.status()["problems"])
    assert words in Client(stocked).text("/model")
    stocked.take(days[60:120])
    assert (version(stocked), stocked.status()["problems"]) == (2, [])


@pytest.mark.parametrize("by", ["a person", "time"])
def test_a_new_unit_that_is_meant_is_learned_without_the_old_orders(stocked, days, by):
    stocked.take([scaled(order, 100) for order in days[:40]])
    version(stocked)
    stocked.take([scaled(order, 100) for order in days[40:]])
    if by == "a person":
        Client(stocked).post("/model/accept")
    version(stocked, WEEK)
    version(stocked)
    assert stocked.status()["problems"] == []
    assert len(days) - 40 < stocked.status()["model"]["orders"] <= len(days)


@pytest.mark.both_databases
def test_a_rollback_holds_through_refits_and_new_settings_until_it_is_released(stocked, shop, days):
    stocked.take(days[:50])
    assert version(stocked, WEEK) == 2
    admin, reviewer = Client(stocked), Client(stocked, name="reviewer")
    assert reviewer.post("/model/roll-back", version=1).status_code == 403
    assert admin.post("/model/roll-back", version=9).status_code == 400
    admin.post("/model/roll-back", version=1)
    stocked.configure(flags={"false_alarm_rate": 0.01})
    (slip,) = trouble.quantity_slip(shop, NOON)
    stocked.take([*days[50:], slip])
    assert (version(stocked, WEEK), stocked.flag(slip["order_id"]).model_id) == (1, 1)
    assert "owner rolled back to version 1" in reviewer.text("/model")
    admin.post("/model/release")
    assert version(stocked) == 3


@pytest.mark.both_databases
def test_metrics_need_a_token_and_give_the_counts(stocked):
    http, token = Client(stocked).http, add_token(stocked.context, "prometheus")
    assert http.get("/metrics").status_code == 401
    text = http.get(
        "/metrics", headers={"Authorization": f"Bearer {token}", "Host": "orderwatch.internal"}
    ).text
    found = {s.name: s.value for family in text_string_to_metric_families(text) for s in family.samples}
    status = stocked.status()
    names = ("orders_total", "open_flags", "database_up", "problems")
    assert [found[f"orderwatch_{name}"] for name in names] == [status["orders"], status["open_flags"], 1, 0]
    assert found["orderwatch_request_seconds_count"] >= 1
