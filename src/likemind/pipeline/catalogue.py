"""The items as they are now: the model's, with newer attributes, stock and new arrivals.

A new item's score is the mean score of the known items nearest to it in text and attributes,
weighted by their cosines. Known items are described as the model has them, if it describes any.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind.data.dataset import Dataset
from likemind.data.embeddings import as_embeddings, embedding_size, is_embedding
from likemind.data.entities import Entities
from likemind.neighbours.content import ContentIndex, content_index
from likemind.pipeline.queries import Queries

MOST_NEW_ITEMS = 2000  # that are scored; any others only fill short lists
_NEIGHBOURS = 5
_MOST_FILTERS_KEPT = 128


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Immutable, so that requests can share it. New items have the codes after the model's."""

    data: Dataset
    ids: list[Any]
    attributes: pl.DataFrame  # a row for each code, or no columns at all
    in_stock: Mask
    neighbours: Codes  # for each new item, the known ones nearest to it
    cosines: Floats  # and how near they are
    index: ContentIndex | None = None  # built for the first new item, unless given
    new_codes: Mapping[str, int] = field(default_factory=dict)

    @staticmethod
    def of(data: Dataset, index: ContentIndex | None = None) -> "Catalogue":
        """The items as the model knows them, all in stock."""
        items, none_yet = data.items, (0, _NEIGHBOURS)
        neighbours = np.zeros(none_yet, np.int32), np.zeros(none_yet, np.float32)
        in_stock = np.ones(len(items), np.bool_)
        return Catalogue(data, items.ids.to_list(), items.attributes, in_stock, *neighbours, index)

    def code(self, item: str) -> int:
        return self.new_codes.get(item) or self.data.items.code(item)

    def codes(self, items: Sequence[str]) -> Codes:
        return np.array([self.code(item) for item in items], np.int32)

    def is_new(self, code: int) -> bool:
        return code >= len(self.data.items)

    def with_stock(self, items: Sequence[str], in_stock: Sequence[bool]) -> "Catalogue":
        """Items that are not in the catalogue are ignored."""
        flags = np.append(self.in_stock, False)  # the last is for the code -1
        flags[self.codes(items)] = in_stock
        return replace(self, in_stock=flags[:-1])

    def with_attributes(
        self, items: Sequence[str], rows: pl.DataFrame, merge: bool = False
    ) -> "Catalogue":
        """With `rows` as these items' attributes, old or new. With `merge`, nulls are skipped."""
        arrivals = [item for item in items if self.code(item) < 0]
        numbered = self.data.items.ids.dtype.is_integer()
        grown = replace(
            self,
            ids=self.ids + [_as_number(item) if numbered else item for item in arrivals],
            in_stock=np.append(self.in_stock, np.ones(len(arrivals), np.bool_)),
            new_codes={**self.new_codes}
            | {item: len(self.ids) + place for place, item in enumerate(arrivals)},
        )
        codes = grown.codes(items)
        table = _overwritten(self.attributes, len(grown.ids), codes, self._titled(rows), merge)
        return replace(grown, attributes=table)._with_neighbours(codes)

    def _titled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """`title` also stands for the model's own column of titles, whatever its name."""
        items = self.data.items
        if items.title_column is None or "title" in items.attributes or "title" not in rows:
            return rows
        titles = conformed(rows["title"], pl.String())
        if items.title_column in rows:
            titles = titles.fill_null(conformed(rows[items.title_column], pl.String()))
        return rows.with_columns(titles.alias(items.title_column))

    def _with_neighbours(self, changed: np.ndarray) -> "Catalogue":
        if not self.new_codes:
            return self
        known, index, own = len(self.data.items), self.index, self.data.items.attributes
        if index is None or (changed.min() < known and not own.width):
            index = content_index(self.data.items) or ContentIndex.of(self.attributes[:known], None)
            changed = np.arange(known, len(self.ids))
        more = (0, len(self.new_codes) - len(self.cosines)), (0, 0)
        neighbours, cosines = np.pad(self.neighbours, more), np.pad(self.cosines, more)
        changed = changed[changed >= max(known, len(self.ids) - MOST_NEW_ITEMS)]
        if index is not None and len(changed):
            found = index.nearest(self.attributes[changed], _NEIGHBOURS, self.data.popularity > 0)
            neighbours[changed - known], cosines[changed - known] = found
        cosines[:-MOST_NEW_ITEMS] = 0
        return replace(self, index=index, neighbours=neighbours, cosines=cosines)

    @cached_property
    def stock(self) -> Mask | None:
        """The items in stock, or None if all are."""
        return None if self.in_stock.all() else self.in_stock

    @cached_property
    def items(self) -> Entities:
        """All items by code. One new id that is text turns numbered ids into text."""
        known = self.data.items
        ids = pl.Series(self.ids, strict=False) if self.new_codes else known.ids
        title = known.title_column or ("title" if "title" in self.attributes.columns else None)
        return Entities(ids, self.attributes, self.in_stock, title)

    def matching(self, where: Mapping[str, Any]) -> Mask:
        """The items that meet the conditions. Pages ask for the same few, so they are cached."""
        key = hashlib.sha256(repr(where).encode()).digest()  # a filter can be long
        if (mask := self._filtered.get(key)) is None:
            if len(self._filtered) >= _MOST_FILTERS_KEPT:
                self._filtered.clear()
            mask = self._filtered[key] = self.items.matching(where)
        return mask

    @cached_property
    def _filtered(self) -> dict[bytes, Mask]:
        return {}

    def eligible_new_items(self, queries: Queries, allowed: Mask | None, repeats: bool) -> Mask:
        """Queries x new items: those that are allowed, and neither rejected nor seen."""
        known = len(self.data.items)
        eligible = np.ones((len(queries), len(self.new_codes)), np.bool_)
        if allowed is not None:
            eligible &= allowed[known:]
        for row, unknown in enumerate(queries.unknown_items or ()):
            for item, rejected in unknown.items():
                if item in self.new_codes and (rejected or not repeats):
                    eligible[row, self.new_codes[item] - known] = False
        return eligible

    def new_item_scores(self, count: int, scores_of: Callable[[Codes], Floats]) -> Floats:
        """`count` queries x new items, from their scores for known items. -inf is no opinion."""
        scores = np.full((count, len(self.new_codes)), -np.inf, np.float32)
        if len(linked := np.flatnonzero(self.cosines[:, 0])):
            distinct, places = np.unique(self.neighbours[linked], return_inverse=True)
            cosines = self.cosines[linked]
            theirs = scores_of(distinct)[:, places.reshape(cosines.shape)]
            scored = np.isfinite(theirs) & (cosines != 0)
            means = (np.where(scored, theirs, 0) * cosines).sum(axis=2) / cosines.sum(axis=1)
            scores[:, linked] = np.where(scored.any(axis=2), means, -np.inf)
        return scores

    def nearest_known(self, code: int, k: int = _NEIGHBOURS) -> tuple[Codes, Floats]:
        """The known items most like a new one, best first, and their cosines."""
        if self.index is None:
            return np.empty(0, np.int32), np.empty(0, np.float32)
        items, cosines = self.index.nearest(self.attributes[code], k, self.data.popularity > 0)
        return items[cosines != 0], cosines[cosines != 0]

    def attributes_of(self, code: int) -> dict[str, Any]:
        """Without embeddings, which would be most of the bytes of every list."""
        row = self._shown.row(code, named=True) if self._shown.width else {}
        return {name: value for name, value in row.items() if value is not None}

    @cached_property
    def _shown(self) -> pl.DataFrame:
        return pl.DataFrame([each for each in self.attributes if not is_embedding(each)])

    def title(self, code: int) -> str:
        title = self.attributes_of(code).get(self.data.items.title_column or "title")
        return str(self.ids[code] if title is None else title)


