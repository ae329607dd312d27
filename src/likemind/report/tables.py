"""One table, for a page and as CSV, Markdown and LaTeX. Users' text stays text in each."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from likemind._core.tables import for_spreadsheets

_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|~&$#!]")
_LATEX_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    # A bracket or a star that begins a row would be read as part of the line break before it.
    | {mark: "{" + mark + "}" for mark in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\N{PLUS-MINUS SIGN}": r"$\pm$",
    }
)


def plain(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.4f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


class Cell(NamedTuple):
    text: str
    number: float | None  # what it sorts by
    is_best: bool


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: Sequence[Any]  # None and NaN are blanks
    show: Callable[[Any], str] = plain
    best: Callable[[Iterable[Any]], Any] | None = None  # `min` or `max`: that value is bold
    hint: str = ""
    holds_specs: bool = False

    @cached_property
    def known(self) -> list[Any]:
        """The values, with None for every blank."""
        return [None if isinstance(v, float) and math.isnan(v) else v for v in self.values]

    @cached_property
    def is_numeric(self) -> bool:
        return any(
            type(value) is not bool and isinstance(value, int | float) for value in self.known
        )

    @property
    def highest_first(self) -> bool:
        """Whether the first click on its heading sorts downwards, to put the best on top."""
        return self.best is max

    def cells(self) -> list[Cell]:
        texts = ["" if value is None else self.show(value) for value in self.known]
        best = None
        if self.best and len(set(texts) - {""}) > 1:
            # Values that read the same are marked alike.
            best = self.show(self.best(value for value in self.known if value is not None))
        return [
            Cell(text, value if self.is_numeric else None, text == best)
            for text, value in zip(texts, self.known, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class Table:
    key: str  # names its files, and its element in a page
    title: str
    columns: Sequence[Column]
    notes: Sequence[str] = ()
    # A class for each row of a page: "muted" greys it, "folded" hides it until asked for.
    row_classes: Sequence[str] = ()

    @classmethod
    def of(cls, key: str, title: str, frame: pl.DataFrame, notes: Sequence[str] = ()) -> "Table":
        return cls(key, title, [Column(column.name, column.to_list()) for column in frame], notes)

    @cached_property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells() for column in self.columns), strict=True))

    def exports(self) -> dict[str, str]:
        """The text of each of its files, by name."""
        texts = {"csv": self.to_csv(), "md": self.to_markdown(), "tex": self.to_latex()}
        return {f"{self.key}.{suffix}": text for suffix, text in texts.items()}

    def to_csv(self) -> str:
        """With every digit of the numbers."""
        frame = pl.DataFrame({column.name: column.known for column in self.columns}, strict=False)
        return for_spreadsheets(frame).write_csv()

    def to_markdown(self) -> str:
        header, *body = self._texts(_markdown, "**{}**")
        rule = ["---:" if column.is_numeric else ":---" for column in self.columns]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *body)]
        paragraphs = [f"### {_markdown(self.title)}", "\n".join(lines), *map(_markdown, self.notes)]
        return "\n\n".join(paragraphs) + "\n"

    def to_latex(self) -> str:
        header, *body = (" & ".join(row) + r" \\" for row in self._texts(_latex, r"\textbf{{{}}}"))
        alignment = "".join("r" if column.is_numeric else "l" for column in self.columns)
        caption = _latex(" ".join([f"{self.title}.", *self.notes]))
        lines = [
            r"% Needs \usepackage{booktabs,adjustbox}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{self.key}}}",
            r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.85\textheight}",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{adjustbox}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _texts(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        body = [
            [bold.format(escape(cell.text)) if cell.is_best else escape(cell.text) for cell in row]
            for row in self.rows
        ]
        return [[escape(column.name) for column in self.columns], *body]


def _markdown(text: str) -> str:
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", " ".join(text.split()))


def _latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)
