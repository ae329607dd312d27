"""Clustering the users or the items of a dataset, and describing the clusters in words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.errors import LikemindError
from likemind._core.memory import require_memory
from likemind._core.settings import Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.features import AttributeEncoder, encoder_of
from likemind.io.locations import as_dataset
from likemind.neighbours.clustering.kernels import times_table
from likemind.neighbours.clustering.measures import MeasureName, Reading, View, ViewName
from likemind.neighbours.clustering.methods import Centres, Method, find_centres, known_rows

Side = Literal["users", "items"]
_MOST_NAMED = 3
_LEAST_EXCESS = 0.1  # of a feature's mean in a cluster over its mean among all, to be typical
_BYTES_PER_CELL = 24  # of the few tables of rows or columns x clusters that exist at once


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
    return f"{float(f'{middle:.6g}'):.15g}" if isinstance(middle, float) else str(middle)


class MethodSettings(Settings):
    method: Method = setting("k-means", "Hard clusters (k-means), or soft ones (c-means, em).")
    measure: MeasureName = setting("euclidean", "How far a vector lies from a cluster's centre.")
    unrated: Literal["mean", "zero"] = setting(
        "mean", "Whether an unrated item counts as the row's mean rating, or as 0."
    )
    fuzziness: float | None = setting(
        None, "How soft c-means is. By default it is set from the data.", gt=1, le=10
    )
    iterations: int = setting(30, "The most rounds of clustering.", ge=1)
    seed: int = setting(0, "Picks the first centres.", ge=0)


class ClusterSettings(MethodSettings):
    count: int = setting(10, "The most clusters.", ge=1)
    view: ViewName | None = setting(None, "By default mixed, or ratings without attributes.")
    choices: bool = setting(False, "Whether to go by who had what, even where there are ratings.")


@dataclass(frozen=True, eq=False)
class Clusters:
    """What `cluster_users` and `cluster_items` return: clusters, from 0 by falling size.

    Attributes:
        data: The dataset that was clustered.
        side: "users" or "items".
        view: How their ratings and attributes become vectors.
        centres: The fitted centres.
        memberships: An array of ids x clusters, in the order of `table`. Each row adds up to 1.
        known: For each id, whether it has any of the data that the view uses.

    Example:
        >>> groups = lm.cluster_users(lm.load("demo:rows=2000"), 3)
        >>> len(groups), groups.memberships.shape[1], groups.table.columns
        (3, 3, ['user', 'cluster', 'membership'])
    """

    data: Dataset
    side: Side
    view: View
    centres: Centres
    memberships: Floats
    known: Mask

    def __len__(self) -> int:
        return len(self.centres.shares)

    def __repr__(self) -> str:
        return "\n".join(f"{number}: {each.text}" for number, each in enumerate(self.descriptions))

    @cached_property
    def labels(self) -> Codes:
        """Each user's or item's main cluster, or -1 where the view has no data."""
        return np.where(self.known, self.memberships.argmax(axis=1), -1).astype(np.int32)

    @property
    def table(self) -> pl.DataFrame:
        """Each id with its main cluster and its membership of that, or with nulls."""
        found = pl.DataFrame({"cluster": self.labels, "membership": self.memberships.max(axis=1)})
        ids = getattr(self.data, self.side).ids.alias(self.side.removesuffix("s"))
        return found.select(ids, pl.when(pl.col("cluster") >= 0).then(pl.all()).name.keep())

    @cached_property
    def descriptions(self) -> list[Description]:
        """The rows of `describe`, as named tuples."""
        return describe(self.data, self.side, self.labels, len(self))

    def describe(self) -> pl.DataFrame:
        """Say what sets each cluster apart.

        Returns:
            A row for each cluster: its size, its mean rating, its typical attributes, the items
            that its users like or its most popular items, and all of these as text.

        Example:
            >>> lm.cluster_users(lm.load("demo:rows=2000"), 3).describe().columns
            ['cluster', 'size', 'mean_rating', 'typical', 'favourites', 'text']
        """
        rows = [each._asdict() for each in self.descriptions]
        return pl.DataFrame(rows, infer_schema_length=None).with_row_index("cluster")

    def place(self, behaviour: Sparse, attributes: pl.DataFrame) -> Floats:
        """Assign new users or items to the clusters, which stay as they are.

        Args:
            behaviour: A row for each: its ratings or, where choices were clustered, its history.
            attributes: A row for each, with the columns of the data's own table of attributes.

        Returns:
            Their memberships. One of whom nothing is known gets each cluster's share of all.

        Example:
            >>> data = lm.load("demo:kind=ratings,rows=2000")
            >>> groups = lm.cluster_users(data, 3)
            >>> groups.place(data.ratings.block(0, 2), data.users.attributes[:2]).shape
            (2, 3)
        """
        encoder = self.view.encoder
        blocks = self.view.blocks(behaviour, encoder.encode(attributes) if encoder else None)
        return self.centres.memberships(self.centres.distances(blocks), known_rows(blocks))


def cluster_users(data: Any, count: int = 10, **settings: Any) -> Clusters:
    """Group the users by their ratings or choices, their attributes, or both.

    Args:
        data: A `Dataset`, or a table that `Dataset` takes.
        count: The most clusters.
        **settings: `view`, `choices`, `method`, `measure`, `unrated`, `fuzziness`, `iterations`
            and `seed`, as the guide to clusters describes them.

    Returns:
        The clusters, with each user's memberships and a description of each cluster.

    Example:
        >>> groups = lm.cluster_users(lm.load("demo:rows=2000"), 3, method="c-means")
        >>> len(groups), groups.table.columns
        (3, ['user', 'cluster', 'membership'])
    """
    checked = ClusterSettings.parse("cluster_users", settings | {"count": count})
    return cluster(data, "users", checked)


def cluster_items(data: Any, count: int = 10, **settings: Any) -> Clusters:
    """Group the items. The arguments and the result are those of `cluster_users`.

    Example:
        >>> len(lm.cluster_items(lm.load("demo:rows=2000"), 4, measure="cosine").describe())
        4
    """
    checked = ClusterSettings.parse("cluster_items", settings | {"count": count})
    return cluster(data, "items", checked)


def cluster(data: Any, side: Side, settings: ClusterSettings) -> Clusters:
    data = as_dataset(data)
    if not len(data):
        raise LikemindError("There are no interactions to cluster by.")
    entities: Entities = getattr(data, side)
    reading: Reading = "choices" if settings.choices or not data.has_ratings else settings.unrated
    if reading == "choices":
        rows, columns = data.history, data.history_by_item
    else:
        rows, columns = data.ratings, data.ratings_by_item
    if side == "items":
        rows, columns = columns, rows
    view = View.fit(
        settings.measure,
        _encoder(entities, side, settings.view),
        None if settings.view == "attributes" else reading,
        columns,
    )
    blocks = view.blocks(rows, view.encoder.vectors_of(entities) if view.encoder else None)
    count = min(settings.count, len(entities))
    cells = count * (len(entities) + sum(block.vectors.width for block in blocks))
    require_memory(cells * _BYTES_PER_CELL, f"Finding {count:,} clusters", "Ask for fewer.")
    centres, memberships = find_centres(
        blocks, count, settings.method, settings.fuzziness, settings.iterations, settings.seed
    )
    return Clusters(data, side, view, centres, memberships, known_rows(blocks))


def _encoder(entities: Entities, side: Side, view: ViewName | None) -> AttributeEncoder | None:
    if view == "ratings":
        return None
    encoder = encoder_of(entities)
    if view is not None:
        encoder.require_features(f"The view {view!r}", side)
    return encoder if encoder.width else None
