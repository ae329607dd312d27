"""The one pipeline behind evaluation, Python, the command line and HTTP."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.cluster import spread_chunks
from likemind._core.errors import LikemindError
from likemind._core.memory import require_memory
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.kernels.lists.ranking import fill_in_order
from likemind.pipeline.catalogue import Catalogue
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import (
    LIST_FALLBACK,
    MODEL_SOURCE,
    NEW_SOURCE,
    Contribution,
    Estimates,
    Lists,
)
from likemind.pipeline.retrieval import candidate_scores, in_order, ranked
from likemind.pipeline.scorer import Ranking, Scorer, batch_size, top_items

_MOST_PARTS = 10
_COMMON_BATCH_SIZE = 4096
_LISTS_TOO_SMALL_TO_CHECK = 10**7
_FRAME_BYTES_PER_ROW = 64


@dataclass(frozen=True, eq=False)
class Pipeline:
    """Answers queries, in codes, with a fitted model and optionally today's catalogue.

    A list passes through retrieval and ranking, under the rules (seen and rejected items, stock
    and filters). Popular items then fill what is left, and new items join by their scores.
    """

    model: Scorer
    catalogue: Catalogue | None = None
    places: int | None = None  # that a list will fill, if its other entries are only spares

    @property
    def items(self) -> Entities:
        """The items that lists may hold: the model's, and then any new ones."""
        return self.model.data.items if self.catalogue is None else self.catalogue.items

    @property
    def fallback(self) -> Ranking:
        """What fills short lists: the model's choice, or else the items with the most users."""
        data = self.model.data
        return self.model.tags.fallback_ranking or Ranking(data.popular_order, data.popularity)

    def prepare(self) -> None:
        """Compute now, on all cores, what would otherwise be computed for the first list."""
        self.model._prepare()

    def lists(
        self, queries: Queries, n: int, allowed: Mask | None = None, repeats: bool | None = None
    ) -> Lists:
        """A top-`n` list for each query. `allowed` is a mask of the catalogue's items."""
        model, data, catalogue = self.model, self.model.data, self.catalogue
        length, tags = self._length(len(queries), n), model.tags
        if not len(queries):
            return Lists.empty(0, length)
        repeat = tags.repeats if repeats is None else repeats
        if repeat != tags.repeats and tags.other_lists is not None:
            return replace(self, model=tags.other_lists).lists(queries, n, allowed, repeat)
        self.prepare()
        allowed = self._in_stock(allowed)
        known = None if allowed is None else allowed[: len(data.items)]
        narrowed = known if len(queries) > 1 else None  # one query's scan stops early
        popular = _only(self.fallback, narrowed)
        common = _only(model._common_ranking, narrowed) if tags.same_for_everyone else None

        def of_batch(start: int, stop: int) -> Lists:
            batch = queries.block(start, stop)
            rules, cold = batch.item_filter(repeat, known), self._cold_start(batch)
            if common is not None:
                items, scores = in_order(common, rules, length)
            elif cold.all():
                items, scores, _ = Lists.empty(len(batch), length)
            else:
                items, scores = ranked(model, batch, length, known, repeat, self.places)
                items[cold] = -1
            lists = Lists(items, scores, fill_in_order(*popular, rules, items, scores))
            if catalogue is None or not catalogue.new_codes:
                return lists
            eligible = catalogue.eligible_new_items(batch, allowed, repeat)
            if not eligible.any():
                return lists
            return _with_new_items(lists, self._new_item_scores(batch), eligible, len(data.items))

        size = batch_size(model)
        if common is not None and not (catalogue and catalogue.new_codes):
            size = _COMMON_BATCH_SIZE
        batches = spread_chunks(of_batch, len(queries), size, "Recommending")
        if len(batches) == 1:
            return batches[0]
        return Lists(*map(np.concatenate, zip(*batches, strict=True)))

    def scores(self, queries: Queries, items: Codes) -> Floats:
        """The model's scores for a row of its items for each query. -inf means no opinion."""
        self.prepare()
        if (cold := self._cold_start(queries)).all():
            return np.full(items.shape, -np.inf, np.float32)
        scores = candidate_scores(self.model, queries, items)
        scores[cold] = -np.inf
        return scores

    def ratings(self, queries: Queries, pairs: Pairs) -> Estimates:
        """A rating inside the scale for each pair, from the model or else from its fallback."""
        model, data = self.model, self.model.data
        if not data.has_ratings:
            raise LikemindError(
                "The model's data has no ratings, so it can only recommend. Name their column with "
                "--column rating=NAME, or infer them from events with --implicit (in Python, "
                "data.with_implicit_ratings())."
            )
        answerable = pairs.item >= 0
        if (cold := self._cold_start(queries)).any():
            answerable &= ~cold[pairs.query]
        ratings = np.full(len(pairs), np.nan, np.float32)
        if answerable.any():
            asked = pairs if answerable.all() else pairs.take(answerable)
            ratings[answerable] = model.rate(queries, asked)
        from_model = np.isfinite(ratings)
        if not from_model.all():
            fallback = model.tags.fallback_ratings or _bias_ratings
            ratings[~from_model] = fallback(queries, pairs.take(~from_model))
        return Estimates(ratings.clip(*data.scale), from_model)

    def explain(self, query: Queries, item: int) -> tuple[float, str, tuple[Contribution, ...]]:
        """An item's score in one query's list, its source, and the parts that add up to it."""
        model, catalogue = self.model, self.catalogue
        if catalogue is not None and catalogue.is_new(item):
            score = float(self._new_item_scores(query)[0, item - len(model.data.items)])
            score = score if score > -np.inf else 0.0
            alike = ", ".join(map(catalogue.title, catalogue.nearest_known(item)[0].tolist()))
            reason = f"new, and like {alike}" if alike else "new"
            return score, NEW_SOURCE, (Contribution(reason, score),)
        score = float(self.scores(query, np.array([[item]], np.int32))[0, 0])
        if not score > -np.inf:
            users = float(self.fallback.scores[item])
            return users, LIST_FALLBACK, (Contribution(f"chosen by {users:,.0f} users", users),)
        parts = model.contributions(query, item)
        parts = parts or [Contribution(f"the score from {model.name}", score)]
        parts.sort(key=lambda part: -abs(part.contribution))
        if len(parts) > _MOST_PARTS:
            rest = [part.contribution for part in parts[_MOST_PARTS - 1 :]]
            parts[_MOST_PARTS - 1 :] = [Contribution(f"{len(rest):,} smaller reasons", sum(rest))]
        return score, MODEL_SOURCE, tuple(parts)

    def similar(
        self, item: int, n: int, allowed: Mask | None = None, query: Queries | None = None
    ) -> tuple[Lists, str]:
        """The items most like one, without those that `query` rejected, and the scores' source."""
        data, catalogue = self.model.data, self.catalogue
        length, allowed = self._length(1, n), self._in_stock(allowed)
        self.prepare()
        codes = np.arange(len(data.items))
        mask = (codes != item) & (True if allowed is None else allowed[: len(codes)])
        rules = (query or Queries(data, np.array([-1], np.int32))).item_filter(True, mask)
        scores, source = np.full(len(codes), -np.inf, np.float32), MODEL_SOURCE
        if catalogue is not None and catalogue.is_new(item):
            nearest, cosines = catalogue.nearest_known(item, length if mask.all() else len(codes))
            scores[nearest], source = cosines, NEW_SOURCE
        elif item >= 0 and (related := self.model.related(item)) is not None:
            scores = related
        elif item >= 0:
            scores, source = _co_occurrence(data, item), "co-occurrence"
        top = top_items(np.array([scores], np.float32), rules, length)
        return Lists(*top, fill_in_order(*self.fallback, rules, *top)), source

    def to_frame(self, lists: Lists, users: pl.Series, source: str = MODEL_SOURCE) -> pl.DataFrame:
        """Lists as rows of user, item, rank, score and source."""
        return lists.listing(len(self.model.data.items)).to_frame(users, self.items.ids, source)

    def _new_item_scores(self, queries: Queries) -> Floats:
        assert self.catalogue is not None
        return self.catalogue.new_item_scores(
            len(queries), lambda items: self.scores(queries, np.tile(items, (len(queries), 1)))
        )

    def _cold_start(self, queries: Queries) -> Mask:
        """The queries on which the model can have no opinion."""
        if self.model.tags.same_for_everyone:
            return np.zeros(len(queries), np.bool_)
        return queries.cold_start

    def _in_stock(self, allowed: Mask | None) -> Mask | None:
        if self.catalogue is None or (stock := self.catalogue.stock) is None:
            return allowed
        return stock if allowed is None else allowed & stock

    def _length(self, count: int, n: int) -> int:
        if not isinstance(n, int | np.integer) or n < 1:
            raise LikemindError(f"n should be a whole number from 1 up, not {n!r}.")
        new = 0 if self.catalogue is None else len(self.catalogue.new_codes)
        length = min(int(n), len(self.model.data.items) + new)
        if count * length > _LISTS_TOO_SMALL_TO_CHECK:
            job = f"Listing {length:,} items for {count:,} users"
            remedy = "Ask for fewer users at a time."
            require_memory(count * length * _FRAME_BYTES_PER_ROW, job, remedy)
        return length


