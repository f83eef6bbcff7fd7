"""Segments, patterns, themes and the map."""

import csv
import json
import re
from collections import Counter, defaultdict
from random import Random

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from orderwatch.demo import trouble
from orderwatch.demo.shop import Shop
from orderwatch.insights.customers import customer_habits, owners_of, purchases_in
from orderwatch.insights.patterns import find_patterns
from orderwatch.insights.segments import fit_segments
from orderwatch.insights.themes import find_themes
from orderwatch.monitor.desk import add_note
from orderwatch.monitor.forgetting import find_customer, forget
from orderwatch.monitor.insights import PATTERNS, THEMES, keep_insights, refresh
from orderwatch.monitor.segments import MARK
from orderwatch.orders import Batch
from orderwatch.times import DAY, HOUR
from tests.customers import planted_shop, structureless_shop
from tests.pages import Client, words
from tests.processes import invoke
from tests.shops import END, NOON, ids, trained_shop


def segmented(orders, method="kmeans"):
    """Return each customer's segment, or None."""
    purchases = orders.assign(
        placed_at=orders["placed_at"].astype("datetime64[us]").astype(np.int64),
        value=orders["quantity"] * orders["unit_price"],
        items=orders["quantity"],
        coupon=orders["coupon"] != "",
        paid=True,
    )
    habits = customer_habits(purchases, orders["customer_id"].to_numpy(), END)
    found = fit_segments(habits, purchases.groupby("customer_id").last(), method, None, 1)
    return found and dict(zip(habits.index, found.assign(habits)[0], strict=True))


def agreement(segments):
    return adjusted_rand_score([name.partition("-")[0] for name in segments], list(segments.values()))


def members(client):
    rows = csv.DictReader(client.http.get("/segments.csv").text.splitlines())
    return {row["customer_id"]: row["segment"] for row in rows}


@pytest.mark.parametrize("method", ["mixture", "ward"])
def test_the_other_methods_recover_planted_kinds(method):
    assert agreement(segmented(planted_shop(400, seed=3), method)) >= 0.9


@pytest.mark.parametrize(("most_orders", "spread"), [(1, 0), (12, 0.6)])
def test_no_segments_are_claimed_where_there_are_none(most_orders, spread):
    counts = np.random.default_rng(0).integers(1, most_orders + 1, 600)
    assert segmented(structureless_shop(counts, spread=spread)) is None


def test_a_shops_few_trade_buyers_get_a_segment_of_their_own(desk):
    orders = list(Shop(7, 100).orders_between(END - 42 * DAY, END))
    desk.store(orders)
    refresh(desk.context, MARK)
    found = members(Client(desk))
    cafes = [found[order["customer_id"]] for order in orders if order["channel"] == "wholesale"]
    assert cafes.count("Bulk-buying regulars") > 0.9 * len(cafes)


def test_a_guest_is_the_account_with_their_mailbox_and_only_paid_orders_count():
    records = [
        {"customer_id": "7", "email": "kim@example.com"},
        {"email": "KIM+shop@example.com"},
        {"customer_id": "7", "status": "failed"},
        {"customer_id": "7", "store": "other"},
        {"customer_id": "guest"},
    ]
    batch = Batch.from_records([{"store": "default", "placed_at": 0, "pk": 1} | each for each in records])
    purchases = purchases_in(batch, np.full(5, 10.0))
    assert sorted(customer_habits(purchases, owners_of(purchases), DAY)["spend"]) == [10, 20]


@pytest.mark.both_databases
def test_segments_keep_their_names_and_take_in_new_customers(desk):
    client = Client(desk)
    desk.take(planted_shop(400).to_csv(index=False))
    refresh(desk.context, MARK)
    before = members(client)
    assert (len(before), before["cafe-0"]) == (400, "Bulk-buying regulars")
    assert agreement(before) >= 0.9

    segment = re.search(r'(?s).*id="segment-(\d+)".*?Bulk', client.http.get("/segments").text)[1]
    client.post(f"/segments/{segment}/name", name="=<b>Cafes</b>")
    assert client.post(f"/segments/{segment}/name", name=before["lapsed-0"]).status_code == 400
    rows = (f"n{n},2026-02-{n + 1:02} 10:00,new-cafe,P1,70,8\n" for n in range(8))
    desk.store("order_id,placed_at,customer_id,sku,quantity,unit_price\n" + "".join(rows))
    assert members(client)["new-cafe"] == "'=<b>Cafes</b>"
    page = client.text(f"/orders/{desk.pk('n3')}")
    assert "Segment: =<b>Cafes</b> Going by 8 orders The total is usual for this segment" in page

    more = planted_shop(200, seed=1)
    desk.take(
        more.assign(order_id=-1 - more.index, customer_id=more["customer_id"] + "b").to_csv(index=False)
    )
    desk.decide(desk.export("open").popitem()[0], "confirmed")
    refresh(desk.context, MARK)
    page = client.text("/segments")
    assert "=<b>Cafes</b> 49 customers" in page
    assert "100% confirmed, of 1 judged flag" in page


