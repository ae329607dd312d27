"""The items as they are now: the model's, with the store's newer attributes, stock and arrivals.

A new item's score is the mean score of the known items nearest to it in attributes, weighted by
their cosines. Known items are compared by the attributes that the model has, if it has any.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.features import AttributeEncoder
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure
from likemind.store.columns import attribute_table, parsed
from likemind.store.schema import Entity

MOST_NEW_ITEMS = 2000  # that are scored; any others only fill short lists
_NEIGHBOURS = 5
_MOST_FILTERS_KEPT = 128


@dataclass(frozen=True, eq=False)
class Likeness:
    """The attributes of the items that the model has learned something about."""

    encoder: AttributeEncoder
    index: SimilarityIndex
    items: Codes

    @staticmethod
    def of(table: pl.DataFrame, data: Dataset) -> "Likeness | None":
        items = np.flatnonzero(data.popularity).astype(np.int32)
        if not table.width or not (encoder := AttributeEncoder.fit(table[items])).width:
            return None
        return Likeness(
            encoder, SimilarityIndex.build(encoder.encode(table[items]), Measure()), items
        )

    def nearest(self, described: pl.DataFrame, k: int) -> tuple[Codes, Floats]:
        """For each row, `k` items and their cosines, the best first. A cosine of 0 is padding."""
        targets = Targets(self.encoder.encode(described), np.full(len(described), -1, np.int32))
        found = self.index.nearest(targets, k)
        items = np.zeros((len(described), k), np.int32)
        cosines = np.zeros(items.shape, np.float32)
        for row in range(len(described)):
            places, values = found.row(row)
            order = np.argsort(-values, kind="stable")
            items[row, : len(order)] = self.items[places[order]]
            cosines[row, : len(order)] = values[order]
        return items, cosines


@dataclass(frozen=True, eq=False)
class Catalogue:
    """It never changes. New items have the codes that follow the model's."""

    data: Dataset
    ids: list[Any]
    attributes: pl.DataFrame  # a row for each code, or no columns at all
    in_stock: Mask
    likeness: Likeness | None
    neighbours: Codes  # for each new item, the known ones nearest to it
    cosines: Floats  # and how near they are
    new_codes: Mapping[str, int] = field(default_factory=dict)
    written: Mapping[str, int] = field(default_factory=dict)  # a hash of each item's stored JSON

    @staticmethod
    def of(data: Dataset) -> "Catalogue":
        items, none_yet = data.items, (0, _NEIGHBOURS)
        return Catalogue(
            data,
            items.ids.to_list(),
            items.attributes,
            np.ones(len(items), np.bool_),
            Likeness.of(items.attributes, data),
            np.zeros(none_yet, np.int32),
            np.zeros(none_yet, np.float32),
        )

    def code(self, item: str) -> int:
        return self.new_codes.get(item) or self.data.items.code(item)

    def is_new(self, code: int) -> bool:
        return code >= len(self.data.items)

    def with_changes(self, changed: Sequence[Entity]) -> "Catalogue":
        described = [
            each
            for each in changed
            if each.attributes and self.written.get(each.id) != hash(each.attributes)
        ]
        grown = self._with_attributes(described) if described else self
        in_stock = grown.in_stock.copy()
        for each in changed:
            if (code := grown.code(each.id)) >= 0:
                in_stock[code] = each.in_stock is not False
        return replace(grown, in_stock=in_stock)

    def _with_attributes(self, described: Sequence[Entity]) -> "Catalogue":
        arrivals = [each.id for each in described if self.code(each.id) < 0]
        numbered = self.data.items.ids.dtype.is_integer()
        grown = replace(
            self,
            ids=self.ids + [_as_number(each) if numbered else each for each in arrivals],
            in_stock=np.append(self.in_stock, np.ones(len(arrivals), np.bool_)),
            new_codes={**self.new_codes}
            | {each: len(self.ids) + place for place, each in enumerate(arrivals)},
            written={**self.written} | {each.id: hash(each.attributes) for each in described},
        )
        codes = np.array([grown.code(each.id) for each in described])
        rows = attribute_table(parsed(each.attributes for each in described))
        table = _overwritten(self.attributes, len(grown.ids), codes, rows)
        return replace(grown, attributes=table)._with_neighbours(codes)

    def _with_neighbours(self, changed: np.ndarray) -> "Catalogue":
        if not self.new_codes:
            return self
        known, likeness = len(self.data.items), self.likeness
        if likeness is None or (changed.min() < known and not self.data.items.attributes.width):
            likeness = Likeness.of(self.attributes, self.data)
            changed = np.arange(known, len(self.ids))
        more = (0, len(self.new_codes) - len(self.cosines)), (0, 0)
        neighbours, cosines = np.pad(self.neighbours, more), np.pad(self.cosines, more)
        changed = changed[changed >= max(known, len(self.ids) - MOST_NEW_ITEMS)]
        if likeness is not None and len(changed):
            found = likeness.nearest(self.attributes[changed], _NEIGHBOURS)
            neighbours[changed - known], cosines[changed - known] = found
        cosines[:-MOST_NEW_ITEMS] = 0
        return replace(self, likeness=likeness, neighbours=neighbours, cosines=cosines)

    def allowed(self, where: Mapping[str, Any], among: Sequence[str] | None) -> Mask | None:
        """The items in stock that pass the filters, or None if all do."""
        if not where and among is None:
            return self._stocked
        key = hashlib.sha256(repr(where).encode()).digest()  # a filter can be long
        if (mask := self._filtered.get(key)) is None:
            if len(self._filtered) >= _MOST_FILTERS_KEPT:
                self._filtered.clear()
            mask = self._filtered[key] = self._entities.matching(where) & self.in_stock
        if among is None:
            return mask
        listed = np.zeros(len(mask) + 1, np.bool_)
        listed[[self.code(item) for item in among]] = True
        return mask & listed[:-1]

    def new_scores(self, table: Floats) -> Floats:
        """Queries x new items, from a model's scores. -inf where it has no opinion."""
        scores = np.full((len(table), len(self.new_codes)), -np.inf, np.float32)
        linked = np.flatnonzero(self.cosines[:, 0])
        theirs, cosines = table[:, self.neighbours[linked]], self.cosines[linked]
        scored = np.isfinite(theirs) & (cosines != 0)
        means = (np.where(scored, theirs, 0) * cosines).sum(axis=2) / cosines.sum(axis=1)
        scores[:, linked] = np.where(scored.any(axis=2), means, -np.inf)
        return scores

    def nearest_known(self, code: int, k: int = _NEIGHBOURS) -> list[tuple[int, float]]:
        """The known items most like a new one, best first, with their cosines."""
        if self.likeness is None:
            return []
        items, cosines = self.likeness.nearest(self.attributes[code], k)
        near = cosines != 0
        return list(zip(items[near].tolist(), cosines[near].tolist(), strict=True))

    def attributes_of(self, code: int) -> dict[str, Any]:
        row = self.attributes.row(code, named=True) if self.attributes.width else {}
        return {name: value for name, value in row.items() if value is not None}

    def title(self, code: int) -> str:
        title = self.attributes_of(code).get(self.data.items.title_column or "title")
        return str(self.ids[code] if title is None else title)

    @cached_property
    def _stocked(self) -> Mask | None:
        return None if self.in_stock.all() else self.in_stock

    @cached_property
    def _filtered(self) -> dict[bytes, Mask]:
        return {}

    @cached_property
    def _entities(self) -> Entities:
        return Entities(pl.int_range(len(self.ids), eager=True), self.attributes, self.in_stock)


