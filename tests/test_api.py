import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from orderwatch.demo import trouble
from orderwatch.monitor.deliveries import Route, deliver
from orderwatch.monitor.tokens import add_token, revoke_token
from orderwatch.web.app import create_app
from orderwatch.web.openapi import MAX_BATCH, MAX_BODY_BYTES, document
from tests.payloads import as_json
from tests.shops import END, NOON, ids

pytestmark = pytest.mark.both_databases

ORDER = {"order_id": "1", "placed_at": "2026-02-14T12:00:00Z", "total": "19.90"}


def client(desk, name="checkout", orders_only=False):
    http = create_app(desk.context).test_client()
    http.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {add_token(desk.context, name, orders_only)}"
    return http


def test_orders_are_stored_exactly_with_an_error_for_each_bad_one(desk):
    body = """[
        {"order_id": 1234567890123456789, "placed_at": "2026-02-14T12:00:00Z",
         "total": 1234567890.123, "gift": {"wrap": true}},
        {"order_id": "2", "placed_at": "01/02/2026", "total": 5},
        {"order_id": "3", "placed_at": "2026-02-14",
         "lines": [{"sku": "A", "quantity": 3, "unit_price": "1.100"}]},
        {"order_id": "4", "placed_at": "2026-02-14", "lines": [{"unit_price": 1}, {"unit_price": "free"}]},
        {"placed_at": "2026-02-14", "total": 5},
        7
    ]"""
    answer = client(desk).post("/api/orders", data=body).json
    assert [each["accepted"] for each in answer["results"]] == [True, False, True, False, False, False]
    errors = [each.get("error") for each in answer["results"]]
    assert errors[1] == "placed_at is not a date: '01/02/2026'"
    assert "unit_price is not a number" in errors[3]
    rows = desk.export()
    assert {i: row["total"] for i, row in rows.items()} == {
        "3": "3.30",
        "1234567890123456789": "1234567890.123",
    }
    assert rows["1234567890123456789"]["gift.wrap"] == "true"
    assert desk.counts() == (2, 0, 4)


def test_an_order_is_the_same_alone_in_a_batch_and_sent_again(desk):
    http, other = (
        client(desk),
        ORDER | {"order_id": "2", "lines": [{"sku": "A", "unit_price": 1}], "colour": "red"},
    )
    assert http.post("/api/orders", json=ORDER).json["new"] == 1
    again = http.post("/api/orders", json=[other, ORDER]).json
    assert (again["accepted"], again["new"], again["changed"]) == (2, 1, 0)


def test_two_versions_in_one_batch_are_versions_and_not_more_lines(desk):
    versions = [
        {"order_id": "1", "placed_at": "2026-02-14", "lines": [{"quantity": n, "unit_price": 5}]}
        for n in (1, 2)
    ]
    client(desk).post("/api/orders", json=versions)
    assert desk.export()["1"]["total"] == "10.00"


def test_calls_at_the_same_time_store_each_order_once(desk):
    callers, statuses = [client(desk, f"caller {n}") for n in range(4)], []
    batch = [ORDER | {"order_id": n, "colour": "red"} for n in range(20)]
    threads = [
        threading.Thread(target=lambda h=h: statuses.append(h.post("/api/orders", json=batch).status_code))
        for h in callers
    ]
    for act in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            act(thread)
    assert (statuses, desk.counts()) == ([200] * 4, (20, 0, 0))


def test_callers_who_share_a_commit_each_get_their_own_receipt(desk):
    def send(number):
        records = [ORDER | {"order_id": f"{number}-{at}"} for at in range(number % 3 + 1)]
        return deliver(desk.context, Route("shared", "api"), [*records, *[{"total": "1"}] * (number % 2)])

    with ThreadPoolExecutor(12) as threads:
        receipts = list(threads.map(send, range(36)))
    for number, receipt in enumerate(receipts):
        size = number % 3 + 1
        assert list(receipt.keys.values()) == [("default", f"{number}-{at}") for at in range(size)]
        assert (receipt.new, [each.row for each in receipt.rejected]) == (size, [size + 1] * (number % 2))


