"""Orders go in once, in their latest version, and nothing is lost."""

import sqlite3
import stat
from contextlib import closing
from itertools import permutations

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config as AlembicConfig
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from orderwatch.db import tables
from orderwatch.db.database import REVISION, open_database
from orderwatch.errors import StorageError

pytestmark = pytest.mark.both_databases

HEADER = "order_id,placed_at,total,email,status,updated_at\n"


def dump(desk):
    with desk.context.database.read() as connection:
        names = ("orders", "lines", "identities", "rejected", "flags", "verdicts")
        return {
            name: connection.exec_driver_sql(f"SELECT * FROM {name} ORDER BY 1, 2").all() for name in names
        }


def test_reading_a_file_again_under_any_name_changes_nothing(desk):
    text = HEADER + "".join(f"{n},2026-02-01 10:{n:02},{10 + n % 7},,paid,\n" for n in range(59))
    text += "59,2026-02-01 11:00,9000,,paid,\n60,never,5,,,\n"
    desk.take(text, "first.csv")
    before = dump(desk)
    assert (len(before["orders"]), len(before["rejected"]), len(before["flags"])) == (60, 1, 1)
    for name in ("first.csv", "copy.csv"):
        again = desk.take(text, name)
        assert (again.new, again.edited) == (0, 0)
    assert dump(desk) == before


VERSIONS = (
    "1,2026-02-01 10:00,10,,pending,2026-02-01 10:00\n",
    "1,2026-02-01 10:00,12,,paid,2026-02-01 11:00\n",
    "1,2026-02-01 10:00,99,ann@example.com,draft,\n",
)


@pytest.mark.parametrize("rows", list(permutations(VERSIONS)))
def test_the_latest_dated_version_wins_and_an_undated_one_fills_blanks(desk, rows):
    for row in rows:
        desk.store(HEADER + row)
    order = desk.export()["1"]
    assert (order["total"], order["status"], order["email"]) == ("12.00", "paid", "ann@example.com")


def test_the_last_undated_version_wins_unless_it_was_seen_before(desk):
    for total in (10, 12, 10):
        desk.store(HEADER + f"1,2026-02-01 10:00,{total},,,\n")
    assert desk.export()["1"]["total"] == "12.00"


def test_a_reused_id_is_rejected_and_names_the_store_setting(desk):
    desk.store(HEADER + "1,2026-02-01 10:00,10,,,\n")
    desk.store(HEADER + "1,2026-02-05 10:00,20,,,\n")
    assert desk.export()["1"]["total"] == "10.00"
    (rejected,) = desk.status()["rejected_rows"]
    assert "`store` setting" in rejected["reason"]
    assert rejected["text"].startswith("1,2026-02-05 10:00,20")


def test_two_stores_may_share_order_numbers(desk, folder):
    desk.configure(sources=[{"path": folder / "outlet.csv", "store": "outlet"}])
    desk.store(HEADER + "1,2026-02-01 10:00,10,,,\n")
    desk.store(HEADER + "1,2026-02-05 10:00,20,,,\n", "outlet.csv")
    assert desk.counts() == (2, 0, 0)


def test_a_later_file_replaces_an_orders_whole_set_of_lines(desk):
    header = "order_id,placed_at,sku,quantity,unit_price\n"
    desk.store(header + "1,2026-02-01,A,1,5\n1,2026-02-01,B,1,7\n")
    desk.store(header + "1,2026-02-01,A,2,5\n")
    assert (desk.export()["1"]["total"], len(dump(desk)["lines"])) == ("10.00", 1)


@pytest.mark.sqlite_only
def test_the_database_is_readable_by_its_owner_only(desk, folder):
    desk.store(HEADER + VERSIONS[0])
    assert [stat.S_IMODE(path.stat().st_mode) for path in folder.glob("orderwatch.db*")] == [0o600] * 3


def test_the_migrations_give_the_declared_schema(desk):
    settings = AlembicConfig()
    settings.set_main_option("script_location", "orderwatch.db:migrations")
    assert ScriptDirectory.from_config(settings).get_current_head() == REVISION
    with desk.context.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("CREATE TABLE invoices (id)", "not an Orderwatch database"),
        (
            "CREATE TABLE alembic_version AS SELECT '9999' AS version_num; CREATE TABLE identities (key)",
            "newer Orderwatch",
        ),
    ],
)
def test_a_database_that_is_not_ours_to_change_is_refused(folder, script, complaint):
    with closing(sqlite3.connect(folder / "other.db")) as connection:
        connection.executescript(script)
    with pytest.raises(StorageError, match=complaint):
        open_database(folder / "other.db", folder)
