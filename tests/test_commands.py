import csv
import subprocess
import sys
from pathlib import Path

import pytest

from orderwatch.demo import trouble
from orderwatch.demo.stream import write_orders
from orderwatch.errors import ConfigError, InputError
from orderwatch.monitor.config import Config
from orderwatch.monitor.config_file import load_config
from tests.processes import invoke, orderwatch, status
from tests.shops import NOON, trained_shop


@pytest.fixture
def slip(shop):
    (order,) = trouble.quantity_slip(shop, NOON)
    write_orders(Path("orders.csv"), [*trained_shop().orders[-400:], order])
    return order


def test_scan_shows_its_guess_and_the_top_flags_and_leaves_no_database(slip, folder):
    result = invoke("scan", "orders.csv")
    assert "orders.csv: 401 orders\n  columns: order_id, placed_at" in result.stderr
    assert result.stdout.split()[0] == slip["order_id"]
    assert "- Quantity" in result.stdout
    assert [path.name for path in folder.iterdir()] == ["orders.csv"]


def test_scan_all_gives_every_order_strangest_first(slip):
    rows = list(csv.DictReader(invoke("scan", "orders.csv", "--all").stdout.splitlines()))
    assert ",".join(rows[0]) == "order_id,placed_at,total,currency,score,flagged,incident,reasons"
    assert (len(rows), rows[0]["order_id"], rows[0]["flagged"], rows[-1]["flagged"]) == (
        401,
        slip["order_id"],
        "true",
        "false",
    )


def test_scan_never_writes_over_its_input(slip):
    before = Path("orders.csv").read_bytes()
    with pytest.raises(ConfigError, match="would overwrite"):
        invoke("scan", "orders.csv", "--output", "orders.csv")
    assert Path("orders.csv").read_bytes() == before


def test_scan_of_too_few_orders_says_so():
    Path("few.csv").write_text("Ref,When,Sum\n1,2026-01-01,5\n")
    result = invoke(
        "scan", "few.csv", "--all", "--map", "order_id=Ref", "--map", "placed_at=When", "--map", "total=Sum"
    )
    assert "Too little history to score: 1 of the 50" in result.stderr
    assert result.stdout.splitlines()[1] == "1,2026-01-01T00:00:00+00:00,5.00,,,false,,"


def test_import_verdicts_status_and_export_work_together(slip):
    assert invoke("import", "orders.csv").stdout.startswith("401 orders stored, 401 scored, 0 rows rejected")
    Path("outcomes.csv").write_text(f"order_id,verdict\n{slip['order_id']},confirmed\nX9,confirmed\n")
    assert "row 3: X9" in invoke("verdicts", "outcomes.csv").stdout
    assert "Times with no offset are in UTC" in invoke("status").stdout
    invoke("export", "--output", "confirmed.jsonl")
    assert Path("confirmed.jsonl").read_text().startswith(f'{{"order_id": "{slip["order_id"]}"')


def test_import_goes_on_past_an_unreadable_file(slip):
    with pytest.raises(InputError, match=r"missing\.csv"):
        invoke("import", "missing.csv", "orders.csv")
    assert status()["scored"] == 401


def test_a_detector_in_the_working_folder_can_be_named(slip):
    Path("mine.py").write_text(
        "class Largest:\n    def fit(self, rows): pass\n    def score(self, rows): return rows.max(axis=1)\n"
    )
    Path("config.toml").write_text('[detectors.mine]\nuse = "mine:Largest"\n')
    orderwatch("import", "orders.csv")
    assert "mine" in status()["model"]["detectors"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scan", "missing.csv"], "missing.csv: cannot be read"),
        (["export"], "There is no database"),
        (["status", "--set", "timezone=Europe/Berln"], "Did you mean 'Europe/Berlin'?"),
    ],
)
def test_a_mistake_gets_one_message_and_no_traceback(arguments, message):
    done = orderwatch(*arguments, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("timzone = 'UTC'", "Did you mean 'timezone'"),
        ("[flags]\nfalse_alarm = 0.1", "Did you mean 'false_alarm_rate'"),
        ("port = 80", r"belongs under \[web\]"),
        ("[columns]\ntotals = 'Sum'", "Did you mean 'total'"),
        ("[flags]\nfalse_alarm_rate = 5", "flags.false_alarm_rate"),
        ("timezone = ", "not valid TOML"),
    ],
)
def test_a_wrong_setting_says_how_to_fix_it(text, advice):
    Path("config.toml").write_text(text)
    with pytest.raises(ConfigError, match=advice):
        load_config()


def test_init_asks_for_the_zone_and_never_overwrites():
    invoke("init", stdin="Asia/Tokyo\n")
    assert load_config() == Config(timezone="Asia/Tokyo")
    with pytest.raises(ConfigError, match="already exists"):
        invoke("init", "--timezone", "UTC")


def test_users_are_added_listed_and_disabled():
    invoke("user", "add", "first", stdin="a long password\n")
    assert "/sign-in/" in invoke("user", "add", "second", stdin="\n").stdout
    invoke("user", "disable", "first")
    assert invoke("user", "list").stdout == "first (admin) (disabled)\nsecond (no password)\n"
    assert b"a long password" not in b"".join(path.read_bytes() for path in Path().glob("orderwatch.db*"))


def test_the_command_line_loads_no_heavy_library_until_it_is_needed():
    code = "import sys, orderwatch.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"flask", "numba", "numpy", "pandas", "sklearn", "sqlalchemy"}.intersection(loaded.split())
