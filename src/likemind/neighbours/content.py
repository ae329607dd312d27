"""How alike items are by their text, embeddings and other attributes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.compiler import kernel
from likemind._core.dense import padded_zeros, product
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.data.embeddings import centre_of, directions, is_embedding
from likemind.data.entities import Entities
from likemind.data.features import AttributeEncoder, is_prose
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import write_top
from likemind.neighbours.attributes import AttributeIndex
from likemind.neighbours.index import Targets
from likemind.neighbours.measures import Measure

Part = Literal["all", "text", "attributes"]

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
_MARKUP = r"</?[a-zA-Z][^<>]*>|&#?\w+;"
_LONGEST_TEXT = 2000  # characters of one column
# The lengths of these blocks of a vector, where its title's is 1. The embedding's did best of
# those tried on unseen items (benchmarks/cold_items.py); the others are a judgement.
_DESCRIPTION, _EMBEDDING, _ATTRIBUTES = 0.7, 0.6, 0.5
_CELLS_PER_CHUNK = 1 << 21


class Vectors(NamedTuple):
    """A row of length 1 for each item, or of zeros. The two parts lie side by side."""

    sparse: Sparse  # words, then attributes
    dense: Floats  # embeddings

    def take(self, rows: Codes) -> "Vectors":
        return Vectors(self.sparse.take(rows), self.dense[rows] * (rows >= 0)[:, None])


class ContentEncoder:
    """Turns rows of attributes into `Vectors`, with the vocabulary and scales of one table."""

    def __init__(self, table: pl.DataFrame, title: str | None, part: Part) -> None:
        embedded = [each for each in table if is_embedding(each) and each.count()]
        texts = [each.name for each in table if each.name in (title, "title") or is_prose(each)]
        others = [each for each in table if each.name not in texts and not is_embedding(each)]
        if part == "attributes":
            embedded, texts = [], []
        self.titles = [name for name in texts if name in (title, "title")]
        self.descriptions = [name for name in texts if name not in self.titles]
        self.words = _fit_words(_joined(table, texts)) if texts else None
        self.centres = {each.name: centre_of(each) for each in embedded}
        self.attributes = AttributeEncoder.fit(pl.DataFrame([] if part == "text" else others))

    def encode(self, table: pl.DataFrame) -> Vectors:
        """The table may lack any of the columns."""
        from scipy.sparse import hstack

        blocks = [_unit_rows(self.attributes.encode(table).to_scipy()) * _ATTRIBUTES]
        if self.words is not None:
            words = self.words.transform(_joined(table, self.titles))
            if self.descriptions:
                words += self.words.transform(_joined(table, self.descriptions)) * _DESCRIPTION
            blocks.insert(0, _unit_rows(words))
        sparse = Sparse.from_scipy(hstack(blocks, "csr"))
        blank = pl.Series(dtype=pl.String).clear(len(table))
        parts = [directions(table.get_column(n, default=blank), c) for n, c in self.centres.items()]
        dense = np.hstack([np.zeros((len(table), 0), np.float32), *parts]) * np.float32(_EMBEDDING)
        squares = sparse.with_values(sparse.data**2).row_sums() + np.square(dense).sum(axis=1)
        lengths = np.sqrt(squares).clip(min=1e-12).astype(np.float32)
        sparse = sparse.with_values(sparse.data / lengths.repeat(sparse.lengths()))
        return Vectors(sparse, dense / lengths[:, None])


@dataclass(frozen=True, eq=False)
class ContentIndex:
    """Cosines between items, which are named by their codes. `content_index` makes one."""

    encoder: ContentEncoder
    vectors: Vectors

    @staticmethod
    def of(table: pl.DataFrame, title: str | None, part: Part = "all") -> "ContentIndex | None":
        """Of a table with a row for each item. None if nothing in it describes them."""
        encoder = ContentEncoder(table, title, part)
        if encoder.words is None and not encoder.centres and not encoder.attributes.width:
            return None
        return ContentIndex(encoder, encoder.encode(table))

    def __len__(self) -> int:
        return self.vectors.sparse.height

    def between(self, first: Codes, second: Codes) -> Floats:
        """The cosine of each pair, from two arrays that broadcast. The code -1 gives 0."""
        first, second = np.broadcast_arrays(first, second)
        left, right = (each.astype(np.int32).ravel() for each in (first, second))
        sparse, dense = self.vectors
        found = _row_products(sparse, left, right)
        size = _CELLS_PER_CHUNK // (dense.shape[1] + 1) + 1
        for start in range(0, len(left) if dense.size else 0, size):
            ours, theirs = left[start : start + size], right[start : start + size]
            products = np.einsum("ij,ij->i", dense[ours], dense[theirs])
            found[start : start + size] += products * ((ours >= 0) & (theirs >= 0))
        return found.reshape(first.shape)

    def to_items(self, items: Codes) -> Floats:
        """A row for each of these items, with its cosine to every item."""
        return self._cosines(self.vectors.take(np.asarray(items, np.int32)))

    def neighbours(self, k: int) -> Sparse:
        """Items x items: the `k` largest positive cosines of each row, without its own."""
        if k not in self._neighbours:
            (sparse, dense), own = self.vectors, np.arange(len(self), dtype=np.int32)
            if dense.size:
                items, cosines = self._top(self.vectors, k, None, own)
                rows, places = np.nonzero(cosines)
                entries = rows.astype(np.int32), items[rows, places], cosines[rows, places]
                found = Sparse.from_sorted(*entries, (len(self), len(self)))
            else:
                found = AttributeIndex.of(sparse, Measure()).nearest(Targets(sparse, own), k)
            self._neighbours[k] = found
        return self._neighbours[k]

    def nearest(
        self, described: pl.DataFrame, k: int, among: Mask | None = None
    ) -> tuple[Codes, Floats]:
        """For each row of attributes, `k` items and their cosines, best first. 0 is padding."""
        nobody = np.full(len(described), -1, np.int32)
        return self._top(self.encoder.encode(described), k, among, nobody)

    def _top(self, asked: Vectors, k: int, among: Mask | None, own: Codes) -> tuple[Codes, Floats]:
        items, cosines = np.full((len(own), k), -1, np.int32), np.zeros((len(own), k), np.float32)
        codes = np.arange(len(self), dtype=np.int32)
        allowed = np.ones(len(self), np.bool_) if among is None else among

        def search(start: int, stop: int) -> None:
            table = self._cosines(asked.take(np.arange(start, stop, dtype=np.int32)))
            known = np.flatnonzero(own[start:stop] >= 0)
            table[known, own[start:stop][known]] = 0
            rules = ItemFilter(Sparse.empty(*table.shape), allowed, codes, codes)
            write_top(table, rules, items[start:stop], cosines[start:stop])

        map_chunks(search, len(own), max(_CELLS_PER_CHUNK // len(self), 16), "Finding neighbours")
        return items.clip(min=0), cosines.clip(min=0)

    def _cosines(self, asked: Vectors) -> Floats:
        # No sparse entry is negative, so this only turns "no score" into 0.
        table: Floats = SparseProduct(asked.sparse, self._transposed.sparse).table().clip(min=0)
        if asked.dense.size:
            table += product(asked.dense, self._transposed.dense, len(self))
        return table

    @cached_property
    def _transposed(self) -> Vectors:
        dense = padded_zeros(self.vectors.dense.shape[1], len(self))
        dense[:, : len(self)] = self.vectors.dense.T
        return Vectors(self.vectors.sparse.transposed(), dense)

    @cached_property
    def _neighbours(self) -> dict[int, Sparse]:
        return {}


_INDEXES: WeakKeyDictionary[Entities, dict[Part, ContentIndex | None]] = WeakKeyDictionary()


def content_index(items: Entities, part: Part = "all") -> ContentIndex | None:
    """Compare items by what describes them. The index is built once, and is never saved.

    Args:
        items: A dataset's `items`.
        part: "text" for the TF-IDF of titles and descriptions, with any embeddings; "attributes"
            for the other columns; "all" for both.

    Returns:
        The index, or None if nothing of that kind describes the items.

    Example:
        >>> items = {"item": [1, 2, 3], "title": ["Red mug", "Blue mug", "Lamp"]}
        >>> data = lm.Dataset({"user": ["ann"], "item": [1]}, items=items)
        >>> (content_index(data.items).between([0], [1, 2]) > 0).tolist()
        [True, False]
    """
    built = _INDEXES.setdefault(items, {})
    if part not in built:
        built[part] = ContentIndex.of(items.attributes, items.title_column, part)
    return built[part]


def _joined(table: pl.DataFrame, names: list[str]) -> list[str]:
    """Each row's text in these columns, without HTML."""
    columns = [
        each.cast(pl.String).str.replace_all(_MARKUP, " ").str.head(_LONGEST_TEXT).fill_null("")
        for each in table
        if each.name in names and not each.dtype.is_nested()
    ]
    return [" ".join(row) for row in zip([""] * len(table), *columns, strict=True)]


