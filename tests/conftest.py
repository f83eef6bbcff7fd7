import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

from orderwatch.demo.shop import TIMEZONE
from orderwatch.interpreter import tune_interpreter
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import open_context
from tests import postgres
from tests.receiver import receiving
from tests.shops import Clock, Desk, trained_shop

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
tune_interpreter()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Every test runs in an empty folder, away from the checkout's own config.toml."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    if "both_databases" in marks and "sqlite_only" not in marks and "engine" in metafunc.fixturenames:
        metafunc.parametrize("engine", ["sqlite", "postgresql"])


@pytest.fixture
def engine():
    """SQLite, unless the test is marked to run on both databases."""
    return "sqlite"


@pytest.fixture
def location(engine, request, folder):
    """Where an empty database is."""
    return (
        folder / "orderwatch.db" if engine == "sqlite" else request.getfixturevalue("server").new_database()
    )


@contextmanager
def desk_at(location, folder):
    config = Config(timezone=TIMEZONE, database=location, backups=folder / "backups")
    with open_context(config, clock=Clock()) as context:
        yield Desk(context, folder)


@pytest.fixture
def desk(engine, request, folder):
    """An empty database."""
    with desk_at(_copy_of(request, engine, "empty", folder), folder) as found:
        yield found


@pytest.fixture
def stocked(engine, request, folder):
    """A database that holds the simulated shop's history, scored, and a model."""
    with desk_at(_copy_of(request, engine, "stocked", folder), folder) as found:
        yield found


def _copy_of(request, engine, name, folder):
    templates, server = (
        request.getfixturevalue("_templates"),
        engine != "sqlite" and request.getfixturevalue("server"),
    )
    if (engine, name) not in templates:
        home = request.getfixturevalue("tmp_path_factory").mktemp(name)
        location = server.new_database() if server else home / "orderwatch.db"
        with desk_at(location, home) as template:
            if name == "stocked":
                template.take(trained_shop().orders)
        templates[engine, name] = location
    return (
        server.new_database(templates[engine, name])
        if server
        else Path(shutil.copy(templates[engine, name], folder))
    )


@pytest.fixture(scope="session")
def _templates():
    return {}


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
def server():
    """A PostgreSQL server of our own."""
    required(postgres.programs(), "PostgreSQL")
    with postgres.temporary_server() as running:
        yield running


@pytest.fixture
def receiver(monkeypatch):
    """Where alerts go."""
    with receiving() as endpoint:
        for name, value in endpoint.environment.items():
            monkeypatch.setenv(name, value)
        yield endpoint
