import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from orderwatch.demo.shop import TIMEZONE
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import open_context
from tests.shops import Clock, Desk, trained_shop

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder, away from the checkout's own config.toml."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def desk(folder):
    """An empty database."""
    with open_context(Config(timezone=TIMEZONE, database=folder / "orderwatch.db"), clock=Clock()) as context:
        yield Desk(context, folder)


@pytest.fixture(scope="session")
def _stocked_database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stocked")
    with open_context(Config(timezone=TIMEZONE, database=folder / "orderwatch.db"), clock=Clock()) as context:
        Desk(context, folder).take(trained_shop().orders)
    return folder / "orderwatch.db"


@pytest.fixture
def stocked(folder, _stocked_database):
    """A database that holds the simulated shop's history, scored, and a model."""
    shutil.copy(_stocked_database, folder)
    with open_context(Config(timezone=TIMEZONE, database=folder / "orderwatch.db"), clock=Clock()) as context:
        yield Desk(context, folder)


@pytest.fixture
def shop():
    """The simulated shop, ready to go on from where its history ends."""
    return trained_shop().reopened()


def required(path, what):
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return path


@pytest.fixture
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    path = required(next(filter(None, found), None), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture(scope="session")
def postgres():
    """The URL of a server of our own, on a socket in a temporary folder."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    programs = Path(required(initdb, "PostgreSQL")).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{home}/data", *arguments]
            subprocess.run(command, user=user, cwd=home, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=shop")
        run("pg_ctl", "-o", f"-c listen_addresses= -k {home} -F", "start")
        yield f"postgresql://shop@/postgres?host={home}"
        run("pg_ctl", "-m", "immediate", "stop")
