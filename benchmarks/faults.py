"""Kill the service, fail what it depends on, and audit what is left.

python -m benchmarks.faults kills|recovery|sharing
"""

import errno
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

from tests.faults import LoadedShop, kill_often
from tests.postgres import temporary_server
from tests.processes import eventually
from tests.receiver import receiving

PLUGIN = """
from pathlib import Path

class Moody:
    def fit(self, rows):
        return self

    def score(self, rows):
        if Path("broken").exists():
            raise RuntimeError("not today")
        return rows.sum(axis=1)
"""


def kills(folder, receiver):
    held, wrong, exit_status = kill_often(LoadedShop(folder, receiver), 200, 1)
    print(f"200 kills: {held}; wrong: {wrong or 'nothing'}; exit status on SIGTERM {exit_status}")


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def full(disk):
    try:
        (disk / "filler").write_bytes(bytes(2**28))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    yield
    (disk / "filler").unlink()


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def between(begin, end):
    begin()
    yield
    end()


def health(shop):
    with suppress(requests.RequestException):
        return shop.call("/healthz").status_code


def seconds_until(shop, status):
    started = time.monotonic()
    eventually(lambda: time.sleep(0.2) or health(shop) == status, 400)
    return time.monotonic() - started


def go_through(shop, faults):
    with shop.service("inbox") as process:
        eventually(lambda: shop.number("SELECT sum(scored) FROM models"))
        with shop.under_load():
            children = {child.pid for child in process.children()}
            for name, fault in faults.items():
                seconds_until(shop, 200)
                with fault:
                    reported = seconds_until(shop, 503)
                    time.sleep(5)
                print(f"{name}: reported in {reported:.0f} s, healthy {seconds_until(shop, 200):.0f} s after")
        held, wrong = shop.audit()
        restarted = children - {child.pid for child in process.children()}
        print(f"  {held}; wrong: {wrong or 'nothing'}; processes restarted: {len(restarted)}")


def recovery(folder, receiver):
    """Mounts a small disk to fill, so it has to run as root."""
    (folder / "moody.py").write_text(PLUGIN)
    with small_disk(folder / "disk") as disk:
        faults = {
            "A full disk": full(disk),
            "A locked database": locked(disk / "shop.db"),
            "A dead alert endpoint": between(
                lambda: setattr(receiver, "answer", lambda _: 503),
                lambda: setattr(receiver, "answer", lambda _: 200),
            ),
            "A plugin that raises": between((folder / "broken").touch, (folder / "broken").unlink),
        }
        plugin = 'detectors.moody.use = "moody:Moody"'
        go_through(LoadedShop(folder, receiver, disk / "shop.db", plugin), faults)
    (folder / "second").mkdir()
    with temporary_server(durable=True) as server:
        restart = between(lambda: server.stop("immediate"), server.start)
        shop = LoadedShop(folder / "second", receiver, server.new_database())
        go_through(shop, {"A PostgreSQL crash and restart": restart})


def sharing(folder, receiver):
    with temporary_server(durable=True) as server, ExitStack() as stack:
        shop = LoadedShop(folder, receiver, server.new_database(), backlog=40_000)
        first = stack.enter_context(shop.service("inbox"))
        others = [stack.enter_context(shop.service("--only", "worker")) for _ in range(2)]
        shop.audit()
        shop.write_file("more.csv", 70_000, seconds_apart=1)
        eventually(lambda: shop.number("SELECT count(*) FROM leases WHERE name = 'scoring'") == 3)
        for each in (others[0], *others[0].children()):
            each.kill()
        waiting = shop.number("SELECT count(*) FROM orders WHERE score IS NULL")
        held, wrong = shop.audit()
        print(f"One of three killed while each held a claim, with {waiting:,} orders waiting")
        print(f"  {held}; wrong: {wrong or 'nothing'}; the first is still running: {first.is_running()}")


if __name__ == "__main__":
    with TemporaryDirectory() as home, receiving() as endpoint:
        os.environ.update(endpoint.environment)
        {"kills": kills, "recovery": recovery, "sharing": sharing}[sys.argv[1]](Path(home), endpoint)