def _with_new_items(lists: Lists, scores: Floats, eligible: Mask, first_code: int) -> Lists:
    """New items join the model's by score. Those without a score come after the fallback's."""
    length, scored = lists.items.shape[1], eligible & (scores > -np.inf)
    codes = np.where(eligible, np.arange(scores.shape[1], dtype=np.int32) + first_code, -1)
    items = np.hstack([lists.items, codes])
    values = np.hstack([lists.scores, np.where(scored, scores, 0)])
    by_score = np.hstack([np.arange(length) < lists.from_model[:, None], scored])
    # The rest keep their order, with the padding last.
    keys = np.where(by_score, -values, np.where(items >= 0, np.finfo(np.float32).max, np.inf))
    kept = np.arange(len(items))[:, None], np.argsort(keys, axis=1, kind="stable")[:, :length]
    return Lists(items[kept], values[kept], by_score[kept].sum(axis=1, dtype=np.int32))


def _bias_ratings(queries: Queries, pairs: Pairs) -> Floats:
    return queries.data.biases.estimate(queries.ratings, pairs.query, pairs.item)


def _co_occurrence(data: Dataset, item: int) -> Floats:
    """The cosine between the item's set of users and each other item's."""
    users = data.history_by_item.row(item)[0].view(np.int32)
    shared = np.bincount(data.history.take(users).indices, minlength=len(data.items))
    cosines = shared / np.sqrt(np.maximum(data.popularity * len(users), 1))
    return np.where(shared > 0, cosines, -np.inf).astype(np.float32)


def _only(ranking: Ranking, allowed: Mask | None) -> Ranking:
    """Filtered once for all queries, since a narrow filter would make each scan every item."""
    if allowed is None:
        return ranking
    return Ranking(ranking.order[allowed[ranking.order]], ranking.scores)
