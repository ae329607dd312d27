"""Clusters in words: their size, typical attributes and favourite items."""

from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.features import encoder_of
from likemind.neighbours.clustering.kernels import times_table

Side = Literal["users", "items"]
_MOST_NAMED = 3
_LEAST_EXCESS = 0.1  # of a feature's mean in a cluster over its mean among all, to be typical


class Description(NamedTuple):
    size: int
    mean_rating: float | None
    typical: list[str]
    favourites: list[str]  # what a group of users likes, or a category's most popular items
    text: str


def describe(data: Dataset, side: Side, labels: Codes, count: int) -> list[Description]:
    """A description of each cluster. `labels` has each user's or item's cluster, or -1."""
    members = (labels[:, None] == np.arange(count)).astype(np.float32)
    ratings = data.ratings if side == "users" else data.ratings_by_item
    rated, sums = ratings.lengths() @ members, ratings.row_sums() @ members
    typical = _typical(getattr(data, side), members)
    appeal = _appeal(data, members) if side == "users" else members * data.popularity[:, None]
    descriptions = []
    for cluster in range(count):
        size = int(np.count_nonzero(labels == cluster))
        mean = float(sums[cluster] / rated[cluster]) if rated[cluster] else None
        best = np.argsort(-appeal[:, cluster], kind="stable")[:_MOST_NAMED]
        favourites = data.items.titles.gather(best[appeal[best, cluster] > 0]).to_list()
        phrases = [
            f"{size:,} {side.removesuffix('s') if size == 1 else side}",
            ", ".join(typical[cluster]),
            "" if mean is None else f"mean rating {mean:.2f}",
            f"favourites: {', '.join(favourites)}" if favourites else "",
        ]
        text = "; ".join(filter(None, phrases))
        descriptions.append(Description(size, mean, typical[cluster], favourites, text))
    return descriptions


def _appeal(data: Dataset, members: Floats) -> Floats:
    """Items x groups: high where many members liked an item, and few others did."""
    liked = data.history_by_item.ones()
    if data.has_ratings:
        liked = data.ratings_by_item.with_values(data.ratings_by_item.data >= data.mean_rating)
    fans = times_table(liked, members)
    appeal: Floats = fans**2 / np.maximum(fans.sum(axis=1, keepdims=True), 1)
    return appeal


def _typical(entities: Entities, members: Floats) -> list[list[str]]:
    """For each cluster, the attributes in which it differs most from the whole."""
    encoder = encoder_of(entities)
    if not encoder.width:
        return [[] for _ in members.T]
    vectors = encoder.vectors_of(entities)
    described = vectors.lengths() > 0
    sums = times_table(vectors.transposed(), members)
    excess = sums / np.maximum(members[described].sum(axis=0), 1)
    excess -= sums.sum(axis=1, keepdims=True) / max(members[described].sum(), 1)
    typical = []
    for cluster, line in enumerate(excess.T):
        phrases = []
        strong = np.flatnonzero(line > _LEAST_EXCESS)
        for feature in strong[np.argsort(-line[strong], kind="stable")]:
            attribute = encoder.attributes[encoder.owners[feature]]
            phrase = encoder.names[feature]
            if attribute.kind == "number":
                values = entities.attributes[attribute.name].filter(members[:, cluster] > 0)
                phrase = f"{attribute.name}: about {_middle(values)}"
            phrases.append(phrase)
        typical.append(list(dict.fromkeys(phrases))[:_MOST_NAMED])
    return typical


def _middle(values: pl.Series) -> str:
    given = values.drop_nulls().drop_nans().sort()
    middle = given[len(given) // 2]
    return f"{middle:.6g}" if isinstance(middle, float) else str(middle)
