"""The queue's order and filters, and working in a team."""

import csv
import re

import pytest

from orderwatch.demo import trouble
from orderwatch.demo.shop import COFFEES, line
from orderwatch.monitor.desk import wake_reminders
from orderwatch.scoring.pictures import picture
from orderwatch.times import DAY, HOUR, MINUTE
from tests.pages import Client, words
from tests.shops import NOON, ids

pytestmark = pytest.mark.both_databases


def slips(shop, count, at=NOON):
    return [
        shop.order(shop.stranger(at), at + n * MINUTE, [line(COFFEES[n % 20], 400 - 5 * n)])
        for n in range(count)
    ]


def items(desk, orders):
    return [f"o{desk.pk(order_id)}" for order_id in ids(orders)]


def among(listed, wanted):
    return [item for item in listed if item in wanted]


def test_what_can_be_stopped_comes_first_and_history_last(stocked, shop):
    (old,), (gross, mild) = slips(shop, 1, NOON - 10 * DAY), slips(shop, 2)
    stocked.take([old, gross, mild])
    client, (old_item, first, second) = Client(stocked), items(stocked, [old, gross, mild])
    before = among(client.items(), (old_item, first, second))
    assert before[2] == old_item
    stocked.take([(gross if before[0] == first else mild) | {"fulfilment": "Shipped"}])
    assert among(client.items(), before) == [before[1], before[0], old_item]


def test_filters_narrow_the_list_and_the_download_follows_them(stocked, shop):
    orders = slips(shop, 3)
    orders[1]["lines"][0]["description"] = "Käse 50%"
    stocked.take(orders)
    client, (first, second, _) = Client(stocked), items(stocked, orders)
    assert client.items(f"/?q={orders[0]['email'].upper()}") == [first]
    assert client.items("/?q=KÄSE+50%25") == client.items("/?q=%25") == [second]
    assert set(client.items("/?reason=quantity&since=2026-02-14")) == set(items(stocked, orders))
    assert client.items("/?reason=price&since=2026-02-14") == []
    assert not among(client.items("/?until=2026-02-13"), items(stocked, orders))
    client.post("/verdicts", item=[first, second], verdict="confirmed")
    rows = csv.DictReader(client.http.get("/export.csv?status=confirmed&q=käse").text.splitlines())
    assert [(row["order_id"], row["verdict"]) for row in rows] == [(orders[1]["order_id"], "confirmed")]
    assert "is not a date" in words(client.http.get("/?since=soon"))


def test_any_order_can_be_found_and_flagged_and_only_a_verdict_takes_it_off(stocked, shop):
    order = shop.order(shop.stranger(NOON), NOON, [line(COFFEES[0], 1)])
    stocked.take([order])
    client, (item,) = Client(stocked), items(stocked, [order])
    assert item not in client.items()
    for text in (order["order_id"], order["email"].upper(), order["card_id"], order["customer_id"]):
        assert client.items(f"/?q={text}") == [item]
    client.post(f"/orders/{item[1:]}/flag", note="They phoned")
    stocked.decide(list(stocked.export("open"))[-1], "dismissed")
    stocked.take([order | {"coupon": "EDITED"}])
    assert "Flagged by owner" in stocked.export("open")[order["order_id"]]["reasons"]
    assert "They phoned" in client.text(f"/orders/{item[1:]}")


def test_the_second_to_decide_is_told_and_overwrites_nothing(stocked, shop):
    stocked.take([*(orders := slips(shop, 2)), *(attack := trouble.card_testing(shop, NOON))])
    ana, ben, chosen = Client(stocked, name="ana"), Client(stocked, name="ben"), items(stocked, orders)
    incident = f"i{stocked.flag(attack[-1]['order_id']).incident_id}-999999"
    ana.post("/verdicts", item=[chosen[0], incident], verdict="confirmed")
    for item in (chosen, incident):
        assert "ana has already confirmed" in words(ben.post("/verdicts", item=item, verdict="dismissed"))
    assert stocked.export("dismissed") == {}


def test_a_verdict_on_an_incident_leaves_out_what_was_unticked(stocked, shop):
    stocked.take(attack := trouble.card_testing(shop, NOON))
    spared, included = (stocked.pk(order_id) for order_id in ids(attack)[-2:])
    item = f"i{stocked.flag(attack[-1]['order_id']).incident_id}-999999"
    Client(stocked).post(
        "/verdicts", item=item, verdict="confirmed", offered=[spared, included], ticked=included
    )
    assert [order_id for order_id in ids(attack) if order_id in stocked.export("open")] == ids(attack)[-2:-1]


