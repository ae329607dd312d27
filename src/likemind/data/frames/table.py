"""A table as it was read, which can say where each of its rows came from."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Mask, Positions
from likemind._core.errors import LikemindError
from likemind._core.words import counted, name_key, shown
from likemind.data.ids import as_integers, as_text


class Part(NamedTuple):
    """The rows that one file or sheet gave."""

    name: str
    lines: range | Positions
    unit: str = "line"


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    name: str
    parts: tuple[Part, ...]
    from_file: bool = True
    textual: bool = False  # every cell is text, as in a CSV file
    headed: bool = True  # if not, the columns are named 1, 2, 3...
    separator: str | None = None
    flaws: Mapping[int, str] = field(default_factory=dict)  # rows that are no records, and why
    notes: tuple[str, ...] = ()
    warning: str | None = None  # a guess about the file that the user should check
    hashed: bool = False  # whether e-mail addresses as user ids were replaced
    format: str | None = None  # the known format or layout that it was read as
    roles: Mapping[str, str | None] = field(default_factory=dict)  # as that format declares them

    @staticmethod
    def of(frame: pl.DataFrame, name: str, from_file: bool = True) -> "Table":
        """From typed columns. Rows count from 1 in a file, and from 0 in a frame."""
        rows = range(from_file, len(frame) + from_file)
        return Table(frame, name, (Part(name, rows, "row"),), from_file)

    def __len__(self) -> int:
        return len(self.frame)

    def with_frame(self, frame: pl.DataFrame) -> "Table":
        return replace(self, frame=frame)

    def gather(self, rows: Positions) -> "Table":
        """These rows, in ascending order and perhaps repeated, with their origins and flaws."""
        starts = np.cumsum([0, *(len(part.lines) for part in self.parts)])
        groups = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        parts = tuple(
            part._replace(lines=_as_array(part.lines)[group - start])
            for part, group, start in zip(self.parts, groups, starts, strict=False)
        )
        flawed = np.flatnonzero(np.isin(rows, list(self.flaws))).tolist()
        flaws = {row: self.flaws[rows[row]] for row in flawed}
        return replace(self, frame=self.frame[rows], parts=parts, flaws=flaws)

    def take(self, kept: Mask) -> "Table":
        return self if kept.all() else self.gather(np.flatnonzero(kept))

    def flawed_rows(self) -> dict[str, Positions]:
        """The rows that the reader found to be no interactions, by reason."""
        rows, reasons = np.array(list(self.flaws)), np.array(list(self.flaws.values()), object)
        return {reason: rows[reasons == reason] for reason in dict.fromkeys(reasons)}

    def blanked(self, rows: Mask) -> "Table":
        """With nothing in these rows, so that what they held cannot raise an error."""
        if not rows.any() or not self.frame.width:
            return self
        others = pl.when(pl.Series(~rows)).then(pl.all()).name.keep()
        return self.with_frame(self.frame.select(others))

    def find(self, name: object) -> str | None:
        """The column of this name, in any letter case and spacing, or else at this position."""
        columns = self.frame.columns
        if (name := str(name)) in columns:
            return name
        same = [column for column in columns if name_key(column) == name_key(name)]
        if not same and name.isdecimal():
            same = columns[int(name) - 1 : int(name)]
        return same[0] if same else None

    def place(self, row: int) -> str:
        for part in self.parts:
            if row < len(part.lines):
                break
            row -= len(part.lines)
        return f"{part.name}, {part.unit} {part.lines[row]}"

    def origins(self, rows: Positions) -> pl.DataFrame:
        """The file and line of each of these rows."""
        sizes = [len(part.lines) for part in self.parts]
        lines = np.concatenate([_as_array(part.lines) for part in self.parts])
        files = np.searchsorted(np.cumsum(sizes), rows, side="right")
        names = pl.Series([part.name for part in self.parts])
        return pl.DataFrame({"file": names.gather(files), "line": lines[rows]})

    def refuse(self, column: str, bad: Mask | pl.Series, problem: str) -> None:
        """Raise an error about the first bad cell, if there is one."""
        rows = np.flatnonzero(
            bad.fill_null(False).to_numpy() if isinstance(bad, pl.Series) else bad
        )
        if len(rows):
            value = shown(self.frame[column][int(rows[0])])
            more = f" (and {counted(len(rows) - 1, 'more row')})" if len(rows) > 1 else ""
            place = f"{self.place(rows[0])}, column {column!r}"
            raise LikemindError(f"{place}: {value}{more} {problem}")

    def column_option(self, roles: Mapping[str, str]) -> str:
        """How to assign these roles, as the user would type it."""
        if not self.from_file:
            return f"columns={dict(roles)!r}"
        return " ".join(f"--column {shlex.quote(f'{role}={name}')}" for role, name in roles.items())

    def scale_option(self, low: float, high: float) -> str:
        low_text, high_text = (np.format_float_positional(each, trim="-") for each in (low, high))
        if self.from_file:
            return f"--scale={low_text}..{high_text}"
        return f"scale=({low_text}, {high_text})"

    def option(self, name: str, value: str) -> str:
        if self.from_file:
            return f"--{name.replace('_', '-')} {shlex.quote(value)}"
        return f"{name}={value!r} in likemind.load"


def blank_rows(frame: pl.DataFrame) -> Mask:
    blank = np.ones(len(frame), np.bool_)
    for column in frame:
        filled = (
            column.str.strip_chars() != "" if column.dtype == pl.String else column.is_not_null()
        )
        blank &= ~filled.fill_null(False).to_numpy()
        if not blank.any():
            break
    return blank


def distinct_names(names: Iterable[object]) -> list[str]:
    """Column names without outer spaces. A blank one is its position; a repeat gets a number."""
    taken: dict[str, None] = {}
    spelt = [str(name).strip() for name in names]
    for place, name in enumerate(spelt, 1):
        label = name or (f"({place})" if str(place) in spelt else str(place))
        if re.fullmatch(r"\*|\^.*\$", label):  # which Polars would take for a pattern
            label = f"({label})"
        while label in taken:
            label = f"{label} ({place})"
        taken[label] = None
    return list(taken)


def renamed(frame: pl.DataFrame, names: Iterable[object]) -> pl.DataFrame:
    return frame.rename(dict(zip(frame.columns, distinct_names(names), strict=True)))


def stacked(tables: Sequence[Table], name: str) -> Table:
    """One table of several, whose columns are matched by name."""
    if len(tables) == 1:
        return tables[0]
    spellings: dict[str, str] = {}
    types: dict[str, set[pl.DataType]] = {}
    flaws: dict[int, str] = {}
    frames, start = [], 0
    for table in tables:
        names = (spellings.setdefault(name_key(each), each) for each in table.frame.columns)
        frames.append(frame := renamed(table.frame, names).cast({pl.Enum: pl.String}))
        for column in frame:
            if column.null_count() < len(column):
                types.setdefault(column.name, set()).add(column.dtype)
        flaws |= {start + row: reason for row, reason in table.flaws.items()}
        start += len(table)
    try:
        for label in (label for label, found in types.items() if len(found) > 1):
            alike = iter(_alike([frame[label] for frame in frames if label in frame]))
            frames = [each.with_columns(next(alike)) if label in each else each for each in frames]
        whole = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise LikemindError(f"The parts of {name} do not fit together: {error}") from None
    return replace(
        tables[0],
        frame=whole,
        name=name,
        parts=tuple(part for table in tables for part in table.parts),
        textual=any(table.textual for table in tables),
        flaws=flaws,
        notes=tuple(note for table in tables for note in table.notes),
        warning=next((table.warning for table in tables if table.warning), None),
    )


def _alike(parts: list[pl.Series]) -> list[pl.Series]:
    """Left to itself, Polars would join integers and dates, or round long ids to floats.

    A part whose ids have a gap may hold them as floats, and its 7.0 is the 7 of the others.
    """
    wholes = (as_integers(part) if part.dtype.is_float() else None for part in parts)
    parts = [part if whole is None else whole for part, whole in zip(parts, wholes, strict=True)]
    if all(part.dtype.is_integer() or part.dtype.is_nested() or not part.count() for part in parts):
        return parts
    return [as_text(part) for part in parts]


def _as_array(lines: range | Positions) -> Positions:
    return np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines
