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
from likemind.models.repeat.classifiers import Chances, Logistic
from likemind.models.repeat.scores import TOP_PLACES, Outlook, PurchaseChances
from likemind.models.repeat.statistics import (
    Clock,
    Habits,
    ItemNorms,
    instructive_pairs,
    item_norms,
    item_pools,
    measure_habits,
    pair_features,
    usual_log_gap,
)
from likemind.models.selection import Selection
from likemind.pipeline.inference import Ranking, common_ranking, score_table
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution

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
    """What each customer is due to buy again, mixed with new items."""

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
    norms: ItemNorms
    again: Chances
    discovery: Model | None
    first_time: Logistic  # from a user's traits to the chance of the first new item
    steepness: float  # the odds against a new item grow as this power of its place

    def unmet_needs(self, data: Dataset) -> list[Need]:
        spec = self.settings.discovery
        return super().unmet_needs(data) or (lookup.model(spec).unmet_needs(data) if spec else [])

    def learn(self, data: Dataset) -> None:
        assert data.rows.time is not None
        span = max(data.end_time - float(data.rows.time.min()), 1.0)
        period = min(_USUAL_PERIOD_DAYS * SECONDS_PER_DAY, span / _FEWEST_PERIODS)
        period = self.settings.period * SECONDS_PER_DAY if self.settings.period else period
        slot = min(SECONDS_PER_DAY, span / _FEWEST_SLOTS)
        self.clock = Clock(slot, period / slot)
        purchases, pools = _purchases(data.rows, data), item_pools(data.items)

        def replay(back: int, _: int) -> tuple[Floats, Mask]:
            return self._replay(purchases, pools, data.end_time - (back + 1) * period, period)

        with threads(min(thread_count(), _MOST_ROWS_REPLAYED_AT_ONCE // len(data) + 1)):
            examples = map_chunks(replay, self.settings.replays, 1, "Replaying purchases")
        features, outcomes = map(np.concatenate, zip(*examples, strict=True))
        del examples
        self.again = Chances.fit(features, outcomes)
        self.norms = item_norms(self._habits_at(purchases, data.end_time)[0], pools)
        spec, cut = self.settings.discovery, data.end_time - period
        self.first_time, self.steepness = self._calibrate(lookup.model(spec or "popular"), cut)
        self.discovery = lookup.model(spec).fit(data) if spec else None

    def _habits_at(self, purchases: Interactions, now: float) -> tuple[Habits, Floats]:
        assert purchases.time is not None
        past = purchases.take(purchases.time <= now)
        return measure_habits(past, np.full(len(self.data.users), now), self.clock)

    def _replay(
        self, purchases: Interactions, pools: Sparse, cut: float, period: float
    ) -> tuple[Floats, Mask]:
        """Pairs as they looked at `cut`, and whether each was bought in the period after."""
        assert purchases.time is not None
        habits, traits = self._habits_at(purchases, cut)
        pairs, norms = instructive_pairs(habits, _MOST_EXAMPLES), item_norms(habits, pools)
        features = pair_features(habits, traits, pairs, norms, self.clock.period_slots)
        coming = purchases.take((purchases.time > cut) & (purchases.time <= cut + period))
        return features, _among(habits.user[pairs], habits.item[pairs], coming)

    def _calibrate(self, model: Model, cut: float) -> tuple[Logistic, float]:
        """How often the first places of the discovery model's lists were bought after `cut`."""
        data = self.data
        assert data.rows.time is not None
        early = data.rows.time <= cut
        past = data.take(early if early.any() else ~early)
        if model.unmet_needs(past):
            model = lookup.model("popular")
        active = np.flatnonzero(past.has_history).astype(np.int32)
        queries = Queries(past, active[:: len(active) // _MOST_REPLAYED_USERS + 1])
        items = model.fit(past).lists(queries, TOP_PLACES, repeats=False).items
        rows, places = np.nonzero(items >= 0)
        features = np.column_stack([np.log1p(places), self._habits(queries)[1][rows]])
        coming = past.recode(Dataset.of(data, rows=_purchases(data.rows.take(~early), data)))
        fitted = Logistic.fit(features, _among(queries.users[rows], items[rows, places], coming))
        # Noise must not turn the discovery model's order upside down.
        steepness = max(-float(fitted.weights[0]), _LEAST_STEEPNESS)
        return Logistic(fitted.weights[1:], fitted.intercept), steepness

    def _habits(self, queries: Queries) -> tuple[Habits, Floats]:
        rows, now = _purchases(queries.rows, queries.data), queries.time
        if now is None:
            assert rows.time is not None
            now = np.full(len(queries), queries.data.end_time)
            np.maximum.at(now, rows.user, rows.time)
        return measure_habits(rows, now, self.clock)

    def _outlook(self, queries: Queries) -> Outlook:
        if queries.time is not None or not queries.fitted.all():
            return self._measure_outlook(queries)
        again, reluctance = self.outlook
        return Outlook(again.take(queries.users), reluctance[queries.users])

    def _measure_outlook(self, queries: Queries) -> Outlook:
        habits, traits = self._habits(queries)
        pairs, shape = np.arange(len(habits.item)), (len(queries), len(self.data.items))
        features = pair_features(habits, traits, pairs, self.norms, self.clock.period_slots)
        again = Sparse.from_sorted(habits.user, habits.item, self.again.predict(features), shape)
        return Outlook(again, np.exp(-self.first_time.log_odds(traits)).astype(np.float32))

    @stored
    def outlook(self) -> Outlook:
        """Of every user, at the end of the training data."""
        data = self.data
        everyone = Queries(data, np.arange(len(data.users), dtype=np.int32))
        parts = map_chunks(
            lambda start, stop: self._measure_outlook(everyone.block(start, stop)),
            len(everyone),
            _ROWS_PER_CHUNK * len(everyone) // len(data) + 1,
            "Scoring repeat purchases",
        )
        again, reluctance = zip(*parts, strict=True)
        return Outlook(Sparse.stack(again), np.concatenate(reluctance))

    def score(self, queries: Queries) -> Scores:
        outlook, steepness = self._outlook(queries), np.float32(self.steepness)
        if self.discovery is None:
            return outlook.again
        return PurchaseChances(
            queries, outlook, steepness, self.discovery, self._common_discoveries
        )

    @cached_property
    def _common_discoveries(self) -> Ranking | None:
        model = self.discovery
        return common_ranking(model) if model is not None and model.same_for_everyone else None

    @property
    def recommends_repeats(self) -> bool:
        return True

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        habits, chance = self._habits(query)[0], float(score_table(self, query)[0, item])
        if item not in habits.item:
            return [
                Contribution(
                    f"not bought before, and suggested by {self.settings.discovery}", chance
                )
            ]
        pair = int(np.searchsorted(habits.item, item))
        usual = np.exp(usual_log_gap(habits, pair, self.norms)[0])
        reason = (
            f"bought on {habits.times_bought[pair]:,} of the user's visits, last "
            f"{self.clock.in_words(habits.slots_since_last[pair])} ago; "
            f"the usual gap is {self.clock.in_words(usual)}"
        )
        return [Contribution(reason, chance)]

    def related(self, item: int) -> Floats | None:
        return None if self.discovery is None else self.discovery.related(item)


def _purchases(rows: Interactions, data: Dataset) -> Interactions:
    """The purchases, or in a log without any, every event that shows interest."""
    plain = Interactions(rows.user, rows.item, time=rows.time)
    if rows.event is None:
        return plain
    if "purchase" in data.event_types:
        return plain.take(rows.event == data.event_types.index("purchase"))
    return plain.take(data.event_weights[rows.event] > 0)


def _among(users: Codes, items: Codes, rows: Interactions) -> Mask:
    return np.isin(pair_keys(users, items), rows.pair_keys())
