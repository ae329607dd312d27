"""The users or the items of a dataset: their ids, codes and attributes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Mask
from likemind._core.errors import LikemindError, unknown_name
from likemind._core.forks import polars_is_usable
from likemind.data.ids import as_ids, email_hash, id_text

# How tables of items spell `in_stock`, in lower case.
STOCK_WORDS = dict.fromkeys(("true", "yes", "1", "1.0"), True)
STOCK_WORDS |= dict.fromkeys(("false", "no", "0", "0.0"), False)
# Polars hashes all known ids on each call, so a few are found sooner in a dict that is kept.
_FEW_IDS, _FEW_SHARE = 64, 0.05
_COMPARISONS = {"min": pl.Series.ge, "max": pl.Series.le}


@dataclass(frozen=True, eq=False)
class Entities:
    """An id's code is its position in `ids`, which is sorted, so row order never matters."""

    ids: pl.Series
    # A row for each code, or no columns at all. Columns are numbers, text, lists or embeddings.
    attributes: pl.DataFrame
    # Named by an attribute table, and so known even without interactions.
    listed: Mask
    title_column: str | None = None
    category_column: str | None = None
    derived: tuple[str, ...] = ()  # attributes that came from the log, not from a table

    def __len__(self) -> int:
        return len(self.ids)

    def code(self, id_: object) -> int:
        """The code of one id, or -1. `7` is `"7"`, and an e-mail address also finds its hash."""
        known = self._codes_by_text
        if (text := id_text(id_)) in known or "@" not in text:
            return known.get(text, -1)
        return known.get(text.lower(), known.get(email_hash(text), -1))

    def codes(self, ids: Iterable[Any]) -> Codes:
        """The code of each id, or -1."""
        wanted, known = as_ids(ids), self.ids
        if len(wanted) <= max(_FEW_IDS, _FEW_SHARE * len(known)) or not polars_is_usable():
            given = wanted.to_list()
            return np.array([-1 if id_ is None else self.code(id_) for id_ in given], np.int32)
        if wanted.dtype != known.dtype:
            wanted, known = wanted.cast(pl.String), known.cast(pl.String)
        codes = pl.int_range(len(known), dtype=pl.Int32, eager=True)
        found = wanted.replace_strict(known, codes, default=-1, return_dtype=pl.Int32)
        if wanted.dtype == pl.String:
            addresses = ((found < 0) & wanted.str.contains("@", literal=True)).arg_true()
            if len(addresses):
                found.scatter(addresses, [*map(self.code, wanted.gather(addresses))])
        return found.to_numpy(writable=True)

    @cached_property
    def _codes_by_text(self) -> dict[str, int]:
        return dict(zip(self.ids.cast(pl.String).to_list(), range(len(self)), strict=True))

    @cached_property
    def titles(self) -> pl.Series:
        """A name to show for each code: its title where it has one, else its id."""
        ids = self.ids.cast(pl.String)
        if self.title_column is None:
            return ids
        return self.attributes[self.title_column].cast(pl.String).fill_null(ids)

    @cached_property
    def described(self) -> Mask:
        """Those that are listed, or have an attribute from a column of the interactions."""
        described = self.listed.copy()
        for column in self.attributes:
            described |= column.is_not_null().to_numpy()
        return described

    def matching(self, where: Mapping[str, Any]) -> Mask:
        """Those that meet every condition: a value, a list of values, or `{"min":, "max":}`."""
        mask = np.ones(len(self), np.bool_)
        for name, wanted in where.items():
            if name not in self.attributes.columns:
                raise unknown_name("attribute", name, self.attributes.columns)
            try:
                mask &= _matches(self.attributes[name], wanted).fill_null(False).to_numpy()
            except (pl.exceptions.PolarsError, TypeError):
                raise LikemindError(
                    f"The attribute {name!r} cannot be compared with {wanted!r}."
                ) from None
        return mask

    def keep(self, kept: Mask) -> "Entities":
        attributes = self.attributes.filter(kept) if self.attributes.width else self.attributes
        ids = self.ids.filter(pl.Series(kept))
        return replace(self, ids=ids, attributes=attributes, listed=self.listed[kept])


def _matches(column: pl.Series, wanted: Any) -> pl.Series:
    if isinstance(wanted, Mapping):
        inside = column.is_not_null()
        for bound, value in wanted.items():
            if bound not in _COMPARISONS:
                raise unknown_name("bound", bound, _COMPARISONS)
            inside &= _COMPARISONS[bound](column, _comparable([value], column)[0])
        return inside
    choices = list(wanted) if isinstance(wanted, list | tuple | set | frozenset) else [wanted]
    values = _comparable(choices, column).implode()
    if isinstance(column.dtype, pl.List):
        return column.list.eval(pl.element().cast(pl.String).is_in(values)).list.any()
    if column.dtype.is_float():
        return column.is_in(values)
    return column.cast(pl.Float64 if column.dtype.is_numeric() else pl.String).is_in(values)


def _comparable(values: list[Any], column: pl.Series) -> pl.Series:
    """Values as the column holds them, though they may come as text from a command or a URL."""
    texts = pl.Series([id_text(value) for value in values], dtype=pl.String)
    if column.dtype.is_numeric():
        return texts.cast(column.dtype if column.dtype.is_float() else pl.Float64)
    return texts.str.to_lowercase() if column.dtype == pl.Boolean else texts
