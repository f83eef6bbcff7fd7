from datetime import UTC, datetime

import numpy as np
import pytest

from orderwatch.demo import trouble
from orderwatch.demo.shop import CATALOGUE, line
from orderwatch.monitor.sales import declare_sale, remove_sale
from orderwatch.monitor.training import current_version
from orderwatch.times import DAY, HOUR, MINUTE, WEEK, from_datetime
from tests.pages import Client
from tests.shops import END, NOON, ids
from tests.streams import order_times, store_times, watch

# The clocks go forward on the Sunday before.
TUESDAY = from_datetime(datetime(2026, 3, 31, tzinfo=UTC))
TWO = TUESDAY + 13 * HOUR


def weeks_of(per_day):
    return order_times(per_day, TUESDAY - 4 * WEEK, TUESDAY + 4 * DAY)


def between(times, start, end):
    return (times >= start) & (times < end)


@pytest.mark.both_databases
@pytest.mark.parametrize(("per_day", "within"), [(500, HOUR), (4000, 12 * MINUTE)])
def test_a_silent_checkout_is_one_incident_until_orders_are_back(desk, receiver, per_day, within):
    times = order_times(per_day, TUESDAY - 16 * DAY, TUESDAY + DAY)
    store_times(desk.context, times[~between(times, TWO, TWO + 2 * HOUR)])
    desk.alert_to(receiver)
    (outage,) = watch(desk.context, TWO - HOUR, TWO + 2 * HOUR, 3 * MINUTE)
    assert (outage.kind, outage.ended_at) == ("drop", None)
    assert outage.raised_at - TWO <= within
    client = Client(desk)
    assert "Orders stopped. No orders in the" in client.text("/")
    desk.send_alerts(0)
    (outage,) = watch(desk.context, TWO + 2 * HOUR, TWO + 4 * HOUR, 5 * MINUTE)
    assert (outage.excuse, outage.ended_at < TWO + 3 * HOUR) == (None, True)
    desk.send_alerts(0)
    assert [message["title"] for message in receiver.messages] == ["Orders stopped", "Orders are back"]
    client.post(f"/stream/{outage.id}/seen")
    assert "Orders stopped" not in client.text("/")
    assert "Orders stopped" in client.text("/stream")


def test_nights_and_a_clock_change_raise_nothing(desk):
    store_times(desk.context, weeks_of(2000))
    assert watch(desk.context, TUESDAY - 3 * DAY, TUESDAY + DAY, 20 * MINUTE) == []


@pytest.mark.parametrize("every", [HOUR, DAY])
def test_regular_files_raise_nothing_until_one_fails_to_come(desk, every):
    times = weeks_of(1000)
    arrivals = (times // every + 1) * every + 10 * MINUTE
    store_times(desk.context, times[arrivals <= TWO], arrivals=arrivals[arrivals <= TWO])
    assert watch(desk.context, TWO - 2 * HOUR, TWO + every // 3, every // 12) == []
    (missing,) = watch(desk.context, TWO + every, TWO + 3 * every, every // 12)
    store_times(desk.context, times[arrivals > TWO], arrivals=arrivals[arrivals > TWO])
    (missing,) = watch(desk.context, TWO + 3 * every, TWO + 3 * every + 1, 1)
    assert missing.excuse == "late"


def test_one_import_is_no_stream(stocked):
    assert watch(stocked.context, END, END + 3 * WEEK, DAY // 2) == []
    assert any("once orders keep arriving" in line for line in stocked.status()["inactive"])


@pytest.mark.parametrize("declared", ["never", "before", "afterwards"])
def test_a_surge_is_an_incident_unless_it_is_a_sale_and_failures_always_are(desk, declared):
    times = np.sort([*weeks_of(1000), *order_times(5000, TWO, TWO + 3 * HOUR, 1)])
    store_times(
        desk.context, times, between(times, TWO + 2 * HOUR, TWO + 3 * HOUR) & (np.arange(len(times)) % 2 == 0)
    )
    for moment in ("before", "afterwards"):
        if declared == moment:
            declare_sale(desk.context, "Spring", (TUESDAY, TUESDAY + DAY), 30, "", "owner")
        raised = watch(desk.context, TWO - HOUR, TWO + 6 * HOUR * (moment == "before") - HOUR, 10 * MINUTE)
    standing = [each.kind for each in raised if not each.excuse]
    assert standing == ["surge", "failures"][declared != "never" :]
    assert all(each.ended_at for each in raised)


def on_sale(shop, start):
    """A day at 40% off everything, with a coupon, on which the dripper sells in every other order."""
    shop.orders_per_day *= 3
    orders = list(shop.orders_between(start, start + DAY))
    for at, order in enumerate(orders):
        order["lines"] += [line(CATALOGUE[24], 1)] * (at % 2)
        for each in order["lines"]:
            each["unit_price"] = round(each["unit_price"] * 0.6 / 100) * 100
            each["line_total"] = int(each["unit_price"] * each["quantity"])
        order.update(
            coupon="SPRING",
            discount=0,
            total=sum(e["line_total"] for e in order["lines"]) + order["shipping_fee"],
        )
    return orders


@pytest.mark.both_databases
def test_a_sale_declared_afterwards_quiets_its_prices_and_not_a_slip_or_card_testing(stocked, shop):
    ordinary, slips, attack = (
        on_sale(shop, END),
        trouble.price_slip(shop, NOON),
        trouble.card_testing(shop, NOON),
    )
    stocked.take([*ordinary, *slips, *attack])

    def flagged(orders):
        return len(set(ids(orders)) & set(stocked.export("open"))) / len(orders)

    loud, decided = flagged(ordinary), next(name for name in ids(ordinary) if name in stocked.export("open"))
    stocked.decide(decided, "closed")
    before, trained_on = stocked.flag(decided), current_version(stocked.context).model.orders
    page = Client(stocked).post(
        "/sales", name="Spring", first="2026-02-14", last="2026-02-14", percent_off="40", coupon="spring"
    )
    assert "will be looked at again" in page.text
    stocked.tick()
    assert loud > 0.3
    assert flagged(ordinary) < 0.03
    assert (flagged(slips), flagged(attack) > 0.85) == (1, True)
    assert stocked.flag(decided) == before
    assert current_version(stocked.context).model.orders == trained_on
    remove_sale(stocked.context, 1)
    stocked.tick()
    assert flagged(ordinary) > 0.1


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"last": "2026-02-01"}, "starts"),
        ({"last": "2026-09-01"}, "within 62 days"),
        ({"percent_off": "95"}, "0 to 80"),
    ],
)
def test_a_sale_that_makes_no_sense_is_refused(desk, change, complaint):
    form = {"name": "Spring", "first": "2026-02-14", "last": "2026-02-15", "percent_off": "30"} | change
    response = Client(desk).post("/sales", **form)
    assert (response.status_code, complaint in response.text) == (400, True)
