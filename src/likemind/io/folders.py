"""Which of several files or sheets hold the interactions, the users and the items."""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import TypeVar

import polars as pl

from likemind._core.errors import LikemindError, unknown_name
from likemind._core.progress import Progress
from likemind._core.words import listed, name_key, spaced
from likemind.data.feedback import event_type, is_known_type
from likemind.data.frames.id_columns import read_ids
from likemind.data.frames.names import best_named
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import given_roles, recognise
from likemind.data.frames.table import Table, stacked
from likemind.io import movielens
from likemind.io.files import tables_in
from likemind.io.formats import format_of
from likemind.io.sequences import LINE_FORMATS, with_times
from likemind.io.sources import Source, is_zip, members
from likemind.io.subjects import Found, Label

Member = TypeVar("Member")

_DATA_SUFFIXES = spaced(
    ".csv .tsv .tab .psv .txt .dat .data .parquet .pq .arrow .feather .json .jsonl .ndjson "
    ".xml .xlsx .xlsm .xlsb .xls .ods .inter .user .item .train .test .base .ascii"
)
# Files of these kinds are often no tables at all, so one that cannot be read stops nothing.
_LOOSE_SUFFIXES = (".txt", ".json", ".xml", ".dat", "")
_DOCUMENTS = re.compile(r"read.?me|licen[cs]e|citation|changelog|copying")
_SPLIT_WORDS = {"train", "training", "valid", "validation", "val", "dev", "test"}
_TIMES = (["time"], ["timestamp"])
_MOST_PARTS_NAMED = 4


@dataclass
class Tables:
    main: Table
    users: list[Table] = field(default_factory=list)
    items: list[Table] = field(default_factory=list)
    test: Table | None = None


