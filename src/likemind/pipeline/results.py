"""What the engine gives back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind.data.entities import Entities

MODEL_SOURCE, LIST_FALLBACK = "model", "popular"


class Lists(NamedTuple):
    """A row for each query. A short list ends in -1."""

    items: Codes
    scores: Floats
    from_model: Codes  # how many of each list are the model's; the fallback gave the rest

    def to_frame(
        self, user_ids: pl.Series, items: Entities, fallback: str = LIST_FALLBACK
    ) -> pl.DataFrame:
        filled = self.items >= 0
        rows, places = np.nonzero(filled)
        is_fallback = (places >= self.from_model[rows]).view(np.uint8)
        return pl.DataFrame(
            {
                "user": user_ids.gather(rows),
                "item": items.ids.gather(self.items[filled]),
                "rank": (places + 1).astype(np.int32),
                "score": self.scores[filled],
                "source": pl.Series([MODEL_SOURCE, fallback]).gather(is_fallback),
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
    """Why an item has its score in a user's list. The parts add up to the score."""

    user: Any
    item: Any
    score: float
    source: str
    parts: tuple[Contribution, ...]

    def __str__(self) -> str:
        lines = [f"{part.contribution:+10.4f}  {part.reason}" for part in self.parts]
        return "\n".join([f"{self.item} scores {self.score:.4f} ({self.source})", *lines])
