"""Columns of embeddings, which a table of attributes holds as arrays of one length."""

import numpy as np
import polars as pl

from likemind._core.arrays import Floats
from likemind._core.words import name_words, spaced

_NAMES = frozenset(spaced("embedding embeddings emb vector vectors vec"))
_NUMBER = r"[^\s,\[\]]+"  # as in JSON, and as NumPy prints an array
_SAMPLE = 200  # rows
_MOST_SIZES = 100  # a shop's lists of sizes, such as 7.5, have fewer distinct values


def is_embedding(column: pl.Series) -> bool:
    """Whether this column of a dataset's attributes holds embeddings."""
    return isinstance(column.dtype, pl.Array)


def embedding_size(column: pl.Series) -> int | None:
    """The usual length of its lists, if a column of any type reads as embeddings."""
    sample = column.drop_nulls().head(_SAMPLE)
    is_list = isinstance(column.dtype, pl.List | pl.Array)
    if (lists := _number_lists(sample)) is None:
        return None
    lists = lists.filter(lists.list.len() > 1)
    numbers = lists.explode()
    if lists.is_empty() or numbers.count() < len(numbers) / 2:
        return None
    size = int(lists.list.len().mode().max())  # type: ignore[arg-type]
    if not _NAMES.isdisjoint(name_words(column.name)):
        return size
    is_regular = (lists.list.len() == size).sum() > len(lists) / 2
    is_typed = is_list and column.dtype.inner.is_float()  # type: ignore[attr-defined]
    is_measured = (numbers % 1 != 0).any() and (
        (numbers < 0).any() or numbers.n_unique() > min(_MOST_SIZES, len(numbers) * 0.9)
    )
    return size if is_regular and (is_typed or is_measured) else None


def as_embeddings(column: pl.Series, size: int) -> pl.Series:
    """Null wherever a value is not a list of `size` finite numbers."""
    if (lists := _number_lists(column)) is None:
        return pl.Series(column.name, dtype=pl.Array(pl.Float32, size)).clear(len(column))
    finite = lists.list.eval(pl.element().is_finite()).list.sum()
    usable = (finite == size) & (lists.list.len() == size)
    kept = lists.to_frame("lists").select(pl.when(usable).then("lists")).to_series()
    return kept.list.to_array(size).alias(column.name)


def directions(column: pl.Series, centre: Floats) -> Floats:
    """Each embedding less `centre`, at length 1. Zeros where there is none."""
    given = as_embeddings(column, len(centre))
    vectors = np.zeros((len(column), len(centre)), np.float32)
    if given.count():
        vectors[given.is_not_null().to_numpy()] = given.drop_nulls().to_numpy() - centre
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
    return vectors


def centre_of(column: pl.Series) -> Floats:
    """Their mean. Many models put all texts in one narrow cone, where every cosine is high."""
    centre: Floats = column.drop_nulls().to_numpy().mean(axis=0)
    return centre


def _number_lists(column: pl.Series) -> pl.Series | None:
    if column.dtype == pl.String and column.str.starts_with("[").any():
        column = column.str.extract_all(_NUMBER)
    if not isinstance(column.dtype, pl.List | pl.Array):
        return None
    inner = column.dtype.inner
    if not inner.is_numeric() and inner != pl.String:
        return None
    return column.cast(pl.List(inner)).cast(pl.List(pl.Float32), strict=False)
