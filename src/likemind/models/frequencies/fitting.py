"""Fitting groups, categories and their tables.

Clustering gives the first memberships, and their weighted counts the first table. Each round of
refinement is then a step of EM on equation 1 itself: a row is shared among the cells by how well
they explain it, and memberships and table are counted anew from those shares.
"""

import math
from typing import NamedTuple

import numpy as np

from likemind.clustering.clusters import Clusters, ClusterSettings, MethodSettings, cluster
from likemind.clustering.description import Side
from likemind.clustering.measures import MeasureName
from likemind.data.dataset import Dataset
from likemind.kernels.arrays import Codes, Floats
from likemind.kernels.memberships import leap
from likemind.kernels.pool import map_chunks
from likemind.models.frequencies.context import ContextTables
from likemind.models.frequencies.counting import (
    KeyedRows,
    as_tables,
    likelihoods,
    normalised,
    scaled_to_margin,
    smoothed,
)
from likemind.models.frequencies.mixture import Mixture
from likemind.models.frequencies.observing import observe
from likemind.models.frequencies.priors import Prior
from likemind.models.frequencies.settings import FrequentistSettings
from likemind.support.memory import require_memory
from likemind.support.progress import steps


class _Defaults(NamedTuple):
    measure: MeasureName
    rounds: int
    membership_smoothing: float


_FOR_RATINGS, _FOR_CHOICES = _Defaults("euclidean", 15, 2.5), _Defaults("cosine", 11, 5.0)
# EM fits the noise of little data sooner: powers of ten of rows, and factors on the rounds.
_MORE_ROUNDS = (4, 5, 6), (0.6, 1.1, 1.6)
# Smoothing must not drown what little data there is, so it has fewer cells and imagined rows.
_MOST_CLUSTERS, _CLUSTER_GROWTH, _ROWS_PER_IMAGINED_ROW = 32, 0.35, 4
_OPENNESS = 0.5  # EM cannot move a membership of 0, so this share starts out spread over all
_STRETCH, _MOMENTUM, _ROWS_PER_LEAP = 0.3, 0.75, 1 << 14
_CONTEXT_ROUNDS, _CALIBRATIONS = 2, 6
_COPIES_OF_CONTEXT_TABLES = 12


def fit_mixture(data: Dataset, settings: FrequentistSettings, levels: Floats | None) -> Mixture:
    """A mixture of the ratings or, without `levels`, of the choices."""
    fitting = _Fitting(data, settings, levels)
    users, items = fitting.users, fitting.items
    if fitting.rounds:
        fitting.refine()
    return Mixture(
        levels,
        np.vstack([users.memberships, users.prior.usual]),
        np.vstack([items.memberships, items.prior.usual]),
        fitting.counts,
        ContextTables.fit(fitting.table, fitting.context, fitting.in_situations),
        fitting.sizes,
        None if fitting.rounds else users.clusters,
        users.prior,
    )


