"""Models that score from a weighted history alone, so a new user is served like any other.

x(u, i) is the strength of u's events on i, after any decay, times the weight of u's rating of i.
It is scaled to a root mean square of 1 in training, so with plain rows it is 1 on the history H(u).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import is_

import numpy as np

from likemind._core.arrays import Codes, Floats, Indices
from likemind._core.dense import spread_columns
from likemind._core.errors import LikemindError
from likemind._core.pool import map_chunks
from likemind._core.positions import places_among
from likemind._core.selection import NEGLIGIBLE, renumbered
from likemind._core.settings import Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.data.implicit import explicit_ratings
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import (
    Deferred,
    Scores,
    dense_scores,
    narrowed,
    scores_at,
    write_top,
)
from likemind.models.base import Model
from likemind.models.needs import TIME, Need
from likemind.models.state import SavedModel
from likemind.neighbours.stored_kernels import positions_in
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import batch_size

# Ratings that run past this, with their mean in the lowest quarter, are counts and not opinions.
_MOST_STARS = 10


def rating_power(default: float) -> float:
    """The setting, which models that rank from a history share."""
    described = "An item weighs its rating's place on the scale (0 to 1) to this power; 0: all 1."
    field: float = setting(default, described, ge=0, le=8)
    return field


def weighted_by_rating(history: Sparse, ratings: Sparse, data: Dataset, power: float) -> Sparse:
    """Each entry that has a rating, times that rating's place on the scale to this power."""
    low, high = data.scale
    # Data with only 4 and 5 stars was filtered: its 4 is not the worst opinion.
    low = min(low, high / 5)
    if low >= high or data.mean_rating <= (low + (high - low) / 4 if high > _MOST_STARS else low):
        return history
    weights = ((ratings.data - np.float32(low)) / np.float32(high - low)).clip(0, 1) ** power
    if all(map(np.array_equal, history[:2], ratings[:2])):
        return history.with_values(history.data * weights)
    rated = positions_in(history, ratings)
    return history.with_values(history.data * np.append(weights, np.float32(1))[rated])


def preferences(history: Sparse, users: Queries | Dataset, power: float) -> Sparse:
    """These users' `history`, weighted by the ratings that they gave themselves."""
    data = users if isinstance(users, Dataset) else users.data
    if not power or not data.has_ratings:
        return history
    if data.implicit is None:
        return weighted_by_rating(history, users.ratings, data, power)
    given = replace(users.rows, rating=explicit_ratings(users.rows))
    return weighted_by_rating(history, given.rating_matrix(history.shape), data, power)


def history_contributions(codes: Indices, amounts: Floats, items: Entities) -> list[Contribution]:
    """What these items of a history add to a score, under their titles."""
    return [
        Contribution(f"{title} is in the history", float(amount))
        for title, amount in zip(items.titles.gather(codes), amounts, strict=True)
        if amount
    ]


class HistorySettings(Settings):
    half_life: float | None = setting(None, "Days after which an event counts half.", gt=0)
    rating_power: float = rating_power(1.0)


