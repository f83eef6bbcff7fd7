import csv
import json
from collections import Counter
from functools import cache
from pathlib import Path

import pandas as pd

from orderwatch.demo import trouble
from orderwatch.demo.shop import Shop
from orderwatch.demo.stream import write_orders
from orderwatch.times import DAY, HOUR
from tests.processes import invoke
from tests.shops import START, ids

# Refits come only with growth, which keeps these replays quick.
QUICK = ("--set", "schedule.retrain_hours=10000")


@cache
def simulated():
    shop = Shop(2, 100)
    orders = list(shop.orders_between(START, START + 25 * DAY))
    bad = [
        order
        for day in range(2, 24, 2)
        for order in trouble.quantity_slip(shop, START + day * DAY + 12 * HOUR)
    ]
    return sorted(orders + bad, key=lambda order: order["placed_at"]), set(ids(bad))


def write_labelled(orders, bad):
    Path("orders.csv").unlink(missing_ok=True)
    write_orders(Path("orders.csv"), orders)
    table = pd.read_csv("orders.csv", dtype=str)
    table.assign(outcome_known=table["order_id"].isin(bad).astype(int)).to_csv("orders.csv", index=False)


def backtest(orders, bad, *options):
    write_labelled(orders, bad)
    options = (
        "--label",
        "outcome_known",
        "--budget",
        "2%",
        "--json",
        "--output",
        "out.csv",
        *QUICK,
        *options,
    )
    figures = json.loads(invoke("backtest", "orders.csv", *options).stdout)
    return figures, list(csv.DictReader(Path("out.csv").read_text().splitlines()))


@cache
def plain_backtest():
    return backtest(*simulated())


def test_it_follows_the_protocol_and_its_figures_match_its_rows():
    orders, bad = simulated()
    figures, rows = plain_backtest()
    assert list(rows[0]) == ["order_id", "round", "score", "reviewed"]
    assert [row["order_id"] for row in rows] == ids(orders)[len(orders) // 5 :]
    sizes, reviewed = (
        Counter(row["round"] for row in rows),
        [row for row in rows if row["reviewed"] == "true"],
    )
    assert len(sizes) == 40
    assert max(sizes.values()) - min(sizes.values()) <= 1
    assert Counter(row["round"] for row in reviewed) == {
        name: round(0.02 * size) for name, size in sizes.items()
    }
    assert figures["reviews"] == len(reviewed)
    assert figures["found"] == len(bad.intersection(ids(reviewed))) == figures["bad"] >= 8
    assert figures["precision"] == figures["found"] / figures["reviews"]
    assert {"ensemble", "lof", "average of ranks"} <= figures["rankers"].keys()
    assert sum(each["found"] for each in figures["customers"].values()) == figures["found"]


def test_neither_labels_nor_later_orders_reach_a_score():
    (orders, _), (_, before) = simulated(), plain_backtest()
    changed = orders[:-300] + [order | {"total": 9 * order["total"]} for order in orders[-300:]]
    _, after = backtest(changed, set(ids(orders[::3])))
    assert [row["score"] for row in before[:-300]] == [row["score"] for row in after[:-300]]
    assert before[-300:] != after[-300:]


def test_the_labels_of_unreviewed_orders_change_nothing_that_verdicts_teach():
    orders, bad = simulated()
    figures, before = backtest(orders, bad, "--verdicts")
    reviewed = {row["order_id"] for row in before if row["reviewed"] == "true"}
    scrambled = (bad & reviewed) | (set(ids(orders[::2])) - reviewed)
    assert backtest(orders, scrambled, "--verdicts")[1] == before != plain_backtest()[1]
    assert figures["rankers"]["with learning"]["found"] == figures["found"]


def test_late_outcomes_find_a_card_that_nothing_else_gives_away():
    orders, _ = simulated()
    card = Counter(order["card_id"] for order in orders if order["channel"] == "web").most_common(1)[0][0]
    stolen = [order for order in orders[len(orders) // 5 :] if order["card_id"] == card]
    figures, rows = backtest(orders, set(ids(stolen)), "--outcomes-after", "7d")
    later = [order for order in stolen if order["placed_at"] > stolen[0]["placed_at"] + 8 * DAY]
    reviewed = {row["order_id"] for row in rows if row["reviewed"] == "true"}
    assert len(reviewed.intersection(ids(later))) > len(later) / 2 > figures["rankers"]["ensemble"]["found"]
    assert not reviewed.intersection(
        o["order_id"] for o in stolen if o["placed_at"] < stolen[0]["placed_at"] + 7 * DAY
    )


def test_without_labels_it_shows_the_flags_per_day():
    write_orders(Path("orders.csv"), simulated()[0][:600])
    report = invoke("backtest", "orders.csv", *QUICK).stdout
    assert "flags per day" in report
    assert "--label" in report
