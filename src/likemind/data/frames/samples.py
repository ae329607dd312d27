"""What a column's first values look like."""

import polars as pl

from likemind.data.feedback import is_known_type
from likemind.data.frames.outliers import HIGHEST_USUAL_RATING
from likemind.data.frames.values import NO_VALUE, blank_as_null

_ROWS = 1000
_EARLIEST_EPOCH = 1e8  # 1973
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(st|nd|rd|th)?", r"(\d\d){1,2}"
_DATE = (
    rf"(?i)^(\w+,? )?(\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|{_DAY}[-/.]{_DAY}[-/.]{_YEAR}"
    rf"|{_DAY}[- ]{_MONTH}[-, ]+{_YEAR}|{_MONTH} +{_DAY},?( {_YEAR})?)"
    r"([T, ]+(at )?\d\d?:\d\d.*)?$"
)
# A workbook puts a bare time of day on a day in 1899.
WORKBOOK_DAY = r"^1899-12-3\d "
_CLOCK = rf"^\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*(?i:[ap]m)?$|{WORKBOOK_DAY}"


class Sample:
    """The text of the first values that are not blank. Each test asks about most of them."""

    def __init__(self, column: pl.Series) -> None:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
            column = pl.Series(dtype=pl.String)
        if column.head(_ROWS).has_nulls():
            column = column.drop_nulls()
        text = column.head(_ROWS).cast(pl.String).str.strip_chars()
        self.text = blank_as_null(text, NO_VALUE).drop_nulls()

    def mostly(self, pattern: str) -> bool:
        return 2 * self.text.str.contains(pattern).sum() >= len(self.text) > 0

    def has_numbers(self) -> bool:
        return self.mostly(r"^[-+]?[\d.,]+([eE][-+]?\d+)?$")

    def has_dates(self) -> bool:
        return self.mostly(_DATE)

    def has_clocks(self) -> bool:
        return self.mostly(_CLOCK)

    def has_epochs(self) -> bool:
        return (rough_numbers(self.text) >= _EARLIEST_EPOCH).sum() > 0.9 * len(self.text)

    def has_ratings(self) -> bool:
        """Whether all are small whole or half numbers."""
        values = rough_numbers(self.text)
        stars = (values.abs() <= HIGHEST_USUAL_RATING) & (values % 0.5 == 0)
        return stars.sum() == len(self.text) > 0

    def has_id_lists(self) -> bool:
        """Whether cells hold several ids each, under a name such as `items` or `History`."""
        is_plural = self.text.name.lower().endswith(("s", "history", "list", "sequence"))
        return is_plural and self.mostly(r"^\W*([\w-]*\d[\w-]*[\s,;|'\"]+)+[\w-]*\d[\w-]*\W*$")

    def has_event_types(self) -> bool:
        """Whether any is a type that we know."""
        return any(map(is_known_type, self.text.unique(maintain_order=True).head(50)))


def rough_numbers(text: pl.Series) -> pl.Series:
    """Enough to tell what a column holds. Null stands for anything but a finite number."""
    values = text.str.strip_chars().str.replace(",", ".").cast(pl.Float64, strict=False)
    return values.set(~values.is_finite().fill_null(False), None)
