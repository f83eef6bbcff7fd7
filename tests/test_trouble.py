"""Each kind of trouble is flagged for the right reason, and its innocent look-alike is not."""

import re
from dataclasses import replace

import pytest

from orderwatch.demo import trouble
from orderwatch.demo.shop import CATALOGUE, COFFEES, TIMEZONE, Product, line
from orderwatch.money import SCALE
from orderwatch.monitor.config import Config
from orderwatch.monitor.scan import scan_orders
from orderwatch.orders import Batch
from orderwatch.scoring.model import Recipe, fit_model
from orderwatch.scoring.reasons import word_reasons
from orderwatch.scoring.score import score_orders
from orderwatch.times import DAY, HOUR, MINUTE, SECOND
from tests.shops import END, NOON, START, TrainedShop, ids, trained_shop


def flags(orders):
    return trained_shop().flags(orders)


def scanned(orders, **settings):
    batch = Batch.from_records(sorted(orders, key=lambda order: order["placed_at"]))
    return scan_orders(batch, Config(timezone=TIMEZONE, **settings))


def flagged_ids(scan):
    return set(scan.orders.orders["order_id"][scan.scores.flagged])


# Each kind, how many of its first orders may look innocent, and what the first reason must say.
KINDS = [
    (trouble.quantity_slip, 0, r"^Quantity \d+ of .*; usually \d"),
    (trouble.price_slip, 0, r"^Price [\d.]+ GBP.*; usually [\d.]+ GBP"),
    (trouble.double_submit, 1, r"^Possible duplicate: same buyer and same basket as order \d+"),
    (trouble.card_testing, 3, r"this IP address"),
    (trouble.account_takeover, 0, r"customer"),
    (trouble.reshipper, 3, r"^\d customers used this shipping address"),
    (trouble.coupon_farming, 2, r"this e-mail address"),
    (trouble.wrong_total, 0, r"^Total is [\d.]+ GBP, but its lines add up to"),
]


@pytest.mark.parametrize(("kind", "innocent", "reason"), KINDS)
def test_trouble_is_flagged_for_its_own_reason(shop, kind, innocent, reason):
    bad = kind(shop, NOON)
    found = flags([*shop.orders_between(END, END + DAY), *bad])
    for order_id in ids(bad)[innocent:]:
        assert re.search(reason, found[order_id][0])
    assert all(1 <= len(reasons) <= 3 for reasons in found.values())
    assert len(found.keys() - ids(bad)) <= 3


