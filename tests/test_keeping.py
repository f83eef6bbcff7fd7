"""Backups, upgrades, retention and forgetting."""

import shutil
import stat
from contextlib import closing, nullcontext
from pathlib import Path
from threading import Event, Thread

import pytest

from orderwatch.db import database, tables
from orderwatch.demo import trouble
from orderwatch.errors import ConfigError, InputError, StorageError
from orderwatch.monitor.backups import back_up, restore
from orderwatch.monitor.context import open_context
from orderwatch.monitor.desk import add_note
from orderwatch.monitor.forgetting import find_customer, forget
from orderwatch.monitor.lists import add_entry
from orderwatch.monitor.retention import delete_expired
from orderwatch.monitor.tokens import add_token
from orderwatch.monitor.webhooks import take_webhook
from orderwatch.times import DAY, HOUR
from tests.pages import Client
from tests.processes import invoke
from tests.shops import END, NOON, START, Desk, ids, trained_shop

pytestmark = pytest.mark.both_databases


def contents(opened):
    with opened.read() as connection:
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in tables.metadata.tables.items()
        }


def test_a_backup_restores_whole_into_either_database_and_goes_on_working(stocked, shop, server, folder):
    first, second = (trouble.quantity_slip(shop, NOON + n * HOUR)[0] for n in range(2))
    stocked.take([first, *trouble.reshipper(shop, NOON)])
    stocked.decide(first["order_id"], "confirmed", "fraud", "Rang them")
    path, expected = back_up(stocked.context), contents(stocked.context.database)
    as_written = path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    for target in (folder / "restored.db", server.new_database()):
        config = stocked.context.config.model_validate(
            stocked.context.config.model_dump() | {"database": target}
        )
        restore(config, path)
        with open_context(config, clock=stocked.context.clock) as context:
            assert contents(context.database) == expected
            restored = Desk(context, folder)
            restored.take([second, *trouble.reshipper(shop, NOON)])
            assert restored.flag(second["order_id"]).model_id == 1
        with pytest.raises(ConfigError, match="never overwrites"):
            restore(config, path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (as_written, [path])


def test_a_backup_made_while_orders_arrive_is_one_moment(desk, folder):
    stop, started = Event(), Event()

    def keep_storing():
        for n in range(10_000):
            row = f"{n},2026-02-01 10:00,a{n}@example.com,x,1,5"
            desk.store(f"order_id,placed_at,email,sku,quantity,unit_price\n{row}\n")
            started.set()
            if stop.is_set():
                return

    writer = Thread(target=keep_storing)
    writer.start()
    started.wait()
    paths = [back_up(desk.context, folder / f"{n}.db") for n in range(3)]
    stop.set()
    writer.join()
    for path in paths:
        with closing(database.Database(path, archived=True)) as copy:
            found = contents(copy)
        assert (
            len(found["orders"])
            == len(found["lines"])
            == len(found["identities"])
            == found["tallies"][0].orders
        )


@pytest.mark.parametrize(
    "step", ["op.add_column('orders', sa.Column('extra', sa.Text))", "op.drop_table('lines'); 1 / 0"]
)
def test_an_upgrade_is_backed_up_first_and_all_or_nothing(desk, folder, monkeypatch, step):
    desk.store("order_id,placed_at,total\n1,2026-02-01 10:00,5\n")
    before, config = contents(desk.context.database), desk.context.config
    migrations = shutil.copytree(Path(database.__file__).with_name("migrations"), folder / "migrations")
    (migrations / "versions" / "9999_later.py").write_text(
        f"import sqlalchemy as sa\nfrom alembic import op\n"
        f"revision, down_revision = '9999', '{database.REVISION}'\ndef upgrade(): {step}\n"
    )
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", str(migrations))
        later.setattr(database, "REVISION", "9999")
        with pytest.raises(ZeroDivisionError) if "1 / 0" in step else nullcontext():
            database.open_database(config.database, config.backups).close()
    with nullcontext() if "1 / 0" in step else pytest.raises(StorageError, match="newer Orderwatch"):
        database.open_database(config.database, config.backups).close()
    assert contents(desk.context.database) == before
    (backup,) = config.backups.iterdir()
    with closing(database.open_database(backup, folder)) as earlier:
        assert contents(earlier) == before


@pytest.mark.sqlite_only
def test_the_commands_back_up_restore_and_forget(stocked, folder):
    email = trained_shop().orders[0]["email"]
    path = invoke("backup").stdout.strip()
    with pytest.raises(ConfigError, match="--yes"):
        invoke("forget", email)
    assert "Erased the details of" in invoke("forget", email, "--yes").stdout
    invoke("restore", path, "--set", "database=again.db")
    assert email not in invoke("export", "--status", "all").stdout
    assert email in invoke("export", "--status", "all", "--set", "database=again.db").stdout
    (folder / "notes.txt").write_text("no database" * 100)
    with pytest.raises(StorageError, match="not a database"):
        invoke("restore", "notes.txt", "--set", "database=never.db")
    assert not (folder / "never.db").exists()


def test_retention_deletes_old_orders_but_for_those_with_a_verdict(stocked, shop):
    attack, kept = trouble.card_testing(shop, START + DAY), trained_shop().orders[3]
    stocked.take(attack)
    for order in (kept, attack[-1]):
        stocked.decide(order["order_id"], "confirmed", "fraud", "Kept")
    last_flag, stored = max(stocked.flag(name).id for name in ids(attack[5:])), stocked.counts()
    delete_expired(stocked.context)
    assert stocked.counts() == stored
    stocked.configure(retention_days=30)
    delete_expired(stocked.context)
    recent = [order for order in trained_shop().orders if order["placed_at"] >= END - 29 * DAY]
    assert set(stocked.export()) == set(ids([*recent, kept, attack[-1]]))
    assert stocked.counts() == (len(recent) + 2, len(recent) + 2, 0)
    assert [row["verdict_note"] for row in stocked.export("confirmed").values()] == ["Kept"] * 2
    assert attack[10]["email"] not in str(contents(stocked.context.database))
    (slip,) = trouble.quantity_slip(shop, NOON)
    again = stocked.take([*attack, slip])
    assert (again.new, again.report.expired) == (1, len(attack))
    assert stocked.flag(slip["order_id"]).id > last_flag
    client = Client(stocked)
    for path in ("/", "/overview", "/model", f"/orders/{stocked.pk(attack[-1]['order_id'])}"):
        client.text(path)


HEADER = "order_id,placed_at,total,customer_id,email,phone,ip,shipping_address,note,Billing Name\n"
THEIRS = (
    "A-1001,2026-02-13 10:00,9000,C-7781,Wren.Quill@example.com,07700 900123,203.0.113.7,"
    "4 Tansy Yard,Ring the side bell,Wren Quillfeather\n"
    "A-1002,2026-02-13 11:00,20,C-7781,second.box@example.org,,,,,Wren Quillfeather\n"
    "A-1003,2026-02-13 12:00,25,,SECOND.BOX@example.org,,,,,\n"
    "A-1004,never,25,,wren.quill+shop@example.com,,,4 Tansy Yard,,\n"
)
OTHERS = (
    "B-2001,2026-02-13 13:00,8000,C-9,other@example.com,,,9 Sorrel Row,Gift for Wren Quillfeather,Ash Reed\n"
    "B-2002,never,30,C-9,other@example.com,,,9 Sorrel Row,,\n"
)
DETAILS = ("quill", "second.box", "c-7781", "900123", "203.0.113.7", "tansy", "side bell", "tall hat")


def traces(desk):
    text = str({k: v for k, v in contents(desk.context.database).items() if k != "models"}).lower()
    files = b"".join(path.read_bytes() for path in desk.folder.glob("orderwatch.db*")).lower()
    return [detail for detail in DETAILS if detail in text or detail.encode() in files]


@pytest.mark.parametrize("name", [" wren.quill@EXAMPLE.com", "C-7781"])
def test_a_forgotten_customer_is_nowhere_and_stays_forgotten(stocked, name):
    context = stocked.context
    add_entry(context, "watch", "email", {"email": "wren.quill@example.com"}, "Tall hat", None, "owner")
    add_entry(
        context, "watch", "email", {"email": "other@example.com"}, "Knows Wren Quillfeather", None, "owner"
    )
    stocked.take(HEADER + THEIRS + OTHERS)
    take_webhook(context, "shopify", b'{"id": 5, "email": "second.box@example.org", "total_price": "x"', {})
    add_note(context, [stocked.pk("A-1001")], "owner", "Wears a tall hat")
    stocked.decide("A-1001", "confirmed", "fraud", "The tall hat again")
    stocked.decide("B-2001", "dismissed", None, "Vouched for by wren.quill@example.com, who rang")
    assert traces(stocked) == list(DETAILS)

    customer = find_customer(context, name)
    assert (len(customer.orders), forget(context, customer), context.database.drop_old_copies()) == (
        3,
        2,
        True,
    )
    stocked.tick()
    assert traces(stocked) == []
    rows = stocked.export()
    assert (rows["A-1001"]["total"], rows["A-1001"]["verdict"]) == ("9000.00", "confirmed")
    assert [rows["B-2001"][k] for k in ("email", "note", "verdict_note")] == [
        "other@example.com",
        "Gift for [erased]",
        "Vouched for by [erased], who rang",
    ]
    assert any("Sorrel" in row["text"] for row in stocked.status()["rejected_rows"])
    Client(stocked).text(f"/orders/{stocked.pk('A-1001')}")

    earlier = "A-0999,2026-02-10 10:00,12,,wren.quill@example.com,07700 900123,,,,\n"
    for text in (HEADER + THEIRS + earlier, (HEADER + THEIRS).replace(",", ";").replace(";25;", ";26;")):
        stocked.take(text)
    assert (traces(stocked), stocked.export()["A-1003"]["total"]) == ([], "26.00")
    stocked.take(HEADER + "A-3000,2026-02-20 10:00,12,,wren.quill@example.com,,,,,\n")
    assert stocked.export()["A-3000"]["email"] == "wren.quill@example.com"


def test_forgetting_spares_others_who_share_a_placeholder_address(desk):
    rows = (f"{n},2026-02-01 10:00,5,C-{n},none@example.com\n" for n in range(3))
    desk.store("order_id,placed_at,total,customer_id,email\n" + "".join(rows))
    forget(desk.context, find_customer(desk.context, "C-1"))
    assert [row["email"] for row in desk.export().values()].count("none@example.com") == 2


def test_an_unknown_customer_id_is_an_error(desk):
    with pytest.raises(InputError, match="No order has the customer id"):
        find_customer(desk.context, "C-1")


def test_a_nul_character_loses_no_order(desk):
    order = {
        "order_id": 'a\0"{\\',
        "placed_at": "2026-02-01T10:00:00Z",
        "total": "5",
        "note": "x\0y",
        "odd\0": "\0",
    }
    headers = {"Authorization": f"Bearer {add_token(desk.context, 'shop')}"}
    for _ in range(2):
        answer = Client(desk, False).http.post(
            "/api/orders?wait=true", json=[order, {"order_id": "\0"}], headers=headers
        )
        assert (answer.status_code, desk.counts()) == (200, (1, 0, 1))
