"""Tables of users or items, as typed attributes beside their ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import PurePath

import numpy as np
import polars as pl
import polars.selectors as cs

from likemind._core.arrays import Doubles, Floats
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.positions import places_among
from likemind._core.words import counted, listed, name_key, name_words, spaced
from likemind.data.embeddings import as_embeddings, embedding_size
from likemind.data.entities import Entities
from likemind.data.frames.id_columns import read_ids
from likemind.data.frames.names import best_named, is_code, is_personal, rank
from likemind.data.frames.options import ReadOptions
from likemind.data.frames.roles import given_roles
from likemind.data.frames.samples import Sample
from likemind.data.frames.table import Table, blank_rows
from likemind.data.frames.times import seconds
from likemind.data.frames.values import blank_as_null, labels, parse_numbers, tidy
from likemind.data.ids import Coded, as_integers, as_text
from likemind.data.implicit import SECONDS_PER_DAY

_LIST_NAMES = frozenset(
    spaced("genres genre tags categories keywords labels cuisines actors cast authors interests")
)
_PROSE_NAMES = frozenset(spaced("title name description url address summary overview text"))
_NO_TITLE = ("", "\\n", "null", "nan", "n/a")  # "NA" and "?" can be titles
_LEAST_SHARE_OF_NUMBERS = 0.9
_MOST_COLUMNS_OF_A_LONG_TABLE = 2
_LEAST_STAND_IN_TITLES = 500
_NOT_TITLES = frozenset(spaced("id code url link image path brand manufacturer author artist"))


@dataclass
class Catalogue:
    """What is known of the users, or of the items, while it is being gathered."""

    role: str
    id_column: str
    options: ReadOptions
    ids: Coded  # of the interactions, and of whatever else the tables list
    attributes: pl.DataFrame = field(default_factory=pl.DataFrame)
    notes: list[str] = field(default_factory=list)
    derived: list[str] = field(default_factory=list)  # attributes from the log, not from a table

    def __post_init__(self) -> None:
        self.listed = np.zeros(len(self.ids.values), np.bool_)

    def add_tables(self, tables: Sequence[Table]) -> None:
        if not (tables := [table for table in tables if len(table)]):
            return
        active, key_of = self.ids.values, [self._key(table) for table in tables]
        # An id that another table lists beside its own key is a different id.
        others = {
            name
            for table, key in zip(tables, key_of, strict=True)
            for name in table.frame.columns
            if name != key
        }
        foreign = [
            key in others and name_key(key) != name_key(self.id_column) and not key.isdecimal()
            for key in key_of
        ]
        for table, key in compress(zip(tables, key_of, strict=True), foreign):
            self.notes.append(
                f"Not used: {table.name}, whose {key} is another id than {self.id_column}."
            )
        tables = [table for table, skip in zip(tables, foreign, strict=True) if not skip]
        frames = [self._by_id(table) for table in tables]
        keys = [active, *(keys for keys, _ in frames)]
        if len({each.dtype for each in keys}) > 1:
            keys = _in_one_type(keys)
        merged = Coded.by_sorting(pl.concat(keys))
        own, *theirs = np.split(merged.codes, np.cumsum([len(each) for each in keys[:-1]]))
        self.ids = Coded(merged.values, own[self.ids.codes])
        self.listed = np.zeros(len(merged.values), np.bool_)
        for table, (_, frame), codes in zip(tables, frames, theirs, strict=True):
            self.listed[codes] = True
            rows = places_among(codes, len(self.listed))
            positions = Coded(merged.values, rows).positions()
            for column in frame:
                taken = column.name in self.attributes
                name = f"{PurePath(table.name).stem} {column.name}" if taken else column.name
                self._append(column.gather(positions).rename(name))
        prices = {
            name: found
            for name in self.attributes.select(cs.numeric()).columns
            if (found := rank("price", name)) is not None
        }
        if self.role == "item" and prices:
            # A sale price, where there is one, comes before the regular price.
            price = self.attributes.select(
                price=pl.coalesce(sorted(prices, key=prices.__getitem__))
            )
            self._append(price.to_series())
        if unlisted := np.count_nonzero(~self.listed[own]):
            self.notes.append(
                f"{unlisted:,} of the {counted(len(own), self.role)} are not in "
                f"{listed(table.name for table in tables)}: they are kept, without its attributes."
            )

    def _append(self, column: pl.Series) -> bool:
        if is_new := column.name not in self.attributes and column.null_count() < len(column):
            self.attributes = pl.DataFrame([*self.attributes, column])
        return is_new

    def add(self, column: pl.Series) -> None:
        """An attribute from the log. Where a table has it too, only unlisted ids get this one."""
        name = re.sub(r"^(properties\.|(line_)?items\.|products\.)+", "", column.name)
        name = Table.of(self.attributes, "").find(name) or name
        if self.role == "item" and (
            role := next(
                (each for each in ("title", "category") if rank(each, name) is not None), None
            )
        ):
            name = min(
                best_named(role, [*set(self.attributes.columns) - set(self.derived)]), default=name
            )
        if self._append(column.alias(name)):
            self.derived.append(name)
        elif name in self.attributes and not (
            self.attributes[name].dtype.is_nested() or column.dtype.is_nested()
        ):
            own = self.attributes[name]
            if own.dtype.is_numeric() == column.dtype.is_numeric() and not self.listed.all():
                self.attributes = self.attributes.with_columns(
                    pl.when(pl.Series(self.listed)).then(own).otherwise(column).alias(name)
                )

    def add_price(self, price: Floats, time: Doubles | None) -> None:
        """Each item's latest price above 0, from the price and time of each row."""
        rows = np.flatnonzero(price > 0)
        if time is not None:
            rows = rows[np.argsort(np.nan_to_num(time[rows], nan=-np.inf), kind="stable")]
        latest = np.full(len(self.listed), np.nan, np.float32)
        latest[self.ids.codes[rows]] = price[rows]
        # By way of text, 19.99 in single precision stays 19.99.
        self.add(pl.Series("price", latest, nan_to_null=True).cast(pl.String).cast(pl.Float64))

    def entities(self) -> Entities:
        entities = Entities(
            self.ids.values, self.attributes, self.listed, derived=tuple(self.derived)
        )
        if self.role == "user":
            return entities
        title, category = (self._named(role) for role in ("title", "category"))
        attributes = self.attributes
        if title is not None and attributes[title].dtype != pl.String:
            title = None
        if title is None and "title" not in given_roles(self.options):
            title = _most_specific(attributes.drop(category or [], strict=False))
        if title is not None and not any("year" in name.lower() for name in attributes.columns):
            years = attributes[title].str.extract(r"\(((?:18|19|20)\d\d)\)").cast(pl.Int64)
            if years.count() > 0.8 * attributes[title].count():
                attributes = attributes.with_columns(year=years)
        return replace(
            entities, attributes=attributes, title_column=title, category_column=category
        )

    def _named(self, role: str) -> str | None:
        given, names = given_roles(self.options), self.attributes.columns
        if role not in given:
            return min(best_named(role, names), default=None)
        if (name := given[role]) is None:
            return None
        if (found := Table.of(self.attributes, "").find(name)) is None:
            raise unknown_name("item attribute", name, names)
        return found

    def _by_id(self, table: Table) -> tuple[pl.Series, pl.DataFrame]:
        """The table's distinct ids, and a row of typed attributes for each."""
        key = self._key(table)
        ids = read_ids(table, key, self.role, self.ids.values)
        usable = ids.codes >= 0
        usable[list(table.flaws)] = False
        if lost := np.count_nonzero(~usable & ~blank_rows(table.frame)):
            self.notes.append(
                f"Left out {counted(int(lost), 'row')} of {table.name} with no {self.role}."
            )
        table = table.blanked(~usable)
        ids = ids.compacted(usable)
        typed = (self.typed(table, name) for name in table.frame.columns if name != key)
        columns = [column.filter(pl.Series(usable)) for column in typed if column is not None]
        if len(ids.values) == len(ids.codes) or not columns:
            return ids.column(), pl.DataFrame(columns)
        frame = pl.DataFrame(columns).group_by(pl.Series(key, ids.codes), maintain_order=True)
        long = len(columns) <= _MOST_COLUMNS_OF_A_LONG_TABLE
        if long and all(
            each.dtype == pl.String and rank("title", each.name) is None for each in columns
        ):
            merged = frame.agg(pl.all().drop_nulls().unique().sort())
        else:
            merged = frame.last()
            self.notes.append(
                f"{table.name} repeats an id in {counted(len(ids.codes) - len(merged), 'row')}: "
                "the last row of each counts."
            )
        return ids.values.gather(merged[key]), merged.drop(key)

    def _key(self, table: Table) -> str:
        """The column that holds the ids: by its name, or else by the ids that it holds."""
        names = table.frame.columns
        if not table.headed:
            return names[0]
        if same := [name for name in names if name_key(name) == name_key(self.id_column)]:
            return same[0]
        likely = [
            name for name in names if rank(self.role, name) is not None or name_key(name) == "id"
        ]
        if len(likely) == 1 and (rank(self.role, likely[0]) or 0) < 3:
            return likely[0]
        known = self.ids.values.cast(pl.String).implode()
        shared = {
            name: read_ids(table, name, self.role).values.cast(pl.String).is_in(known).sum()
            for name in (*likely, names[0])
            if not table.frame[name].dtype.is_nested()
        }
        if any(shared.values()) or likely:
            return max(shared, key=lambda name: shared[name])
        raise LikemindError(
            f"{table.name} has no column of {self.role} ids. Its columns are: {listed(names)}. "
            f"Give the right one the name {self.id_column!r} or 'id'."
        )

    def typed(self, table: Table, name: str) -> pl.Series | None:
        """The column as numbers, text, lists of text or embeddings, or None if it is none."""
        column = table.frame[name]
        is_name = name_key(name) in ("name", "login") or Sample(column).mostly(r"^\S+@\S+\.\w+$")
        if self.role == "user" and (is_name or is_personal(name)):
            self.notes.append(f"Left out {name} of {table.name}, as a personal detail.")
            return None
        if size := embedding_size(column):
            return self._embeddings(table, column, size)
        if isinstance(column.dtype, pl.List | pl.Array) and not column.dtype.inner.is_nested():
            return column.cast(pl.List(pl.String)).list.drop_nulls()
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary, pl.Duration):
            self.notes.append(
                f"Left out {name} of {table.name}: it holds no numbers, text or flat lists."
            )
            return None
        named = {
            role
            for role, given in given_roles(self.options).items()
            if given and table.find(given) == name
        }
        is_title = "title" in named or rank("title", name) is not None
        is_category = "category" in named or rank("category", name) is not None
        is_label = is_title or is_category or is_code(name)
        if column.dtype.is_numeric() and not is_label:
            return parse_numbers(table, name, None)[0]
        if is_title:
            titles = tidy(as_text(column).str.replace_all("\N{NO-BREAK SPACE}", " "), table)
            return blank_as_null(titles, _NO_TITLE).rename(name)
        text = labels(table, name).column().rename(name)
        if table.textual and (dates := self._dates(table, name)) is not None:
            return dates
        if table.textual and not is_label and (numbers := self._numbers(table, text)) is not None:
            return numbers
        if table.textual and is_code(name):
            text = text.str.replace(r"^(\d+)\.0$", "$1")
        return text if (lists := _lists(text)) is None else lists

    def _embeddings(self, table: Table, column: pl.Series, size: int) -> pl.Series:
        vectors = as_embeddings(column, size)
        given = blank_as_null(column, _NO_TITLE) if column.dtype == pl.String else column
        note = f"{table.name}, column {column.name!r}: embeddings of {size} numbers."
        if lost := given.count() - vectors.count():
            note += f" Read as missing: {counted(lost, 'value')} of another length or not finite."
        self.notes.append(note)
        return vectors

    def _dates(self, table: Table, name: str) -> pl.Series | None:
        """Dates as text in one spelling, that of ISO 8601, if all of them can be read."""
        if not Sample(table.frame[name]).has_dates():
            return None
        try:
            moments = pl.Series(name, seconds(table, name, self.options)).fill_nan(None)
        except LikemindError:
            return None
        form = "%Y-%m-%d %H:%M:%S" if (moments % SECONDS_PER_DAY).sum() else "%Y-%m-%d"
        return (moments * 1000).cast(pl.Int64).cast(pl.Datetime("ms")).dt.to_string(form)

    def _numbers(self, table: Table, text: pl.Series) -> pl.Series | None:
        head = text.drop_nulls().head(1000)
        has_digits = head.str.contains(r"\d").sum() >= _LEAST_SHARE_OF_NUMBERS * len(head) / 2
        # A leading zero or a great length marks a code.
        if not has_digits or not len(head) or text.str.contains(r"^(0\d+|\d{16,})$").any():
            return None
        numbers, wrong = parse_numbers(table, text.name, self.options.decimal)
        if wrong is not None:
            others = text.filter(wrong)
            few = len(others) <= max(1, (1 - _LEAST_SHARE_OF_NUMBERS) * text.count() / 5)
            if not few or numbers.n_unique() <= 5:
                return None
            self.notes.append(
                f"{table.name}, column {text.name!r}: {counted(len(others), 'value')} such as "
                f"{others[0][:40]!r} among the numbers, read as missing."
            )
        whole = as_integers(numbers)
        return (numbers if whole is None else whole).rename(text.name)


