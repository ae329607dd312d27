"""Attributes as sparse vectors with named features.

Every attribute that a row has adds a block of length 1 at most, so none outweighs the others. A
missing or unknown value adds nothing.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.dense import padded_zeros, product
from likemind._core.errors import LikemindError
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind._core.words import name_words
from likemind.data.embeddings import centre_of, directions, is_embedding
from likemind.data.entities import Entities
from likemind.data.ids import as_text

Kind = Literal["number", "category", "tags", "text", "embedding"]
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, features and values

# A number lights up the anchors near its place on the scale, so that close numbers are alike
# under a cosine as well as under a distance.
_ANCHORS, _ANCHOR_REACH = np.linspace(0, 1, 5), 0.5
_QUANTILES = np.linspace(0, 1, 33)
# So does an embedding, whose anchors are a sample of the column. That keeps its features sparse.
_MOST_EMBEDDING_ANCHORS, _ROWS_PER_ANCHOR, _ANCHORS_LIT = 2048, 4, 16
_PROSE_NAMES = frozenset(["description", "summary", "overview"])
# Among fewer rows, values that all differ may be so by chance.
_ROWS_TO_SPOT_IDS = 20
_MOST_LABELS = 50_000
_DATE = r"^\d{4}-\d\d-\d\d($|[ T]\d\d:)"
_CODE_NAME = re.compile(r"(?i:(^|[^a-z])(id|code|zip|zipcode|postcode|sku))$|[a-z](Id|ID)$")


@dataclass(frozen=True, eq=False)
class Attribute:
    """How one column becomes features."""

    name: str
    kind: Kind
    labels: pl.Series  # a feature's value, tag or word; for a number, where its anchor lies
    rarity: Floats | None = None  # text: each word's IDF, then that of an unknown word
    scale: Doubles | None = None  # number: a row of values, and a row of their places in 0 to 1
    anchors: Floats | None = None  # embedding: the column's centre, then a direction for each label

    @cached_property
    def _as_enum(self) -> pl.Enum:
        return pl.Enum(self.labels)

    def entries(self, column: pl.Series) -> Entries:
        if self.anchors is not None:
            rows, features, values = _nearest_anchors(column, self.anchors)
        elif self.scale is not None:
            places = np.interp(_numbers(column), *self.scale)
            nearness = 1 - np.abs(places[:, None] - _ANCHORS) / _ANCHOR_REACH
            rows, features = np.nonzero(nearness > 1e-6)
            values = nearness[rows, features]
        else:
            tokens = _tokens(column, self.kind)
            codes = tokens["label"].cast(self._as_enum, strict=False).to_physical()
            features = codes.cast(pl.Int32).fill_null(-1).to_numpy()
            rows, values = tokens["row"].to_numpy(), np.ones(len(tokens))
            if self.rarity is not None:
                values = (1 + np.log(tokens["count"].to_numpy())) * self.rarity[features]
        # Unknown words count towards the length, or one shared word could make a perfect match.
        values /= np.sqrt(np.bincount(rows, values**2))[rows]
        known = features >= 0
        return rows[known], features[known], values[known]


@dataclass(frozen=True, eq=False)
class AttributeEncoder:
    """Numbers are scaled, categories and tags one-hot, text is TF-IDF, and ids are left out."""

    attributes: tuple[Attribute, ...]
    left_out: tuple[str, ...]

    @staticmethod
    def fit(frame: pl.DataFrame) -> "AttributeEncoder":
        fitted = {column.name: _fit(column) for column in frame}
        return AttributeEncoder(
            tuple(each for each in fitted.values() if each is not None),
            tuple(name for name, each in fitted.items() if each is None),
        )

    @property
    def width(self) -> int:
        return sum(len(each.labels) for each in self.attributes)

    @cached_property
    def names(self) -> list[str]:
        """Each feature in words, such as `genre: Drama` or `age: about 30`."""
        return [f"{each.name}: {label}" for each in self.attributes for label in each.labels]

    @cached_property
    def owners(self) -> Codes:
        """Each feature's position in `attributes`."""
        sizes = [len(each.labels) for each in self.attributes]
        return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)

    def require_features(self, job: str, side: str) -> None:
        """Refuse `job` if there is nothing to encode. `side` is `users` or `items`."""
        if not self.width:
            useless = (
                f" but ids and constants ({', '.join(self.left_out)})" if self.left_out else ""
            )
            raise LikemindError(
                f"{job} needs attributes of the {side}, and the data has none{useless}. "
                f"Add a table of {side} with --{side} FILE (in Python, {side}=)."
            )

    def vectors_of(self, entities: Entities) -> Sparse:
        """Their encoded attributes. What their own encoder makes of them is kept."""
        if _FITTED.get(entities) is not self:
            return self.encode(entities.attributes)
        if entities not in _ENCODED:
            _ENCODED[entities] = self.encode(entities.attributes)
        return _ENCODED[entities]

    def encode(self, frame: pl.DataFrame) -> Sparse:
        """A row for each of the frame's, with sorted columns. The frame may lack attributes."""
        blocks, offset = [], 0
        for attribute in self.attributes:
            if attribute.name in frame.columns:
                rows, features, values = attribute.entries(frame[attribute.name])
                blocks.append((pair_keys(rows, features + offset), values))
            offset += len(attribute.labels)
        if not blocks:
            return Sparse.empty(len(frame), offset)
        keys, values = map(np.concatenate, zip(*blocks, strict=True))
        order = np.argsort(keys, kind="stable")
        rows, features = (keys[order] >> 32).astype(np.int32), keys[order].astype(np.int32)
        return Sparse.from_sorted(
            rows, features, values[order].astype(np.float32), (len(frame), offset)
        )


