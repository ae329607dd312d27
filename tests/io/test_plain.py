"""The kernels for large files must read what the general reader does, or decline."""

import csv
import io
import random

import polars as pl
import pytest

from likemind.data.frames.options import ReadOptions
from likemind.io import plain
from likemind.io.delimited import read_delimited, read_if_plain

ROWS = 3000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(plain, "_BLOCK_BYTES", 2000)


def lines(separator=","):
    draw = random.Random(0)
    cells = [
        lambda: draw.randrange(10 ** draw.randint(1, 9)),
        lambda: draw.randrange(10 ** draw.randint(1, 18)),
        lambda: draw.choice(["1", "2.5", "", "Café", "x" * 8, "x" * 9, "x" * 16, "x" * 17]),
        lambda: f"session-{draw.randrange(10**6)}",
    ]
    if separator != "::":
        cells.append(
            lambda: (
                f"{draw.randint(1960, 2040)}-{draw.randint(1, 12):02}-28 "
                f"23:{draw.randrange(60):02}:59"
            )
        )
    return [[str(cell()) for cell in cells] for _ in range(ROWS)]


def both(rows, separator=",", ending="\n", top="user,item,rating,session,time"):
    header = separator.join(top.split(",")[: len(rows[0])])
    content = ending.join([header, *(separator.join(row) for row in rows)]).encode()
    return read_if_plain(content, "f", ReadOptions()), lambda: read_delimited(
        content, "f", ReadOptions()
    )


def as_text(table):
    moments = pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M:%S")
    return table.frame.with_columns(moments).cast(pl.String)


@pytest.mark.parametrize("separator", [",", "\t", "::"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_it_agrees_with_the_general_reader(separator, ending):
    top = (
        "\ufeffuser,item,rating,session,time"
        if ending == "\r\n"
        else "user,item,rating,session,time"
    )
    quick = both(lines(separator), separator, ending, top)[0]
    general = both(lines(separator), separator, ending)[1]()
    assert quick.frame.dtypes[:2] == [pl.Int32, pl.Int64]
    assert as_text(quick).equals(as_text(general))
    assert quick.place(ROWS - 1) == general.place(ROWS - 1)


@pytest.mark.parametrize(
    ("column", "late"),
    [
        *(
            (0, cell)
            for cell in [
                "007",
                "",
                "-1",
                "+1",
                "1.0",
                " 1",
                "1a",
                "é",
                ":",
                "/",
                str(2**31),
                str(2**32 + 5),
                "9" * 19,
                "9" * 40,
                '"12"',
            ]
        ),
        *(
            (4, cell)
            for cell in [
                "2021-02-29 00:00:00",
                "2021-13-01 00:00:00",
                "2021-01-01 24:00:00",
                "2021-01-01",
                "2021-01-0: 00:00:00",
                "2021-01-01 00:00.00",
                "2021/01-01 00:00:00",
                "2021-01-01T00:00:00",
                "",
            ]
        ),
    ],
)
def test_a_late_odd_cell_is_never_changed(column, late):
    rows = lines()
    rows[-5][column] = late
    quick, general = both(rows)
    assert as_text(quick).equals(as_text(general()))


@pytest.mark.parametrize(
    "late",
    [
        ['"a,b"', "1", "2", "x"],
        ['"a\nb"', "1", "2", "x", "y"],
        ['6" ruler', "1", '12"', "x", "y", "z"],
        ['"Cats" live', "1", "2", "x", "y"],
        ['"a \\"b\\""', "1", "2", "x", "y"],
        ['"1', "1", "2", "x", "y"],
        ["1", "2"],
        [""],
    ],
)
def test_it_declines_odd_quotes_and_uneven_lines(late):
    rows = lines()
    rows[-5] = late
    assert both(rows)[0] is None


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
def test_it_reads_standard_quotes(quoting, ending):
    rows, draw = lines(), random.Random(0)
    for row in rows[::3]:
        row[2] = "".join(draw.choices('a,"', k=draw.randint(1, 150)))
    csv.writer(text := io.StringIO(), quoting=quoting, lineterminator=ending).writerows(
        [["user", "item", "rating", "session", "time"], *rows]
    )
    table = read_if_plain(text.getvalue().encode(), "f", ReadOptions())
    assert table.frame.dtypes[::4] == [pl.Int32, pl.Datetime("us")]
    assert as_text(table).fill_null("").rows() == list(map(tuple, rows))


def test_long_words_that_differ_only_at_one_place():
    words = ["x" * at + "y" + "x" * (size - at) for size in range(42) for at in range(size + 1)]
    rows = [[word, word[::-1]] for word in words * 2]
    assert as_text(both(rows)[0]).rows() == list(map(tuple, rows))


def test_uneven_lines_cannot_cancel_out():
    rows = lines()
    rows[-5].append(rows[-4].pop())
    assert both(rows)[0] is None
