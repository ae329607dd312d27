"""What reproducing a paper gives: findings in words, tables and figures."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl


@dataclass(frozen=True, eq=False)
class Table:
    key: str  # names its file, and its entry in JSON
    title: str
    frame: pl.DataFrame  # column names are shown as they are
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(key: str, title: str, rows: Any, notes: tuple[str, ...] = ()) -> "Table":
        return Table(key, title, pl.DataFrame(rows, infer_schema_length=None).fill_nan(None), notes)


@dataclass(frozen=True)
class BoxPlot:
    key: str
    title: str
    measure: str
    values: dict[str, list[float]]  # a box for each name
    caption: str
    references: dict[str, float] = field(default_factory=dict)  # lines across the plot


@dataclass(frozen=True, eq=False)
class Reproduction:
    paper: str  # such as haddad-2015
    title: str
    citation: str
    protocol: tuple[str, ...]  # the data, the split, and our reading of what the paper leaves open
    findings: tuple[str, ...]
    tables: tuple[Table, ...]
    figures: tuple[BoxPlot, ...] = ()
    command: str = ""  # that made it

    def to_json(self) -> dict[str, Any]:
        return {
            "paper": self.paper,
            "command": self.command,
            "protocol": self.protocol,
            "findings": self.findings,
            "tables": {table.key: table.frame.to_dicts() for table in self.tables},
            "figures": {figure.key: figure.values for figure in self.figures},
        }
