"""Fitting groups, categories and their tables.

Clustering gives the first memberships, and their weighted counts the first table. Each round of
refinement is then a step of EM on equation 1 itself: a row is shared among the cells by how well
they explain it, and memberships and table are counted anew from those shares. Plain EM creeps, so
each step starts from a leap past the last result.

On large data, a sample of the users goes through all that first. From its table and categories,
far fewer rounds are enough for everyone.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.memory import require_memory
from likemind._core.progress import steps
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.models.frequentist.context import ContextTables
from likemind.models.frequentist.counting import (
    KeyedRows,
    as_tables,
    likelihoods,
    normalised,
    scaled_to_margin,
    smoothed,
)
from likemind.models.frequentist.kernels import leap
from likemind.models.frequentist.mixture import Mixture
from likemind.models.frequentist.observations import observe, sample_of_users
from likemind.models.frequentist.priors import Members, Prior
from likemind.models.frequentist.settings import FrequentistSettings
from likemind.neighbours.clustering.clusters import (
    Clusters,
    ClusterSettings,
    MethodSettings,
    cluster,
)
from likemind.neighbours.clustering.description import Side
from likemind.neighbours.clustering.kernels import column_sums
from likemind.neighbours.clustering.measures import MeasureName
from likemind.neighbours.clustering.views import ViewName


class _Defaults(NamedTuple):
    measure: MeasureName
    rounds: int
    membership_smoothing: float


_FOR_RATINGS, _FOR_CHOICES = _Defaults("euclidean", 15, 2.5), _Defaults("cosine", 11, 5.0)
# EM fits the noise of little data sooner: powers of ten of rows, and factors on the rounds.
_MORE_ROUNDS = (4, 5, 6), (0.6, 1.1, 1.6)
# Smoothing must not drown what little data there is, so it has fewer cells and imagined rows.
_MOST_CLUSTERS, _CLUSTER_GROWTH, _ROWS_PER_IMAGINED_ROW = 32, 0.35, 4
_STRETCH, _MOMENTUM = 0.3, 0.75
_ROUNDS_AFTER_A_SAMPLE = 1 / 3
_CONTEXT_ROUNDS, _CALIBRATIONS = 2, 6
_COPIES_OF_CONTEXT_TABLES = 12


def fit_mixture(data: Dataset, settings: FrequentistSettings, levels: Floats | None) -> Mixture:
    """A mixture of the ratings or, without `levels`, of the choices."""
    fitting = _Fitting(data, settings, levels)
    rounds, clusters = fitting.rounds, None
    if not rounds:
        clusters = fitting.start_from_clusters()
    elif (sample := sample_of_users(data, fitting.rows, settings.seed)) is None:
        fitting.start_from_clusters()
        fitting.refine(rounds)
    else:
        pilot = _Fitting(sample, settings, levels)
        pilot.start_from_clusters()
        pilot.refine(rounds)
        fitting.start_from(pilot)
        fitting.refine(math.ceil(rounds * _ROUNDS_AFTER_A_SAMPLE))
    users, items = fitting.users, fitting.items
    return Mixture(
        levels,
        np.vstack([users.memberships, users.prior.usual]),
        np.vstack([items.memberships, items.prior.usual]),
        fitting.counts,
        fitting.tables(),
        fitting.sizes,
        clusters,
        users.prior,
    )


class _Fitting:
    table: Floats
    counts: Floats
    sizes: Floats | None

    def __init__(self, data: Dataset, settings: FrequentistSettings, levels: Floats | None) -> None:
        self.data, self.settings = data, settings
        self.rated, self.level_count = levels is not None, 1 if levels is None else len(levels)
        self.defaults = _FOR_RATINGS if self.rated else _FOR_CHOICES
        self.rows, self.row_levels, self.context = observe(data.rows, data.shape, levels)
        self.users = self._members(data.users, self.rows.row_sums().astype(np.float32))
        self.items = self._members(data.items, column_sums(self.rows).astype(np.float32))
        self.total = float(self.users.rows.sum(dtype=np.float64))
        usual = round(self.defaults.rounds * float(np.interp(np.log10(self.total), *_MORE_ROUNDS)))
        self.rounds = usual if settings.refine is None else settings.refine

    def _members(self, entities: Entities, rows: Floats) -> Members:
        most = float(np.average(rows, weights=rows)) / _ROWS_PER_IMAGINED_ROW
        usual = min(self.defaults.membership_smoothing, most)
        return Members(entities, rows, self.settings.membership_smoothing or usual)

    @property
    def _memberships(self) -> tuple[Floats, Floats]:
        return self.users.memberships, self.items.memberships

    @property
    def _parameters(self) -> tuple[Floats, Floats, Floats]:
        return *self._memberships, self.table

    @property
    def _shape(self) -> tuple[int, int, int]:
        return self.level_count, self.users.memberships.shape[1], self.items.memberships.shape[1]

    @cached_property
    def _by_level(self) -> KeyedRows:
        return KeyedRows(self.rows, self.row_levels, self._shape)

    def start_from_clusters(self) -> Clusters:
        """Gives those of the users."""
        settings = self.settings
        groups = self._cluster("users", settings.groups, settings.user_view)
        categories = self._cluster("items", settings.categories, settings.item_view)
        for side, clusters in ((self.users, groups), (self.items, categories)):
            side.memberships = clusters.memberships
            side.prior = Prior(side.smoothing, clusters.centres.shares, clusters.view.encoder)
        self._recount(self._by_level.count(*self._memberships))
        if self.rounds:
            self.users.open()
            self.items.open()
        return groups

    def _cluster(self, side: Side, count: int | None, view: ViewName | None) -> Clusters:
        values = {name: getattr(self.settings, name) for name in MethodSettings.model_fields}
        values["measure"] = self.settings.measure or self.defaults.measure
        count = count or min(math.ceil(self.total**_CLUSTER_GROWTH), _MOST_CLUSTERS)
        wanted = ClusterSettings(**values, count=count, view=view, choices=not self.rated)
        size = len(getattr(self.data, side)) * count * 4
        return self.data.shared((side, wanted), lambda: cluster(self.data, side, wanted), size)

    def start_from(self, pilot: "_Fitting") -> None:
        for side, source in ((self.users, pilot.users), (self.items, pilot.items)):
            side.take_prior(replace(source.prior, strength=side.smoothing))
        self.users.memberships = normalised(self.users.imagined_rows)
        self.items.memberships, self.table = pilot.items.memberships, pilot.table

    def refine(self, rounds: int) -> None:
        users, items = self.users, self.items
        starts = groups, categories, table = [*map(np.copy, self._parameters)]
        for step in steps("Refining groups and categories", rounds):
            if step in (rounds // 3, 2 * rounds // 3):
                users.learn_prior()
                items.learn_prior()
            cells, earlier = likelihoods(table, self._sizes(categories)), self._parameters
            shares = self._by_level.share_out(cells, groups, categories, users.imagined_rows)
            users.memberships = shares.groups
            items.memberships = normalised(shares.categories + items.imagined_rows)
            self._recount(shares.cells)
            for start, result, before in zip(starts, self._parameters, earlier, strict=True):
                leap(start, result, before, _STRETCH, _MOMENTUM if step else 0.0)

    def _sizes(self, categories: Floats) -> Floats | None:
        """Each category's share of the choices. It comes from the memberships, not the counts:
        imagined rows keep up those of a dwindling category, whose lifts would then soar.
        """
        if self.rated:
            return None
        return normalised(np.einsum("i,ic->c", self.items.rows, categories, dtype=np.float64))

    def _recount(self, cells: Floats) -> None:
        self.sizes = self._sizes(self.items.memberships)
        self.counts = np.ascontiguousarray(as_tables(cells, self.sizes))
        overall = normalised(self.counts.sum(axis=(0, 1)))
        self.table = smoothed(self.counts, overall, self.settings.smoothing)

    def tables(self) -> ContextTables:
        plain = self._calibrated(self.table, self._by_level, self.settings.smoothing)
        del self._by_level  # as large as the data
        context = self.context if self.settings.context else None
        return ContextTables.fit(plain, context, self._in_situations)

    def _in_situations(self, situations: Codes, priors: Floats) -> Floats:
        """A table for each of `priors`, from the rows that have its position in `situations`."""
        job = f"Counting {len(priors):,} contexts"
        require_memory(priors.nbytes * _COPIES_OF_CONTEXT_TABLES, job, "Ask for fewer groups.")
        keys = np.where(situations >= 0, situations * self.level_count + self.row_levels, -1)
        rows = KeyedRows(self.rows, keys, (len(priors), *self._shape))
        strength, tables = self.settings.context_smoothing, priors
        if not self.rounds:
            return smoothed(as_tables(rows.count(*self._memberships), self.sizes), priors, strength)
        for _ in range(_CONTEXT_ROUNDS):
            cells = rows.share_out(likelihoods(tables, self.sizes), *self._memberships).cells
            tables = smoothed(as_tables(cells, self.sizes), priors, strength)
        return self._calibrated(tables, rows, strength)

    def _calibrated(self, tables: Floats, rows: KeyedRows, strength: float) -> Floats:
        """So that each rating is predicted as often as it occurs, which EM does not ensure."""
        if self.rated and self.rounds:
            counts = as_tables(rows.count(*self._memberships), None)
            for _ in range(_CALIBRATIONS):
                tables = scaled_to_margin(tables, counts, strength)
        return tables
