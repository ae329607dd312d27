"""The ranker's candidates and their features. Training and serving both call this code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats
from likemind._core.keys import pair_keys
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.ensembles.ranker.kernels import (
    PAIR_COLUMNS,
    VOTE_COLUMNS,
    pair_table,
    rows_at,
    vote_table,
)
from likemind.ensembles.ranker.statistics import Columns, ItemStatistics
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.ranking import ItemFilter
from likemind.kernels.lists.scores import Deferred, Scores, dense_scores, write_top
from likemind.models.base import Model
from likemind.models.history_model import HistoryModel
from likemind.models.sequential.next_item import NextItem
from likemind.neighbours.content import ContentIndex, content_index
from likemind.pipeline.queries import Queries
from likemind.pipeline.retrieval import checked_scores, in_order
from likemind.pipeline.scorer import Ranking, Retrieval, top_items

Feature = tuple[str, str]  # its group, which may be a member's spec, and its name
Value = TypeVar("Value")
POOL = 100  # candidates for each list
SEQUENCES, LIKENESS, OWN, SALES, ITEM, USER, CONTEXT = (
    "similar histories",
    "likeness",
    "the user's own use",
    "recent sales",
    "the item",
    "the user",
    "context",
)
_DEPTH = 50  # of each source's own list
_FUSION_OFFSET = 5  # an item scores 1 / (this + its place) in each source (Cormack et al. 2009)
_LAST_ITEMS = 5
_NEIGHBOURS = 50
_LARGE_CATALOGUE = 50_000  # items; beyond it, neighbours and fading views cost too much


@dataclass(frozen=True, eq=False)
class FirstStage:
    """Fitted members, and what else their training data says. It proposes the candidates."""

    name: ClassVar[str] = "ranker"
    members: Sequence[Model]
    statistics: ItemStatistics
    repeats: bool
    by_step: bool  # whether lists are for the next event, and not for a period or for any time

    @property
    def data(self) -> Dataset:
        return self.statistics.data

    def score(self, queries: Queries) -> "Candidates":
        return Candidates(self, queries)

    def feature_names(self) -> list[Feature]:
        """Finding them also builds every index, which threads can then share."""
        for member in self.members:
            member._prepare()
        candidates = self.score(Queries(self.data, self.data.interest.user[:1]))
        return list(candidates.columns(candidates.pool()))

    @cached_property
    def trending(self) -> Ranking:
        scores = self.statistics.trending
        return Ranking(np.lexsort([self.data.popularity_rank, -scores]).astype(np.int32), scores)

    @cached_property
    def contents(self) -> dict[str, ContentIndex]:
        found = {part: content_index(self.data.items, part) for part in ("text", "attributes")}
        return {part: index for part, index in found.items() if index is not None}

    @cached_property
    def alike(self) -> Sparse | None:
        """The squared cosines of each item's nearest, by text or else by attributes."""
        if not self.contents or len(self.data.items) > _LARGE_CATALOGUE:
            return None
        nearest = next(iter(self.contents.values())).neighbours(_NEIGHBOURS)
        return nearest.with_values(nearest.data**2)


class _per_batch(Generic[Value]):
    """A cached property. Before Python 3.12, the lock of functools' makes threads take turns."""

    def __init__(self, func: Callable[[Any], Value]) -> None:
        self.func = func

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self.func.__name__] = self.func(instance)
        return value


