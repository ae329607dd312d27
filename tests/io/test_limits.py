import gzip
import io
import zipfile

import pytest
import xlsxwriter

import likemind as lm
from likemind.data.frames import limits


def test_a_long_line(rows):
    with pytest.raises(lm.LikemindError, match="line 2: a line may be up to 8 MB"):
        rows("user,item\nu," + "x" * limits.LONGEST_LINE + "\n")


def test_a_long_value_within_the_limit(rows):
    assert rows('user,item,review\nu,a,"' + "x\n" * 200_000 + '"\n') == [("u", "a")]


def test_too_many_columns(rows):
    with pytest.raises(lm.LikemindError, match="20,001 columns"):
        rows("x," * limits.MOST_COLUMNS + "x\n")


@pytest.mark.parametrize("depth", [limits.DEEPEST_NESTING + 1, 100_000])
@pytest.mark.parametrize("lines", [1, 2])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_deep_json(rows, depth, lines, opening, closing):
    with pytest.raises(lm.LikemindError, match="nested up to 32 levels"):
        rows(f'{{"user": 1, "item": 2, "x": {opening * depth}1{closing * depth}}}\n' * lines)


def zipped(content, name="data.csv"):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "pack", [gzip.compress, zipped, lambda content: zipped(gzip.compress(content))]
)
def test_a_file_that_unpacks_to_far_more(rows, monkeypatch, pack):
    monkeypatch.setattr(limits, "UNPACKED_ALLOWANCE", 2**20)
    with pytest.raises(lm.LikemindError, match="more than 200 times its size"):
        rows(pack(b"u,a\n" * 2**20))


def test_an_archive_inside_an_archive(rows):
    with pytest.raises(lm.LikemindError, match="inside an archive"):
        rows(zipped(zipped("user,item\nu,a\n"), "inner.csv.zip"))


def test_a_stray_cell_far_from_the_table(rows):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "user")
        sheet.write("XFD1048576", 1)
    with pytest.raises(lm.LikemindError, match="1,048,576 rows by 16,384 columns"):
        rows(buffer.getvalue())
