"""What the pipeline gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from likemind._core.arrays import Codes, Floats, Mask

MODEL_SOURCE, LIST_FALLBACK, NEW_SOURCE = "model", "popular", "attributes"
# By the numbers in `Listing.sources`, from 1. A placement names its own entries, which have 0.
OTHER_SOURCES = LIST_FALLBACK, NEW_SOURCE, "unknown", "pinned"
UNKNOWN, PINNED = 3, 4


class Lists(NamedTuple):
    """A row for each query. A short list ends in -1."""

    items: Codes
    scores: Floats
    from_model: Codes  # how many of each list are the model's; the fallback gave the rest

    @staticmethod
    def empty(count: int, length: int) -> "Lists":
        items = np.full((count, length), -1, np.int32)
        return Lists(items, np.zeros(items.shape, np.float32), np.zeros(count, np.int32))

    def sources(self, known: int) -> NDArray[np.uint8]:
        """For each entry: 0 for the model's, 1 for the fallback's, 2 for a code past `known`."""
        sources = (np.arange(self.items.shape[1]) >= self.from_model[:, None]).view(np.uint8)
        sources[self.items >= known] = 2
        return sources

    def listing(self, known: int) -> "Listing":
        return Listing(self.items, self.scores, self.sources(known))


class Listing(NamedTuple):
    """Lists with a source for each entry, since rules mix the model's entries with the others."""

    items: Codes
    scores: Floats
    sources: NDArray[np.uint8]

    @staticmethod
    def vacant(count: int, length: int) -> "Listing":
        """Whatever is put into `items` alone is a pin."""
        items, scores, _ = Lists.empty(count, length)
        return Listing(items, scores, np.full(items.shape, PINNED, np.uint8))

    @property
    def lists(self) -> Lists:
        """For measuring. Its `from_model` is only a count, as they need not come first."""
        own = (self.sources != 1) & (self.items >= 0)
        return Lists(self.items, self.scores, own.sum(axis=1, dtype=np.int32))

    def row(self, row: int) -> "Listing":
        """A view."""
        return Listing(self.items[row, None], self.scores[row, None], self.sources[row, None])

    def places(self, which: Any) -> "Listing":
        """These columns."""
        return Listing(self.items[:, which], self.scores[:, which], self.sources[:, which])

    @staticmethod
    def joined(parts: Sequence["Listing"], axis: int) -> "Listing":
        columns: Any = zip(*parts, strict=True)
        return Listing._make(np.concatenate(each, axis) for each in columns)

    def to_frame(self, users: pl.Series, items: pl.Series, source: str) -> pl.DataFrame:
        """With these ids in place of codes, and `source` as the name for the model's entries."""
        filled = self.items >= 0
        rows, places = np.nonzero(filled)
        names = pl.Series([source, *OTHER_SOURCES])
        return pl.DataFrame(
            {
                "user": users.gather(rows),
                "item": items.gather(self.items[filled]),
                "rank": (places + 1).astype(np.int32),
                "score": self.scores[filled],
                "source": names.gather(self.sources[filled]),
            }
        )


class Estimates(NamedTuple):
    ratings: Floats
    from_model: Mask


class Contribution(NamedTuple):
    """One reason for a score, and how much of the score it accounts for."""

    reason: str
    contribution: float


@dataclass(frozen=True)
class Explanation:
    """Why an item has its score in a user's list.

    Attributes:
        user: The user's id, or None for a new user.
        item: The item's id.
        score: The score, as in the list.
        source: What produced the score, as in the list.
        parts: Pairs of `reason` and `contribution`, largest first, which add up to the score.
    """

    user: Any
    item: Any
    score: float
    source: str
    parts: tuple[Contribution, ...]

    def __str__(self) -> str:
        lines = [f"{part.contribution:+10.4f}  {part.reason}" for part in self.parts]
        return "\n".join([f"{self.item} scores {self.score:.4f} ({self.source})", *lines])