def _fit_words(texts: list[str]) -> Any:
    """A fitted `TfidfVectorizer`, or None if the texts have no word."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = TfidfVectorizer(
        strip_accents="unicode", token_pattern=_WORD, sublinear_tf=True, dtype=np.float32
    )
    return words.fit(texts) if any(map(words.build_analyzer(), texts)) else None


def _unit_rows(matrix: Any) -> Any:
    rows = Sparse.from_scipy(matrix)
    lengths = np.sqrt(rows.with_values(rows.data**2).row_sums())
    return rows.with_values(rows.data / lengths.repeat(rows.lengths())).to_scipy()


@kernel
def _row_products(rows: Sparse, left: Codes, right: Codes) -> Floats:
    """The dot product of each pair of rows, whose entries are sorted. The row -1 is empty."""
    starts, columns, values, _ = rows
    products = np.zeros(len(left), np.float32)
    for pair in range(len(left)):
        if left[pair] < 0 or right[pair] < 0:
            continue
        ours, theirs = np.int64(starts[left[pair]]), np.int64(starts[right[pair]])
        while ours < starts[left[pair] + 1] and theirs < starts[right[pair] + 1]:
            first, second = columns[ours], columns[theirs]
            if first == second:
                products[pair] += values[ours] * values[theirs]
            ours, theirs = ours + (first <= second), theirs + (second <= first)
    return products
