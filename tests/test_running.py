"""The real process: in a browser, stopped, and killed."""

import csv
import re
import shutil
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from orderwatch.demo import trouble
from orderwatch.demo.shop import Shop
from orderwatch.demo.stream import write_orders
from orderwatch.money import to_decimal
from orderwatch.times import DAY
from tests.processes import eventually, orderwatch, service, status
from tests.shops import NOON, START, trained_shop


def test_a_flag_is_triaged_in_a_browser_and_its_verdict_survives_a_kill(browser, shop, folder):
    (slip,) = trouble.quantity_slip(shop, NOON)
    (folder / "inbox").mkdir()
    write_orders(folder / "inbox" / "orders.csv", [*trained_shop().orders[-1000:], slip])
    with service("run", "inbox") as (_, link):
        page, errors = browser.new_page(), []
        page.on("console", lambda message: errors.append(message.text))
        page.goto(link)
        page.get_by_role("link", name=slip["order_id"]).click(timeout=120_000)
        expect(page.locator(".reasons li").first).to_contain_text("Quantity")
        page.get_by_role("button", name="Dismiss").click()
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_text(f"Order {slip['order_id']}")).to_be_visible()
        page.get_by_label("Note").fill("Meant two")
        page.get_by_role("button", name="Confirm").click()
        page.get_by_role("link", name="Review", exact=True).click()
        page.get_by_role("link", name="Confirmed").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        downloaded = download.value.path().read_text()
    assert errors == []
    assert orderwatch("export").stdout == downloaded
    (row,) = csv.DictReader(downloaded.splitlines())
    expected = slip["order_id"], str(to_decimal(slip["total"])), "Meant two"
    assert (row["order_id"], row["total"], row["verdict_note"]) == expected


def stored_so_far(where):
    with closing(sqlite3.connect("orderwatch.db")) as connection:
        return connection.execute(f"SELECT count(*) FROM orders WHERE {where}").fetchone()[0]


def test_being_killed_while_storing_and_while_scoring_loses_and_repeats_nothing(folder):
    orders, inbox = list(Shop(1, 1500).orders_between(START, START + 20 * DAY)), folder / "inbox"
    inbox.mkdir()
    write_orders(inbox / "orders.csv", orders)
    with (inbox / "orders.csv").open("a") as file:
        file.write("1,not a date" + "," * 23 + "\n")
    for where in ("1", "score IS NOT NULL"):
        with service("run", "inbox"):
            eventually(lambda where=where: stored_so_far(where))
    shutil.copy(inbox / "orders.csv", inbox / "again.csv")
    with service("run", "inbox") as (process, _):
        eventually(lambda: len(status()["sources"]) == 2 and status()["scored"] == len(orders))
        process.terminate()
        assert process.wait() == 0
    assert [status()[name] for name in ("orders", "scored", "rejected")] == [len(orders), len(orders), 1]
    with closing(sqlite3.connect("orderwatch.db")) as connection:
        flags, flagged = connection.execute("SELECT count(*), count(DISTINCT order_pk) FROM flags").fetchone()
        assert flags == flagged > 0
        assert connection.execute("SELECT sum(total) FROM orders").fetchone()[0] == sum(
            o["total"] for o in orders
        )


def test_the_demo_shows_flags_and_leaves_nothing_behind(browser, folder):
    with service("demo") as (process, link):
        page = browser.new_page()
        page.goto(link)
        expect(page.get_by_text(re.compile("^Same IP address")).first).to_be_visible(timeout=120_000)
        process.terminate()
        assert process.wait() == 0
    assert list(folder.iterdir()) == []