def test_ordinary_weeks_are_flagged_at_about_the_set_rate_and_some_days_not_at_all(shop):
    orders = list(shop.orders_between(END, END + 21 * DAY))
    found = flags(orders)
    assert len(found) <= 0.01 * len(orders)
    assert len({order["placed_at"] // DAY for order in orders if order["order_id"] in found}) < 21


def test_a_large_first_order_at_night_is_flagged(shop):
    lines = [line(product, 1) for product in CATALOGUE[-4:]]
    order = shop.order(shop.stranger(END), END + 3 * HOUR, lines)
    assert "on a first order" in " ".join(flags([order])[order["order_id"]])


def test_a_cafes_bulk_order_is_usual_and_a_households_is_not(shop):
    cafe, household = (shop.order(who, NOON, [line(COFFEES[1], 15, factor)]) for who, factor in
                       ((shop.cafes[0], 0.7), (shop.customers[0], 1)))  # fmt: skip
    assert list(flags([cafe, household])) == [household["order_id"]]


def test_a_tenth_of_wholesale_at_trade_prices_does_not_flood_the_queue():
    wholesale, flagged = [], []
    for seed in (5, 6, 7):
        trained = TrainedShop(seed, wholesale=0.1)
        orders = list(trained.reopened().orders_between(END, END + 14 * DAY))
        found = trained.flags(orders)
        wholesale += [order["order_id"] in found for order in orders if order["channel"] == "wholesale"]
        flagged += [order["order_id"] in found for order in orders]
    assert len(wholesale) > 250
    assert sum(wholesale) <= 0.03 * len(wholesale)
    assert sum(flagged) <= 0.01 * len(flagged)


def test_yen_are_not_large_for_being_yen(shop):
    def in_yen(order):
        lines = [
            each | {name: each[name] * 190 for name in ("unit_price", "line_total")}
            for each in order["lines"]
        ]
        amounts = {name: order[name] * 190 for name in ("total", "discount", "shipping_fee")}
        return order | amounts | {"currency": "JPY", "lines": lines}

    history = [in_yen(order) if at % 20 == 0 else order for at, order in enumerate(trained_shop().orders)]
    usual, sixty = (in_yen(shop.order(shop.stranger(NOON), NOON, [line(COFFEES[0], n)])) for n in (2, 60))
    assert flagged_ids(scanned([*history, usual, sixty])) & set(ids([usual, sixty])) == {sixty["order_id"]}


def test_a_sale_day_is_not_trouble_and_hides_none(shop):
    shop.orders_per_day *= 5
    orders = list(shop.orders_between(END, END + DAY))
    for order in orders:
        off = sum(each["line_total"] for each in order["lines"]) // 5
        order.update(coupon="SPRING20", total=order["total"] + order["discount"] - off, discount=off)
    slip = trouble.quantity_slip(shop, NOON)
    found = flags(orders + slip)
    assert slip[0]["order_id"] in found
    assert len(found) <= 0.03 * len(orders)


def test_blanks_do_not_make_guests_one_person(shop):
    kept = ("order_id", "store", "placed_at", "currency", "total", "lines", "shipping_fee")
    orders = [shop.order(shop.stranger(NOON), NOON + at * MINUTE, [line(COFFEES[0], 2)]) for at in range(6)]
    assert not flags([{name: order[name] for name in kept} for order in orders])


def test_a_new_product_country_or_payment_method_alone_is_no_flag(shop):
    changes = ({}, {"shipping_country": "IS", "billing_country": "IS"}, {"payment_method": "klarna"})
    buyers = [replace(shop.stranger(START), **change) for change in changes]
    baskets = [[line(Product("NEW", "Cold brew", 12 * SCALE, 1), 1)], *[[line(COFFEES[0], 2)]] * 2]
    assert not flags([shop.order(buyer, NOON, lines) for buyer, lines in zip(buyers, baskets, strict=True)])


def test_a_household_and_a_carriers_ip_are_not_rings(shop):
    home = shop.stranger(START)
    partner = replace(
        shop.stranger(START), ip=home.ip, shipping_address=home.shipping_address, postcode=home.postcode
    )
    on_phones = [replace(shop.stranger(START), ip="198.51.100.14") for _ in range(6)]
    buyers = enumerate([home, partner, *on_phones])
    assert not flags([shop.order(who, NOON + at * HOUR, [line(COFFEES[at], 1)]) for at, who in buyers])


def test_a_retry_after_a_failed_payment_is_no_duplicate(shop):
    first, second = trouble.double_submit(shop, NOON)
    assert not flags([first | {"status": "failed"}, second])


def test_vat_inside_the_prices_is_no_mismatch(shop):
    order = shop.order(shop.stranger(START), NOON, [line(COFFEES[0], 2)])
    assert not flags([order | {"tax": order["total"] // 6}])


def test_a_deep_discount_is_flagged(shop):
    order = shop.order(shop.stranger(START), NOON, [line(CATALOGUE[-2], 1)])
    order.update(discount=order["total"] * 9 // 10, total=order["total"] // 10)
    assert flags([order])[order["order_id"]][0].startswith("Discount of 90%")


def test_an_ordinary_credit_note_is_no_flag(shop):
    order = shop.order(shop.customers[0], NOON, [line(COFFEES[0], -2)])
    assert not flags([order | {"total": order["lines"][0]["line_total"], "shipping_fee": 0}])


def test_a_past_attack_does_not_become_the_norm(shop):
    past = [order for hour in range(6) for order in trouble.card_testing(shop, END - 9 * DAY + hour * HOUR)]
    history = Batch.from_records(trained_shop().orders + past)
    attack = Batch.from_records(trouble.card_testing(shop, NOON))
    assert score_orders(attack, history, fit_model(history, Recipe(TIMEZONE))).flagged[3:].all()


def test_a_new_price_becomes_the_norm_once_it_has_held(shop):
    def half_price(moment):
        return shop.order(shop.stranger(START), moment, [line(CATALOGUE[-1], 1, 0.4)])

    week = [half_price(END + at * 7 * HOUR) for at in range(24)]
    assert "Price" in flags(week[:1])[week[0]["order_id"]][0]
    history = Batch.from_records(trained_shop().orders + week)
    later = Batch.from_records([half_price(NOON + 8 * DAY)])
    assert not score_orders(later, history, fit_model(history, Recipe(TIMEZONE))).flagged.any()


def test_two_unrelated_attacks_in_one_hour_are_two_incidents(shop):
    first, second = trouble.card_testing(shop, NOON), trouble.card_testing(shop, NOON + 5 * MINUTE)
    scan = scanned(trained_shop().orders + first + second)
    found = {
        scan.title(each): {scan.record(at)["order_id"] for at in each.members} for each in scan.incidents
    }
    for attack in (first, second):
        assert set(ids(attack)[3:]) <= found[f"Same IP address {attack[0]['ip']}"] <= set(ids(attack))


def test_a_price_slip_is_one_incident_named_for_its_product(shop):
    slip = trouble.price_slip(shop, NOON)
    scan = scanned(trained_shop().orders + slip)
    sizes = {scan.title(incident): len(incident.members) for incident in scan.incidents}
    assert sizes["Price of {description} ({sku})".format(**slip[0]["lines"][0])] == len(slip)


def plain_orders(quantities, gap):
    return [
        {
            "store": "default",
            "order_id": str(at),
            "placed_at": START + at * gap,
            "customer_id": f"c{at}",
            "total": quantity * 9 * SCALE,
            "lines": [{"sku": "TEA", "quantity": quantity, "unit_price": 9 * SCALE}],
        }
        for at, quantity in enumerate(quantities)
    ]


@pytest.mark.parametrize("usual", [[1] * 200, [1, 2, 1, 3, 1] * 12])
def test_a_shop_of_one_product_or_few_orders_flags_only_the_slip(usual):
    orders = plain_orders([*usual, 1, 100], 5 * HOUR + SECOND)
    scan = scanned(orders)
    assert flagged_ids(scan) == {orders[-1]["order_id"]}
    assert word_reasons(scan.scores.reasons[len(orders) - 1], orders[-1])[0].startswith("Quantity 100 of TEA")


def test_extra_columns_are_used_by_their_roles_and_hindsight_is_not(shop):
    def dressed(order, weight):
        return order | {
            "extra:weight": str(weight),
            "extra:chargeback": "0",
            "extra:row number": order["order_id"],
        }

    history = [dressed(order, shop.random.randint(200, 900)) for order in trained_shop().orders]
    heavy, disputed = (
        dressed(shop.order(shop.stranger(START), NOON, [line(COFFEES[0], 1)]), w) for w in (90_000, 300)
    )
    scan = scanned([*history, heavy, disputed | {"extra:chargeback": "500"}])
    assert scan.roles == {"weight": "number", "chargeback": "shown", "row number": "shown"}
    assert flagged_ids(scan) & set(ids([heavy, disputed])) == {heavy["order_id"]}


def test_a_review_capacity_moves_the_line_but_caps_no_day(shop):
    attack = trouble.card_testing(shop, NOON)
    found = flagged_ids(scanned(trained_shop().orders + attack, flags={"reviews_per_day": 2}))
    assert set(ids(attack)[3:]) <= found
    assert 1 * 40 < len(found - set(ids(attack))) < 3 * 40
