"""A fitted mixture: groups, categories, a table for each context, and equation 1 over them.

Each value of a factor has a table, smoothed towards the one without context. Several factors
multiply their effects. A combination that is common also has a table of its own, smoothed towards
that product, which corrects for factors that go together.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats, Positions
from likemind._core.pool import map_chunks
from likemind._core.positions import places_among
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.features import AttributeEncoder
from likemind.data.histories import Histories
from likemind.data.interactions import Interactions
from likemind.models.frequentist.counting import (
    em_steps,
    likelihoods,
    mix_cells,
    normalised,
    runs_by_key,
)
from likemind.neighbours.clustering.clusters import Clusters
from likemind.neighbours.clustering.kernels import padded_rows, times_table
from likemind.pipeline.queries import Pairs, Queries

# Rarer values and combinations back off.
_MOST_TABLES_PER_FACTOR, _FEWEST_ROWS_OF_A_COMBINATION = 256, 10
_MOST_LEVELS, _BINS = 21, 10
_PENALTY, _STEPS = 3.0, 12  # of the ridge regression on attributes
_LEAST_OF_USUAL = 0.1  # attributes never rule a cluster out
_FOLD_IN_ROUNDS = 30
_PAIRS_PER_CHUNK = 1 << 16

# Fits a table for each situation, given each row's situation (or -1) and the prior tables.
Refit = Callable[[Codes, Floats], Floats]
# Turns a table into the values wanted of each cell: values x groups x categories.
Reader = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class ContextTables:
    plain: Floats  # without context
    situations: Codes  # a value for each factor, or -1
    tables: Floats  # one for each situation

    @staticmethod
    def fit(plain: Floats, context: Codes | None, refit: Refit) -> "ContextTables":
        factors = 0 if context is None else context.shape[1]
        fitted = ContextTables(
            plain, np.empty((0, factors), np.int32), np.empty((0, *plain.shape), np.float32)
        )
        if context is None:
            return fitted
        for factor in range(factors):
            positions = context[:, factor] + 1
            situations = np.full((positions.max() + 1, factors), -1, np.int32)
            situations[:, factor] += np.arange(len(situations))
            fitted = fitted._with(situations, positions, 1, refit)
        return fitted._with(*distinct_situations(context), 2, refit) if factors > 1 else fitted

    def _with(
        self, situations: Codes, positions: Codes, fewest_factors: int, refit: Refit
    ) -> "ContextTables":
        """With tables for the commonest `situations`. `positions` has each row's among them."""
        counts = np.bincount(positions, minlength=len(situations))
        counts[(situations >= 0).sum(axis=1) < fewest_factors] = 0
        common = np.argsort(-counts, kind="stable")[:_MOST_TABLES_PER_FACTOR]
        fewest_rows = _FEWEST_ROWS_OF_A_COMBINATION if fewest_factors > 1 else 1
        common = common[counts[common] >= fewest_rows]
        if not len(common):
            return self
        places = places_among(common, len(situations))
        tables = refit(
            places[positions], np.stack([self.table(each) for each in situations[common]])
        )
        return ContextTables(
            self.plain,
            np.concatenate([self.situations, situations[common]]),
            np.concatenate([self.tables, tables]),
        )

    @cached_property
    def _by_values(self) -> dict[tuple[tuple[int, int], ...], Floats]:
        return dict(zip(map(_given, self.situations), self.tables, strict=True))

    def table(self, situation: Codes) -> Floats:
        given = _given(situation)
        if given in self._by_values:
            return self._by_values[given]
        table = self.plain
        for value in given:
            if (value,) in self._by_values:
                table = normalised(table * (self._by_values[value,] / self.plain))
        return table

    def each(self, context: Codes | None) -> Iterator[tuple[Floats, Positions | slice]]:
        """The table of each distinct situation, and the rows of `context` that are in it."""
        if context is None or not context.size:
            yield self.plain, slice(None)
        elif (context == context[0]).all():
            yield self.table(context[0]), slice(None)
        else:
            situations, positions = distinct_situations(context)
            rows = np.split(np.argsort(positions, kind="stable"), np.bincount(positions).cumsum())
            yield from zip(map(self.table, situations), rows, strict=False)


