"""Workbooks, JSON and Parquet, the platforms' exports, and files too large to read at once."""

import json
import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from orderwatch.errors import InputError
from orderwatch.orders import Batch
from orderwatch.sources import contents, delimited, formats
from orderwatch.sources.files import OrderFile
from orderwatch.sources.options import ReadOptions
from tests.payloads import shopify_export, shopify_order
from tests.shops import trained_shop
from tests.test_reading import read, reading, utc

CSV = """order_id,placed_at,sku,quantity,unit_price
007,2026-03-01 09:30,A,2,1.1250
007,2026-03-01 09:30,B,1,5
8,2026-03-02 00:00,A,1,0.1
"""
NESTED = [
    {
        "id": "007",
        "createdAt": "2026-03-01T09:30:00Z",
        "items": [{"sku": "A", "qty": 2, "price": 1.125}, {"sku": "B", "qty": 1, "price": 5}],
    },
    {"id": 8, "createdAt": "2026-03-02", "items": [{"sku": "A", "qty": 1, "price": 0.1}]},
]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(NESTED),
        json.dumps({"data": {"orders": NESTED}}, indent=2),
        "\n".join(map(json.dumps, NESTED)),
        ("\r\n\r\n".join(map(json.dumps, NESTED))).encode("utf-16"),
    ],
    ids=["list", "wrapped", "lines", "utf-16 lines"],
)
def test_json_reads_like_the_csv(text):
    assert read(text, "orders.json") == read(CSV)


def typed_rows():
    first, second = datetime.fromisoformat("2026-03-01 09:30"), datetime.fromisoformat("2026-03-02")
    return [["007", first, "A", 2, 1.125], ["007", first, "B", 1, 5], ["8", second, "A", 1, 0.3 - 0.2]]


def workbook(rows):
    with xlsxwriter.Workbook("made.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Exported for the accountant")
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Orders")
        for at, row in enumerate([["March"], [], CSV.splitlines()[0].split(","), *rows]):
            sheet.write_row(at, 1, row)
    return Path("made.xlsx").read_bytes()


def test_a_workbook_reads_like_the_csv_whichever_sheet_has_the_orders():
    assert read(workbook(typed_rows()), "orders.xlsx") == read(CSV)


def test_an_id_that_a_workbook_has_rounded_is_rejected():
    (rejected,) = reading(workbook([[1234567890123456789, *typed_rows()[0][1:]]]), "orders.xlsx").rejected()
    assert (rejected.row, "spreadsheet" in rejected.reason) == (4, True)


def test_parquet_reads_like_the_csv():
    rows = [[*row[:4], Decimal(f"{row[4]:.3f}")] for row in typed_rows()]
    pq.write_table(pa.table(list(zip(*rows, strict=True)), CSV.splitlines()[0].split(",")), "made.parquet")
    assert read(Path("made.parquet").read_bytes(), "orders.parquet") == read(CSV)


def test_a_record_with_a_bad_line_is_rejected_whole_and_the_rest_goes_in():
    bad = NESTED[0] | {"items": [*NESTED[0]["items"], {"sku": "C", "qty": "many", "price": 1}]}
    deep = {"id": 9, "x": json.loads('{"a":' * 40 + "1" + "}" * 40)}
    found = reading("\n".join([json.dumps(bad), json.dumps(NESTED[1]), '{"id": 3,', json.dumps(deep)]))
    assert found.batch.orders["order_id"].tolist() == ["8"]
    first, second, third = found.rejected()
    assert (first.row, json.loads(first.text)["id"]) == (1, "007")
    assert (second.row, "not valid JSON" in second.reason, "32 levels" in third.reason) == (3, True, True)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("[" * 100_000, "nested more than 32"),
        (b"PK\x03\x04 cut", "not a spreadsheet"),
        (b"PAR1 cut", "damaged"),
        ('[{"id": 1}', "not valid JSON"),
    ],
    ids=["deep", "workbook", "parquet", "json"],
)
def test_a_damaged_file_says_so(content, complaint):
    with pytest.raises(InputError, match=complaint):
        read(content)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(formats, "MAX_SHEET_BYTES", 2**20)
    with zipfile.ZipFile("made.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sheet.xml", " " * 2**21)
    with pytest.raises(InputError, match="unpacks to more than 1 MB"):
        read(Path("made.xlsx").read_bytes())