class Folder:
    """The tables in a file, a folder or an archive. `chosen` files come from a glob or a list."""

    def __init__(
        self, sources: Sequence[Source], name: str, options: ReadOptions, chosen: bool
    ) -> None:
        self._sources, self._name, self._options, self._chosen = sources, name, options, chosen
        self._found: list[Found] = []
        self._failures: list[LikemindError] = []
        self._unread: list[str] = []
        if len(sources) == 1:
            content = sources[0].content()
            if not is_zip(content) or (inside := members(sources[0], content)) is None:
                self._found = tables_in(sources[0], content, options)
                return
            self._sources = inside
        wanted = self._sources if chosen else [*filter(_is_data, movielens.needed(self._sources))]
        # Subfolders below the interactions hold other things, such as an earlier report.
        levels = _grouped(wanted, lambda source: chosen or source.name.count("/"))
        with Progress("Reading", len(wanted)) as progress:
            for level in sorted(levels, key=lambda level: level[0].name.count("/")):
                if any(each.may_be_interactions for each in self._found):
                    self._unread += [source.name for source in level]
                    continue
                for source in level:
                    self._read(source, level)
                    progress.advance()

    def _read(self, source: Source, beside: Sequence[Source]) -> None:
        label, options = Label(source.file_name), self._options
        if options.format in (*LINE_FORMATS, "matrix") and not self._chosen:
            # The layout is that of the interactions, not of the tables beside them.
            named = any(Label(each.file_name).suggests_interactions for each in beside)
            is_log = label.suggests_interactions if named else not label.suggests_attributes
            if not is_log and label.words not in _TIMES:
                options = replace(options, format=None, header=None, separator=None)
        try:
            self._found += tables_in(source, source.content(), options)
        except LikemindError as error:
            kin = sum(Label(each.file_name).family == label.family for each in beside)
            loose = PurePosixPath(label).suffix in _LOOSE_SUFFIXES
            if self._chosen or not loose or kin > 1 or label.suggests_interactions:
                raise
            self._failures.append(error)
            self._unread.append(f"{source.name} (unreadable)")

    def tables(self) -> Tables:
        lists = [each for each in self._found if each.table.format in LINE_FORMATS]
        if len(lists) == 2 and (times := [each for each in lists if each.label.words in _TIMES]):
            log = lists[lists[0] in times]
            timed = replace(log, table=with_times(log.table, times[0].table))
            self._found = [timed, *(each for each in self._found if each not in lists)]
        self._found = _with_orders(self._found)
        parts, tests = self._interactions(), []
        if not self._chosen:
            sides = [each for each in parts if not _SPLIT_WORDS.isdisjoint(each.label.words)]
            held_out = [each for each in sides if "test" in each.label.words]
            if 0 < len(held_out) < len(sides):
                # Any other file of the kind is the whole, which would bring the test rows along.
                parts, tests = [each for each in sides if each not in held_out], held_out
            if len(topics := _grouped(parts, lambda each: each.label.topic)) > 1 and not sides:
                raise self._unlike(topics)
        used = {*parts, *tests}
        others = [each for each in self._found if each not in used]
        unused = [each.table.name for each in others if each.subject not in ("user", "item")]
        main = movielens.with_folds(self._joined(parts), self._sources)
        if unused := unused + self._unread:
            main = replace(main, notes=(*main.notes, f"Not used: {listed(unused, 6)}."))
        users, items = (
            _by_columns(each for each in others if each.subject == role)
            for role in ("user", "item")
        )
        return Tables(main, users, items, self._joined(tests) if tests else None)

    def attributes(self, role: str) -> list[Table]:
        """The tables about `role`, in what the user named as such."""
        found = [each for each in self._found if each.subject == role] or self._found
        if not any(len(each.table) for each in found):
            raise LikemindError(f"{self._name} has no rows.")
        return _by_columns(found)

    def _interactions(self) -> list[Found]:
        """The one group of like tables that holds interactions."""
        found, sheet = self._found, self._options.sheet
        if len(found) == 1:
            return found
        if sheet is not None:
            if not (named := [each for each in found if name_key(each.label) == name_key(sheet)]):
                raise unknown_name("sheet", sheet, [each.label for each in found])
            return named
        if pairs := [each for each in found if each.subject == "pairs"]:
            self._refuse_strays(pairs)
        unknown = [each for each in found if each.subject is None]
        candidates = pairs or [each for each in unknown if each.table.frame.width > 1]
        groups = _grouped(candidates, lambda each: each.kind)
        telling = [
            same for same in groups if any(each.label.suggests_interactions for each in same)
        ]
        groups = groups if self._chosen else telling or groups
        if len(groups) == 1:
            return groups[0]
        if groups:
            raise self._unlike(groups)
        if self._failures:
            raise self._failures[0]
        if not found:
            raise LikemindError(f"{self._name} is empty: it holds no table.")
        raise LikemindError(
            f"No table in {self._name} has both a user and an item column that likemind "
            f"recognises: {listed(each.table.name for each in found)}. "
            "Add --column user=NAME --column item=NAME"
        )

    def _unlike(self, groups: list[list[Found]]) -> LikemindError:
        first = groups[0][0]
        option = first.table.option("sheet", first.label)
        remedy = (
            f"Choose one, as with {option}" if first.is_sheet else "Name one of them, or a glob."
        )
        return LikemindError(
            f"{self._name} holds unlike tables that could be the interactions: "
            f"{listed(same[0].table.name for same in groups)}. {remedy}"
        )

    def _refuse_strays(self, pairs: list[Found]) -> None:
        """A part whose header is missing or unlike the others' must not be passed over."""
        families = {each.label.family for each in pairs}
        for each in self._found:
            is_part = each.label.family in families or (self._chosen and each.subject is None)
            if is_part and each.subject != "pairs" and len(each.table) and not each.is_sheet:
                raise LikemindError(
                    f"{each.table.name} does not have the columns of {pairs[0].table.name}."
                )

    def _joined(self, parts: list[Found]) -> Table:
        """Files named views and purchases give their rows those types."""
        tables = [each.table for each in parts]
        stems = ["".join(each.label.words) for each in parts]
        untyped = tables[0].headed and not best_named("event", tables[0].frame.columns)
        if untyped and len(set(stems)) > 1 and all(map(is_known_type, stems)):
            types = [pl.lit(event_type(stem)).alias("event") for stem in stems]
            tables = [
                table.with_frame(table.frame.with_columns(each))
                for table, each in zip(tables, types, strict=True)
            ]
        name = f"{len(tables)} parts of {self._name}"
        if len(tables) <= _MOST_PARTS_NAMED:
            name = " + ".join(table.name for table in tables)
        if len({each.columns for each in parts}) > 1 and not format_of(tables[0], self._options):
            return with_shared_names(tables, name, self._options)
        return stacked(tables, name)