def distinct_situations(context: Codes) -> tuple[Codes, Codes]:
    """The distinct rows, and each row's position among them."""
    positions = np.zeros(len(context), np.int32)
    for values in context.T:
        keys = positions * np.int64(values.max() + 2) + values + 1
        if keys.max() < 4 * len(keys):  # counting is several times faster than sorting
            positions = (np.cumsum(np.bincount(keys) > 0, dtype=np.int32) - 1)[keys]
        else:
            positions = np.unique(keys, return_inverse=True)[1].astype(np.int32)
    examples = np.empty(positions.max() + 1, np.intp)
    examples[positions] = np.arange(len(positions))
    return context[examples], positions


def _given(situation: Codes) -> tuple[tuple[int, int], ...]:
    return tuple((factor, value) for factor, value in enumerate(situation.tolist()) if value >= 0)


class Observations(NamedTuple):
    """Users' rows, with an item, a weight and a rating level each. Choices all have level 0."""

    rows: Sparse
    levels: Codes
    context: Codes | None


def rating_levels(data: Dataset) -> Floats | None:
    """The ratings that occur or, where they are many, their means in bins of equal width."""
    if data.rows.rating is None or not data.has_ratings:
        return None
    ratings = data.rows.rating[~np.isnan(data.rows.rating)]
    distinct: Floats = np.unique(ratings)
    if len(distinct) <= _MOST_LEVELS:
        return distinct
    edges = np.linspace(distinct[0], distinct[-1], _BINS + 1)[1:-1]
    bins = np.searchsorted(edges, ratings)
    counts = np.bincount(bins)
    return (np.bincount(bins, ratings)[counts > 0] / counts[counts > 0]).astype(np.float32)


def observe(histories: Histories, levels: Floats | None) -> Observations:
    """The ratings or, without `levels`, the choices: the events that show interest."""
    if levels is None:
        return _choices(histories.interest, histories.shape)
    return _ratings(histories.rows, histories.shape, levels)


def _ratings(rows: Interactions, shape: tuple[int, int], levels: Floats) -> Observations:
    """Each rated row, at its nearest level."""
    assert rows.rating is not None
    ratings = rows.rating
    if (unrated := np.isnan(ratings)).any():
        rows, ratings = rows.take(~unrated), ratings[~unrated]
    codes = np.zeros(len(rows), np.int32)
    for edge in (levels[1:] + levels[:-1]) / 2:
        codes += ratings > edge
    weights = np.ones(len(rows), np.float32)
    return Observations(
        Sparse.from_sorted(rows.user, rows.item, weights, shape), codes, rows.context
    )


def _choices(rows: Interactions, shape: tuple[int, int]) -> Observations:
    """Each pair counts once. Its rows, which may differ in context, share that."""
    sizes = np.diff(rows.pair_starts)
    if rows.context is None:
        choices = rows.pair_matrix(np.ones(len(sizes), np.float32), shape)
    else:
        weights = np.reciprocal(sizes, dtype=np.float32).repeat(sizes)
        choices = Sparse.from_sorted(rows.user, rows.item, weights, shape)
    return Observations(choices, np.zeros(len(choices.data), np.int32), rows.context)


@dataclass(frozen=True, eq=False)
class Prior:
    """The memberships that attributes suggest, by ridge regression on the fitted ones."""

    strength: float  # the number of rows that it counts as
    usual: Floats  # the memberships of someone of whom nothing is known
    encoder: AttributeEncoder | None = None
    effects: Floats | None = None  # features x clusters

    def fitted(self, memberships: Floats, trust: Floats, features: Sparse) -> "Prior":
        """`trust` is each one's weight, which is 0 for those without a history."""
        usual = normalised(np.einsum("r,rk->k", trust, memberships))
        if self.encoder is None:
            return replace(self, usual=usual)
        trusted = np.flatnonzero((trust > 0) & (features.lengths() > 0)).astype(np.int32)
        root, rows = np.sqrt(trust[trusted]), features.take(trusted)
        rows = rows.with_values(rows.data * root.repeat(rows.lengths()))
        effects = _ridge(rows, (memberships[trusted] - usual) * root[:, None])
        return replace(self, usual=usual, effects=effects)

    def memberships(self, features: Sparse) -> Floats:
        if self.effects is None:
            return np.tile(self.usual, (features.height, 1))
        expected = times_table(features, self.effects) + self.usual
        return normalised(np.maximum(expected, _LEAST_OF_USUAL * self.usual))