_FITTED: WeakKeyDictionary[Entities, AttributeEncoder] = WeakKeyDictionary()
_ENCODED: WeakKeyDictionary[Entities, Sparse] = WeakKeyDictionary()


def encoder_of(entities: Entities) -> AttributeEncoder:
    """The encoder of all their attributes, which is fitted once however many models ask."""
    if entities not in _FITTED:
        _FITTED[entities] = AttributeEncoder.fit(entities.attributes)
    return _FITTED[entities]


def is_prose(column: pl.Series) -> bool:
    """Whether a column is free text, by its name or by its values."""
    is_named = not _PROSE_NAMES.isdisjoint(name_words(column.name))
    return column.dtype == pl.String and (is_named or _kind(column) == "text")


def _fit(column: pl.Series) -> Attribute | None:
    if is_embedding(column):
        return _fit_embedding(column)
    kind = _kind(column)
    if kind is None:
        return None
    if kind == "number":
        return _fit_number(column)
    tokens = _tokens(column, kind)
    rows = tokens["row"].n_unique()
    found = tokens.group_by("label").len("rows").filter(pl.col("rows") < len(column))
    if kind == "text" and rows >= _ROWS_TO_SPOT_IDS:
        found = found.filter(pl.col("rows") > 1)
    if kind == "category" and set(found["label"].head(3)) in ({"0", "1"}, {"false", "true"}):
        # Two films are not alike for both being no westerns.
        is_usual_no = pl.col("label").is_in(["0", "false"]) & (pl.col("rows") > rows * 2 / 3)
        found = found.filter(~is_usual_no)
    found = found.sort("rows", "label", descending=[True, False]).head(_MOST_LABELS).sort("label")
    if found.is_empty():
        return None
    rarity = np.log((1 + rows) / np.append(found["rows"].to_numpy(), 1)).astype(np.float32)
    return Attribute(column.name, kind, found["label"], rarity if kind == "text" else None)


def _kind(column: pl.Series) -> Kind | None:
    """None for a column that says nothing, or that only tells the rows apart."""
    if isinstance(column.dtype, pl.List):
        return "tags"
    given = column.drop_nulls()
    distinct = given.n_unique()
    if not distinct or given.dtype.is_nested() or given.dtype in (pl.Binary, pl.Object):
        return None
    mostly_distinct, enough = distinct > len(given) / 2, len(given) >= _ROWS_TO_SPOT_IDS
    is_code = _CODE_NAME.search(column.name) is not None
    if given.dtype.is_numeric():
        numbers = _numbers(given)
        counts_rows = distinct == len(given) == np.ptp(numbers) + 1 and numbers.min() in (0, 1)
        if enough and counts_rows:
            return None
        if not is_code and not np.isin(numbers, (0, 1)).all():
            return "number"
    elif given.cast(pl.String).str.contains(_DATE).all():
        return "number"
    elif mostly_distinct and not is_code:
        phrases = given.cast(pl.String).str.contains(r"\w\W*\s+\W*\w")
        if phrases.sum() >= len(given) / 5:
            return "text"
    return None if mostly_distinct and enough else "category"


