"""The rows that are set aside, each for one reason."""

import numpy as np
import polars as pl

from likemind._core.arrays import Mask, Positions
from likemind.data.frames.table import Table, distinct_names

_EMPTY = ""


class RejectedRows:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.kept: Mask | None = None  # None while every row is
        self._rows: dict[str, Positions] = {}

    def set_aside(self, reason: str, rows: Mask | Positions) -> None:
        """`reason` completes "3 rows ...". A row keeps the first reason that it is given."""
        positions = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        if self.kept is not None:
            positions = positions[self.kept[positions]]
        if len(positions):
            if self.kept is None:
                self.kept = np.ones(len(self.table), np.bool_)
            self.kept[positions] = False
            self._rows[reason] = np.concatenate([self._rows.get(reason, positions[:0]), positions])

    def skip_empty(self, rows: Positions) -> None:
        """Empty rows are not data, so they are not counted."""
        self.set_aside(_EMPTY, rows)

    def counts(self) -> dict[str, int]:
        return {reason: len(rows) for reason, rows in self._rows.items() if reason != _EMPTY}

    def summary(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.counts().items())

    def frame(self) -> pl.DataFrame:
        """The rows as they were read, after their file, line and reason."""
        counts = self.counts()
        rows = np.concatenate([np.empty(0, np.intp), *(self._rows[reason] for reason in counts)])
        which = np.repeat(np.arange(len(counts)), list(counts.values()))
        order = np.argsort(rows)
        reasons = pl.Series("reason", list(counts), pl.String).gather(which[order])
        cells = self.table.frame[rows[order]].cast({pl.Enum: pl.String, pl.Categorical: pl.String})
        columns = [*self.table.origins(rows[order]), reasons, *map(_flat, cells)]
        names = distinct_names(column.name for column in columns)
        return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _flat(column: pl.Series) -> pl.Series:
    """A CSV file has no place for lists."""
    if not column.dtype.is_nested():
        return column
    return pl.Series(
        column.name, [each and str(each) for each in column.to_list()], pl.String, strict=False
    )
