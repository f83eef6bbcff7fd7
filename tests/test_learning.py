"""What verdicts do to the queue, through the database."""

import re
from dataclasses import replace

import pytest

from orderwatch.demo import trouble
from orderwatch.demo.shop import COFFEES, line
from orderwatch.monitor import lessons
from orderwatch.monitor.drift import keep_model
from orderwatch.monitor.outcomes import import_outcomes
from orderwatch.monitor.ranking import rank_queue
from orderwatch.monitor.review import give_verdicts, undo_verdicts
from orderwatch.monitor.scoring import score_pending
from orderwatch.times import DAY, HOUR, MINUTE
from tests.pages import Client, words
from tests.shops import END, NOON, START, ids, scaled, trained_shop


def plain(shop, buyer, moment=NOON, quantity=2, product=0):
    return shop.order(buyer, moment, [line(COFFEES[product], quantity)])


def arrive(desk, *orders):
    """Take orders a little later than whatever came before, and return their ids."""
    desk.context.clock.now += MINUTE
    desk.take(list(orders))
    desk.context.clock.now += MINUTE
    return ids(orders)


def queue(desk):
    return {order_id: row["reasons"] for order_id, row in desk.export("open").items()}


@pytest.mark.parametrize(
    ("field", "label"),
    [("card_id", "card"), ("device_id", "device"), ("shipping_address", "shipping address")],
)
def test_a_confirmed_fraud_raises_earlier_and_later_orders_until_it_is_undone(stocked, shop, field, label):
    thief = shop.stranger(START)
    shared = {field: getattr(thief, field), "postcode": thief.postcode}
    earlier, later = (plain(shop, replace(shop.stranger(START), **shared), NOON + n * DAY) for n in (-20, 30))
    fraud, bystander = plain(shop, thief), plain(shop, shop.stranger(START))
    arrive(stocked, earlier, fraud, bystander)
    before = queue(stocked)
    assert earlier["order_id"] not in before

    given = stocked.decide(fraud["order_id"], "confirmed", "fraud")
    reason = f"Same {label} as order {fraud['order_id']}, confirmed as fraud on 15 February"
    assert queue(stocked)[earlier["order_id"]] == reason
    assert bystander["order_id"] not in queue(stocked)
    arrive(stocked, later)
    assert queue(stocked)[later["order_id"]].startswith(reason)

    undo_verdicts(stocked.context, given, "owner")
    rank_queue(stocked.context)
    assert earlier["order_id"] not in queue(stocked)
    assert not any("confirmed" in reasons for reasons in queue(stocked).values())
    assert stocked.flag(later["order_id"]).priority == stocked.flag(later["order_id"]).score


@pytest.mark.parametrize(
    ("verdict", "kind"), [("confirmed", "data error"), ("confirmed", None), ("closed", None)]
)
def test_a_typing_mistake_or_a_closed_flag_brands_nobody(stocked, shop, verdict, kind):
    buyer = shop.stranger(START)
    (slip,) = arrive(stocked, plain(shop, buyer, quantity=222))
    stocked.decide(slip, verdict, kind)
    (usual,) = arrive(stocked, plain(shop, buyer, NOON + 2 * DAY))
    assert not {slip, usual} & queue(stocked).keys()


def test_closing_without_judging_excuses_nothing(stocked, shop):
    buyer = shop.stranger(START)
    first, second = arrive(stocked, plain(shop, buyer, quantity=60), plain(shop, buyer, NOON + HOUR, 61))
    stocked.decide(first, "closed")
    assert stocked.flag(second).priority == stocked.flag(second).score
    assert stocked.status()["learning"] is None


def test_a_carriers_ip_carries_no_verdict(stocked, shop):
    on_phones = [
        plain(shop, replace(shop.stranger(START), ip="198.51.100.14"), NOON + n * HOUR) for n in range(2)
    ]
    fraud, other = arrive(stocked, *on_phones)
    before = queue(stocked).keys()
    stocked.decide(fraud, "confirmed", "fraud")
    assert queue(stocked).keys() == before
    assert other not in before


def test_a_dismissed_bulk_order_quiets_that_customers_next_but_not_a_far_larger_one(stocked, shop):
    office, other = shop.stranger(START), shop.stranger(START)
    (first,) = arrive(stocked, plain(shop, office, quantity=40))
    given = stocked.decide(first, "dismissed")
    again, theirs, slip = arrive(
        stocked,
        plain(shop, office, NOON + HOUR, 42),
        plain(shop, other, NOON, 42),
        plain(shop, office, NOON + 2 * HOUR, 4000),
    )
    assert {again, theirs, slip} & queue(stocked).keys() == {theirs, slip}
    assert f"same customer as order {first}, dismissed" in Client(stocked).text(
        f"/orders/{stocked.pk(again)}"
    )
    undo_verdicts(stocked.context, given, "owner")
    rank_queue(stocked.context)
    assert queue(stocked)[again].startswith("Quantity 42")


@pytest.mark.parametrize("customers", [1, 6])
def test_after_five_dismissed_wholesale_orders_the_sixth_leaves_and_fraud_stays(stocked, shop, customers):
    buyers = [shop.stranger(START) for _ in range(customers)]
    sizes = (50, 60, 48, 72, 55, 60)
    bulk = arrive(
        stocked,
        *(plain(shop, buyers[n % customers], END + (8 + n) * HOUR, size, n) for n, size in enumerate(sizes)),
    )
    assert set(bulk) <= queue(stocked).keys()
    for order_id in bulk[:5]:
        stocked.decide(order_id, "dismissed")
    assert bulk[5] not in queue(stocked)
    theft, slip = arrive(
        stocked, *trouble.account_takeover(shop, NOON), plain(shop, shop.stranger(START), NOON, 2000)
    )
    assert {theft, slip} <= queue(stocked).keys()


