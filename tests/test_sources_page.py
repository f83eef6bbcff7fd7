import io

from tests.pages import Client, words
from tests.payloads import shopify_export
from tests.shops import trained_shop


def upload(client, text, name="../March orders.csv"):
    return client.post("/sources/uploads", file=(io.BytesIO(text.encode()), name))


def test_an_upload_is_previewed_before_anything_is_stored(desk):
    client = Client(desk)
    preview = upload(client, shopify_export(trained_shop().orders[:8]))
    assert "Shopify export March_orders.csv 8 orders and 0 rejected rows" in words(preview)
    assert desk.counts() == (0, 0, 0)
    page = words(client.post(preview.request.path, action="import"))
    assert "8 new" in page
    assert "cannot reveal shared or many cards; rings on one IP address or device." in page
    assert client.http.get(preview.request.path).status_code == 404


def test_the_preview_takes_columns_and_formats_that_cannot_be_guessed(desk):
    client = Client(desk)
    preview = upload(client, "Ref,When,Total\n1,01/02/2026,5\n")
    assert "no column looks like when the order was placed" in words(preview)
    choices = {"column placed_at": "When", "column order_id": "Ref"}
    assert "either day first or month first" in words(client.post(preview.request.path, **choices))
    client.post(preview.request.path, action="import", date_order="month-first", **choices)
    assert desk.export()["1"]["placed_at"].startswith("2026-01-02")


def test_rejected_lines_download_with_their_orders_others_so_that_sending_them_again_loses_none(desk):
    desk.store(
        "order_id;placed_at;sku;quantity;unit_price\n1;2026-02-01;A;1;5\n2;2026-02-01;A;1;5\n1;2026-02-01;B;two;7\n"
        "3;2026-02-01;A;1;5\n3;2026-02-01;B;1;1;surplus\n4;never;=SUM(1);-1;-2,5\n"
    )
    client = Client(desk)
    text = client.http.get(f"/sources/{desk.status()['sources'][0]['id']}/rejected").text
    assert "4;never;'=SUM(1);-1;-2,5" in text
    preview = upload(client, text.replace("two", "2").replace(";surplus", ""))
    client.post(preview.request.path, action="import")
    assert {i: row["total"] for i, row in desk.export().items()} == {"1": "19.00", "2": "5.00", "3": "6.00"}


def test_status_has_each_sources_counts_and_lag(desk):
    desk.store("order_id,placed_at,total\n1,2026-02-14 23:00,5\n2,soon,5\n")
    (source,) = desk.status()["sources"]
    assert [source[name] for name in ("kind", "orders", "rejected", "lag_seconds")] == ["file", 1, 1, 3600]
