import pytest

from orderwatch.errors import StorageError
from orderwatch.monitor.training import refit
from orderwatch.sources.signatures import signed_by_stripe, signed_in_base64
from orderwatch.times import DAY, MINUTE
from tests.pages import Client
from tests.payloads import SECRET, deliver, shopify_export, shopify_order, stripe_event, woocommerce_order
from tests.shops import END, NOON, trained_shop

pytestmark = pytest.mark.both_databases

STRIPE_VECTOR = "c89214b5b5da833daed6f0b8c5bb6bd58cea9022bd80ccc78230f3942d632925"


@pytest.fixture
def client(desk, monkeypatch):
    for platform in ("SHOPIFY", "WOOCOMMERCE", "STRIPE"):
        monkeypatch.setenv(f"ORDERWATCH_{platform}_SECRET", SECRET)
    return Client(desk)


def to_stripe(client, desk, kind="charge", **changes):
    now = desk.context.clock.now = desk.context.clock.now + MINUTE
    assert deliver(client, "stripe", stripe_event(now, kind, **changes), now).status_code == 200
    desk.tick()


def test_the_base64_scheme_matches_its_vector():
    body, signature = b'{"id":820982911946154508}', "Jlr1nN3SxdqyjXk6CAtfnEuBzqrlgELPtF8DBYwksFM="
    assert signed_in_base64(body, signature, ["newer", "test-secret"])
    assert not signed_in_base64(body + b" ", signature, ["test-secret"])
    assert not signed_in_base64(body, "é", ["test-secret"])


@pytest.mark.parametrize(
    ("header", "age", "good"),
    [
        (f"t=1700000000,v1={STRIPE_VECTOR}", 300, True),
        (f"t=1700000000,v1=00,v1={STRIPE_VECTOR},v0=00", 0, True),
        (f"t=1700000000,v1={STRIPE_VECTOR}", 301, False),
        (f"t=1700000001,v1={STRIPE_VECTOR}", 0, False),
        (f"t=1700000000,v0={STRIPE_VECTOR}", 0, False),
        ("t=²,v1=é", 0, False),
    ],
)
def test_stripes_scheme_matches_its_vector(header, age, good):
    assert signed_by_stripe(b'{"id":"evt_1"}', header, ["whsec_test"], 1_700_000_000 + age) is good


def test_without_a_secret_a_webhook_is_off(desk):
    assert deliver(Client(desk), "woocommerce", woocommerce_order(1), secret="").status_code == 404


def test_a_wrong_signature_stores_nothing_and_shows_while_the_previous_secret_works(
    client, desk, monkeypatch
):
    assert deliver(client, "woocommerce", woocommerce_order(1), secret="old").status_code == 401
    assert desk.counts() == (0, 0, 0)
    assert "wrong signature" in client.text("/sources")
    monkeypatch.setenv("ORDERWATCH_WOOCOMMERCE_SECRET_PREVIOUS", "old")
    assert deliver(client, "woocommerce", woocommerce_order(1), secret="old").status_code == 200


def test_repeats_and_late_versions_leave_the_latest(client, desk):
    first, later = (
        woocommerce_order(1),
        woocommerce_order(1, "2026-02-14T12:05:00", status="completed", total="50.00"),
    )
    for version in (later, first, later, first):
        deliver(client, "woocommerce", version, **{"X-WC-Webhook-Delivery-ID": "same"})
    deliver(client, "woocommerce", woocommerce_order(2), **{"X-WC-Webhook-Delivery-ID": "same"})
    rows = desk.export()
    assert (len(rows), rows["1"]["total"], rows["1"]["customer_id"]) == (2, "50.00", "")
    assert rows["1"]["placed_at"] == "2026-02-14T12:00:00+00:00"


def test_pings_drafts_deletions_and_test_orders_are_acknowledged_and_dropped(client, desk, shop):
    now, order = desk.context.clock.now, shopify_order(shop.ordinary_order(NOON))
    responses = [
        client.http.post("/webhooks/woocommerce", data={"webhook_id": "3"}),
        deliver(client, "woocommerce", woocommerce_order(1, status="checkout-draft")),
        deliver(client, "woocommerce", {"id": 1}, **{"X-WC-Webhook-Topic": "order.deleted"}),
        deliver(client, "shopify", order | {"test": True}),
        deliver(client, "shopify", order, **{"X-Shopify-Topic": "draft_orders/create"}),
        deliver(client, "stripe", stripe_event(now) | {"livemode": False}, now),
    ]
    assert [response.status_code for response in responses] == [200] * 6
    assert desk.counts() == (0, 0, 0)
    assert sum(source["skipped"] for source in desk.status()["sources"]) == 5


@pytest.mark.parametrize(
    ("platform", "body"),
    [
        ("shopify", b'{"id": 820982911946154508}'),
        ("woocommerce", b"<html>\xff"),
        ("stripe", b'{"type": "v2.thin"}'),
        ("stripe", b'{"data": {"object": {"object": "dispute"}}}'),
    ],
)
def test_a_signed_body_that_is_not_understood_is_kept(client, desk, platform, body):
    assert deliver(client, platform, body, desk.context.clock.now).status_code == 200
    (kept,) = desk.status()["rejected_rows"]
    assert kept["text"] == body.decode(errors="backslashreplace")