def test_a_dismissed_price_quiets_that_price_only(stocked, shop):
    def at(factor, product=1):
        return shop.order(shop.stranger(START), NOON, [line(COFFEES[product], 2, factor)])

    clearance, same, lower, other = arrive(stocked, at(0.3), at(0.3), at(0.1), at(0.3, 3))
    assert {clearance, same, lower, other} <= queue(stocked).keys()
    stocked.decide(clearance, "dismissed")
    assert {same, lower, other} & queue(stocked).keys() == {lower, other}


def test_a_chargeback_counts_even_when_it_comes_before_its_order(stocked, shop, folder):
    thief = shop.stranger(START)
    fraud, earlier = plain(shop, thief), plain(shop, thief, NOON - 3 * DAY, product=1)
    arrive(stocked, earlier)
    (folder / "chargebacks.csv").write_text(f"order_id,verdict\n{fraud['order_id']},confirmed\n")
    import_outcomes(stocked.context, folder / "chargebacks.csv")
    rank_queue(stocked.context)
    arrive(stocked, fraud)
    assert f"as order {fraud['order_id']}, confirmed on" in queue(stocked)[earlier["order_id"]]


def test_if_learning_fails_orders_are_still_flagged_and_it_is_reported(stocked, shop, monkeypatch):
    (first,) = arrive(stocked, plain(shop, shop.stranger(START), quantity=222))
    give_verdicts(stocked.context, {stocked.pk(first): None}, "dismissed", "owner")
    monkeypatch.setattr(lessons, "Learner", lambda _: 1 / 0)
    stocked.store(slip := trouble.wrong_total(shop, NOON))
    score_pending(stocked.context)
    assert slip[0]["order_id"] in queue(stocked)
    assert stocked.status()["problems"][0].startswith("Learning failed")


def judge_many(desk, shop):
    wrong = [order for n in range(45) for order in trouble.wrong_total(shop, END + n * 20 * MINUTE)]
    for n, order_id in enumerate(arrive(desk, *wrong)):
        verdict = ("confirmed", "pricing") if n % 3 == 0 else ("dismissed", None)
        give_verdicts(desk.context, {desk.pk(order_id): None}, verdict[0], "owner", verdict[1])
    rank_queue(desk.context)


def test_chances_appear_only_with_enough_verdicts_and_order_the_queue_by_value(stocked, shop):
    small, large = arrive(
        stocked, *trouble.double_submit(shop, NOON), plain(shop, shop.stranger(START), NOON, 30, 1)
    )[1:]
    client = Client(stocked)
    assert not re.search(
        r"Chance|Value at risk", client.text("/") + client.text(f"/orders/{stocked.pk(large)}")
    )
    stocked.configure(flags={"review_cost": 100})
    judge_many(stocked, shop)
    assert 0.15 < stocked.flag(large).chance < 0.6
    text = client.text("/?order=value")
    assert text.index(large) < text.index("Break-even") < text.index(small)
    assert f"≈ {stocked.flag(large).chance * 765:,.0f} GBP at risk" in text


def test_values_in_other_currencies_are_compared_by_a_rate_or_by_usual_totals(stocked, shop):
    def in_yen(order):
        return scaled(order, 200) | {"currency": "JPY"}

    arrive(stocked, *map(in_yen, shop.orders_between(END, END + 3 * DAY)))
    stocked.context.clock.now += 2 * DAY
    keep_model(stocked.context, measuring=False)
    (large,) = arrive(stocked, in_yen(plain(shop, shop.stranger(START), NOON + 3 * DAY, 1000)))
    assert stocked.flag(large).value == pytest.approx(8500, rel=0.2)
    stocked.configure(exchange_rates={"jpy": 0.004})
    stocked.decide(ids(trained_shop().orders)[0], "dismissed")
    assert stocked.flag(large).value == pytest.approx(8500 * 200 * 0.004)


def test_a_random_sample_goes_to_review_marked_and_estimates_what_is_missed(stocked, shop):
    stocked.configure(flags={"audit_share": 0.1})
    orders = arrive(stocked, *shop.orders_between(END, END + 4 * DAY))
    sample = [i for i, row in stocked.export("open").items() if row["flagged"] == "false"]
    assert 0.05 < len(sample) / len(orders) < 0.15
    assert queue(stocked)[sample[0]].startswith("Picked at random")
    for n, order_id in enumerate(sample[:10]):
        stocked.decide(order_id, "confirmed" if n == 0 else "dismissed")
    assert set(sample[10:]) <= queue(stocked).keys()
    assert "between 1.8% and 40.4% of unflagged orders" in Client(stocked).text("/status")


def test_the_desk_moves_on_to_the_next_item_and_suggests_a_kind(stocked, shop):
    top, second, third = arrive(
        stocked, *(plain(shop, shop.stranger(START), NOON, 10**n, n) for n in (4, 3, 2))
    )
    client = Client(stocked)
    assert '"data error" selected' in client.http.get(f"/orders/{stocked.pk(top)}").text
    page = words(client.post("/verdicts?at=1", item=f"o{stocked.pk(second)}", verdict="closed"))
    assert f"Order {second} closed." in page
    assert f"Order {third}" in page
    assert second in client.text("/?status=closed")