def test_shopifys_export_and_json_give_the_same_orders_and_offer_no_hindsight():
    orders = trained_shop().orders[:30]
    exported = reading(shopify_export(orders))
    fields = ("order_id", "order_name", "placed_at", "total", "email", "shipping_address", "lines")
    both = [exported.batch.records()[::-1], read(json.dumps({"orders": list(map(shopify_order, orders))}))]
    first, second = ([{name: order[name] for name in fields} for order in each] for each in both)
    assert first == second
    assert [order["total"] for order in first] == [order["total"] for order in orders]
    assert "device_id" not in exported.layout.mapping
    assert {exported.layout.roles[name] for name in ("Risk Level", "Device ID")} == {"shown"}


EXPORTS = {
    "stripe": (
        "id,Created date (UTC),Amount,Amount Refunded,Currency,Converted Amount,Status,"
        "Seller Message,Card ID,Invoice Number\n"
        "ch_1,2026-07-01 10:00:00,12.50,0.00,usd,9.10,Paid,ok,card_1,INV-1\n",
        {
            "order_id": "ch_1",
            "placed_at": utc(2026, 7, 1, 10),
            "total": 125_000,
            "currency": "USD",
            "card_id": None,
        },
    ),
    "square items": (
        "Date,Time,Time Zone,Item,Qty,Gross Sales,Discounts,Net Sales,Tax,"
        "Transaction ID,Device Name,Event Type\n"
        + "2026-07-01,10:00:00,Pacific Time (US & Canada),Scone,1.0,$5.00,-$1.00,"
        "$4.00,$0.30,T1,Till,Payment\n" * 2,
        {"order_id": "T1", "placed_at": utc(2026, 7, 1, 17), "total": 86_000, "tax": 6000, "device_id": None},
    ),
    "square refund": (
        "Date,Time,Time Zone,Total Collected,Transaction ID,Event Type\n"
        "2026-07-01,10:00:00,London,($0.95),T1,Refund\n",
        {"order_id": "T1-refund", "placed_at": utc(2026, 7, 1, 9), "total": -9500},
    ),
    "etsy": (
        "Sale Date\tOrder ID\tBuyer User ID\tNumber of Items\tOrder Value\tOrder Total\tSKU\n"
        "1/2/2026\t55\tb1\t2\t17\t21.13\tA,B\n",
        {"placed_at": utc(2026, 1, 1, 15), "total": 211_300, "customer_id": "b1", "lines": None},
    ),
    "amazon": (
        "amazon-order-id\tpurchase-date\tsku\tquantity\titem-price\titem-tax\tshipping-price\tshipping-tax\titem-promotion-discount\n"
        + "1-1\t2026-07-01T10:00:00+00:00\tA\t3\t30.00\t3.00\t2.00\t0.20\t-1.00\n" * 2
        + "1-1\t2026-07-01T10:00:00+00:00\tB\t0\t\t\t\t\t\n",
        {"total": 684_000, "tax": 64_000, "discount": 20_000},
    ),
    "webtoffee": (
        "order_id,order_date,order_total,order_currency,shipping_tax_total,customer_id,line_item_1,line_item_2\n"
        "4,16-05-2026 07:00:00,9,EUR,0,0,name:Cup|sku:C|quantity:2|total:8.00,"
        "name:Lid|sku:L|quantity:1|total:1.00\n",
        {
            "total": 90_000,
            "customer_id": None,
            "lines": [
                {"sku": "C", "description": "Cup", "quantity": 2, "line_total": 80_000},
                {"sku": "L", "description": "Lid", "quantity": 1, "line_total": 10_000},
            ],
        },
    ),
    "advanced order export": (
        "Order Number,Order Date,Email (Billing),SKU,Name,Quantity,Item Cost,Order Total Amount\n"
        "4,2026-07-01 10:00,a@example.com,C,Cup,2,4,13\n4,2026-07-01 10:00,a@example.com,L,Lid,1,1,13\n",
        {"order_id": "4", "total": 130_000, "email": "a@example.com"},
    ),
    "magento": (
        'ID,"Purchase Date","Grand Total (Base)","Grand Total (Purchased)"\n'
        '000000042,"Jul 1, 2026 10:00:00 AM","$1,036.39",950.00\n',
        {"order_id": "000000042", "placed_at": utc(2026, 7, 1, 1), "total": 10_363_900},
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
@pytest.mark.parametrize("spelling", [str, str.upper], ids=["as written", "header in capitals"])
def test_a_platforms_export_needs_no_mapping(name, spelling):
    text, expected = EXPORTS[name]
    header, _, rows = text.partition("\n")
    found = reading(f"{spelling(header)}\n{rows}", timezone="Asia/Tokyo")
    (order,) = found.batch.records()
    assert found.layout.preset
    assert {field: order.get(field) for field in expected} == expected


def in_parts(text, size):
    Path("parts.csv").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contents, "BLOCK_BYTES", size)
        patch.setattr(delimited, "_LOOK_AHEAD_LINES", 3)
        patch.setattr(formats, "RECORDS_PER_BLOCK", size // 50)
        shares = []
        readings = list(OrderFile(Path("parts.csv"), ReadOptions()).readings(shares.append))
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)
    return readings


def summary(readings):
    orders = Batch.concat(each.batch for each in readings).records()
    rejected = sorted((row.row, row.text) for each in readings for row in each.rejected())
    return sorted(orders, key=lambda order: order["row"]), rejected


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(
            st.integers(1, 12), st.sampled_from(["1", "2.5", "lots"]), st.sampled_from(["", '"two\nlines"'])
        ),
        min_size=20,
        max_size=40,
    ),
    st.sampled_from(["order_id", "comment"]),
)
def test_a_file_read_in_parts_gives_what_it_does_whole(rows, first_column):
    text = f"{first_column},placed_at,quantity,unit_price,description\n" + "".join(
        f"{n},2026-01-01,{q},4,{d}\n" for n, q, d in rows
    )
    parts = in_parts(text, 150)
    assert len(parts) > 1
    assert summary(parts) == summary([reading(text)])