def test_a_delivery_that_cannot_be_committed_is_not_acknowledged(client, desk, monkeypatch):
    def full():
        raise StorageError("The disk is full.")

    monkeypatch.setattr(desk.context.database, "write", full)
    assert deliver(client, "woocommerce", woocommerce_order(1)).status_code == 503


def test_an_order_by_webhook_and_then_by_export_is_one_order_and_loses_no_field(client, desk):
    order = next(
        order for order in trained_shop().orders if "customer_id" in order and len(order["lines"]) > 1
    )
    deliver(client, "shopify", shopify_order(order))
    (before,) = desk.export().values()
    desk.store(shopify_export([order]))
    (after,) = desk.export().values()
    assert {name: after[name] for name, value in before.items() if value} == {
        n: v for n, v in before.items() if v
    }
    assert (after["ip"], after["payment_reference"]) == (order["ip"], f"pi_{order['order_id']}")


@pytest.mark.sqlite_only
def test_after_a_backfill_webhooks_show_history_and_their_own_fields_raise_no_flags(client, desk, shop):
    history = [order for order in trained_shop().orders if order["channel"] == "web"][-1500:]
    desk.take(shopify_export(history))
    before = desk.export("flagged").keys()
    orders = [order for order in shop.orders_between(END, END + DAY) if order["channel"] == "web"]
    for number, order in enumerate(orders, 1):
        deliver(client, "shopify", shopify_order(order))
        if number in (5, 25, len(orders)):
            desk.tick()
            refit(desk.context, "schedule")
    raised = [row["reasons"] for order_id, row in desk.export("flagged").items() if order_id not in before]
    assert len(raised) <= 2, raised
    assert not [reasons for reasons in raised if reasons.startswith(("Account", "New", "Rare"))]
    earlier, regular = next(
        (a, b) for b in orders for a in history[::-1] if a["email"] == b["email"] and "customer_id" in b
    )
    assert f"#{earlier['order_id']}" in client.text(f"/orders/{desk.pk('#' + regular['order_id'])}")


@pytest.mark.parametrize(
    ("currency", "total"), [("jpy", "2000"), ("kwd", "2.000"), ("isk", "20"), ("usd", "20.00")]
)
def test_stripe_alone_is_the_orders_and_a_fraud_dispute_confirms_one(desk, monkeypatch, currency, total):
    monkeypatch.setenv("ORDERWATCH_STRIPE_SECRET", SECRET)
    client = Client(desk)
    to_stripe(client, desk, "dispute", id="dp_1", charge="ch_1", reason="fraudulent", status="needs_response")
    to_stripe(client, desk, currency=currency)
    row = desk.export("confirmed")["ch_1"]
    assert (row["total"], row["kind"], row["reviewer"]) == (total, "fraud", "Stripe")


def test_beside_a_shop_charges_attach_to_its_orders_and_are_never_sales(client, desk):
    def card(name):
        return {"payment_intent": "pi_1", "payment_method_details": {"card": {"fingerprint": name}}}

    desk.configure(stripe={"metadata_key": "order_id"})
    to_stripe(client, desk, id="ch_0", status="failed", **card("stolen"))
    to_stripe(client, desk, id="ch_1", **card("good"))
    to_stripe(client, desk, id="ch_2", metadata={"order_id": "2"})
    to_stripe(client, desk, id="ch_3")
    assert desk.status()["unmatched_payments"]["count"] == 4
    deliver(client, "woocommerce", woocommerce_order(1, transaction_id="ch_1"))
    deliver(client, "woocommerce", woocommerce_order(2))
    to_stripe(client, desk, "dispute", id="dp_1", charge="ch_1", reason="product_not_received")
    to_stripe(
        client,
        desk,
        "dispute",
        id="dp_2",
        charge="ch_2",
        reason="fraudulent",
        status="warning_needs_response",
    )
    rows = desk.export()
    assert (list(rows), rows["1"]["total"], rows["1"]["card_id"], rows["1"]["failed payments"]) == (
        ["1", "2"],
        "45.00",
        "good",
        "1",
    )
    assert desk.export("confirmed") == {}
    to_stripe(client, desk, "dispute", id="dp_2", charge="ch_2", reason="fraudulent", status="needs_response")
    assert list(desk.export("confirmed")) == ["2"]
    assert [each["id"] for each in desk.status()["unmatched_payments"]["latest"]] == ["ch_3"]
    assert "ch_3" in client.text("/sources")
    assert "Dispute: product not received" in client.text(f"/orders/{desk.pk('1')}")


def test_a_stripe_export_beside_a_shops_is_its_payments(desk):
    (order,) = trained_shop().orders[:1]
    desk.take(shopify_export([order]))
    header = (
        "id,Created date (UTC),Amount,Amount Refunded,Converted Amount,Seller Message,"
        "PaymentIntent ID,Card Fingerprint"
    )
    stored = desk.take(f"{header}\nch_1,2026-01-05 10:00:00,9.00,0,9.00,ok,pi_{order['order_id']},abc\n")
    assert stored.report.payments == 1
    assert [row["card_id"] for row in desk.export().values()] == ["abc"]