def conformed(column: pl.Series, wanted: pl.DataType) -> pl.Series:
    """A column in the type of the model's. One stray text must not turn all prices into texts."""
    if isinstance(column.dtype, pl.List) and not isinstance(wanted, pl.List):
        column = column.list.first()
    if isinstance(wanted, pl.List) and not isinstance(column.dtype, pl.List):
        text = pl.col(column.name).cast(pl.String)
        wrapped = pl.when(text.is_not_null()).then(pl.concat_list(text))
        return column.to_frame().select(wrapped).to_series()
    if wanted == pl.Boolean and column.dtype == pl.String:
        return column.replace_strict({"true": True, "false": False}, default=None)
    keeps_fractions = wanted.is_integer() and not column.dtype.is_integer() and column.count()
    return column.cast(pl.Float64 if keeps_fractions else wanted, strict=False)


def _overwritten(
    table: pl.DataFrame, height: int, codes: np.ndarray, rows: pl.DataFrame
) -> pl.DataFrame:
    """`table`, grown to `height`, with `rows` at `codes`."""
    if not table.width and not rows.width:
        return table
    held = {column.name: column.dtype for column in table if column.count()}
    table = table.drop(name for name in rows.columns if name in table.schema and name not in held)
    rows = pl.DataFrame(
        [conformed(each, held[each.name]) if each.name in held else each for each in rows]
    )
    source = np.full(height, -1)
    source[: len(table)] = np.arange(len(table))
    source[codes] = len(table) + np.arange(len(codes)) if rows.width else -1
    both = pl.concat([table, rows], how="diagonal_relaxed")
    return both.select(pl.all().gather(pl.Series(source).replace(-1, None)))


def _as_number(item: str) -> int | str:
    """Where the model's ids are numbers, a new one that spells a number is given as one."""
    is_number = item.isascii() and item.isdigit() and len(item) < 16 and str(int(item)) == item
    return int(item) if is_number else item
