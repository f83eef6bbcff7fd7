"""The review desk in Chromium."""

import csv
import re
from contextlib import contextmanager
from threading import Thread

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from werkzeug.serving import make_server

from orderwatch.demo import trouble
from orderwatch.monitor.accounts import first_link
from orderwatch.monitor.insights import keep_insights
from orderwatch.times import HOUR
from orderwatch.web.app import create_app
from tests.shops import NOON, ids
from tests.test_desk import slips


@contextmanager
def signed_in(browser, desk):
    server, errors = make_server("127.0.0.1", 0, create_app(desk.context), threaded=True), []
    Thread(target=server.serve_forever, daemon=True).start()
    page = browser.new_page(base_url=f"http://127.0.0.1:{server.port}")
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda message: errors.append(message.text) if "Policy" in message.text else None)
    page.goto(first_link(desk.context))
    try:
        yield page
    finally:
        server.shutdown()
    assert errors == []


def go(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_twenty_flags_and_an_incident_are_cleared_by_keyboard_alone(browser, stocked, shop):
    stocked.take([*slips(shop, 24), *(attack := trouble.card_testing(shop, NOON + HOUR))])
    with signed_in(browser, stocked) as page:
        cursor, toast, given = page.locator("tr.cursor .row-link"), page.locator(".toast"), {}
        while not cursor.inner_text().endswith("orders"):
            page.keyboard.press("j")
        page.keyboard.press("c")
        expect(toast).to_contain_text("orders confirmed")
        for _ in range(24):
            page.keyboard.press("k")

        for key in "cdcdcdcdcd":  # In the list.
            given[name := cursor.inner_text()] = key
            page.keyboard.press(key)
            expect(toast).to_contain_text(f"Order {name} ")
        go(page, "u")
        expect(cursor).to_have_text(name)
        go(page, "o")
        for key in "ccdcdcdcdcd":  # On the orders' own pages, from the one that was undone.
            given[name := page.locator(".kicker").inner_text().removeprefix("Order ")] = key
            go(page, key)
            expect(toast).to_contain_text(f"Order {name} ")

        page.keyboard.press("?")
        expect(page.get_by_text("Undo the last verdict")).to_be_visible()
        page.keyboard.press("Escape")
        go(page, "q")
        page.keyboard.press("/")
        page.keyboard.type("dec")  # Typing decides nothing.
        for _ in range(3):
            page.keyboard.press("Shift+Tab")
        go(page, "Enter")
        with page.expect_download() as download:
            page.keyboard.press("s")
        exported = set(ids(csv.DictReader(download.value.path().read_text().splitlines())))
    assert len(given) == 20
    assert stocked.export("dismissed").keys() == {name for name, key in given.items() if key == "d"}
    assert exported - set(ids(attack)) == {name for name, key in given.items() if key == "c"}
    assert set(ids(attack)[3:]) <= exported


def test_new_flags_are_announced_and_move_nothing(browser, stocked, shop):
    stocked.take(slips(shop, 2))
    with signed_in(browser, stocked) as page:
        page.keyboard.press("j")
        cursor = page.locator("tr.cursor")
        before = cursor.get_attribute("data-item"), cursor.bounding_box()
        stocked.take(slips(shop, 1, NOON + HOUR))
        expect(page.get_by_text("1 new flag")).to_be_visible(timeout=20_000)
        assert (cursor.get_attribute("data-item"), cursor.bounding_box()) == before

        page.keyboard.type("xkx")
        expect(page.get_by_text("2 selected")).to_be_visible()
        page.keyboard.press("e")
        expect(page.locator(".toast")).to_contain_text("2 orders closed")


def test_no_page_has_a_serious_accessibility_fault_or_is_wider_than_a_phone(
    browser, stocked, shop, monkeypatch
):
    stocked.take([*(orders := slips(shop, 2)), *(attack := trouble.card_testing(shop, NOON))])
    stocked.decide(orders[0]["order_id"], "confirmed")
    monkeypatch.setattr("orderwatch.monitor.insights._MAP_ORDERS", 60)
    keep_insights(stocked.context)
    with signed_in(browser, stocked) as page:
        page.goto("/sources")
        page.set_input_files("[type=file]", next(stocked.folder.glob("*.csv")))
        page.get_by_role("button", name="Upload").click()
        page.wait_for_url(re.compile("uploads/"))
        paths = [
            *(page.url, "/", "/?status=confirmed", "/?status=waiting", "/overview", "/lists", "/sources"),
            *(
                "/rules?field=total&comparison=>&value=99",
                "/status",
                "/stream",
                "/model",
                "/patterns",
                "/segments",
                "/map",
                "/team",
                "/account",
                "/sign-in",
                "/nowhere",
            ),
            f"/orders/{stocked.pk(orders[1]['order_id'])}?at=1",
            f"/incidents/{stocked.flag(attack[-1]['order_id']).incident_id}",
        ]
        # The markup is the same in both, so the second time only what styles can change is checked.
        restyled = {"runOnly": ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]}
        for scheme, width, rules in (("light", 1440, {}), ("dark", 390, restyled)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 900})
            for path in paths:
                page.goto(path)
                found = (
                    Axe().run(page, options={"resultTypes": ["violations"], **rules}).response["violations"]
                )
                assert [each for each in found if each["impact"] in ("serious", "critical")] == [], path
                assert page.evaluate("document.documentElement.scrollWidth") <= width, path