def _with_orders(found: list[Found]) -> list[Found]:
    """Order lines joined to the table of orders, which says who placed each and when."""
    with_items = [each for each in found if each.has_ids("item")]
    lines = [each for each in with_items if best_named("basket", each.table.frame.columns)]
    logs = (each for each in found if each.label.suggests_interactions and each not in with_items)
    heads = [each for each in logs if each.has_ids("user")]
    if not lines or len(orders := _by_columns(heads)) != 1:
        return found
    head, key = orders[0], best_named("basket", lines[0].table.frame.columns)[0]
    own = next(filter(None, map(head.find, (key, "entity_id", "id"))), None)
    if own is None or not all(each.table.find(key) for each in lines):
        return found
    ids = read_ids(head, own, "basket").column().cast(pl.String)
    head.refuse(own, ids.is_duplicated() & ids.is_not_null(), "is not the id of just one order.")
    # An order's name, price and quantity are not those of its lines.
    of_order = [
        name
        for role in ("title", "price", "quantity")
        for name in best_named(role, head.frame.columns)
    ]
    joined = {}
    for each in lines:
        table = each.table
        wanted = read_ids(table, table.find(key) or key, "basket").column().cast(pl.String)
        rows = wanted.replace_strict(ids.drop_nulls(), ids.is_not_null().arg_true(), default=None)
        extra = head.frame.drop(
            own, *of_order, *filter(table.find, head.frame.columns), strict=False
        )
        frame = table.frame.with_columns(column.gather(rows) for column in extra)
        notes = (*table.notes, f"Joined {table.name} to {head.name} on {key}.")
        joined[each] = replace(each, table=replace(table, frame=frame, notes=notes))
    return [joined.get(each, each) for each in found if each not in heads]


def with_shared_names(tables: Sequence[Table], name: str, options: ReadOptions) -> Table:
    """One table of several that may name the same role differently. The first one's names win."""
    roles, given = recognise(tables[0], options), given_roles(options)
    renamed = [tables[0]]
    for table in tables[1:]:
        present = {
            role: column for role, column in given.items() if not column or table.find(column)
        }
        theirs = recognise(table, replace(options, columns=present))
        names = {column: roles[role] for role, column in theirs.items() if role in roles}
        clashing = set(names.values()) - set(names)
        renamed.append(table.with_frame(table.frame.drop(clashing, strict=False).rename(names)))
    return stacked(renamed, name)


def _is_data(source: Source) -> bool:
    name = PurePosixPath(source.file_name)
    known = name.suffix in _DATA_SUFFIXES or not name.suffix[1:].isalpha()
    return known and not _DOCUMENTS.match(name.name)


def _by_columns(found: Iterable[Found]) -> list[Table]:
    groups = _grouped(found, lambda each: each.columns)
    return [stacked([each.table for each in same], same[0].table.name) for same in groups]


def _grouped(things: Iterable[Member], key: Callable[[Member], Hashable]) -> list[list[Member]]:
    groups: dict[Hashable, list[Member]] = {}
    for thing in things:
        groups.setdefault(key(thing), []).append(thing)
    return list(groups.values())