def _ridge(rows: Sparse, targets: Floats) -> Floats:
    """Conjugate gradients with a diagonal preconditioner, for all targets at once."""
    columns = rows.transposed()
    diagonal = columns.with_values(columns.data**2).row_sums() + _PENALTY
    scales = (1 / diagonal).astype(np.float32)[:, None]
    residual = times_table(columns, targets)
    effects, direction, size = np.zeros_like(residual), np.zeros_like(residual), np.float32(1)
    for _ in range(_STEPS):
        scaled = residual * scales
        before, size = size, np.einsum("fk,fk->k", residual, scaled) + np.float32(1e-20)
        direction = scaled + size / before * direction
        image = times_table(columns, times_table(rows, direction)) + _PENALTY * direction
        step = size / (np.einsum("fk,fk->k", direction, image) + np.float32(1e-20))
        effects += step * direction
        residual -= step * image
    return effects


@dataclass(frozen=True, eq=False)
class Mixture:
    levels: Floats | None  # None for choices
    groups: Floats  # p(g | u), and a last row for a user of whom nothing is known
    categories: Floats  # p(c | i), likewise
    counts: Floats  # the rows in each cell, shaped like a table
    tables: ContextTables
    sizes: Floats | None  # for choices, each category's share of them
    # A new user is placed among the clusters or, where those were refined, by EM from the prior.
    clusters: Clusters | None
    prior: Prior

    @property
    def outcomes(self) -> Floats:
        return np.array([0, 1], np.float32) if self.levels is None else self.levels

    def lifts(self, table: Floats) -> Floats:
        """How many times as often as everyone each group picks from each category."""
        return likelihoods(table, self.sizes)

    def distributions(self, table: Floats) -> Floats:
        """p(e | g, c, q) for each of `outcomes`."""
        if self.levels is not None:
            return likelihoods(table, None)
        chosen = np.minimum(table[:, 0] * self._choices_per_pair, 1)
        return np.stack([1 - chosen, chosen])

    def expectation_of(self, weights: np.ndarray) -> Reader:
        """The expectation of a weight for each of `outcomes`."""
        row = weights.astype(np.float32)[None]
        return lambda table: np.einsum("ke,egc->kgc", row, self.distributions(table))

    def of_pairs(self, queries: Queries, pairs: Pairs, read: Reader) -> Floats:
        """Pairs x values."""
        groups = self.groups_of(queries)
        out = np.empty((len(pairs), len(read(self.tables.plain))), np.float32)
        for table, rows in self.tables.each(pairs.context):
            cells = padded_rows(read(table))
            out[rows] = self._mixed(cells, groups, pairs.query[rows], pairs.item[rows])
        return out

    def of_categories(self, queries: Queries, read: Reader) -> Floats:
        """Queries x categories, of a single value."""
        groups = self.groups_of(queries)
        out = np.empty((len(queries), self.categories.shape[1]), np.float32)
        for table, rows in self.tables.each(queries.context):
            out[rows] = np.einsum("ug,gc->uc", groups[rows], read(table)[0])
        return out

    def groups_of(self, queries: Queries) -> Floats:
        if not queries.changed and queries.own_attributes is None:
            return self.groups[queries.users]
        if self.clusters is not None:
            behaviour = queries.history if self.levels is None else queries.ratings
            return self.clusters.place(behaviour, queries.attributes)
        seen = observe(queries.histories, self.levels)
        features = Sparse.empty(len(queries), 0)
        if self.prior.encoder is not None:
            features = self.prior.encoder.encode(queries.attributes)
        priors = self.prior.memberships(features)
        groups = np.where(queries.users[:, None] >= 0, self.groups[queries.users], priors)
        priors *= self.prior.strength
        fixed = self._padded_table, self._padded_categories
        runs = runs_by_key(seen.rows, seen.levels, len(self.outcomes))
        em_steps(runs, *fixed, groups, priors, rounds=_FOLD_IN_ROUNDS)
        return groups

    def _mixed(self, cells: Floats, groups: Floats, users: Codes, items: Codes) -> Floats:
        def work(start: int, stop: int) -> Floats:
            asked = users[start:stop], items[start:stop]
            return mix_cells(cells, groups, self._padded_categories, *asked)

        return np.concatenate(map_chunks(work, len(users), _PAIRS_PER_CHUNK, "Predicting"))

    @cached_property
    def _choices_per_pair(self) -> Floats:
        """A group's choices in all, over its pairs with each category."""
        pairs = np.outer(self.groups[:-1].sum(axis=0), self.categories[:-1].sum(axis=0))
        rates: Floats = self.counts.sum(axis=-1) / pairs
        return rates

    @cached_property
    def _padded_table(self) -> Floats:
        return padded_rows(likelihoods(self.tables.plain, self.sizes))

    @cached_property
    def _padded_categories(self) -> Floats:
        return padded_rows(self.categories)