class HistoryModel(Model):
    """Subclasses see only the items that have some weight, numbered from 0 in their order."""

    state_version = 2
    settings: HistorySettings
    learned_items: Codes
    typical_strength: float

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        if saved.data.has_ratings:
            saved.settings["rating_power"] = 0.0

    def learn_from(self, histories: Sparse) -> None:
        """Set the state from x. Each row and each column has an entry, and all are positive."""
        raise NotImplementedError

    def score_histories(self, histories: Sparse) -> Scores:
        """New scores, which the caller may change."""
        raise NotImplementedError

    def shares(self, history: Sparse, item: int) -> Floats:
        """What each entry of one history adds to an item's score. By default, its own score."""
        alone = history._replace(indptr=np.arange(len(history.data) + 1, dtype=np.uint32))

        def column(start: int, stop: int) -> Floats:
            return dense_scores(self.score_histories(alone.block(start, stop)))[:, item].copy()

        scores = np.concatenate(map_chunks(column, alone.height, batch_size(self)))
        return np.nan_to_num(scores, neginf=0)

    def similar_scores(self, item: int) -> Scores:
        """One row of scores for the items like this one. By default, those for it as a history."""
        starts, columns = np.array([0, 1], np.uint32), np.array([item], np.uint32)
        alone = Sparse(starts, columns, np.ones(1, np.float32), len(self.learned_items))
        return self.score_histories(alone)

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return [TIME] if self.settings.half_life and not TIME.is_met(data) else []

    def learn(self, data: Dataset) -> None:
        _, items, values, _ = self._training_strengths
        if not (weighty := values > NEGLIGIBLE).all():
            items, values = items[weighty], values[weighty]
        if not len(values):
            raise LikemindError(
                f"{self.name} has nothing to learn from: no interaction has a positive weight."
            )
        self.learned_items = np.flatnonzero(np.bincount(items)).astype(np.int32)
        self.typical_strength = float(np.sqrt(np.square(values).mean(dtype=np.float64)))
        self.learn_from(self.training_histories())

    def training_histories(self) -> Sparse:
        """x, without the users that have no entry."""
        histories = self._scaled(self._training_strengths)
        return histories._replace(indptr=np.unique(histories.indptr))

    def score(self, queries: Queries) -> Scores:
        return self._scores(self._histories(queries))

    def score_strengths(self, strengths: Sparse) -> Scores:
        """The scores for any weights of the catalogue's items, such as a fading history's."""
        return self._scores(self._scaled(strengths))

    def _scores(self, histories: Sparse) -> Scores:
        scores = self.score_histories(histories)
        if isinstance(scores, np.ndarray) and not (lengths := histories.lengths()).all():
            scores[lengths == 0] = -np.inf
        return self._in_catalogue(scores)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        if (place := self._places[item]) < 0:
            return []
        history = self._histories(query)
        shares = self.shares(history, place)
        codes = self.learned_items[history.indices].view(np.uint32)
        return history_contributions(codes, shares, self.data.items)

    def related(self, item: int) -> Floats:
        if (place := self._places[item]) < 0:
            return np.full(len(self.data.items), -np.inf, np.float32)
        row: Floats = dense_scores(self._in_catalogue(self.similar_scores(place)))[0]
        return row

    @cached_property
    def _places(self) -> Codes:
        return places_among(self.learned_items, len(self.data.items))

    @cached_property
    def _training_strengths(self) -> Sparse:
        data, half_life = self.data, self.settings.half_life
        history = data.histories.strengths(half_life) if half_life else data.history
        return preferences(history, data, self.settings.rating_power)

    def _histories(self, queries: Queries) -> Sparse:
        if not queries.changed:
            return self._scaled(self._training_strengths.take(queries.users))
        half_life = self.settings.half_life
        history = queries.histories.strengths(half_life) if half_life else queries.history
        return self._scaled(preferences(history, queries, self.settings.rating_power))

    def _scaled(self, strength: Sparse) -> Sparse:
        width = len(self.learned_items)
        return renumbered(strength, self._places, width, 1 / self.typical_strength)

    def _in_catalogue(self, scores: Scores) -> Scores:
        return scores if len(self.learned_items) == len(self._places) else _Widened(scores, self)

    def _narrowed(self, rules: ItemFilter) -> ItemFilter:
        """The last one is kept, since a ranker asks several times under one filter."""
        last: tuple[ItemFilter, ItemFilter] | None = getattr(self, "_last_filter", None)
        if last is None or not all(map(is_, last[0], rules)):
            own = narrowed(rules, self.learned_items, self._places, self._tie_rank)
            last = self._last_filter = rules, own
        return last[1]

    @cached_property
    def _tie_rank(self) -> Codes:
        return self.data.popularity_rank[self.learned_items]


@dataclass(frozen=True, eq=False)
class _Widened(Deferred):
    """Scores of the items that a model learned, as scores of the whole catalogue."""

    scores: Scores
    model: HistoryModel

    @property
    def shape(self) -> tuple[int, int]:
        return self.scores.shape[0], len(self.model.data.items)

    def table(self) -> Floats:
        return spread_columns(dense_scores(self.scores), self.model.learned_items, self.shape[1])

    def at(self, items: Codes) -> Floats:
        return scores_at(self.scores, np.where(items >= 0, self.model._places[items], -1))

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        write_top(self.scores, self.model._narrowed(rules), items, scores)