def test_wait_gives_the_score_and_reasons_ahead_of_the_backlog(stocked, shop):
    stocked.store(list(shop.orders_between(END, NOON)))
    orders, scored, _ = stocked.counts()
    sent = [*trouble.quantity_slip(shop, NOON), shop.ordinary_order(NOON)]
    slip, fine = client(stocked).post("/api/orders?wait=true", json=list(map(as_json, sent))).json["results"]
    assert (slip["flagged"], fine["flagged"], fine["reasons"]) == (True, False, [])
    assert slip["score"] > fine["score"]
    assert slip["reasons"][0].startswith("Quantity")
    assert stocked.counts()[:2] == (orders + 2, scored + 2)


def test_wait_in_a_new_shop_has_no_score_but_sees_a_double_submit(desk, shop):
    first, second = (
        client(desk)
        .post("/api/orders?wait=true", json=list(map(as_json, trouble.double_submit(shop, NOON))))
        .json["results"]
    )
    assert (first["score"], first["flagged"], second["score"], second["flagged"]) == (None, False, None, True)


def test_flags_are_paged_then_judged_and_exported(stocked, shop):
    stocked.take(attack := trouble.card_testing(shop, NOON))
    http, path, seen = client(stocked), "/api/flags?limit=7", []
    while path:
        page = http.get(path).json
        seen, path = seen + ids(page["flags"]), page["next"]
    assert sorted(seen) == sorted(stocked.export("open"))
    last = attack[-1]["order_id"]
    added = [
        http.post("/api/verdicts", json={"order_id": last, "verdict": v}).json["new"]
        for v in ("confirmed", "confirmed", "dismissed", "confirmed")
    ]
    assert added == [1, 0, 1, 1]
    results = http.post(
        "/api/verdicts", json=[{"order_id": "later", "verdict": "confirmed"}, {"order_id": last}]
    ).json["results"]
    assert [(each["accepted"], each["matched"]) for each in results] == [(True, False), (False, False)]
    exported = json.loads(http.get("/api/export?format=jsonl").text)
    assert (exported["order_id"], exported["reviewer"]) == (last, "API token checkout")


def test_a_token_can_be_limited_and_revoked(desk):
    http = client(desk, orders_only=True)
    assert http.post("/api/orders", json=ORDER).status_code == 200
    assert [
        http.get("/api/flags").status_code,
        http.get("/api/export").status_code,
        http.post("/api/verdicts").status_code,
    ] == [403] * 3
    revoke_token(desk.context, "checkout")
    assert http.post("/api/orders", json=ORDER).status_code == 401


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("{", 400, "not valid JSON"),
        ("[" * 100_000, 400, "32 levels"),
        ("5", 400, "object"),
        (json.dumps([{}] * (MAX_BATCH + 1)), 413, "10,000"),
        (" " * (MAX_BODY_BYTES + 1), 413, "16 MB"),
        ("{}", 422, "no order id"),
    ],
    ids=["broken", "deep", "number", "many", "large", "empty"],
)
def test_a_request_past_a_limit_or_of_no_use_is_refused_in_json(desk, body, status, words):
    response = client(desk).post("/api/orders", data=body)
    assert (response.status_code, response.is_json, words in response.text) == (status, True, True)


def test_the_document_describes_every_call(desk):
    http = client(desk)
    rules = {rule.rule for rule in http.application.url_map.iter_rules() if rule.rule.startswith("/api/")}
    assert rules - {"/api/openapi.json"} <= http.get("/api/openapi.json").json["paths"].keys()


@pytest.mark.parametrize(
    ("method", "path"),
    [("POST", "/api/orders"), ("GET", "/api/flags"), ("POST", "/api/verdicts"), ("GET", "/api/export")],
)
def test_generated_requests_get_only_the_answers_described(stocked, method, path):
    schema = schemathesis.openapi.from_dict(document())
    schema.app, token = create_app(stocked.context), add_token(stocked.context, "fuzzer")
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]

    @settings(max_examples=20, suppress_health_check=list(HealthCheck))
    @given(schema[path][method].as_strategy(headers={"Authorization": f"Bearer {token}"}))
    def answers(case):
        response = case.call()
        assert response.status_code != 401
        case.validate_response(response, checks=checks)

    answers()