def _most_specific(attributes: pl.DataFrame) -> str | None:
    """Where no column is named as the title, the one whose many values read most like names."""
    wordy = {
        column.name: distinct
        for column in attributes.select(pl.col(pl.String))
        if (distinct := column.n_unique()) >= _LEAST_STAND_IN_TITLES
        and _NOT_TITLES.isdisjoint(name_words(column.name))
        and column.str.contains(r"^[^\d/]*\p{L}{3}").sum() > 0.8 * column.count()
    }
    return max(wordy, key=lambda name: wordy[name], default=None)


def _lists(text: pl.Series) -> pl.Series | None:
    """`a|b` and `["a", "b"]` are lists anywhere, and `a, b` under a name such as tags."""
    words = set(name_words(text.name))
    if not text.count() or not _PROSE_NAMES.isdisjoint(words):
        return None
    if text.str.contains(r"^\[.*\]$").all():
        members = text.str.extract_all(r""""[^"]*"|'[^']*'|[^\[\],\s][^\[\],]*""")
        return members.list.eval(pl.element().str.strip_chars("'\" "))
    for mark in "|" if _LIST_NAMES.isdisjoint(words) else "|;,":
        if text.str.contains(re.escape(mark)).any():
            member = pl.element().str.strip_chars()
            return text.str.split(mark).list.eval(member.filter(member != ""))
    return None


def _in_one_type(keys: list[pl.Series]) -> list[pl.Series]:
    """In the type of the first, if that changes no id, or else as text."""
    cast = [each.cast(keys[0].dtype, strict=False) for each in keys]
    texts = [each.cast(pl.String) for each in keys]
    same = all(new.cast(pl.String).equals(old) for new, old in zip(cast, texts, strict=True))
    return cast if same else texts