@dataclass(frozen=True, eq=False)
class Candidates(Deferred):
    """A batch of queries. As scores, it is the fusion of its sources' lists by reciprocal rank."""

    stage: FirstStage
    queries: Queries

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.queries), len(self.stage.data.items)

    def table(self) -> Floats:
        return dense_scores(self._fused(self.queries.item_filter(self.stage.repeats), _DEPTH))

    def write_top(self, rules: ItemFilter, items: Codes, scores: Floats) -> None:
        write_top(self._fused(rules, items.shape[1] * _DEPTH // POOL), rules, items, scores)

    def pool(self) -> Codes:
        """The candidates of lists without filters, the likeliest first."""
        return top_items(self, self.queries.item_filter(self.stage.repeats), POOL)[0]

    def _fused(self, rules: ItemFilter, depth: int) -> Sparse:
        repeats, depth = self.stage.repeats, max(depth, _DEPTH)
        plain = rules.excluded is self.queries.item_filter(repeats).excluded and rules.allowed.all()
        tops = [
            each.best(depth, repeats)[0] if plain else top_items(each.scores, rules, depth)[0]
            for each in self.sources.values()
        ]
        lists = np.stack([*tops, in_order(self.stage.trending, rules, depth)[0]])
        _, rows, places = np.nonzero(lists >= 0)
        keys, inverse = np.unique(pair_keys(rows, lists[lists >= 0]), return_inverse=True)
        scores = np.bincount(inverse, 1 / (places + _FUSION_OFFSET)).astype(np.float32)
        rows, items = (keys >> 32).astype(np.int32), keys.astype(np.int32)
        return Sparse.from_sorted(rows, items, scores, self.shape)

    @_per_batch
    def sources(self) -> dict[Feature, Retrieval]:
        """What proposes candidates, by the group and the name of its features."""
        stage, queries = self.stage, self.queries
        found: dict[Feature, Scores] = {}
        views = {"whole history": queries.history.ones()}
        if stage.data.has_order:
            spans = ("3 events", "15 events") if stage.by_step else ("3 visits", "40 days")
            views = {f"last {span}": self._view(f"weight in the last {span}") for span in spans}
        asks_again = stage.data.has_order and self.shape[1] <= _LARGE_CATALOGUE
        for member in stage.members:
            found[member.spec, "overall"] = checked_scores(member, queries)
            if isinstance(member, HistoryModel) and asks_again:
                for name, view in views.items():
                    found[member.spec, name] = member.score_strengths(view)
        if stage.by_step:
            pattern, votes = self._votes
            for column, name in enumerate(VOTE_COLUMNS[:2]):
                found[SEQUENCES, name] = pattern.with_values(votes[:, column].copy())
        if stage.alike is not None:
            found |= {(LIKENESS, name): SparseProduct(v, stage.alike) for name, v in views.items()}
        if stage.repeats:
            if stage.data.has_order and not stage.by_step:
                views["last 15 visits"] = self._view("weight in the last 15 visits")
            found |= {(OWN, name): view for name, view in views.items()}
        sources = {key: Retrieval(queries, scores) for key, scores in found.items()}
        for member in stage.members:
            if isinstance(member, NextItem):
                likely = _as_history(
                    *sources[member.spec, "overall"].best(_DEPTH, stage.repeats), self.shape
                )
                further = SparseProduct(likely, member.weights)
                sources[member.spec, "a step further"] = Retrieval(queries, further)
        return sources

    def features(self, items: Codes, names: Sequence[Feature]) -> Floats:
        """Features x queries x candidates. One that this data lacks is 0."""
        columns, table = self.columns(items), np.empty((len(names), *items.shape), np.float32)
        for row, name in zip(table, names, strict=True):
            row[:] = columns.get(name, 0)
        return table

    def columns(self, items: Codes) -> dict[Feature, np.ndarray]:
        """No value depends on the other candidates, or on the other queries."""
        statistics, queries, items = self.stage.statistics, self.queries, items.clip(min=0)
        profile = {name: column[items] for name, column in statistics.profile.items()}
        groups = {
            ITEM: profile | self._against_history(profile),
            SALES: statistics.sales(items, queries.time),
            CONTEXT: statistics.context_lifts(items, queries.context),
            USER: self._activity,
            LIKENESS: self._likeness(items),
            OWN: self._own_use(items, profile) if self.stage.repeats else {},
        }
        if self.stage.by_step:
            votes = np.cbrt(rows_at(*self._votes, items))
            groups[SEQUENCES] = dict(zip(VOTE_COLUMNS[2:], votes[2:], strict=True))
        others = {(group, name): each[name] for group, each in groups.items() for name in each}
        return self._of_sources(items) | others

    def _of_sources(self, items: Codes) -> dict[Feature, Floats]:
        sources = self.sources.values()
        scores = np.stack([each.at(items) for each in sources])
        tops, best = map(
            np.stack, zip(*(each.best(_DEPTH, self.stage.repeats) for each in sources), strict=True)
        )
        best[tops < 0] = -np.inf
        # Equal scores share a rank, so that no rank depends on the items' codes or on rounding.
        above = (best - 1e-5 * np.abs(best))[..., None] > scores[..., None, :]
        scored = scores > -np.inf
        ranks = np.where(scored, above.sum(axis=2, dtype=np.uint8), np.uint8(_DEPTH))
        scores[~scored] = 0
        first = np.where(tops[..., :1] >= 0, np.abs(best[..., :1]), 0) + np.float32(1e-9)
        kinds = {
            "score": np.cbrt(scores),
            "rank": np.log1p(ranks, dtype=np.float32),
            "share of the best": (scores / first).clip(-0.25, 1),
        }
        return {
            (group, f"{name}, {kind}"): table[place]
            for place, (group, name) in enumerate(self.sources)
            for kind, table in kinds.items()
        }

    @_per_batch
    def _slots(self) -> Doubles:
        """When each event happened. Without times, each has a slot of its own."""
        _, items, times, _ = self.queries.sequences
        slot = self.stage.statistics.slot
        return np.arange(len(items), dtype=np.float64) if times is None else times / slot

    @_per_batch
    def pairs(self) -> Floats:
        """A row of `PAIR_COLUMNS` for each entry of the queries' `history`."""
        indptr, items, _, _ = self.queries.sequences
        return pair_table(self.queries.history, indptr, items, self._slots)

    def _view(self, column: str) -> Sparse:
        weights, history = self.pairs[:, PAIR_COLUMNS.index(column)], self.queries.history
        kept = np.flatnonzero(weights)
        starts = np.searchsorted(kept, history.indptr).astype(np.uint32)
        return Sparse(starts, history.indices[kept], weights[kept], history.width)

    @_per_batch
    def _votes(self) -> tuple[Sparse, Floats]:
        statistics, queries = self.stage.statistics, self.queries
        known = statistics.data.sequences.items, statistics.users, *statistics.timeline[:2]
        indptr, own, _, _ = queries.sequences
        starts, items, votes = vote_table(indptr, own, queries.users, *known)
        return Sparse(starts, items, np.empty(0, np.float32), self.shape[1]), votes

    @_per_batch
    def _last_events(self) -> np.ndarray:
        """Queries x their last few positions in the sequences, the latest first, then -1."""
        indptr = self.queries.sequences.indptr.astype(np.intp)
        events = indptr[1:, None] - 1 - np.arange(_LAST_ITEMS)
        return np.where(events >= indptr[:-1, None], events, -1)

    @_per_batch
    def last_items(self) -> Codes:
        items: Codes = np.append(self.queries.sequences.items, np.int32(-1))[self._last_events]
        return items

    @_per_batch
    def slots_away(self) -> Doubles:
        """From each user's last event to the request, as a column."""
        data, time = self.stage.data, self.queries.time
        if data.rows.time is None:
            return np.zeros((len(self.queries), 1))
        now = (data.end_time if time is None else time[:, None]) / self.stage.statistics.slot
        away: Doubles = np.fmax(now - np.append(self._slots, np.inf)[self._last_events[:, :1]], 0)
        return away

    @_per_batch
    def _activity(self) -> Columns:
        history, slot = self.queries.history, self.stage.statistics.slot
        events = np.diff(self.queries.sequences.indptr).astype(np.float32)
        columns = {"items": np.log1p(history.lengths()), "events": np.log1p(events)}
        if self.stage.by_step:
            popularity = self.stage.statistics.profile["popularity"]
            columns["popularity of the last item"] = np.append(popularity, 0)[self.last_items[:, 0]]
        if self.stage.data.rows.time is not None:
            last, before = np.append(self._slots, np.nan)[self._last_events[:, :2]].T
            columns["time away"] = np.log1p(self.slots_away[:, 0] * slot / 60)
            columns["last pause"] = np.fmax(np.log1p((last - before) * slot / 60), -1)
            for name in ("visits since first", "days since first"):
                ages = np.append(self.pairs[:, PAIR_COLUMNS.index(name)], np.float32(0))
                most = np.maximum.reduceat(ages, history.indptr[:-1].astype(np.intp))
                columns[name] = np.log1p(most * (history.lengths() > 0))
        return {name: column[:, None] for name, column in columns.items()}

    def _against_history(self, profile: Columns) -> Columns:
        """How the items differ from those that the user usually chooses."""
        stage, columns = self.stage, {}
        history = self.queries.history.ones()
        if stage.by_step:
            history = self._view("weight in the last 3 events")
        for name in ("popularity", "usual rating", "price", "usual place in histories"):
            if name in profile:
                values = history.data * stage.statistics.profile[name][history.indices]
                usual = history.with_values(values).row_sums() / (history.row_sums() + 1e-9)
                columns[f"{name}, against the user's"] = np.abs(profile[name] - usual[:, None])
        return columns

    def _likeness(self, items: Codes) -> Columns:
        columns, fading = {}, np.exp(-np.arange(_LAST_ITEMS, dtype=np.float32) / 3)[:, None]
        for part, index in self.stage.contents.items() if self.stage.data.has_order else ():
            cosines = index.between(self.last_items[:, :, None], items[:, None, :])
            columns[f"{part} of the last item"] = cosines[:, 0]
            columns[f"{part} of the last items"] = (cosines * fading).sum(axis=1)
            columns[f"{part} of the nearest of them"] = cosines.max(axis=1)
        return columns

    def _own_use(self, items: Codes, profile: Columns) -> Columns:
        history = self.queries.history
        columns = {"strength": np.log1p(rows_at(history, history.data[:, None], items)[0])}
        if not self.stage.data.has_order:
            return columns
        pair = dict(zip(PAIR_COLUMNS, rows_at(history, self.pairs, items), strict=True))
        visits, elapsed = pair["visits"], pair["days since last"] + self.slots_away
        own_gap = (pair["days since first"] - pair["days since last"]) / np.maximum(visits - 1, 1)
        cycle = ((visits - 1) * np.log1p(own_gap) + profile["usual gap"]) / np.maximum(visits, 1)
        pair["days since last"] = elapsed
        for name, values in pair.items():
            columns[name] = np.cbrt(values) if "weight" in name else np.log1p(values)
        columns["repeat cycle"], columns["overdue"] = cycle, np.log1p(elapsed) - cycle
        prior = _LAST_ITEMS * np.exp(profile["repeat rate"])
        columns["rate"] = np.cbrt((visits - 1 + prior) / (pair["visits since first"] + _LAST_ITEMS))
        return {"had it": visits > 0} | {
            name: np.where(visits > 0, column, 0) for name, column in columns.items()
        }


def _as_history(items: Codes, scores: Floats, shape: tuple[int, int]) -> Sparse:
    """The best items as weights that add up to 1. Their followers reach past sparse counts."""
    kept = (items >= 0) & (scores > 0)
    rows = np.nonzero(kept)[0].astype(np.int32)
    weights = scores[kept] / np.bincount(rows, scores[kept])[rows]
    return Sparse.from_sorted(rows, items[kept], weights.astype(np.float32), shape)
