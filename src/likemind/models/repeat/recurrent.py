"""Repeat purchases united with discovery, as the conclusion of Haddad et al. (2015) asks.

s(u, i) = the chance that u buys i in the coming period.

For an item that u has bought, it is a learned function of frequency, recency, weekly rhythm and
of how due the item is: the chance that a log-normal interval ends in the period. The intervals'
mean and spread are the user's own for that item, pooled with the item's and the category's.

For any other item, it is a logistic function of the item's place in the discovery model's list,
and of how much u shops and varies. Both functions are fitted by replaying the last periods of the
training data, so the share of new items in each list is learned.
"""

from functools import cached_property

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks, thread_count, threads
from likemind._core.settings import Range, Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.interactions import Interactions
from likemind.kernels.lists.scores import Scores
from likemind.models import lookup
from likemind.models.base import Model, stored
from likemind.models.needs import TIME, Need
from likemind.models.repeat.classifiers import Logistic, RepeatClassifier
from likemind.models.repeat.scores import TOP_PLACES, PurchaseProbabilities, RepeatScores
from likemind.models.repeat.statistics import (
    Clock,
    ItemStatistics,
    PairStatistics,
    item_pools,
    item_statistics,
    pair_features,
    pair_statistics,
    training_pairs,
    usual_log_gap,
)
from likemind.models.selection import Selection
from likemind.models.state import SavedModel
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.retrieval import common_ranking, score_table
from likemind.pipeline.scorer import Ranking, Tags

_USUAL_PERIOD_DAYS, _FEWEST_PERIODS, _FEWEST_SLOTS = 28, 8, 64
_MOST_EXAMPLES = 120_000  # from each replayed period
_MOST_REPLAYED_USERS = 4000
_MOST_ROWS_REPLAYED_AT_ONCE = 10_000_000
_ROWS_PER_CHUNK = 1 << 14
_LEAST_STEEPNESS = 0.05


class RecurrentSettings(Settings):
    period: float | None = setting(
        None, "The days ahead. By default 28, or an eighth of the data's span if less.", gt=0
    )
    replays: int = setting(9, "How many past periods teach it.", ge=1, search=Range(2, 12))
    discovery: str | None = setting(
        "popular:half_life=28", "The spec of the model for new items, or none for repeats only."
    )


