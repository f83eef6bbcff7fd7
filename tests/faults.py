"""A service under load from files, the API and a reviewer, and an audit of what it acknowledged."""

import csv
import io
import json
import socket
import subprocess
import time
from collections import Counter
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from random import Random
from threading import Event, Thread

import psutil
import requests
from sqlalchemy import make_url, text

from orderwatch.db.database import Database
from orderwatch.monitor.config_file import load_config
from orderwatch.monitor.context import open_context
from orderwatch.monitor.tokens import add_token
from tests.processes import COMMAND, eventually

_COLUMNS = ("order_id", "placed_at", "email", "sku", "quantity", "unit_price")


class LoadedShop:
    """`promised` has the total of every order that is in a file or was acknowledged."""

    def __init__(self, folder, receiver, location=None, settings="", backlog=2000):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.receiver, self.random = folder, receiver, Random(1)
        self.promised, self.verdicts, self._numbers, self._errors = {}, {}, count(), 0
        location = location or folder / "orderwatch.db"
        (folder / "inbox").mkdir()
        (folder / "config.toml").write_text(
            f"database = {json.dumps(str(location))}\nschedule.poll_seconds = 0.2\n"
            f'alerts = {{ webhook_url = "{receiver.url}/hook", gather_seconds = 0, pause_minutes = 0 }}\n'
            + settings
        )
        with open_context(load_config(folder / "config.toml")) as context:
            self._headers = {"Authorization": f"Bearer {add_token(context, 'load')}"}
        self._location = location if isinstance(location, Path) else make_url(location)
        self.write_file("backlog.csv", backlog, seconds_apart=5)

    def query(self, sql):
        with closing(Database(self._location)) as database, database.read() as connection:
            return connection.execute(text(sql)).all()

    def number(self, sql):
        return self.query(sql)[0][0] or 0

    def wait_for_more(self, sql):
        before = self.number(sql)
        eventually(lambda: time.sleep(0.05) or self.number(sql) > before)

    def call(self, path, body=None):
        url, method = f"http://127.0.0.1:{self.port}{path}", "GET" if body is None else "POST"
        response = requests.request(method, url, json=body, headers=self._headers, timeout=60)
        self._errors += response.status_code not in (200, 503)
        return response

    @contextmanager
    def service(self, *arguments):
        command = [COMMAND, "run", "--port", str(self.port), *arguments]
        with (
            (self.folder / "service.log").open("a") as log,
            psutil.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, stderr=log) as process,
        ):
            try:
                yield process
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    @contextmanager
    def under_load(self):
        """Nothing is sent again after a failure, so that a lost acknowledgement cannot be covered up."""
        stop = Event()

        def keep(work, seconds):
            while not stop.wait(seconds):
                with suppress(requests.RequestException):
                    work()

        jobs = ((self._send_orders, 0.1), (self._add_to_files, 1.5), (self._give_verdict, 0.2))
        threads = [Thread(target=keep, args=job) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()

    def write_file(self, name, number, seconds_apart=0):
        orders, rows = self._orders(number, seconds_apart), io.StringIO()
        writer = csv.DictWriter(rows, _COLUMNS)
        with (self.folder / "inbox" / name).open("a", newline="") as file:
            if not file.tell():
                writer.writeheader()
            writer.writerows(orders)
            file.write(rows.getvalue())
        self._promise(orders)

    def audit(self, patience=200):
        """Wait for a running service to finish, and count what it holds and what is wrong."""
        with suppress(AssertionError):
            eventually(lambda: time.sleep(0.2) or self._is_settled(), patience)
        orders = self.query("SELECT order_id, total FROM orders")
        given = self.query("SELECT order_id, verdict FROM verdicts")
        flags = [row.order_id for row in self.query(_FLAGGED)]
        told = {e["data"]["order_id"] for e in self.receiver.events if e["type"] == "flag.raised"}
        scores = self.number(_SCORED)
        wrong = {
            "orders lost": len(self.promised.items() - set(map(tuple, orders))),
            "orders doubled": _doubled(row.order_id for row in orders),
            "verdicts lost": len(self.verdicts.items() - set(map(tuple, given))),
            "verdicts doubled": _doubled(row.order_id for row in given),
            "orders unscored": self.number("SELECT count(*) FROM orders WHERE score IS NULL"),
            "scores beyond one each": scores - len(orders),
            "flags doubled": _doubled(flags),
            "alerts missing": len(set(flags) - told),
            "calls answered with an error": self._errors,
            "rows rejected": self.number("SELECT count(*) FROM rejected"),
            "tracebacks logged": (self.folder / "service.log").read_text().count("Traceback"),
            "integrity faults": self._integrity_faults(),
        }
        held = {"orders": len(orders), "verdicts": len(given), "flags": len(flags)}
        return held, {name: number for name, number in wrong.items() if number}

    def _integrity_faults(self):
        if not isinstance(self._location, Path):
            return 0
        return (self.query("PRAGMA integrity_check") != [("ok",)]) + len(
            self.query("PRAGMA foreign_key_check")
        )

    def _is_settled(self):
        stored = {row.order_id for row in self.query("SELECT order_id FROM orders")}
        waiting = ("orders WHERE scored_version < version", "outbox WHERE NOT done")
        return stored >= self.promised.keys() and not any(
            self.number(f"SELECT count(*) FROM {each}") for each in waiting
        )

    def _orders(self, number, seconds_apart=0):
        random, now = self.random, time.time()
        return [
            {
                "order_id": f"n{next(self._numbers)}",
                "placed_at": datetime.fromtimestamp(now - seconds_apart * back, UTC).isoformat(),
                "email": f"buyer{random.randrange(10**6)}@example.com",
                "sku": f"p{(product := random.randrange(20))}",
                "quantity": random.randrange(100, 999) if random.random() < 0.005 else random.randint(1, 3),
                "unit_price": 10 + product,
            }
            for back in range(number, 0, -1)
        ]

    def _promise(self, orders):
        self.promised |= {each["order_id"]: each["quantity"] * each["unit_price"] * 10_000 for each in orders}

    def _send_orders(self):
        orders = self._orders(self.random.choice((1, 1, 20)))
        if self.call("/api/orders", orders).ok:
            self._promise(orders)

    def _add_to_files(self):
        self.write_file(self.random.choice(("growing.csv", f"drop-{next(self._numbers)}.csv")), 100)

    def _give_verdict(self):
        for flag in self.call("/api/flags?limit=1").json().get("flags", ()):
            given = {"order_id": flag["order_id"], "verdict": self.random.choice(("confirmed", "dismissed"))}
            if self.call("/api/verdicts", given).ok:
                self.verdicts[given["order_id"]] = given["verdict"]


_READ, _SCORED = "SELECT sum(orders) FROM sources WHERE kind = 'file'", "SELECT sum(scored) FROM models"
# A flag that verdicts keep under the line starts out withdrawn, and is no news.
_FLAGGED = (
    "SELECT order_id FROM flags JOIN orders ON pk = order_pk "
    "WHERE withdrawn_at IS NULL OR withdrawn_at > raised_at"
)


def _doubled(names):
    return sum(times - 1 for times in Counter(names).values())


def kill_often(shop, kills, within_seconds):
    """Kill the service under load, while it starts or just after it has read or scored, and then audit it."""
    with shop.under_load():
        for turn in range(1, kills + 1):
            with shop.service("inbox") as process:
                if turn % 10:
                    shop.wait_for_more(_READ if turn % 3 == 1 else _SCORED)
                time.sleep(shop.random.uniform(0, within_seconds))
                for each in (process, *process.children() * (turn % 2)):
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
    with shop.service("inbox") as process:
        found = shop.audit()
        process.terminate()
        return *found, process.wait()
