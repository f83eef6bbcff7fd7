import json
import re

import pytest

from orderwatch import fields
from orderwatch.demo import trouble
from orderwatch.demo.shop import COFFEES, line
from orderwatch.monitor import accounts
from orderwatch.monitor.config import Config
from orderwatch.times import DAY, MINUTE
from tests.pages import Client, words
from tests.payloads import as_json
from tests.shops import NOON, ids
from tests.test_storing import dump

OPEN = {"static", "auth.sign_in", "auth.follow_link", "health.healthz"}


def test_it_listens_on_this_machine_only_by_default():
    assert Config().web.host == "127.0.0.1"


def test_every_other_route_needs_a_sign_in_or_a_token(stocked):
    client = Client(stocked, signed_in=False)
    rules = [
        rule
        for rule in client.app.url_map.iter_rules()
        if rule.endpoint not in OPEN and "webhooks" not in rule.rule
    ]
    assert len(rules) > 10
    for rule in rules:
        path = re.sub(r"<.*?>", "1", re.sub(r"<any\((\w+).*?>", r"\1", rule.rule)).replace(
            "uploads/1", "uploads/" + "1" * 64
        )
        refusal = (401, None) if path.startswith(("/api/", "/metrics")) else (302, "/sign-in")
        for method in rule.methods:
            response = client.http.open(path, method=method)
            assert (response.status_code, response.location) == refusal, (method, path)


def test_the_first_link_works_once_and_within_a_day(desk):
    link, client = accounts.first_link(desk.context), Client(desk, signed_in=False)
    assert client.http.get(link).location == "/"
    assert Client(desk, signed_in=False).http.get(link).status_code == 401
    link = accounts.issue_link(desk.context, "owner")
    desk.context.clock.now += DAY
    assert Client(desk, signed_in=False).http.get(link).status_code == 401


def test_a_password_signs_in_until_its_user_is_disabled(desk):
    accounts.add_user(desk.context, "Reviewer", "a long password")
    assert accounts.first_link(desk.context) is None
    client = Client(desk, signed_in=False)
    assert client.post("/sign-in", name="reviewer", password="not the password").status_code == 401
    assert "To review" in words(client.post("/sign-in", name="reviewer", password="a long password"))
    accounts.disable_user(desk.context, "reviewer")
    assert client.http.get("/").location == "/sign-in"


def test_guessing_is_stopped_for_a_while(desk):
    accounts.add_user(desk.context, "reviewer", "a long password")
    client = Client(desk, signed_in=False)
    for _ in range(8):
        client.post("/sign-in", name="reviewer", password="guess")
    assert client.post("/sign-in", name="reviewer", password="a long password").status_code == 429
    desk.context.clock.now += 11 * MINUTE
    assert client.post("/sign-in", name="reviewer", password="a long password").status_code == 200


def test_a_form_without_its_token_or_a_strange_host_is_refused(stocked):
    client = Client(stocked)
    assert client.http.post("/verdicts", data={"item": "o1", "verdict": "confirmed"}).status_code == 400
    assert stocked.export("confirmed") == {}
    assert client.http.get("/sign-in", headers={"Host": "other.example"}).status_code == 400


