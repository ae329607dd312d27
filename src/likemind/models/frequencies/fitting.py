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
from likemind.models.frequencies.context import ContextTables
from likemind.models.frequencies.counting import (
    as_tables,
    likelihoods,
    normalised,
    share_out,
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


_FOR_RATINGS, _FOR_CHOICES = _Defaults("euclidean", 45, 2.5), _Defaults("cosine", 25, 5.0)
# EM fits the noise of little data sooner: powers of ten of rows, and factors on the rounds.
_MORE_ROUNDS = (4, 5, 6), (0.6, 1.1, 2.4)
# Smoothing must not drown what little data there is, so it has fewer cells and imagined rows.
_MOST_CLUSTERS, _CLUSTER_GROWTH, _ROWS_PER_IMAGINED_ROW = 32, 0.35, 4
_OPENNESS = 0.5  # EM cannot move a membership of 0, so this share starts out spread over all
_CONTEXT_ROUNDS = 4
_COPIES_OF_CONTEXT_TABLES = 12


def fit_mixture(data: Dataset, settings: FrequentistSettings, levels: Floats | None) -> Mixture:
    """A mixture of the ratings or, without `levels`, of the choices."""
    defaults = _FOR_CHOICES if levels is None else _FOR_RATINGS
    rows, row_levels, context = observe(data.rows, data.shape, levels)
    user_rows, item_rows = rows.row_sums(), np.bincount(rows.columns, rows.values, rows.width)
    users = _clusters(data, "users", settings, defaults, user_rows.sum())
    items = _clusters(data, "items", settings, defaults, user_rows.sum())
    rounds = settings.refine
    if rounds is None:
        rounds = round(defaults.rounds * np.interp(np.log10(user_rows.sum()), *_MORE_ROUNDS))
    groups, categories = users.memberships, items.memberships
    usual_group, usual_category, prior = users.centres.shares, items.centres.shares, None
    shape = (1 if levels is None else len(levels), len(users), len(items))

    def table_of(cells: Floats) -> tuple[Floats, Floats, Floats | None]:
        sizes = normalised(cells.sum(axis=(0, 1))) if levels is None else None
        counts = np.ascontiguousarray(as_tables(cells, sizes))
        overall = normalised(counts.sum(axis=(0, 1)))
        return counts, smoothed(counts, overall, settings.smoothing), sizes

    # Where every cell explains a row equally well, the shares are the plain weighted counts.
    cells = share_out(rows, row_levels, np.ones(shape, np.float32), groups, categories)[0]
    counts, table, sizes = table_of(cells)
    if rounds:
        of_users = _Refined(users, user_rows, settings, defaults)
        of_items = _Refined(items, item_rows, settings, defaults)
        groups, categories = of_users.memberships, of_items.memberships
        for step in steps("Refining groups and categories", rounds):
            if step in (rounds // 3, 2 * rounds // 3):
                of_users.learn_prior()
                of_items.learn_prior()
            cells, by_item = share_out(
                rows, row_levels, likelihoods(table, sizes), groups, categories, of_users.pull
            )
            by_item += of_items.pull
            np.divide(by_item, by_item.sum(axis=1, keepdims=True), out=categories)
            counts, table, sizes = table_of(cells)
        prior = of_users.prior
        usual_group, usual_category = prior.usual, of_items.prior.usual

    def refit(situations: Codes, priors: Floats) -> Floats:
        job = f"Counting {len(priors):,} contexts"
        require_memory(priors.nbytes * _COPIES_OF_CONTEXT_TABLES, job, "Ask for fewer groups.")
        keys, tables = np.where(situations >= 0, situations * shape[0] + row_levels, -1), priors
        for _ in range(_CONTEXT_ROUNDS if rounds else 1):
            cells = likelihoods(tables, sizes)
            cells = cells if rounds else np.ones_like(cells)
            cells = share_out(rows, keys, cells, groups, categories)[0]
            tables = smoothed(as_tables(cells, sizes), priors, settings.context_smoothing)
        return tables

    return Mixture(
        levels,
        np.vstack([groups, usual_group]),
        np.vstack([categories, usual_category]),
        counts,
        ContextTables.fit(table, context if settings.context else None, refit),
        sizes,
        None if rounds else users,
        prior,
    )


def _clusters(
    data: Dataset, side: Side, settings: FrequentistSettings, defaults: _Defaults, rows: float
) -> Clusters:
    count, view = settings.groups, settings.user_view
    if side == "items":
        count, view = settings.categories, settings.item_view
    values = {name: getattr(settings, name) for name in MethodSettings.model_fields}
    wanted = ClusterSettings(
        **values | {"measure": settings.measure or defaults.measure},
        count=count or min(math.ceil(rows**_CLUSTER_GROWTH), _MOST_CLUSTERS),
        view=view,
        choices=defaults is _FOR_CHOICES,
    )
    size = len(getattr(data, side)) * wanted.count * 4
    return data.shared((side, wanted), lambda: cluster(data, side, wanted), size)


class _Refined:
    """The memberships of one side while they are refined, and the imagined rows of each."""

    def __init__(
        self,
        clusters: Clusters,
        rows: np.ndarray,
        settings: FrequentistSettings,
        defaults: _Defaults,
    ) -> None:
        typical_rows = float(np.average(rows, weights=rows))
        strength = settings.membership_smoothing or min(
            defaults.membership_smoothing, typical_rows / _ROWS_PER_IMAGINED_ROW
        )
        count, entities = len(clusters), getattr(clusters.data, clusters.side)
        self.prior = Prior(strength, np.full(count, 1 / count, np.float32), clusters.view.encoder)
        self._trust = (rows / (rows + strength)).astype(np.float32)
        self._features = self.prior.features(entities.attributes, len(entities))
        self.pull: Floats = strength * self.prior.memberships(self._features)
        self.memberships: Floats = (1 - _OPENNESS) * clusters.memberships + _OPENNESS / count

    def learn_prior(self) -> None:
        self.prior = self.prior.fitted(self.memberships, self._trust, self._features)
        self.pull = self.prior.strength * self.prior.memberships(self._features)