class Recurrent(Model):
    """What each customer is due to buy again, mixed with new items.

    Example:
        >>> model = lm.Recurrent().fit(lm.load("demo:rows=2000"))
        >>> model.recommend("u1")["score"].is_between(0, 1).all()
        True
    """

    name = "recurrent"
    selection = Selection(
        lambda size: 2 * size.rows + size.cells / 200,
        tasks=("list",),
        tune=False,
        repeats_only=True,
    )
    needs = (TIME,)
    settings: RecurrentSettings
    clock: Clock
    item_stats: ItemStatistics
    classifier: RepeatClassifier
    discovery: Model | None
    first_time: Logistic  # from a user's features to the chance of the first new item
    steepness: float  # the odds against a new item grow as this power of its place
    state_version = 2

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        state, scores = saved.state, saved.state["outlook"]
        state["item_stats"], state["classifier"] = state["norms"], state["again"]
        state["repeat_scores"] = RepeatScores(scores["again"], scores["reluctance"])

    def unmet_needs(self, data: Dataset) -> list[Need]:
        spec = self.settings.discovery
        return super().unmet_needs(data) or (lookup.model(spec).unmet_needs(data) if spec else [])

    def learn(self, data: Dataset) -> None:
        span = max(data.end_time - data.start_time, 1.0)
        period = min(_USUAL_PERIOD_DAYS * SECONDS_PER_DAY, span / _FEWEST_PERIODS)
        period = self.settings.period * SECONDS_PER_DAY if self.settings.period else period
        slot = min(SECONDS_PER_DAY, span / _FEWEST_SLOTS)
        self.clock = Clock(slot, period / slot)
        purchases, pools = _purchases(data.interest, data), item_pools(data.items)

        def replay(back: int, _: int) -> tuple[Floats, Mask]:
            return self._replay(purchases, pools, data.end_time - (back + 1) * period, period)

        with threads(min(thread_count(), _MOST_ROWS_REPLAYED_AT_ONCE // len(data) + 1)):
            examples = map_chunks(replay, self.settings.replays, 1, "Replaying purchases")
        features, outcomes = map(np.concatenate, zip(*examples, strict=True))
        del examples
        self.classifier = RepeatClassifier.fit(features, outcomes)
        self.item_stats = item_statistics(self._statistics_at(purchases, data.end_time)[0], pools)
        spec, cut = self.settings.discovery, data.end_time - period
        self.first_time, self.steepness = self._calibrate(lookup.model(spec or "popular"), cut)
        self.discovery = lookup.model(spec).fit(data) if spec else None

    def _statistics_at(self, purchases: Interactions, now: float) -> tuple[PairStatistics, Floats]:
        assert purchases.time is not None
        past = purchases.take(purchases.time <= now)
        return pair_statistics(past, np.full(len(self.data.users), now), self.clock)

    def _replay(
        self, purchases: Interactions, pools: Sparse, cut: float, period: float
    ) -> tuple[Floats, Mask]:
        """Pairs as they looked at `cut`, and whether each was bought in the period after."""
        assert purchases.time is not None
        stats, user_features = self._statistics_at(purchases, cut)
        pairs, item_stats = training_pairs(stats, _MOST_EXAMPLES), item_statistics(stats, pools)
        features = pair_features(stats, user_features, pairs, item_stats, self.clock.period_slots)
        coming = purchases.take((purchases.time > cut) & (purchases.time <= cut + period))
        return features, _among(stats.user[pairs], stats.item[pairs], coming)

    def _calibrate(self, model: Model, cut: float) -> tuple[Logistic, float]:
        """How often the first places of the discovery model's lists were bought after `cut`."""
        data = self.data
        assert data.rows.time is not None
        early = data.clipped_times(data.rows.time) <= cut
        past = data.take(early if early.any() else ~early)
        if model.unmet_needs(past):
            model = lookup.model("popular")
        active = np.flatnonzero(past.has_history).astype(np.int32)
        queries = Queries(past, active[:: len(active) // _MOST_REPLAYED_USERS + 1])
        items = Pipeline(model.fit(past)).lists(queries, TOP_PLACES, repeats=False).items
        rows, places = np.nonzero(items >= 0)
        features = np.column_stack([np.log1p(places), self._statistics(queries)[1][rows]])
        purchases = _purchases(data.interest, data)
        purchases = purchases.take(np.asarray(purchases.time) > cut)
        coming = past.recode(Dataset.of(data, rows=purchases))
        fitted = Logistic.fit(features, _among(queries.users[rows], items[rows, places], coming))
        # Noise must not turn the discovery model's order upside down.
        steepness = max(-float(fitted.weights[0]), _LEAST_STEEPNESS)
        return Logistic(fitted.weights[1:], fitted.intercept), steepness

    def _statistics(self, queries: Queries) -> tuple[PairStatistics, Floats]:
        rows, now = _purchases(queries.interest, queries.data, queries.changed), queries.time
        if now is None:
            assert rows.time is not None
            now = np.full(len(queries), queries.data.end_time)
            np.maximum.at(now, rows.user, rows.time)
        return pair_statistics(rows, now, self.clock)

    def _repeat_scores(self, queries: Queries) -> RepeatScores:
        if queries.time is not None or not queries.fitted.all():
            return self._score_repeats(queries)
        repeats, new_item_odds = self.repeat_scores
        return RepeatScores(repeats.take(queries.users), new_item_odds[queries.users])

    def _score_repeats(self, queries: Queries) -> RepeatScores:
        stats, user_features = self._statistics(queries)
        pairs, shape = np.arange(len(stats.item)), (len(queries), len(self.data.items))
        features = pair_features(
            stats, user_features, pairs, self.item_stats, self.clock.period_slots
        )
        repeats = Sparse.from_sorted(
            stats.user, stats.item, self.classifier.predict(features), shape
        )
        return RepeatScores(
            repeats, np.exp(-self.first_time.log_odds(user_features)).astype(np.float32)
        )

    @stored
    def repeat_scores(self) -> RepeatScores:
        """Of every user, at the end of the training data."""
        data = self.data
        everyone = Queries(data, np.arange(len(data.users), dtype=np.int32))
        parts = map_chunks(
            lambda start, stop: self._score_repeats(everyone.block(start, stop)),
            len(everyone),
            _ROWS_PER_CHUNK * len(everyone) // len(data) + 1,
            "Scoring repeat purchases",
        )
        repeats, new_item_odds = zip(*parts, strict=True)
        return RepeatScores(Sparse.stack(repeats), np.concatenate(new_item_odds))

    def score(self, queries: Queries) -> Scores:
        repeat_scores, steepness = self._repeat_scores(queries), np.float32(self.steepness)
        if self.discovery is None:
            return repeat_scores.repeats
        return PurchaseProbabilities(
            queries, repeat_scores, steepness, self.discovery, self._common_discoveries
        )

    @cached_property
    def _common_discoveries(self) -> Ranking | None:
        model = self.discovery
        return common_ranking(model) if model is not None and model.tags.same_for_everyone else None

    @property
    def tags(self) -> Tags:
        # Only a personal discovery model needs whole tables of scores, and so small batches.
        discovery = getattr(self, "discovery", None)
        has_tables = discovery is not None and not discovery.tags.same_for_everyone
        return Tags(batch_size=None if has_tables else 1024, repeats=True)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        stats, chance = self._statistics(query)[0], float(score_table(self, query)[0, item])
        if item not in stats.item:
            return [
                Contribution(
                    f"not bought before, and suggested by {self.settings.discovery}", chance
                )
            ]
        pair = int(np.searchsorted(stats.item, item))
        usual = np.exp(usual_log_gap(stats, pair, self.item_stats)[0])
        reason = (
            f"bought on {stats.times_bought[pair]:,} of the user's visits, last "
            f"{self.clock.in_words(stats.slots_since_last[pair])} ago; "
            f"the usual gap is {self.clock.in_words(usual)}"
        )
        return [Contribution(reason, chance)]

    def related(self, item: int) -> Floats | None:
        return None if self.discovery is None else self.discovery.related(item)


def _purchases(interest: Interactions, data: Dataset, is_live: bool = False) -> Interactions:
    """The purchases that stand or, in a log without any, every event that shows interest."""
    assert interest.time is not None
    # Live events may be later than the training data. Any other time outside its span is a stray.
    times = interest.time if is_live else data.clipped_times(interest.time)
    rows = Interactions(interest.user, interest.item, time=times)
    if interest.event is None or "purchase" not in data.event_types:
        return rows
    return rows.take(interest.event == data.event_types.index("purchase"))


def _among(users: Codes, items: Codes, rows: Interactions) -> Mask:
    keys, wanted = np.sort(rows.pair_keys()), pair_keys(users, items)
    return np.searchsorted(keys, wanted, "right") > np.searchsorted(keys, wanted)