def conformed(column: pl.Series, wanted: pl.DataType) -> pl.Series:
    """A column in the type of the model's. One stray text must not turn all prices into texts."""
    if isinstance(wanted, pl.Array):
        return as_embeddings(column, wanted.size)
    if isinstance(column.dtype, pl.List) and not isinstance(wanted, pl.List):
        column = column.list.first()
    if isinstance(wanted, pl.List) and not isinstance(column.dtype, pl.List):
        text = pl.first().cast(pl.String)
        wrapped = pl.when(text.is_not_null()).then(pl.concat_list(text))
        return column.to_frame().select(wrapped).to_series()
    if wanted == pl.Boolean and column.dtype == pl.String:
        return column.replace_strict({"true": True, "false": False}, default=None)
    keeps_fractions = wanted.is_integer() and not column.dtype.is_integer() and column.count()
    return column.cast(pl.Float64 if keeps_fractions else wanted, strict=False)


def _overwritten(
    table: pl.DataFrame, height: int, codes: np.ndarray, rows: pl.DataFrame, merge: bool
) -> pl.DataFrame:
    """`table`, grown to `height`, with `rows` at `codes`."""
    columns = []
    # A column at a time, since an expression would read the name "*" as a pattern.
    for name in dict.fromkeys([*table.columns, *rows.columns]):
        old = table.get_column(name, default=pl.Series(name).clear(len(table)))
        new = rows.get_column(name, default=pl.Series(name).clear(len(codes)))
        if old.count():
            new = conformed(new, old.dtype)
        elif size := embedding_size(new):
            new = as_embeddings(new, size)
        both = pl.concat([old.cast(new.dtype) if old.count() else new.clear(len(old)), new])
        source = np.pad(np.arange(len(old)), (0, height - len(old)), constant_values=-1)
        given = np.flatnonzero(new.is_not_null()) if merge else np.arange(len(codes))
        source[codes[given]] = len(old) + given
        columns.append(both.gather(pl.Series(source).set(pl.Series(source < 0), None)))
    return pl.DataFrame(columns)


def _as_number(item: str) -> int | str:
    """Where the model's ids are numbers, a new one that spells a number is given as one."""
    is_number = item.isascii() and item.isdigit() and len(item) < 16 and str(int(item)) == item
    return int(item) if is_number else item
