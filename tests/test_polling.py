"""Fetching from a stand-in WooCommerce, real SQLite and PostgreSQL, and librdkafka's mock cluster."""

import json
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import psycopg
import pytest
from confluent_kafka import Producer
from werkzeug import Request, Response
from werkzeug.serving import make_server

from orderwatch.errors import SourceError, StorageError
from orderwatch.monitor import intake
from orderwatch.monitor.polling import Poller
from orderwatch.sources import sql
from orderwatch.times import DAY
from tests.payloads import woocommerce_order
from tests.processes import eventually, service, status
from tests.test_running import stored_so_far


def poller(desk, **source):
    desk.configure(sources=[source])
    return Poller(desk.context, desk.context.config.sources[0])


class WooCommerce:
    """Answers as the REST API is documented to. `after_page` runs between pages."""

    def __init__(self):
        self.orders = {number: woocommerce_order(number) for number in range(1, 251)}
        self.asked, self.after_page = [], lambda _: None

    def change(self, number, **changes):
        now = datetime.now(UTC) - timedelta(minutes=2)
        self.orders[number] = woocommerce_order(number, f"{now:%Y-%m-%dT%H:%M:%S}", **changes)

    @Request.application
    def __call__(self, request):
        if request.path != "/wp-json/wc/v3/orders" or request.authorization.password != "cs_1":
            return Response(status=401)
        page, size = int(request.args["page"]), int(request.args["per_page"])
        found = [
            o
            for _, o in sorted(self.orders.items())
            if o["date_modified_gmt"] > request.args.get("modified_after", "")
        ]
        self.asked.append(page)
        if self.after_page(page):
            return Response(status=502)
        headers = {"X-WP-Total": len(found), "X-WP-TotalPages": -(-len(found) // size)}
        return Response(json.dumps(found[(page - 1) * size : page * size]), headers=headers)


@pytest.fixture
def woocommerce(desk, monkeypatch):
    monkeypatch.setenv("ORDERWATCH_WOOCOMMERCE_CONSUMER_KEY", "ck_1")
    monkeypatch.setenv("ORDERWATCH_WOOCOMMERCE_CONSUMER_SECRET", "cs_1")
    shop = WooCommerce()
    server = make_server("127.0.0.1", 0, shop)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    shop.poll = poller(desk, type="woocommerce", url=f"http://127.0.0.1:{server.port}").poll
    yield shop
    server.shutdown()


def test_woocommerce_is_backfilled_from_where_it_failed_and_then_only_caught_up(desk, woocommerce):
    woocommerce.after_page = lambda page: page == 2
    with pytest.raises(SourceError, match="502"):
        woocommerce.poll()
    woocommerce.after_page = lambda _: None
    woocommerce.poll()
    woocommerce.poll()
    woocommerce.change(7, total="99.00")
    woocommerce.change(251, status="checkout-draft")
    woocommerce.poll()
    assert (woocommerce.asked, desk.counts()[::2], desk.export()["7"]["total"]) == (
        [1, 2, 2, 3, 1, 1],
        (250, 0),
        "99.00",
    )


def test_orders_that_change_or_go_between_pages_hide_no_other(desk, woocommerce):
    def meddle(page):
        if woocommerce.asked == [1]:
            del woocommerce.orders[3]
            woocommerce.change(5, total="99.00")

    woocommerce.after_page = meddle
    woocommerce.poll()
    assert "101" not in desk.export()
    woocommerce.poll()
    assert (desk.counts()[0], desk.export()["5"]["total"]) == (250, "99.00")


def test_a_wrong_key_says_so_and_plain_http_is_refused(desk, woocommerce, monkeypatch):
    monkeypatch.setenv("ORDERWATCH_WOOCOMMERCE_CONSUMER_SECRET", "wrong")
    with pytest.raises(SourceError, match="Check the consumer key"):
        woocommerce.poll()
    with pytest.raises(ValueError, match="must be HTTPS"):
        desk.configure(sources=[{"type": "woocommerce", "url": "http://shop.example.com"}])


@pytest.fixture
def postgres(server):
    return server.url()


@pytest.fixture
def table(postgres, monkeypatch):
    monkeypatch.setattr(sql, "OVERLAP_ROWS", 2)
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("DROP TABLE IF EXISTS sales")
        connection.execute(
            "CREATE TABLE sales (id serial, created_at timestamptz DEFAULT now(), "
            "updated_at timestamptz DEFAULT now(), total numeric(9, 3))"
        )
        yield connection


def sell(connection, count):
    for _ in range(count):
        connection.execute("INSERT INTO sales (total) VALUES (1.125)")


def test_rows_that_commit_out_of_order_are_not_missed(desk, postgres, table):
    poll = poller(desk, type="sql", url=postgres, table="public.sales").poll
    sell(table, 10)
    poll()
    with (
        psycopg.connect(postgres) as inserting,
        psycopg.connect(postgres) as updating,
        psycopg.connect(postgres) as idle,
    ):
        sell(inserting, 1)
        updating.execute("UPDATE sales SET total = 7, updated_at = now() WHERE id = 1")
        idle.execute("SELECT 1")  # Its clock has stopped here, and it has not written yet.
        for _ in range(3):
            sell(table, 5)
            poll()
        assert desk.counts()[0] == 25
        updating.commit()
        poll()
        assert desk.export()["1"]["total"] == "7.00"
        inserting.commit()
        poll()
        poll()
        assert desk.export()["11"]["total"] == "1.125"
        sell(idle, 1)
    poll()
    assert desk.counts()[0] == 27


def test_a_settled_table_is_not_read_whole_again_until_the_next_day(desk, postgres, table):
    poll = poller(
        desk, type="sql", url=postgres, query="SELECT * FROM sales WHERE total::text LIKE '%' -- all;"
    ).poll
    sell(table, 10)
    poll()
    table.execute(
        "UPDATE sales SET total = 2, updated_at = updated_at + interval '1 microsecond' WHERE id = 1"
    )
    poll()
    assert desk.export()["1"]["total"] == "1.125"
    desk.context.clock.now += DAY
    poll()
    assert desk.export()["1"]["total"] == "2.00"


def test_the_shops_database_cannot_be_changed(desk, postgres, table):
    sell(table, 1)
    query = "SELECT *, nextval('sales_id_seq') FROM sales"
    with pytest.raises(SourceError, match="read-only"):
        poller(desk, type="sql", url=postgres, query=query).poll()


def test_a_sqlite_query_with_a_row_per_line_is_polled(desk):
    with closing(sqlite3.connect("shop.db")) as shop:
        shop.execute("CREATE TABLE sold (ref, day, sku, qty, price)")
        poll = poller(
            desk,
            type="sql",
            url="sqlite:///shop.db",
            table="sold",
            columns={"order_id": "ref", "placed_at": "day"},
        ).poll
        shop.commit()
        poll()
        shop.executemany("INSERT INTO sold VALUES ('007', '2026-02-01 10:00', ?, 2, 1.5)", ["A", "B"])
        shop.commit()
        poll()
    assert desk.export()["007"]["total"] == "6.00"


class Cluster:
    def __init__(self):
        self.producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self.producer.list_topics(timeout=10).brokers.values()
        self.servers = f"127.0.0.1:{broker.port}"
        self.options = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 500}

    def send(self, numbers, *others):
        orders = (
            json.dumps({"order_id": n, "placed_at": 1_770_000_000 + n, "total": 5 + n % 9}) for n in numbers
        )
        for number, value in enumerate([*others, *orders]):
            self.producer.produce("orders", value, key=str(number))
        self.producer.flush()


def test_a_consumer_that_is_killed_loses_nothing():
    cluster = Cluster()
    options = ", ".join(f'"{name}" = {value}' for name, value in cluster.options.items())
    Path("config.toml").write_text(
        f'[[sources]]\ntype = "kafka"\nservers = "{cluster.servers}"\ntopic = "orders"\n'
        f"options = {{ {options} }}\n"
    )
    cluster.send(range(15_000), None, b"not json")
    with service("run"):
        eventually(lambda: stored_so_far("1"))
    assert stored_so_far("1") < 15_000
    cluster.send(range(15_000, 15_100))
    with service("run"):
        eventually(lambda: stored_so_far("1") == 15_100)
    assert [row["text"] for row in status()["rejected_rows"]] == ["not json"]


def test_offsets_stay_put_when_our_commit_fails(desk, monkeypatch):
    def full(*_):
        raise StorageError("The disk is full.")

    cluster = Cluster()
    cluster.send(range(20))
    source = poller(desk, type="kafka", servers=cluster.servers, topic="orders", options=cluster.options)
    with monkeypatch.context() as patch:
        patch.setattr(intake, "store_orders", full)
        with pytest.raises(StorageError):
            eventually(source.poll)
    with closing(source):
        eventually(lambda: source.poll() or desk.counts()[0] == 20)


@pytest.mark.parametrize("engine", ["postgresql"])
def test_consumers_in_one_group_share_a_topic(desk):
    cluster, settings = Cluster(), {"type": "kafka", "topic": "orders"}
    cluster.send(range(1))
    pollers = [poller(desk, servers=cluster.servers, options=cluster.options, **settings) for _ in range(2)]
    taken, numbers = Counter(), count(1, 20)

    def each_has_had_some():
        first = next(numbers)
        cluster.send(range(first, first + 20))
        for each in pollers:
            before = desk.counts()[0]
            each.poll()
            taken[each] += desk.counts()[0] - before
        return all(taken.values()) and taken.total() == first + 20

    with closing(pollers[0]), closing(pollers[1]):
        eventually(each_has_had_some)
