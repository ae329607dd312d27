"""Repeat purchases united with discovery, as the conclusion of Haddad et al. (2015) asks.

s(u, i) = the chance that u buys i in the coming period.

For an item that u has bought, it is a learned function of frequency, recency, weekly rhythm and
of how due the item is: the chance that a log-normal interval ends in the period. The intervals'
mean and spread are the user's own for that item, pooled with the item's and the category's.

For any other item, it is a logistic function of the item's place in the discovery model's list,
and of how much u shops and varies. Both functions are fitted by replaying the last periods of the
training data, so the share of new items in each list is learned.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.data.interactions import Interactions
from likemind.kernels.arrays import Codes, Floats, Mask
from likemind.kernels.keys import pair_keys
from likemind.models import registry
from likemind.models.answers import Part
from likemind.models.chances import Chances, Logistic
from likemind.models.engine import best_of, score_table
from likemind.models.model import Model
from likemind.models.needs import TIME, Need
from likemind.models.purchase_habits import (
    Clock,
    Habits,
    ItemNorms,
    likeliest_and_some,
    measure_habits,
    pair_features,
    usual_log_gaps,
)
from likemind.models.queries import Queries
from likemind.support.progress import steps
from likemind.support.settings import Range, Settings, setting

_USUAL_PERIOD_DAYS, _FEWEST_PERIODS, _FEWEST_SLOTS = 28, 8, 64
_MOST_EXAMPLES = 120_000  # from each replayed period
_MOST_REPLAYED_USERS = 4000
_TOP_PLACES = 10
_GENTLEST_DECLINE = -0.05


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
    needs = (TIME,)
    settings: RecurrentSettings
    clock: Clock
    norms: ItemNorms
    again: Chances
    discovery: Model | None
    first_time: Logistic | None  # its first weight is for the log of the place

    def unmet_needs(self, data: Dataset) -> list[Need]:
        spec = self.settings.discovery
        return super().unmet_needs(data) or (registry.model(spec).unmet_needs(data) if spec else [])

    def learn(self, data: Dataset) -> None:
        assert data.rows.time is not None
        span = max(data.end_time - float(data.rows.time.min()), 1.0)
        period = min(_USUAL_PERIOD_DAYS * SECONDS_PER_DAY, span / _FEWEST_PERIODS)
        period = self.settings.period * SECONDS_PER_DAY if self.settings.period else period
        slot = min(SECONDS_PER_DAY, span / _FEWEST_SLOTS)
        self.clock = Clock(slot, period / slot)
        purchases, categories = _purchases(data.rows, data), _categories(data)
        examples = [
            self._replay(purchases, categories, data.end_time - (back + 1) * period, period)
            for back in steps("Replaying purchases", self.settings.replays)
        ]
        features, outcomes = map(np.concatenate, zip(*examples, strict=True))
        self.again = Chances.fit(features, outcomes)
        self.norms = ItemNorms.measure(self._habits_at(purchases, data.end_time), categories)
        self.discovery = self.first_time = None
        if spec := self.settings.discovery:
            self.first_time = self._calibrate(registry.model(spec), data.end_time - period)
            self.discovery = registry.model(spec).fit(data)

    def _habits_at(self, purchases: Interactions, now: float) -> Habits:
        assert purchases.time is not None
        past = purchases.take(purchases.time <= now)
        return measure_habits(past, np.full(len(self.data.users), now), self.clock)

    def _replay(
        self, purchases: Interactions, categories: Codes, cut: float, period: float
    ) -> tuple[Floats, Mask]:
        """Each pair as it looked at `cut`, and whether it was bought in the period after."""
        assert purchases.time is not None
        habits = self._habits_at(purchases, cut)
        norms, taught = (
            ItemNorms.measure(habits, categories),
            likeliest_and_some(habits, _MOST_EXAMPLES),
        )
        coming = purchases.take((purchases.time > cut) & (purchases.time <= cut + period))
        return pair_features(taught, norms, self.clock), _among(taught.user, taught.item, coming)

    def _calibrate(self, model: Model, cut: float) -> Logistic:
        """How often the first places of the discovery model's lists were bought after `cut`."""
        data = self.data
        assert data.rows.time is not None
        early = data.rows.time <= cut
        past = data.take(early if early.any() else ~early)
        if model.unmet_needs(past):
            model = registry.model("popular")
        active = np.flatnonzero(past.has_history).astype(np.int32)
        queries = Queries(past, active[:: len(active) // _MOST_REPLAYED_USERS + 1])
        items = model.fit(past).lists(queries, _TOP_PLACES, repeats=False).items
        rows, places = np.nonzero(items >= 0)
        features = np.column_stack([np.log1p(places), self._habits(queries).user_traits[rows]])
        coming = past.recode(Dataset.of(data, rows=_purchases(data.rows.take(~early), data)))
        fitted = Logistic.fit(features, _among(queries.users[rows], items[rows, places], coming))
        # Noise must not turn the discovery model's order upside down.
        fitted.weights[0] = min(fitted.weights[0], _GENTLEST_DECLINE)
        return fitted

    def _habits(self, queries: Queries) -> Habits:
        rows, now = _purchases(queries.rows, queries.data), queries.time
        if now is None:
            assert rows.time is not None
            now = np.full(len(queries), queries.data.end_time)
            np.maximum.at(now, rows.user, rows.time)
        return measure_habits(rows, now, self.clock)

    def score(self, queries: Queries) -> Floats:
        habits = self._habits(queries)
        table = self._first_time_chances(queries, habits)
        features = pair_features(habits, self.norms, self.clock)
        table[habits.user, habits.item] = self.again.predict(features)
        return table

    def _first_time_chances(self, queries: Queries, habits: Habits) -> Floats:
        data = self.data
        if self.discovery is None or self.first_time is None:
            return np.full((len(queries), len(data.items)), np.nan, np.float32)
        scores = score_table(self.discovery, queries)
        items, top = best_of(scores, queries, _TOP_PLACES, repeats=False)
        best = np.where(items[:, :1] >= 0, top[:, :1], np.float32(0))
        drop = best - np.where(items >= 0, top, best).min(axis=1, keepdims=True)
        # A place read off the scores, which keeps their order and spares sorting them.
        table: Floats = best - scores
        table *= (_TOP_PLACES - 1) / np.where(drop > 0, drop, 1)
        np.log1p(np.maximum(table, 0, out=table), out=table)
        table *= -self.first_time.weights[0]
        on_top = replace(self.first_time, weights=self.first_time.weights[1:])
        table -= on_top.log_odds(habits.user_traits)[:, None]
        with np.errstate(over="ignore"):
            np.reciprocal(np.exp(table, out=table) + 1, out=table)
        table[np.isinf(scores)] = np.nan
        return table

    @property
    def recommends_repeats(self) -> bool:
        return True

    def contributions(self, query: Queries, item: int) -> list[Part]:
        habits, chance = self._habits(query), float(self.score(query)[0, item])
        if item not in habits.item:
            return [Part(f"not bought before, and suggested by {self.settings.discovery}", chance)]
        pair = int(np.searchsorted(habits.item, item))
        days = self.clock.slot_seconds / SECONDS_PER_DAY
        usual = np.exp(usual_log_gaps(habits, self.norms)[0][pair]) * days
        reason = (
            f"bought on {habits.count[pair]:.0f} of the user's visits, last "
            f"{habits.slots_since_last[pair] * days:.3g} days ago; usually every {usual:.2g} days"
        )
        return [Part(reason, chance)]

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


def _categories(data: Dataset) -> Codes:
    """Each item's category, or its first if it has several."""
    if data.items.category_column is None:
        return np.zeros(len(data.items), np.int32)
    column = data.items.attributes[data.items.category_column]
    first = column.list.first() if isinstance(column.dtype, pl.List) else column
    return first.rank("dense").fill_null(0).cast(pl.Int32).to_numpy()


def _among(users: Codes, items: Codes, rows: Interactions) -> Mask:
    return np.isin(pair_keys(users, items), rows.pair_keys())