def test_a_claim_is_seen_and_skipped_by_others_until_it_lapses(stocked, shop):
    stocked.take(slips(shop, 3))
    ana, ben = Client(stocked, name="ana"), Client(stocked, name="ben")
    first, second, third = ana.items()[:3]
    ana.post("/work/claim", item=second)
    assert "Claimed by ana" in ben.text("/")
    assert "ana has just claimed" in words(ben.post("/work/claim", item=second))
    assert ben.post("/verdicts?at=0", item=first, verdict="closed").request.path == f"/orders/{third[1:]}"
    stocked.context.clock.now += 20 * MINUTE
    ana.post("/work/note", item=second, note="Calling them")
    stocked.context.clock.now += 20 * MINUTE
    assert "Claimed by ana" in ben.text("/")
    stocked.context.clock.now += 11 * MINUTE
    assert "Claimed by ana" not in ben.text("/")
    assert "Claimed by ben" in words(ben.post("/work/claim", item=second))


def test_an_order_that_waits_comes_back_at_the_top_with_its_reminder(stocked, shop):
    stocked.take(slips(shop, 3))
    client = Client(stocked)
    item = client.items()[2]
    client.post("/work/wait", item=item, hours=4)
    for hours, waiting in ((3, [item]), (1, [])):
        stocked.context.clock.now += hours * HOUR
        wake_reminders(stocked.context)
        assert client.items("/?status=waiting") == waiting
        assert (item in client.items()) != bool(waiting)
    assert client.items()[0] == item
    assert "Reminder from owner" in client.text("/")


def test_clearing_history_judges_nothing_and_can_be_undone(stocked, shop):
    stocked.take(slips(shop, 2))
    client, before = Client(stocked), stocked.export("open").keys()
    page = client.post("/verdicts/close-all", scope="history", newest=10**6).text
    stocked.tick()
    closed = stocked.export("closed")
    assert closed
    assert max(row["placed_at"] for row in closed.values()) < "2026-02-09"
    assert stocked.export("open").keys() == before - closed.keys()
    assert stocked.status()["learning"] is None
    client.post("/verdicts/undo", **dict(re.findall(r'name="(first|last)" value="(\d+)"', page)))
    assert stocked.export("open").keys() == before


def test_an_admin_resets_and_disables_users_and_a_reviewer_cannot(stocked):
    owner, ana = Client(stocked), Client(stocked, name="ana")
    assert ana.post("/team", action="disable", name="owner").status_code == 403
    ana.post("/verdicts", item="o1", verdict="dismissed")
    link = re.search(r"/sign-in/[\w-]+", owner.post("/team", action="reset", name="ana").text)[0]
    assert ana.http.get("/").location == "/sign-in"
    assert ana.http.get(link).location == "/"
    owner.post("/team", action="disable", name="ana")
    assert ana.http.get("/").location == "/sign-in"
    assert "Dismissed by ana" in owner.text("/orders/1")
    assert owner.post("/team", action="disable", name="Owner").status_code == 400


def test_an_order_page_links_others_on_its_address_and_past_flags_like_it(stocked, shop):
    earlier, later = slips(shop, 2)
    neighbour = shop.order(shop.stranger(NOON), NOON - HOUR, [line(COFFEES[0], 1)])
    neighbour |= {name: later[name] for name in ("shipping_address", "postcode")}
    stocked.take([neighbour, earlier, later])
    stocked.decide(earlier["order_id"], "confirmed", "data error", "Meant four")
    stocked.configure(web={"admin_url": "https://shop.example/o/{order_id}"})
    page = Client(stocked).http.get(f"/orders/{stocked.pk(later['order_id'])}")
    linked, alike = words(page).split("Linked orders")[1].split("The most similar")
    assert f"{neighbour['order_id']} {neighbour['email']} shipping address" in linked
    assert f"{earlier['order_id']} Confirmed" in alike
    assert "Meant four" in alike
    assert f'href="https://shop.example/o/{later["order_id"]}"' in page.text


@pytest.mark.parametrize("kind", [kind for kind in trouble.KINDS if kind is not trouble.double_submit])
def test_each_reason_has_a_picture_of_the_numbers_that_it_quotes(stocked, shop, kind):
    stocked.take(orders := kind(shop, NOON))
    worded = stocked.export("open")[orders[-1]["order_id"]]["reasons"].split(" | ")
    for reason, text in zip(stocked.flag(orders[-1]["order_id"]).reasons, worded, strict=True):
        bars = picture(reason, orders[-1])
        assert max(bar.length for bar in bars) == 1
        assert any(bar.text in text for bar in bars) or "never seen" in text


def test_the_overview_counts_orders_flags_and_what_was_confirmed(stocked, shop):
    first, second, third = slips(shop, 3)
    stocked.take([first, second, third])
    stocked.take([first | {"placed_at": NOON - DAY}])
    for order, verdict in ((first, "confirmed"), (second, "confirmed"), (third, "dismissed")):
        stocked.decide(order["order_id"], verdict)
    text, status = Client(stocked).text("/overview"), stocked.status()
    assert f"Orders {status['orders']:,} " in text
    assert f"Open flags {status['open_flags']} " in text
    assert "Share confirmed 67% Of 3 judged flags" in text
    assert f"Value confirmed {(first['total'] + second['total']) / 10**4:,.2f} GBP" in text
