"""The real process: in a browser, stopped, and killed."""

import csv
import re
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from orderwatch.demo import trouble
from orderwatch.demo.stream import write_orders
from orderwatch.money import to_decimal
from tests.faults import LoadedShop, kill_often
from tests.processes import orderwatch, service
from tests.shops import NOON, trained_shop


def test_a_flag_is_triaged_in_a_browser_and_its_verdict_survives_a_kill(browser, shop, folder):
    (slip,) = trouble.quantity_slip(shop, NOON)
    (folder / "inbox").mkdir()
    write_orders(folder / "inbox" / "orders.csv", [*trained_shop().orders[-1000:], slip])
    with service("run", "inbox") as (_, link):
        assert "Another `orderwatch run` is using" in orderwatch("run", "--port", "0", check=False).stderr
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


def test_being_killed_under_load_loses_and_repeats_nothing(folder, receiver):
    held, wrong, exit_status = kill_often(LoadedShop(folder, receiver, backlog=5000), 2, 0.5)
    assert (wrong, exit_status) == ({}, 0)
    assert min(held["orders"] - 5000, held["flags"]) > 0


def test_the_demo_shows_flags_and_leaves_nothing_behind(browser, folder):
    with service("demo") as (process, link):
        page = browser.new_page()
        page.goto(link)
        expect(page.get_by_text(re.compile("^Same IP address")).first).to_be_visible(timeout=120_000)
        process.terminate()
        assert process.wait() == 0
    assert list(folder.iterdir()) == []
