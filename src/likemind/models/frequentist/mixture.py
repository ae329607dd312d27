"""Fitted groups, categories and tables, and equation 1 over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.pool import map_chunks
from likemind._core.sparse import Sparse
from likemind.models.frequentist.context import ContextTables
from likemind.models.frequentist.counting import likelihoods
from likemind.models.frequentist.kernels import expect, mix_cells, runs_by_key
from likemind.models.frequentist.observations import observe
from likemind.models.frequentist.priors import Prior
from likemind.neighbours.clustering.clusters import Clusters
from likemind.neighbours.clustering.kernels import in_lanes
from likemind.pipeline.queries import Pairs, Queries

# From a table to what is wanted of each cell: values x groups x categories.
Reader = Callable[[Floats], Floats]

_NEWCOMER_ROUNDS = 30
_PAIRS_PER_CHUNK = 1 << 16


@dataclass(frozen=True, eq=False)
class Mixture:
    levels: Floats | None  # None for choices
    groups: Floats  # p(g | u), and a last row for a user of whom nothing is known
    categories: Floats  # p(c | i), likewise
    counts: Floats  # the rows in each cell, shaped like a table
    tables: ContextTables
    sizes: Floats | None  # for choices, each category's share of them
    # A newcomer is placed among the clusters or, where those were refined, by EM from the prior.
    clusters: Clusters | None
    prior: Prior

    @property
    def outcomes(self) -> Floats:
        return np.array([0, 1], np.float32) if self.levels is None else self.levels

    def lifts(self, table: Floats) -> Floats:
        return likelihoods(table, self.sizes)

    def distributions(self, table: Floats) -> Floats:
        """p(e | g, c, q) for each of `outcomes`."""
        if self.levels is not None:
            return likelihoods(table, None)
        chosen = np.minimum(table[:, 0] * self._choices_per_pair, 1)
        return np.stack([1 - chosen, chosen])

    def weighing(self, weights: np.ndarray) -> Reader:
        """The expectation of a weight for each of `outcomes`."""
        row = weights.astype(np.float32)[None]
        return lambda table: np.einsum("ke,egc->kgc", row, self.distributions(table))

    def of_pairs(self, queries: Queries, pairs: Pairs, read: Reader) -> Floats:
        """Pairs x values."""
        groups = self.groups_of(queries)
        out = np.empty((len(pairs), len(read(self.tables.plain))), np.float32)
        for table, rows in self.tables.each(pairs.context):
            cells = in_lanes(read(table))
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
        seen = observe(queries.rows, (len(queries), len(self.categories) - 1), self.levels)
        features = Sparse.empty(len(queries), 0)
        if self.prior.encoder is not None:
            features = self.prior.encoder.encode(queries.attributes)
        priors = self.prior.memberships(features)
        groups = np.where(queries.users[:, None] >= 0, self.groups[queries.users], priors)
        priors *= self.prior.strength
        fixed = self._padded_table, self._padded_categories
        runs = runs_by_key(seen.rows, seen.levels, len(self.outcomes))
        expect(runs, *fixed, groups, priors, rounds=_NEWCOMER_ROUNDS)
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
        return in_lanes(likelihoods(self.tables.plain, self.sizes))

    @cached_property
    def _padded_categories(self) -> Floats:
        return in_lanes(self.categories)
