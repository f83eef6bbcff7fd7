import json

import pytest

from orderwatch.demo import trouble
from orderwatch.demo.shop import COFFEES, line
from orderwatch.errors import ConfigError
from orderwatch.monitor.alerts.destinations import configured_destinations
from orderwatch.monitor.alerts.digest import digest_if_due
from orderwatch.monitor.config import Config
from orderwatch.monitor.lists import add_entry
from orderwatch.monitor.review import undo_verdicts
from orderwatch.monitor.stream import watch_sources
from orderwatch.times import DAY, HOUR, MINUTE, SECOND
from tests.processes import invoke
from tests.shops import NOON, START, ids

pytestmark = pytest.mark.both_databases


@pytest.fixture
def alerting(stocked, receiver):
    stocked.alert_to(receiver)
    return stocked


def titles(receiver):
    return [message["title"] for message in receiver.messages]


def heard(receiver):
    return [
        (event["type"], event["data"].get("order_id"), event["data"].get("hold")) for event in receiver.events
    ]


def test_a_flag_and_its_verdicts_reach_the_shop_signed_and_once(alerting, receiver, shop):
    (slip,) = trouble.quantity_slip(shop, NOON)
    alerting.take([slip, shop.ordinary_order(NOON)])
    alerting.send_alerts(SECOND)
    assert receiver.messages == []  # Chat waits a little for more.
    alerting.send_alerts()
    given = alerting.decide(slip["order_id"], "dismissed")
    alerting.send_alerts()
    undo_verdicts(alerting.context, given, "owner")
    alerting.send_alerts()
    alerting.send_alerts()
    name = slip["order_id"]
    assert heard(receiver) == [
        ("flag.raised", name, True),
        ("verdict.given", name, False),
        ("verdict.given", name, True),
    ]
    (message,) = receiver.messages
    assert message["title"].startswith(f"Order {name}, ")
    assert message["message"].startswith("Quantity")
    assert message["message"].endswith(f"/orders/{alerting.pk(name)}")


def test_a_corrected_order_is_released(alerting, receiver, shop):
    buyer = shop.stranger(START)
    slip = shop.order(buyer, NOON, [line(COFFEES[0], 222)])
    for quantity in (222, 333, 2):
        alerting.take(
            [shop.order(buyer, NOON, [line(COFFEES[0], quantity)]) | {"order_id": slip["order_id"]}]
        )
        alerting.send_alerts()
    assert [(kind, hold) for kind, _, hold in heard(receiver)] == [("flag.raised", True)] * 2 + [
        ("flag.withdrawn", False)
    ]
    assert len(receiver.messages) == 1


def test_an_incident_is_one_message_however_long_it_goes_on(alerting, receiver, shop):
    attack = trouble.card_testing(shop, NOON)
    for piece in (attack[:12], attack[12:20], attack[20:]):
        alerting.take(piece)
        alerting.send_alerts()
    (message,) = receiver.messages
    assert message["title"].startswith("Same IP address: ")
    assert attack[0]["ip"] not in json.dumps([message, receiver.events])
    assert {name for _, name, _ in heard(receiver)} == set(ids(attack)) & set(alerting.export("open"))


def test_a_backlog_is_one_digest_and_history_alerts_no_one(alerting, receiver, shop):
    old = [order for n in range(3) for order in trouble.quantity_slip(shop, NOON - (20 + n) * DAY)]
    alerting.take(old)
    alerting.decide(old[0]["order_id"], "confirmed", "data error")
    alerting.send_alerts()
    assert (receiver.messages, receiver.events) == ([], [])
    alerting.take([order for n in range(12) for order in trouble.quantity_slip(shop, NOON + n * MINUTE)])
    alerting.send_alerts()
    assert titles(receiver) == ["12 new flags to review"]
    assert "and 4 more" in receiver.messages[0]["message"]


@pytest.mark.parametrize("allowed", [False, True])
def test_chat_has_personal_details_only_when_allowed_and_never_markup(stocked, receiver, shop, allowed):
    stocked.alert_to(receiver, personal_details=allowed)
    order = shop.order(
        shop.stranger(NOON), NOON, [line(COFFEES[0], 222) | {"description": "<!channel> @here"}]
    )
    add_entry(stocked.context, "watch", "email", order, "Mrs Heron again", None, "owner")
    stocked.take([order])
    stocked.send_alerts()
    text = receiver.messages[0]["message"]
    assert ("Mrs Heron" in text, "<!channel>" in text, "@here" in text, "channel" in text) == (
        allowed,
        False,
        False,
        True,
    )