def test_markup_in_any_field_shows_as_text(stocked, shop):
    markup = '"><script>alert(1)</script>'
    texts = dict.fromkeys((*fields.TEXT_FIELDS, markup), markup)
    orders = [
        as_json(slip) | texts | {"order_id": f"{markup}{n}"}
        for n, slip in enumerate(trouble.quantity_slip(shop, NOON) * 3)
    ]
    for order in orders:
        order["lines"] = [order["lines"][0] | {"description": markup, markup: markup}]
    stocked.take("\n".join(map(json.dumps, orders)), "orders.jsonl")
    client, pk = Client(stocked, name=markup), stocked.pk(f"{markup}0")
    client.post("/lists", order=pk, entry="watch - card_id", reason=markup)
    client.post("/work/note", item=f"o{pk}", note=markup)
    stocked.tick()
    paths = ["/", f"/incidents/{stocked.flag(f'{markup}0').incident_id}", f"/?q={markup}", "/lists", "/team"]
    responses = [client.http.get(path) for path in (*paths, f"/rules?field=note&comparison==&value={markup}")]
    responses.append(client.post("/verdicts", item=f"o{pk}", verdict="confirmed", note=markup))
    responses += [client.http.get(path) for path in ("/?status=confirmed", f"/orders/{pk}", "/status")]
    for response in responses:
        assert response.status_code == 200
        assert markup in words(response)
        assert "<script>alert" not in response.text
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_the_queue_is_ranked_and_paged(stocked, shop):
    slips = [
        shop.order(shop.stranger(NOON), NOON + n * MINUTE, [line(COFFEES[n % 20], 100 + n)])
        for n in range(60)
    ]
    stocked.take(slips)
    client = Client(stocked)
    first, second, third = (
        re.findall(r'row-link" href="/orders/(\d+)', client.http.get(f"/?page={n}").text) for n in (1, 2, 3)
    )
    assert len(first) == 25
    pks = {str(stocked.pk(order_id)): order_id for order_id in ids(slips)}
    scores = [stocked.flag(pks[pk]).score for pk in first + second + third if pk in pks]
    assert scores == sorted(scores, reverse=True)
    assert len(scores) == 60


def test_an_order_page_has_reasons_lines_and_the_customers_history_and_writes_nothing(stocked, shop):
    (theft,) = trouble.account_takeover(shop, NOON)
    stocked.take([theft])
    client, rows = Client(stocked), stocked.export()
    before = dump(stocked)
    text = client.text(f"/orders/{stocked.pk(theft['order_id'])}")
    earlier = [i for i, row in rows.items() if row["customer_id"] == theft["customer_id"]][-2]
    for expected in (
        rows[theft["order_id"]]["reasons"].split(" | ")[0],
        "Hand grinder",
        earlier,
        "Isolation Forest",
    ):
        assert expected in text
    assert dump(stocked) == before


def test_a_verdict_on_an_incident_spares_orders_that_joined_it_unseen(stocked, shop):
    attack = trouble.card_testing(shop, NOON)
    stocked.take(attack[:-1])
    client, flag = Client(stocked), stocked.flag(attack[-2]["order_id"])
    seen = re.search(r'name="item" value="(.+?)"', client.http.get(f"/incidents/{flag.incident_id}").text)[1]
    stocked.take(attack[-1:])
    client.post("/verdicts", verdict="confirmed", kind="fraud", item=seen)
    assert set(ids(attack)[3:-1]) <= stocked.export("confirmed").keys()
    assert attack[-1]["order_id"] in stocked.export("open")


def test_a_problem_shows_on_the_page_and_in_healthz_without_details_for_strangers(desk):
    client, stranger = Client(desk), Client(desk, signed_in=False)
    assert stranger.http.get("/healthz").json == {"status": "ok"}
    desk.context.report("source", {"inbox": "inbox cannot be watched."})
    response = stranger.http.get("/healthz")
    assert (response.status_code, response.json) == (503, {"status": "degraded"})
    assert client.http.get("/healthz").json["problems"] == ["inbox cannot be watched."]
    assert "inbox cannot be watched." in client.text("/")


def test_empty_and_warming_up_pages_say_what_is_needed(desk):
    client = Client(desk)
    assert "orderwatch import FILE" in client.text("/")
    desk.take("order_id,placed_at,total\n1,2026-02-01,5\n2,soon,5\n")
    assert "1 of the 50 orders needed" in client.text("/")
    assert "Not scored yet" in client.text("/orders/1")
    assert "placed_at is not a date" in client.text("/sources")
    assert "2,soon,5" in client.http.get("/export/rejected.csv").text


@pytest.mark.parametrize("path", ["/orders/999", "/incidents/999", f"/orders/{10**30}", "/nowhere"])
def test_what_is_not_there_is_a_plain_404(desk, path):
    assert Client(desk).http.get(path).status_code == 404
