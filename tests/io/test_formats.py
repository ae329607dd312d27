import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

import likemind as lm

FRAME = pl.DataFrame(
    {"user": ["007", "7"], "item": ["NA", "9007199254740993"], "rating": [4.0, 3.5]}
)
CSV = FRAME.write_csv().encode()


def written(method):
    method(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("export/ratings.csv", content)
        archive.writestr("__MACOSX/export/._ratings.csv", b"\0\5\26\7")
    return buffer.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(
        buffer := io.BytesIO(), {"default_date_format": "d/m/yy h:mm"}
    ) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(place, 1, row)
    return buffer.getvalue()


FORMATS = {
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": zipped(CSV),
    "parquet": written(FRAME.write_parquet),
    "arrow": written(FRAME.write_ipc),
    "workbook": written(FRAME.write_excel),
    "json lines": FRAME.write_ndjson(),
    "json": FRAME.write_json(),
    "json under a key": json.dumps({"count": 2, "results": FRAME.to_dicts()}, indent=2),
    "json arrays": json.dumps([FRAME.columns, *FRAME.rows()]),
    "json of lists": json.dumps(FRAME.to_dict(as_series=False)),
    "pandas columns": FRAME.to_pandas().to_json(),
    "pandas split": FRAME.to_pandas().to_json(orient="split"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_the_content_tells_the_format(rows, name):
    assert sorted(rows(FORMATS[name], "export")) == FRAME.rows()


@pytest.mark.parametrize(
    "name", ["gzip", "xz", "zip", "parquet", "arrow", "workbook", "json", "json lines"]
)
def test_a_file_that_is_cut_off_is_refused(rows, name):
    with pytest.raises(lm.LikemindError, match="export"):
        rows(FORMATS[name][:-9], "export")


@pytest.mark.parametrize("odd", ["", '{"user": {"id": "x"}, "item": "a", "rating": NaN}\n'])
def test_json_keeps_long_ids_and_flattens_records(write, odd):
    data = lm.load(
        write(
            '{"user": {"id": 17850.0}, "item": 9007199254740993, "rating": 4,'
            ' "context": {"mood": "up"}}\n\n'
            '{"user": {"id": "17850"}, "item": 1.0, "rating": "3.5"}\n' + odd
        ),
        context=["mood"],
    )
    assert data.to_frame().rows() == [
        ("17850", "1", 3.5, None),
        ("17850", "9007199254740993", 4, "up"),
    ]


@pytest.mark.parametrize(
    ("third", "message"),
    [
        ('{"user": 1, "item": 2, "rating": "four"}', "line 3, column 'rating': 'four'"),
        ('{"user": 1, "item": }', "line 3, column 21: this is not valid JSON"),
        ("7", "line 3: a record should be an object"),
        ('{"user": [1], "item": 2, "rating": 1}', "column 'user'"),
    ],
)
def test_json_errors_name_the_line(rows, third, message):
    with pytest.raises(lm.LikemindError, match=message):
        rows('{"user": 1, "item": 1, "rating": 1}\n' * 2 + third)


def test_the_sheets_of_a_workbook_are_like_the_files_of_a_folder(write):
    moment = datetime(2020, 4, 3, 10, 30)
    content = workbook(
        Notes=[["Exported for the team"]],
        Sales=[["April"], [], ["Customer ID", "SKU", "Date"], [17850, 1234567890123, moment]],
        Products=[["SKU", "Name"], [1234567890123, "Lamp"]],
        Empty=[],
    )
    data = lm.load(write(content, "shop.xlsx"))
    assert data.to_frame().rows() == [("17850", "1234567890123", moment.replace(tzinfo=UTC))]
    assert data.items.titles.to_list() == ["Lamp"]


def opendocument(*rows):
    """Each cell is a type and a value. Like LibreOffice, it repeats a blank row to the end."""
    value = {"string": "string-value", "float": "value", "date": "date-value"}
    cells = (
        "".join(
            f'<table:table-cell office:value-type="{kind}" office:{value[kind]}="{text}"/>'
            for kind, text in row
        )
        for row in rows
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            '<table:table table:name="Sales">'
            + "".join(f"<table:table-row>{each}</table:table-row>" for each in cells)
            + '<table:table-row table:number-rows-repeated="1048570">'
            '<table:table-cell table:number-columns-repeated="1024"/>'
            "</table:table-row></table:table>",
        )
    return buffer.getvalue()


SALES = {
    "xls": Path(__file__).with_name("sales.xls").read_bytes(),  # the same cells, under a title
    "ods": opendocument(
        [("string", name) for name in ("Customer ID", "SKU", "Stars", "Date")],
        [("float", 17850), ("string", "007"), ("float", 4.5), ("date", "2020-04-03T10:30:00")],
        [("string", "Łucja"), ("float", 1234567890123), ("float", 3), ("date", "2020-04-04")],
    ),
}


@pytest.mark.parametrize("kind", SALES)
def test_older_and_open_workbooks(rows, kind):
    assert rows(SALES[kind], "export") == [
        ("17850", "007", 4.5, datetime(2020, 4, 3, 10, 30, tzinfo=UTC)),
        ("Łucja", "1234567890123", 3, datetime(2020, 4, 4, tzinfo=UTC)),
    ]
    with pytest.raises(lm.LikemindError, match="export"):
        rows(SALES[kind][:700], "export")


def test_a_parquet_file_is_read_under_any_name(rows):
    assert sorted(rows(FORMATS["parquet"], "user=1/[a]*.export")) == FRAME.rows()


def test_unlike_sheets_ask_for_a_choice(rows):
    content = workbook(
        A=[["user", "item"], ["u", "a"]], B=[["user", "item", "rating"], ["v", "b", 2]]
    )
    with pytest.raises(lm.LikemindError, match="--sheet A"):
        rows(content)
    assert rows(content, sheet="b") == [("v", "b", 2)]


@pytest.mark.parametrize("corner", ["", "user"])
def test_a_matrix_is_read_only_when_asked_for(rows, corner):
    content = f"{corner},101,102,103\nu1,5,,0\nu2,,3.5,NA\n"
    with pytest.raises(lm.LikemindError, match="--matrix"):
        rows(content)
    assert rows(content, matrix=True) == [("u1", "101", 5), ("u1", "103", 0), ("u2", "102", 3.5)]


def test_zeros_are_the_gaps_of_a_full_matrix(rows):
    assert rows("user,a,b\nu,0,4\nv,2,0\n", matrix=True) == [("u", "b", 4), ("v", "a", 2)]
    assert rows("0,1\n1,0\n", matrix=True, header=False) == [("1", "2", 1), ("2", "1", 1)]


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CSV))))
    assert sorted(lm.load("-").to_frame().rows()) == FRAME.rows()
