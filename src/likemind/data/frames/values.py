"""Numbers and labels, as people and spreadsheets spell them."""

import polars as pl

from likemind._core.arrays import Floats
from likemind._core.tables import unescaped
from likemind.data.frames.table import Table
from likemind.data.ids import Coded, as_text

# "none" is left out: it is a real answer to "which companion?".
MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "(null)", "<na>", "\\n", "?", "-", "--"),
    *("undefined", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
    *("(no genres listed)", "(not set)"),
)
NO_VALUE = (*MISSING, "none", "nil", ".", "\N{EN DASH}", "\N{EM DASH}")
_LARGEST = 1e30  # sums of them must fit in single precision
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_THOUSANDS = r"^-?[1-9]\d{0,2}(MARK\d{3})+(POINT\d*)?$"


def tidy(text: pl.Series, table: Table) -> pl.Series:
    """Without outer spaces, and with one spelling of each accented letter."""
    if not text.str.contains(r"^[ =']| $|[^ -~]").any():
        return text
    cell = pl.first().str.strip_chars().str.strip_chars("\0\ufeff").str.normalize("NFC")
    if table.separator:
        cell = cell.str.replace(r'^="(.*)"$', "$1")  # how exports keep a leading zero from Excel
    return text.to_frame().select(unescaped(cell) if table.separator else cell).to_series()


def blank_as_null(text: pl.Series, markers: tuple[str, ...] = MISSING) -> pl.Series:
    return text.set(text.str.to_lowercase().is_in(markers).fill_null(False), None)


def labels(table: Table, name: str) -> Coded:
    """A column of categories. Spellings that differ only in form are the commonest of them."""
    require_single_values(table, name)
    coded = Coded.of(table.frame[name])
    spelt = tidy(as_text(coded.values), table)
    text = blank_as_null(spelt)
    # Among codes such as EU and APAC, NA is North America or Namibia.
    if text.str.contains("^[A-Z]{2,5}$").all() and text.str.contains("^[A-Z]{2,4}$").any():
        text = spelt.zip_with(spelt.eq_missing("NA"), text)
    forms = text.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
    if forms.drop_nulls().is_in(["true", "false"]).all():
        text = forms
    elif forms.n_unique() < text.n_unique():
        commonest = pl.col("text").sort_by("rows", "text", descending=[True, False]).first()
        spellings = pl.DataFrame({"text": text, "form": forms, "rows": coded.counts()})
        text = spellings.select(commonest.over("form")).to_series()
    return coded.renamed(text, alphabetical=True)


def require_single_values(table: Table, name: str) -> None:
    column = table.frame[name]
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        table.refuse(name, column.is_not_null(), "is not a single number or text.")


def numbers(table: Table, name: str, decimal: str | None, small: bool = False) -> pl.Series:
    """A column as finite numbers, or null. `small` ones never have marks between thousands."""
    parsed, wrong = parse_numbers(table, name, decimal, small)
    if wrong is not None:
        table.refuse(name, wrong, "is not a number.")
    return parsed


def amounts(table: Table, name: str, role: str, decimal: str | None) -> Floats:
    """Ratings or quantities in single precision, with NaN where there is none. Read-only."""
    values, wrong = parse_numbers(table, name, decimal, small=role == "rating")
    if wrong is not None:
        optional = role == "price" or not values.count()
        advice = f" To leave the column out, add {table.column_option({role: 'none'})}"
        table.refuse(name, wrong, f"is not a number.{advice * optional}")
    table.refuse(name, values.cast(pl.Float64).abs() > _LARGEST, "is too large.")
    return values.cast(pl.Float32).to_numpy()


def parse_numbers(
    table: Table, name: str, decimal: str | None, small: bool = False
) -> tuple[pl.Series, pl.Series | None]:
    """The numbers, and which cells hold something else, if any does."""
    column = table.frame[name]
    if column.dtype.is_integer():
        return column, None
    if column.dtype.is_numeric():
        column = column if column.dtype.is_float() else column.cast(pl.Float64)
        if column.is_finite().all():
            return column, None
        return column.set(~column.is_finite().fill_null(True), None), column.is_infinite()
    require_single_values(table, name)
    coded = Coded.of(table.frame[name])
    text = blank_as_null(tidy(coded.values.cast(pl.String), table), NO_VALUE)
    bare = _bare_numbers(text)
    mark = decimal or _decimal_mark(bare, table, small)
    if mark is None:
        options = " or ".join(table.option("decimal", each) for each in ("point", "comma"))
        unsure = coded.rows_with(bare.str.contains("[.,]"))
        table.refuse(name, unsure, f"may have a decimal mark or a thousands mark. Add {options}.")
    group, point = (".", ",") if mark == "comma" else (",", ".")
    thousands = _THOUSANDS.replace("MARK", f"[{group}]").replace("POINT", f"[{point}]")
    grouped = bare.str.contains(thousands).fill_null(False)
    bare = bare.str.replace_all(group, "", literal=True).zip_with(grouped, bare)
    values = bare.str.replace(point, ".", literal=True).cast(pl.Float64, strict=False)
    wrong = text.is_not_null() & ~values.is_finite().fill_null(False)
    rows = coded.positions()
    return values.set(wrong, None).gather(rows), wrong.gather(rows) if wrong.any() else None


def _bare_numbers(text: pl.Series) -> pl.Series:
    """Without currency signs and spaces between thousands, and with a plain minus in front."""
    return (
        text.str.normalize("NFKC")
        .str.to_lowercase()
        .replace(_TRUTHS)
        .str.replace("\N{MINUS SIGN}", "-")
        .str.replace(r"\s*\p{Sc}\s*", "")
        .str.replace_all("[ '\N{RIGHT SINGLE QUOTATION MARK}](\\d{3})", "$1")
        .str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")
    )


def _decimal_mark(bare: pl.Series, table: Table, small: bool) -> str | None:
    """What the column shows the decimal mark to be. `1,234` alone shows nothing."""
    bare = bare.filter(bare.str.contains(r"^[-+]?[\d.,]+(e[-+]?\d+)?$"))
    unsure = bare.str.contains(r"^-?[1-9]\d{0,2}[.,]\d{3}$") & (not small)
    sure = bare.filter(~unsure)
    if sure.str.contains(r"^[^,]*,[^,.]*$|\.\d{3}\.").any():
        return "comma"
    if sure.str.contains(r"[.,]").any() or not unsure.any():
        return "point"
    if bare.str.contains(",").any():
        return "point" if table.separator == "," else None
    # Where semicolons separate fields, 1.200 beside 950 may well be twelve hundred.
    beside_hundreds = len(sure) and not sure.str.contains(r"\d{4}").any()
    return None if table.separator == ";" and beside_hundreds else "point"