def test_the_command_gives_profiles_and_members_or_says_why_not(desk):
    desk.store(planted_shop(50).to_csv(index=False))
    assert "Segments need 100 customers" in invoke("segments", "--output", "none.csv").stdout
    assert pd.read_csv("none.csv").shape == (0, 2)
    desk.store(planted_shop(300).assign(store="second").to_csv(index=False))
    assert "Bulk-buying regulars: 28 customers" in invoke("segments", "--output", "all.csv").stdout
    assert list(pd.read_csv("all.csv")) == ["customer_id", "segment", "store"]
    found = json.loads(invoke("segments", "--json").stdout)
    spend = [(each["customers"], each["index"]["spend"]) for each in found["segments"]]
    assert sum(size * index for size, index in spend) / found["customers"] == pytest.approx(100, abs=1)


@pytest.mark.both_databases
def test_each_kind_of_trouble_is_a_pattern_that_opens_as_a_queue(stocked, shop):
    planted = {kind: [] for kind in trouble.KINDS}
    for turn, (kind, orders) in enumerate(planted.items()):
        while len(orders) < 4 or (kind is trouble.double_submit and len(orders) < 8):
            orders += kind(shop, END + (turn + 3 * len(orders)) * HOUR)
    stocked.take([order for orders in planted.values() for order in orders])
    stocked.decide(planted[trouble.wrong_total][0]["order_id"], "confirmed")
    for name in (PATTERNS, THEMES):
        refresh(stocked.context, name)
    client, kinds = Client(stocked), {name: kind for kind, orders in planted.items() for name in ids(orders)}
    page, found = client.http.get("/patterns"), defaultdict(Counter)
    for query in re.findall(r'href="/(\?pattern=[^"]*)"', page.text):
        for row in csv.DictReader(client.http.get(f"/export.csv{query}").text.splitlines()):
            found[kinds.get(row["order_id"])][query] += 1
    homes = {found[kind].most_common(1)[0][0] for kind in trouble.KINDS}
    assert len(homes - {"?pattern=none"}) == len(trouble.KINDS)
    assert "4 3 100% 1 of 1" in words(page)
    assert len(client.items("/?pattern=Total+does+not+add+up&status=confirmed")) == 1


def test_flags_with_nothing_in_common_fit_no_pattern_and_all_alike_are_one():
    assert find_patterns([[name] for name in "abcdef"], np.eye(6), np.arange(6)) == [None] * 6
    assert find_patterns([["Same"]] * 4, np.ones((4, 3)), np.arange(4)) == ["Same"] * 4


def test_many_flags_that_differ_a_little_are_few_patterns():
    random = np.random.default_rng(0)
    kinds, clumps = random.integers(2, size=600), random.normal(0, 0.05, (20, 4))
    strengths = np.eye(4)[kinds] + clumps[random.integers(20, size=600)] + random.normal(0, 0.002, (600, 4))
    titles = [["Large total" if kind else "Many cards"] for kind in kinds]
    assert find_patterns(titles, strengths, np.arange(600)) == [its[0] for its in titles]


def notes(number):
    random = Random(0)
    subjects = ("leave the parcel with a neighbour", "gift wrap with a birthday card", "grind for espresso")
    fillers = ("Please", "Thanks,", "If you can", "Hello,", "")
    return [f"{random.choice(fillers)} {subjects[n % 3]} for n{n}@example.com" for n in range(number)]


def test_themes_are_named_by_their_words_once_there_are_enough_notes():
    assert find_themes(notes(29)) == find_themes([f"#{n}" for n in range(40)]) == []
    themes = find_themes(notes(60))
    assert sorted({at % 3 for at in theme.notes}.pop() for theme in themes) == [0, 1, 2]
    assert ["espresso", "grind"] in [sorted(theme.words) for theme in themes]


@pytest.mark.both_databases
def test_themes_in_reviewers_notes_go_when_a_customer_is_forgotten(stocked):
    for order, note in zip(trained_shop().orders, notes(30), strict=False):
        add_note(stocked.context, [stocked.pk(order["order_id"])], "owner", note)
    for name in (PATTERNS, THEMES):
        refresh(stocked.context, name)
    client = Client(stocked)
    assert "espresso" in client.text("/patterns")
    forget(stocked.context, find_customer(stocked.context, trained_shop().orders[2]["email"]))
    assert "espresso" not in client.text("/patterns")


def test_the_map_marks_verdicts_as_they_stand_and_is_redrawn_when_asked(stocked, shop, monkeypatch):
    monkeypatch.setattr("orderwatch.monitor.insights._MAP_ORDERS", 200)
    (slip,), client = trouble.quantity_slip(shop, NOON), Client(stocked)
    assert "Drawing the map" in client.text("/map")
    stocked.take([slip])
    keep_insights(stocked.context)
    stocked.decide(slip["order_id"], "confirmed")
    assert f'href="/orders/{stocked.pk(slip["order_id"])}" class="confirmed"' in client.http.get("/map").text
    assert re.search(r"Large total.*% of the variance", client.text("/map"))
    client.post("/map", method="tsne")
    assert "Drawing the map" in client.text("/map")
    keep_insights(stocked.context)
    assert float(re.search(r"trustworthiness is ([\d.]+)", client.text("/map"))[1]) > 0.9