def test_a_later_part_settles_a_format_and_brings_a_field_for_the_whole_file():
    dates = ["01/02/2026"] * 30 + ["13/02/2026"]
    records = [
        {"id": n, "date": date, "total": 5} | ({"email": "a@example.com"} if n == 29 else {})
        for n, date in enumerate(dates)
    ]
    orders, _ = summary(in_parts("\n".join(map(json.dumps, records)), 300))
    assert (len(orders), orders[0]["placed_at"], orders[29]["email"]) == (
        31,
        utc(2026, 2, 1),
        "a@example.com",
    )


def test_an_export_with_ids_on_first_rows_only_survives_being_split():
    text = shopify_export(trained_shop().orders[:60])
    assert summary(in_parts(text, 1500)) == summary([reading(text)])


def test_currencies_and_digits_mean_the_same_however_they_are_typed(desk):
    spellings = ("EUR", "eur.", "€", "\uff25\uff35\uff32")
    rows = "".join(f"{n},2026-03-01,\uff16\uff12\uff0e\uff15,{code}\n" for n, code in enumerate(spellings))
    desk.store("order_id,placed_at,total,currency\n" + rows)
    assert [(row["total"], row["currency"]) for row in desk.export().values()] == [("62.50", "EUR")] * 4


def test_a_comment_above_json_lines_spoils_only_its_own_line(desk):
    rows = "".join(f'{{"order_id": {n}, "placed_at": "2026-03-01", "total": 5}}\n' for n in range(4))
    desk.store("# exported on Monday\n" + rows)
    assert desk.counts() == (4, 0, 1)
