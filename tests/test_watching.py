import gzip

import pytest

from orderwatch.monitor.config import FileSource
from orderwatch.monitor.ingest import ingest_file, source_name
from orderwatch.monitor.intake import holding
from orderwatch.monitor.scoring import score_pending
from orderwatch.monitor.watch import FINISH, SETTLE, Watcher

pytestmark = pytest.mark.both_databases

HEADER = "order_id,placed_at,sku,quantity,unit_price\n"


class Inbox:
    def __init__(self, desk):
        self.desk, self.path = desk, desk.folder / "inbox"
        self.path.mkdir()
        self.restart()

    def restart(self):
        self.watcher = Watcher(self.desk.context, [FileSource(path=self.path)])

    def write(self, content, name="orders.csv", mode="ab"):
        with (self.path / name).open(mode) as file:
            file.write(content.encode() if isinstance(content, str) else content)

    def totals_after(self, span=SETTLE):
        self.watcher.poll()
        self.desk.context.clock.now += span
        self.watcher.poll()
        return {order_id: row["total"] for order_id, row in self.desk.export().items()}


@pytest.fixture
def inbox(desk):
    return Inbox(desk)


def test_new_files_are_read_and_others_passed_over(inbox):
    inbox.write(HEADER + "1,2026-02-01,A,1,5\n")
    for name in (".orders.csv", "~$orders.csv", "orders.csv.part"):
        inbox.write(HEADER + "2,2026-02-01,A,1,5\n", name)
    assert inbox.totals_after() == {"1": "5.00"}


def test_a_growing_file_can_go_on_with_its_last_order_across_a_restart(inbox):
    inbox.write(HEADER + "1,2026-02-01,A,1,5\n2,2026-02-01,A,1,5\n")
    assert inbox.totals_after() == {"1": "5.00", "2": "5.00"}
    inbox.restart()
    inbox.write("2,2026-02-01,B,1,7\n3,2026-02-01,A,1,5\n")
    assert inbox.totals_after() == {"1": "5.00", "2": "12.00", "3": "5.00"}


def test_a_line_added_far_from_its_order_joins_the_others(inbox):
    inbox.write(HEADER + "1,2026-02-01,A,1,5\n2,2026-02-01,A,1,5\n")
    inbox.totals_after()
    inbox.write("1,2026-02-01,B,1,7\n")
    assert inbox.totals_after() == {"1": "12.00", "2": "5.00"}


def test_a_half_written_line_waits_for_the_rest(inbox):
    inbox.write(HEADER + "1,2026-02-01,A,1,5\n2,2026-02-01,A,1,5\n2,2026-02-01,B,1,1")
    assert inbox.totals_after() == {"1": "5.00"}
    inbox.write("00\n")
    assert inbox.totals_after() == {"1": "5.00", "2": "105.00"}


def test_a_last_line_with_no_ending_is_believed_in_the_end(inbox):
    inbox.write(HEADER + "1,2026-02-01,A,1,5")
    assert inbox.totals_after() == {}
    assert inbox.totals_after(FINISH) == {"1": "5.00"}


def test_a_file_replaced_by_a_newer_export_is_read_from_the_top(inbox):
    inbox.write(HEADER + "1,2026-02-01,A,1,5\n2,2026-02-01,A,1,5\n")
    inbox.totals_after()
    inbox.write(HEADER + "3,2026-02-02,A,1,5\n2,2026-02-01,A,3,5\n", mode="wb")
    assert inbox.totals_after() == {"1": "5.00", "2": "15.00", "3": "5.00"}


def test_an_unreadable_file_is_reported_until_it_is_whole_and_stops_no_other(inbox, desk):
    packed = gzip.compress(f"{HEADER}2,2026-02-01,A,1,5\n".encode())
    inbox.write(packed[:30], "slow.csv.gz")
    inbox.write(HEADER + "1,2026-02-01,A,1,5\n")
    assert list(inbox.totals_after()) == ["1"]
    assert "slow.csv.gz: the gzip data is damaged or incomplete" in desk.status()["problems"][0]
    inbox.write(packed[30:], "slow.csv.gz")
    assert list(inbox.totals_after()) == ["1", "2"]
    assert desk.status()["problems"] == []


def test_a_missing_folder_is_reported(inbox, desk):
    inbox.path.rmdir()
    inbox.totals_after()
    assert "inbox cannot be watched" in desk.status()["problems"][0]


def test_a_file_is_stored_to_its_end_before_any_of_it_is_scored(stocked, folder):
    path = folder / "late.csv"
    path.write_text(HEADER + "1,2026-02-14,A,1,5\n")
    with holding(stocked.context, [source_name(path)]):
        ingest_file(stocked.context, path)
        assert score_pending(stocked.context) == 0
    assert score_pending(stocked.context) == 1