def test_a_dead_endpoint_is_reported_and_gets_everything_once_it_is_back(alerting, receiver, shop):
    receiver.answer = lambda _: 503
    slips = [order for n in range(3) for order in trouble.quantity_slip(shop, NOON + n * MINUTE)]
    for slip in slips:
        alerting.take([slip])
        alerting.send_alerts(2 * DAY if slip is slips[-1] else MINUTE)
    assert "Sending to webhook failed: the endpoint answered 503" in " ".join(alerting.status()["problems"])
    receiver.answer = lambda _: 200
    alerting.send_alerts()
    alerting.send_alerts()
    assert [name for kind, name, _ in heard(receiver) if kind == "flag.raised"] == ids(slips)
    assert "3 new flags to review" in titles(receiver)
    assert alerting.status()["problems"] == []
    assert [each["waiting"] for each in alerting.status()["alerts"]] == [0, 0]


def test_one_refused_event_holds_up_no_other(alerting, receiver, shop):
    first, second = (trouble.quantity_slip(shop, NOON + n * MINUTE)[0] for n in range(2))
    receiver.answer = lambda body: 404 if body.get("data", {}).get("order_id") == first["order_id"] else 200
    alerting.take([first, second])
    alerting.send_alerts()
    assert heard(receiver) == [("flag.raised", second["order_id"], True)]
    assert len(alerting.status()["problems"]) == 1


def test_a_problem_alerts_once_it_has_lasted_and_again_when_it_ends(desk, receiver):
    desk.alert_to(receiver, heartbeat_url=f"{receiver.url}/ping")
    desk.context.attempt("Reading the shop", lambda: int("heron@example.com"))
    desk.send_alerts(MINUTE)
    assert receiver.messages == []
    desk.send_alerts()
    desk.send_alerts()
    desk.context.attempt("Reading the shop", lambda: None)
    desk.send_alerts()
    assert titles(receiver) == ["Orderwatch has a problem", "Orderwatch works again"]
    assert "Reading the shop is failing" in receiver.messages[0]["message"]
    assert "heron" not in json.dumps([receiver.messages, receiver.events])
    assert receiver.beats == 4
    desk.context.attempt("Scoring", lambda: 1 / 0)
    desk.send_alerts()
    assert receiver.beats == 4


def test_a_source_that_goes_silent_is_a_problem(desk):
    for day in range(0, 16, 2):
        rows = "".join(f"{n},2026-02-14 10:00,{n + 5}\n" for n in range(5 * day + 10))
        desk.context.clock.now += 2 * DAY
        desk.store("order_id,placed_at,total\n" + rows, "feed.csv")
    for wait, problems in ((3 * DAY, 0), (2 * DAY, 1), (7 * DAY, 0)):
        desk.context.clock.now += wait
        watch_sources(desk.context)
        assert len(desk.status()["problems"]) == problems


@pytest.mark.parametrize(("digest", "expected"), [("daily", 8), ("weekly", 2), ("off", 0)])
def test_a_digest_goes_out_even_when_it_is_empty(desk, receiver, digest, expected):
    desk.alert_to(receiver, digest=digest)
    for _ in range(9 * 2):  # From a Sunday's midnight to the second Monday's noon.
        digest_if_due(desk.context)
        desk.send_alerts(12 * HOUR)
    assert len(receiver.messages) == expected + (digest == "daily")
    assert all("0 orders, 0 flags.\nNothing is waiting" in each["message"] for each in receiver.messages)


def test_the_test_command_says_how_each_destination_went(receiver):
    receiver.answer = lambda body: 200 if body.get("type") == "test" else 500
    done = invoke("alerts", "test", "--set", f"alerts.webhook_url={receiver.url}/hook")
    assert (done.exit_code, done.stdout.splitlines()[1]) == (1, "webhook: sent")
    assert "did not take the message" in done.stdout


@pytest.mark.parametrize(("name", "value"), [("URLS", "nonsense://hunter2"), ("SECRET", "hunter2")])
def test_a_destination_that_cannot_work_is_refused_without_quoting_it(receiver, monkeypatch, name, value):
    monkeypatch.setenv(f"ORDERWATCH_ALERT_{name}", value)
    with pytest.raises(ConfigError, match=f"ORDERWATCH_ALERT_{name}") as refusal:
        configured_destinations(Config(alerts={"webhook_url": receiver.url}))
    assert "hunter2" not in str(refusal.value)