class _Fitting:
    def __init__(self, data: Dataset, settings: FrequentistSettings, levels: Floats | None) -> None:
        self.settings, self.rated = settings, levels is not None
        self.rows, self.row_levels, context = observe(data.rows, data.shape, levels)
        self.context = context if settings.context else None
        by_user = self.rows.row_sums()
        by_item = np.bincount(self.rows.columns, self.rows.values, self.rows.width)
        defaults = _FOR_RATINGS if self.rated else _FOR_CHOICES
        usual = round(defaults.rounds * float(np.interp(np.log10(by_user.sum()), *_MORE_ROUNDS)))
        self.rounds = usual if settings.refine is None else settings.refine
        self.users = _Side(data, "users", by_user, settings, defaults)
        self.items = _Side(data, "items", by_item, settings, defaults)
        self.shape = (
            1 if levels is None else len(levels),
            len(self.users.clusters),
            len(self.items.clusters),
        )
        self._rows_by_item = by_item.astype(np.float32)
        self._by_level = KeyedRows(self.rows, self.row_levels, self.shape)
        self._recount(self._by_level.count(*self._memberships))

    @property
    def _memberships(self) -> tuple[Floats, Floats]:
        return self.users.memberships, self.items.memberships

    def _recount(self, cells: Floats) -> None:
        self.sizes = None if self.rated else normalised(self._rows_by_item @ self.items.memberships)
        self.counts = np.ascontiguousarray(as_tables(cells, self.sizes))
        overall = normalised(self.counts.sum(axis=(0, 1)))
        self.table = smoothed(self.counts, overall, self.settings.smoothing)

    def refine(self) -> None:
        users, items, rounds = self.users, self.items, self.rounds
        users.open()
        items.open()
        groups, categories, table = starts = [*map(np.copy, (*self._memberships, self.table))]
        for step in steps("Refining groups and categories", rounds):
            if step in (rounds // 3, 2 * rounds // 3):
                users.learn_prior()
                items.learn_prior()
            before = (*self._memberships, self.table)
            sizes = None if self.rated else normalised(self._rows_by_item @ categories)
            shares = self._by_level.share_out(
                likelihoods(table, sizes), groups, categories, users.pull
            )
            users.memberships = shares.groups
            items.memberships = normalised(shares.categories + items.pull)
            self._recount(shares.cells)
            for each in zip(starts, (*self._memberships, self.table), before, strict=True):
                _leap(*each, _MOMENTUM if step else 0.0)
        self.table = self._calibrated(self.table, self._by_level, self.settings.smoothing)

    def in_situations(self, situations: Codes, priors: Floats) -> Floats:
        """A table for each of `priors`, from the rows that have its position in `situations`."""
        job = f"Counting {len(priors):,} contexts"
        require_memory(priors.nbytes * _COPIES_OF_CONTEXT_TABLES, job, "Ask for fewer groups.")
        keys = np.where(situations >= 0, situations * self.shape[0] + self.row_levels, -1)
        rows = KeyedRows(self.rows, keys, (len(priors), *self.shape))
        strength, tables = self.settings.context_smoothing, priors
        if not self.rounds:
            return smoothed(as_tables(rows.count(*self._memberships), self.sizes), priors, strength)
        for _ in range(_CONTEXT_ROUNDS):
            cells = rows.share_out(likelihoods(tables, self.sizes), *self._memberships).cells
            tables = smoothed(as_tables(cells, self.sizes), priors, strength)
        return self._calibrated(tables, rows, strength)

    def _calibrated(self, tables: Floats, rows: KeyedRows, strength: float) -> Floats:
        """So that each rating is predicted as often as it occurs, which EM does not ensure."""
        if self.rated:
            counts = as_tables(rows.count(*self._memberships), None)
            for _ in range(_CALIBRATIONS):
                tables = scaled_to_margin(tables, counts, strength)
        return tables


def _leap(start: Floats, result: Floats, before: Floats, momentum: float) -> None:
    tables = [each.reshape(-1, start.shape[-1]) for each in (start, result, before)]

    def of_rows(first: int, stop: int) -> None:
        leap(*(each[first:stop] for each in tables), _STRETCH, momentum)

    map_chunks(of_rows, len(tables[0]), _ROWS_PER_LEAP)


class _Side:
    """The memberships of the users or of the items, and the imagined rows that smooth them."""

    def __init__(
        self,
        data: Dataset,
        side: Side,
        rows: np.ndarray,
        settings: FrequentistSettings,
        defaults: _Defaults,
    ) -> None:
        self.clusters = _cluster(data, side, float(rows.sum()), settings, defaults)
        self.memberships, self._entities = self.clusters.memberships, getattr(data, side)
        typical_rows = float(np.average(rows, weights=rows))
        strength = settings.membership_smoothing or min(
            defaults.membership_smoothing, typical_rows / _ROWS_PER_IMAGINED_ROW
        )
        self.prior = Prior(strength, self.clusters.centres.shares)
        self._trust = (rows / (rows + strength)).astype(np.float32)

    def open(self) -> None:
        even = normalised(np.ones(len(self.clusters)))
        self.memberships = (1 - _OPENNESS) * self.memberships + _OPENNESS * even
        self.prior = Prior(self.prior.strength, even, self.clusters.view.encoder)
        self._features = self.prior.features(self._entities.attributes, len(self._entities))
        self.pull: Floats = self.prior.strength * self.prior.memberships(self._features)

    def learn_prior(self) -> None:
        self.prior = self.prior.fitted(self.memberships, self._trust, self._features)
        self.pull = self.prior.strength * self.prior.memberships(self._features)


def _cluster(
    data: Dataset, side: Side, rows: float, settings: FrequentistSettings, defaults: _Defaults
) -> Clusters:
    count, view = settings.groups, settings.user_view
    if side == "items":
        count, view = settings.categories, settings.item_view
    values = {name: getattr(settings, name) for name in MethodSettings.model_fields}
    values["measure"] = settings.measure or defaults.measure
    wanted = ClusterSettings(
        **values,
        count=count or min(math.ceil(rows**_CLUSTER_GROWTH), _MOST_CLUSTERS),
        view=view,
        choices=defaults is _FOR_CHOICES,
    )
    size = len(getattr(data, side)) * wanted.count * 4
    return data.shared((side, wanted), lambda: cluster(data, side, wanted), size)
