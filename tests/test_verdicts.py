"""Verdicts, outcomes from files, and what is exported."""

import io
import json

import pytest
from python_calamine import CalamineWorkbook

from orderwatch.errors import ConflictError
from orderwatch.monitor.export import Selection, export_orders, select_orders
from orderwatch.monitor.outcomes import import_outcomes
from orderwatch.monitor.review import undo_verdicts
from orderwatch.times import DAY

pytestmark = pytest.mark.both_databases

ORDERS = """order_id,order_name,payment_reference,placed_at,total,currency,note,gift
1,#1001,pi_1,2026-02-01 10:00,1234567.8912,GBP,"=HYPERLINK(""x"")",@home
2,#1002,pi_2,2026-02-02 10:00,-5,JPY,"two
lines",
3,#1003,pi_3,2026-07-01 10:00,7.5,GBP,,
"""


@pytest.fixture
def desk(desk):
    desk.store(ORDERS)
    return desk


def outcomes(desk, text):
    (desk.folder / "outcomes.csv").write_text(text)
    return import_outcomes(desk.context, desk.folder / "outcomes.csv")


def exported(desk, kind):
    return b"".join(export_orders(desk.context, Selection("all"), kind))


def test_the_export_has_confirmed_orders_with_exact_totals(desk):
    desk.decide("1", "confirmed", "fraud", "Stolen card")
    desk.decide("2", "dismissed")
    (row,) = desk.export("confirmed").values()
    assert ",".join(row).startswith(
        "order_id,placed_at,total,currency,score,flagged,incident,reasons,verdict"
    )
    assert [row[name] for name in ("total", "verdict", "kind", "reviewer", "verdict_note")] == [
        "1234567.8912", "confirmed", "fraud", "owner", "Stolen card",
    ]  # fmt: skip


def test_times_are_exported_in_the_shops_zone(desk):
    times = [row["placed_at"] for row in desk.export().values()]
    assert times[1:] == ["2026-02-02T10:00:00+00:00", "2026-07-01T10:00:00+01:00"]


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(desk):
    rows = desk.export()
    assert (rows["1"]["note"], rows["1"]["gift"]) == ('\'=HYPERLINK("x")', "'@home")
    assert (rows["2"]["total"], rows["2"]["note"]) == ("-5", "two\nlines")
    header, first, *_ = (
        CalamineWorkbook.from_filelike(io.BytesIO(exported(desk, "xlsx")))
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    assert (first[header.index("note")], first[header.index("total")]) == ('=HYPERLINK("x")', 1234567.8912)
    first = json.loads(exported(desk, "jsonl").splitlines()[0])
    assert (first["note"], first["total"], first["flagged"]) == ('=HYPERLINK("x")', "1234567.8912", False)


def test_a_date_as_the_end_of_a_span_includes_its_day(desk):
    span = select_orders("all", "2026-02-02", "2026-07-01", "Europe/London")
    assert list(desk.export("all", span.since, span.until)) == ["2", "3"]


def test_a_verdict_taken_back_is_listed_as_reversed_and_past_spans_stay_as_they_were(desk):
    clock = desk.context.clock
    monday, given = clock.now, desk.decide("1", "confirmed")
    clock.now += DAY
    undo_verdicts(desk.context, given, "owner")
    assert desk.export("confirmed") == {}
    assert desk.export("confirmed", until=monday)["1"]["verdict"] == "confirmed"
    assert desk.export("confirmed", since=monday + 1)["1"]["verdict"] == "reversed"


def test_the_second_of_two_reviewers_is_told_and_overwrites_nothing(desk):
    desk.decide("1", "confirmed")
    with pytest.raises(ConflictError, match="owner has already confirmed order 1"):
        desk.decide("1", "dismissed")
    assert desk.export()["1"]["verdict"] == "confirmed"


def test_outcomes_match_by_id_name_or_payment_and_only_once(desk):
    text = "Order ID;Verdict;Kind\n1;Confirmed;Fraud\n1002;dismissed;\npi_3;confirmed;data_error\n"
    assert outcomes(desk, text).added == 3
    again = outcomes(desk, text)
    assert (again.added, again.repeated) == (0, 3)
    found = [(row["verdict"], row["kind"]) for row in desk.export().values()]
    assert found == [("confirmed", "fraud"), ("dismissed", ""), ("confirmed", "data error")]


def test_an_outcome_may_come_before_its_order_and_a_bad_row_is_refused(desk):
    result = outcomes(desk, "order_id,verdict\n4,confirmed\n1,confirm\n")
    assert [each.reference for each in result.unmatched] == ["4"]
    assert [(each.row, each.reason) for each in result.refused] == [
        (3, "'confirm' is not a verdict. Did you mean 'confirmed'?")
    ]
    desk.store("order_id,placed_at,total\n4,2026-07-02,5\n")
    assert list(desk.export("confirmed")) == ["4"]


def test_an_outcome_overrules_a_reviewer_and_undoing_it_restores_theirs(desk):
    given = desk.decide("1", "dismissed")
    outcomes(desk, "order_id,verdict\n1,confirmed\n")
    assert desk.export()["1"]["reviewer"] == "file outcomes.csv"
    undo_verdicts(desk.context, range(given.stop, given.stop + 1), "owner")
    assert desk.export()["1"]["verdict"] == "dismissed"
