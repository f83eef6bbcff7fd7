import csv
import gzip
import io
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orderwatch.errors import InputError
from orderwatch.sources import contents
from orderwatch.sources.files import OrderFile
from orderwatch.sources.options import ReadOptions
from orderwatch.times import from_datetime, to_datetime

CLEAN = """order_id,placed_at,customer_id,total,shipping_country,note
007,2026-03-13 09:30:00,0042,1250.50,NA,Café
1234567890123456789,2026-03-14 21:05:00,0043,-12.00,DE,
"""


def reading(content, name="orders.csv", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    (whole,) = OrderFile(Path(name), ReadOptions(**options)).readings()
    return whole


def read(content, name="orders.csv", **options):
    records = reading(content, name, **options).batch.records()
    return [{k: v for k, v in order.items() if k not in ("seen", "row", "version")} for order in records]


def utc(*parts):
    return from_datetime(datetime(*parts, tzinfo=UTC))


def test_leading_zeros_long_ids_and_namibia_survive():
    first, second = read(CLEAN)
    assert first == {
        "order_id": "007", "store": "default", "placed_at": utc(2026, 3, 13, 9, 30), "customer_id": "0042",
        "total": 12_505_000, "shipping_country": "NA", "note": "Café",
    }  # fmt: skip
    assert (second["order_id"], second["total"]) == ("1234567890123456789", -120_000)


VARIANTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace("1250.50", "1.250,50")
    .replace(".00", ",00"),
    "tabs": CLEAN.replace(",", "\t"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "a byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "a title and empty rows": "Orders for March\n\n" + CLEAN.replace("\n1", "\n,,,,,\n\n1"),
    "a separator hint": "sep=,\n" + CLEAN,
    "other names": CLEAN.replace(
        "order_id,placed_at,customer_id,total", "Order No,ORDER DATE,Customer,Grand Total"
    ),
    "day first": CLEAN.replace("2026-03-13", "13/03/2026").replace("2026-03-14", "14/03/2026"),
    "month first": CLEAN.replace("2026-03-13 09:30:00", "3/13/26 9:30 AM").replace(
        "2026-03-14 21:05:00", "3/14/26 9:05 PM"
    ),
    "month names": CLEAN.replace("2026-03-13", "13 März 2026").replace("2026-03-14", "14-Mar-2026"),
    "offsets": CLEAN.replace("09:30:00", "10:30:00 +0100").replace("21:05:00", "21:05:00Z"),
    "dollar signs and brackets": CLEAN.replace("1250.50", '"$1,250.50"').replace("-12.00", "($12.00)"),
    "spreadsheet guards": CLEAN.replace("007,", "'007,").replace("0042", '="0042"'),
    "padding": CLEAN.replace(",", " , "),
    "no last line end": CLEAN.rstrip(),
    "the header again": CLEAN.replace("\n1", "\n" + CLEAN.splitlines()[0] + "\n1"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(variant):
    assert read(VARIANTS[variant]) == read(CLEAN)


def test_gzip_is_unpacked():
    assert read(gzip.compress(CLEAN.encode()), "orders.csv.gz") == read(CLEAN)


@pytest.mark.parametrize(
    ("row", "setting", "options", "field", "value"),
    [
        ("1,01/02/2026,5", "files.date_order", {"date_order": "month-first"}, "placed_at", utc(2026, 1, 2)),
        ('1,2026-02-01,"1,234"', "files.decimal_mark", {"decimal_mark": ","}, "total", 12_340),
    ],
)
def test_a_real_ambiguity_names_the_setting_that_settles_it(row, setting, options, field, value):
    text = f"order_id,placed_at,total\n{row}\n"
    with pytest.raises(InputError, match=rf"orders.csv: row 2.*{setting}"):
        read(text)
    assert read(text, **options)[0][field] == value


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        ("order_id,total\n1,5\n", "--map placed_at=COLUMN"),
        ("order_id,placed_at\n1,2026-01-01\n", "--map total=COLUMN"),
        (b"%PDF-1.7", "not a text file"),
        ("a," * 2000 + "\n", "more than 1,000 columns"),
    ],
)
def test_a_file_that_cannot_be_orders_says_why(content, complaint):
    with pytest.raises(InputError, match=complaint):
        read(content)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(contents, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(InputError, match="more than 1 MB"):
        read(gzip.compress(b"0" * 2**21), "orders.csv.gz")


def test_a_named_column_overrules_the_guess():
    text = "order_id,placed_at,total,net\n1,2026-01-01,12,10\n"
    assert read(text, columns={"total": "net"})[0]["total"] == 100_000
    with pytest.raises(InputError, match="Did you mean 'net'"):
        read(text, columns={"total": "nett"})


def test_bad_rows_are_kept_with_their_numbers_and_the_rest_goes_in():
    found = reading(
        "order_id,placed_at,total\n1,2026-01-01,5\n2,someday,5\n3,2026-01-01,five\n,2026-01-01,5\n"
        '7.41E+12,2026-01-01,5\n6,2026-01-01,5,surplus\n7,"2026-01-01,5\n8,2026-01-01,5\n'
    )
    assert found.batch.orders["order_id"].tolist() == ["1", "8"]
    reasons = {each.row: each.reason for each in found.rejected()}
    words = {3: "not a date", 4: "not a number", 5: "no order id", 6: "spreadsheet", 7: "4 cells", 8: "date"}
    assert reasons.keys() == words.keys()
    assert all(words[row] in reason for row, reason in reasons.items())
    assert found.rejected()[0].text == "2,someday,5"


def test_lines_make_an_order_whether_adjacent_or_not():
    first, second = read(
        "InvoiceNo,StockCode,Quantity,InvoiceDate,UnitPrice,Shipping,Tax\n"
        "1,A,3,2026-01-01 10:00,0.10,2.00,0.05\n"
        "2,A,1,2026-01-01 10:01,0.10,,\n1,B,1,2026-01-01 10:00,0.001,2.00,0.05\n"
    )
    assert [line["sku"] for line in first["lines"]] == ["A", "B"]
    assert (first["total"], second["total"]) == (23_510, 1000)


def test_order_fields_may_be_on_the_first_line_only():
    (order,) = read("Id,Created at,Total,SKU,Quantity,Price\n9,2026-01-01 10:00,7,A,1,3\n,,,B,2,2\n")
    assert (order["total"], len(order["lines"])) == (70_000, 2)


def test_identical_rows_without_ids_are_separate_orders_with_lasting_ids():
    text = "date,amount\n2026-01-01,5\n2026-01-01,5\n"
    first = [order["order_id"] for order in read(text)]
    assert len(set(first)) == 2
    assert [order["order_id"] for order in read(text + "2026-01-02,6\n")][:2] == first


def test_a_time_with_no_offset_is_in_the_shops_zone_across_a_clock_change():
    orders = read("id,date,total\n1,2026-03-28 12:00,5\n2,2026-03-29 12:00,5\n", timezone="Europe/Berlin")
    assert [order["placed_at"] for order in orders] == [utc(2026, 3, 28, 11), utc(2026, 3, 29, 10)]


def test_full_card_numbers_are_kept_only_as_keyed_hashes():
    text = "id,date,total,card number\n1,2026-01-01,5,4242 4242 4242 4242\n2,2026-01-01,5,4242424242424242\n"
    found = reading(text + "3,never,5,4242424242424242\n", card_key=b"one")
    first, second = found.batch.records()
    assert first["card_id"] == second["card_id"] != read(text, card_key=b"another")[0]["card_id"]
    assert "42424242" not in repr([first, second, found.rejected()]).replace(" ", "")


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


@given(
    amounts=st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1, max_size=6),
    marks=st.sampled_from([".,", ",.", ", ", ".'"]),
    grouped=st.booleans(),
)
def test_money_is_exact_in_any_spelling(amounts, marks, grouped):
    spelt = [format(a, ",f" if grouped else "f").translate(str.maketrans(".,", marks)) for a in amounts]
    rows = [("id", "date", "total"), *((at, "2026-01-01", text) for at, text in enumerate(spelt))]
    assert [Decimal(order["total"]).scaleb(-4) for order in read(as_csv(rows, ";"))] == amounts


@given(
    moment=st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)),  # noqa: DTZ001
    spelling=st.sampled_from(
        [
            "%Y-%m-%dT%H:%M:%S",
            "%d.%m.%Y %H:%M:%S",
            "%b %d, %Y %I:%M:%S %p",
            "%Y/%m/%d %H:%M:%S",
            "%Y%m%d%H%M%S",
        ]
    ),
)
def test_times_are_read_in_any_spelling(moment, spelling):
    (order,) = read(as_csv([("id", "date", "total"), (1, format(moment, spelling), 5)]))
    assert to_datetime(order["placed_at"]) == moment.replace(microsecond=0, tzinfo=UTC)


@given(
    st.lists(
        st.tuples(*[st.sampled_from(["2026-01-01", "5", "-1.25", "soon", "", "a,b", 'say "hi"', "x\ny"])] * 2)
    )
)
def test_every_row_becomes_an_order_or_is_rejected(cells):
    found = reading(as_csv([("id", "date", "total"), *((f"o{at}", *pair) for at, pair in enumerate(cells))]))
    kept = found.batch.orders["order_id"].tolist() + [each.text.split(",")[0] for each in found.rejected()]
    assert sorted(kept) == sorted(f"o{at}" for at in range(len(cells)))


@given(st.text('0123456789-/.,;:"\n\r\t\0 eE+é', max_size=80))
def test_any_text_is_read_or_refused_with_a_message(text):
    try:
        found = reading("id,date,sku,quantity,price\n1,2026-01-01,A,1,5\n" + text)
    except InputError as error:
        message = str(error)
        assert message.startswith("orders.csv: ")
    else:
        assert found.batch.orders["order_id"].iloc[0] == "1"
