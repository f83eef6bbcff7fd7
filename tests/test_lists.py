"""Trust and watch lists, and rules."""

import re

import pytest

from orderwatch.demo import trouble
from orderwatch.demo.shop import COFFEES, line
from orderwatch.errors import ConfigError
from orderwatch.monitor.config_file import load_config
from orderwatch.times import DAY, HOUR
from tests.pages import Client, words
from tests.processes import invoke
from tests.shops import NOON

pytestmark = pytest.mark.both_databases

ORDERS = """order_id,placed_at,email,shipping_country,points,sku,quantity,unit_price
1,2026-02-14 10:00,Kim+x@Example.com,Germany,5,A,1,300
1,2026-02-14 10:00,Kim+x@Example.com,Germany,5,B,9,1
2,2026-02-14 11:00,lee@mail.test,GB,50,A,9,10
3,2026-02-14 12:00,,,,C,1,19.90
"""


def rule(field, comparison, value, **more):
    return {"name": "Mine", "field": field, "comparison": comparison, "value": value, **more}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (rule("total", ">", 90), {"1"}),
        (rule("total", "=", 19.9), {"3"}),
        (rule("shipping_country", "!=", "gb"), {"1"}),
        (rule("shipping_country", "in", ["DE", "FR"]), {"1"}),
        (rule("email", "ends with", "@MAIL.test"), {"2"}),
        (rule("points", ">=", 10), {"2"}),
        (rule("sku", "=", "a", also=[{"field": "quantity", "comparison": ">", "value": 5}]), {"2"}),
        (rule("nowhere", "not in", ["x"]), set()),
    ],
)
def test_a_rule_flags_what_it_matches_before_there_is_a_model(desk, given, expected):
    desk.configure(rules=[given])
    desk.take(ORDERS)
    flagged = desk.export("open")
    assert flagged.keys() == expected
    assert all(row["reasons"] == "Matches the rule \u201cMine\u201d" for row in flagged.values())


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('field="totl", comparison=">", value=1', "Did you mean 'total'"),
        ('field="total", comparison=">", value="__import__(1)"', "with a number"),
        ('field="email", comparison="in", value="a"', "take a list"),
        ('field="email", comparison="matches", value="a"', "starts with"),
        ('field="email", comparison="=", value="a", acton="flag"', "Did you mean 'action'"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused_with_the_fix(setting, message):
    with pytest.raises(ConfigError, match=message):
        load_config(None, [f'rules=[{{name="Mine", {setting}}}]'])


@pytest.mark.sqlite_only
def test_a_preview_counts_matches_and_changes_nothing(desk):
    desk.take(ORDERS)
    desk.decide("1", "confirmed")
    text = Client(desk).text("/rules?field=quantity&comparison=>&value=5")
    assert "2 of the latest 3 orders match. So far: 1 confirmed and 0 dismissed" in text
    printed = invoke("rules", "--set", 'rules=[{name="Big", field="total", comparison=">", value=50}]').stdout
    assert "Would flag 2 of 3 orders: 1 confirmed" in printed
    assert desk.export("open") == {}


def test_a_watch_works_without_a_model_however_the_address_is_typed(desk):
    client = Client(desk)
    client.post("/lists", list="watch", field="email", value=" kim@example.COM", reason="Chargeback", days=30)
    desk.take(ORDERS)
    assert {i: row["reasons"] for i, row in desk.export("open").items()} == {
        "1": "Its e-mail address is on the watch list: Chargeback"
    }
    assert "match nothing" in words(client.post("/lists", list="watch", field="ip", value="10.0.0.1"))


def test_a_watch_flags_ordinary_orders_until_it_expires(stocked, shop):
    customer = shop.stranger(NOON)
    first, soon, late = (shop.order(customer, NOON + n * DAY, [line(COFFEES[0], 1)]) for n in (0, 2, 9))
    stocked.take([first])
    Client(stocked).post("/lists", order=stocked.pk(first["order_id"]), entry="watch - card_id", days=7)
    stocked.take([soon, late])
    flagged = stocked.export("open")
    assert flagged[soon["order_id"]]["reasons"] == "Its card is on the watch list"
    assert late["order_id"] not in flagged


def test_trust_clears_the_queue_but_not_the_score_and_removing_it_brings_the_flags_back(stocked, shop):
    customer, client = shop.stranger(NOON), Client(stocked)
    first, second = (shop.order(customer, NOON + n * HOUR, [line(COFFEES[0], 300 + n)]) for n in (0, 5))
    stocked.take([first])
    client.post("/lists", order=stocked.pk(first["order_id"]), entry="trust - customer_id", reason="Cafe")
    stocked.take([second])
    both = {first["order_id"], second["order_id"]}
    assert not both & stocked.export("open").keys()
    assert float(stocked.export()[second["order_id"]]["score"]) > 4
    client.post(re.search(r"/lists/\d+/remove", client.http.get("/lists").text)[0])
    stocked.tick()
    assert all(stocked.export("open")[order_id]["reasons"].startswith("Quantity") for order_id in both)


def test_a_trusted_product_excuses_its_own_line_and_hides_nothing_else(stocked, shop):
    Client(stocked).post("/lists", list="trust", field="sku", value=COFFEES[0].sku.lower(), reason="Bulk")
    bulk = shop.order(shop.stranger(NOON), NOON, [line(COFFEES[0], 300)])
    other = shop.order(shop.stranger(NOON), NOON, [line(COFFEES[0], 1), line(COFFEES[2], 300)])
    stocked.take([bulk, other])
    assert stocked.export("open").keys() & {bulk["order_id"], other["order_id"]} == {other["order_id"]}


def test_a_watch_outweighs_trust_and_a_changed_rule_moves_the_open_queue(stocked, shop):
    stocked.take(slip := trouble.quantity_slip(shop, NOON))
    trusting, order_id = rule("channel", "=", "web", action="trust"), slip[0]["order_id"]
    for rules, is_open in (([trusting], False), ([trusting, rule("quantity", ">", 20)], True), ([], True)):
        stocked.configure(rules=rules)
        stocked.tick()
        assert (order_id in stocked.export("open")) == is_open