def _fit_embedding(column: pl.Series) -> Attribute | None:
    given = column.drop_nulls()
    if len(given) < 2:
        return None
    count = min(max(len(given) // _ROWS_PER_ANCHOR, 4 * _ANCHORS_LIT), _MOST_EMBEDDING_ANCHORS)
    centre, chosen = centre_of(given), np.random.default_rng(0).permutation(len(given))[:count]
    labels = pl.Series([f"region {number + 1}" for number in range(len(chosen))])
    anchors = np.vstack([centre, directions(given[chosen], centre)])
    return Attribute(column.name, "embedding", labels, anchors=anchors)


def _nearest_anchors(column: pl.Series, anchors: Floats) -> Entries:
    """By how much each row's cosine to its nearest anchors passes that to the next one."""
    vectors, count = directions(column, anchors[0]), len(anchors) - 1
    table, lit = padded_zeros(anchors.shape[1], count), min(_ANCHORS_LIT, count - 1)
    table[:, :count] = anchors[1:].T

    def block(start: int, stop: int) -> Entries:
        cosines = product(vectors[start:stop], table, count)
        cosines -= np.partition(cosines, -lit - 1)[:, [-lit - 1]].clip(min=0)
        rows, features = np.nonzero(cosines > 1e-6)
        return rows + start, features, cosines[rows, features]

    blocks = map_chunks(block, len(vectors), 1024) or [block(0, 0)]
    rows, features, values = map(np.concatenate, zip(*blocks, strict=True))
    return rows, features, values


def _fit_number(column: pl.Series) -> Attribute | None:
    numbers = _numbers(column)
    numbers = np.sort(numbers[np.isfinite(numbers)])
    if not len(numbers) or numbers[0] == numbers[-1]:
        return None
    knots = np.unique(np.quantile(numbers, _QUANTILES, method="nearest"))
    ranks = np.searchsorted(numbers, knots) + np.searchsorted(numbers, knots, "right")
    # Half by rank, which no outlier can squeeze, and half by value, which keeps the gaps.
    places = ((ranks - ranks[0]) / np.ptp(ranks) + (knots - knots[0]) / np.ptp(knots)) / 2
    anchors = np.interp(_ANCHORS, places, knots)
    if not column.dtype.is_numeric():
        texts = pl.Series(anchors).cast(pl.Int32).cast(pl.Date).to_list()
    else:
        texts = [f"{anchor:.{0 if abs(anchor) >= 1000 else 2}f}" for anchor in anchors]
        texts = [text.removesuffix(".00") for text in texts]
    labels = pl.Series([f"about {text}" for text in texts])
    return Attribute(column.name, "number", labels, scale=np.stack([knots, places]))


def _numbers(column: pl.Series) -> Doubles:
    """NaN where there is none. A date, which a dataset holds as ISO text, counts in days."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    text = column.cast(pl.String)
    days = text.str.head(10).str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
    return days.fill_null(text.cast(pl.Float64, strict=False)).to_numpy()


def _tokens(column: pl.Series, kind: Kind) -> pl.DataFrame:
    """The row, label and count of each distinct value, tag or word of each row."""
    if column.dtype.is_float():
        column = as_text(column)
    is_list = isinstance(column.dtype, pl.List)
    labels = column.cast(pl.List(pl.String) if is_list else pl.String)
    if kind == "text":
        labels = labels.str.to_lowercase().str.extract_all(r"\w+")
    tokens = labels.to_frame("label").with_row_index("row")
    if labels.dtype == pl.String:
        return tokens.drop_nulls()
    each = tokens.explode("label").drop_nulls()
    return each.group_by("row", "label", maintain_order=True).len("count")
