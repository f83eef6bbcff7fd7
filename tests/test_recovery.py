"""Faults that come and go while the service runs. `benchmarks/faults.py` has them with real processes."""

import resource
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from orderwatch.db import models, sources, upkeep
from orderwatch.db.engines import sqlite
from orderwatch.demo.stream import write_orders
from orderwatch.monitor import scoring
from orderwatch.monitor.config import FileSource
from orderwatch.monitor.context import LEASE, open_context
from orderwatch.monitor.watch import PATIENCE, Watcher
from orderwatch.times import DAY
from tests.pages import Client
from tests.shops import END, trained_shop


@contextmanager
def full_disk(_):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def locked(request):
    request.getfixturevalue("monkeypatch").setattr(sqlite, "_WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect("orderwatch.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def server_down(request):
    server = request.getfixturevalue("server")
    server.stop()
    try:
        yield
    finally:
        server.start()


@pytest.mark.parametrize(
    ("engine", "fault"), [("sqlite", full_disk), ("sqlite", locked), ("postgresql", server_down)]
)
def test_a_failing_database_is_reported_and_nothing_is_lost_once_it_is_back(desk, folder, request, fault):
    context, http = desk.context, Client(desk, signed_in=False).http
    write_orders(folder / "orders.csv", trained_shop().orders[:40])
    watcher = Watcher(context, [FileSource(path=folder / "orders.csv")])
    watcher.poll()
    context.clock.now += PATIENCE
    with fault(request):
        context.attempt("Reading", watcher.poll)
        during = http.get("/healthz").status_code
    context.attempt("Reading", watcher.poll)
    assert (during, http.get("/healthz").status_code, desk.counts()[0]) == (503, 200, 40)


@pytest.mark.parametrize("engine", ["postgresql"])
def test_scorers_share_a_backlog_and_take_over_from_one_that_died(stocked, shop, monkeypatch):
    monkeypatch.setattr(scoring, "_LARGEST_CLAIM", 40)
    first, orders = stocked.context, list(shop.orders_between(END, END + 3 * DAY))
    stocked.store(orders)
    with first.database.write() as connection:
        span, now = (orders[50]["placed_at"], orders[59]["placed_at"]), first.clock()
        upkeep.take_lease(connection, "scoring", "the dead one", span, now, now + LEASE)
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        contexts = [stack.enter_context(open_context(first.config, clock=first.clock)) for _ in range(3)]
        shares = list(threads.map(lambda each: scoring.score_pending(each, sharing=True), contexts))
    assert sum(shares) == len(orders) - 10
    first.clock.now += LEASE
    assert scoring.score_pending(first, sharing=True) == 10
    with first.database.read() as connection:
        assert sum(each.scored for each in models.restorable_models(connection)) == stocked.counts()[0]


def test_a_file_that_was_stored_just_before_a_kill_is_scored_on_the_next_start(desk, folder):
    desk.store(trained_shop().orders[:60], "orders.csv")
    with desk.context.database.write() as connection:
        sources.hold_sources(connection, [str(folder / "orders.csv")], "file", desk.context.clock() + DAY)
    assert scoring.score_pending(desk.context) == 0
    watcher = Watcher(desk.context, [FileSource(path=folder)])
    for _ in range(2):
        watcher.poll()
        desk.context.clock.now += PATIENCE
    assert scoring.score_pending(desk.context) == 60


def test_a_stream_that_never_pauses_leaves_the_other_jobs_their_turn(stocked, shop, monkeypatch):
    coming, score = shop.orders_between(END, END + DAY), scoring._commit

    def score_as_another_arrives(*arguments):
        stocked.store([next(coming)])
        return score(*arguments)

    stocked.store([next(coming)])
    monkeypatch.setattr(scoring, "_commit", score_as_another_arrives)
    assert scoring.score_pending(stocked.context) == 1
