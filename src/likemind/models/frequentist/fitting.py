"""Fitting groups, categories and their tables.

Clustering gives the first memberships, and their weighted counts the first table. Each round of
refinement is then a step of EM on equation 1 itself: a row is shared among the cells by how well
they explain it, and memberships and table are counted anew from those shares. Plain EM converges
slowly, so each step starts from an extrapolation of the last ones.

On large data, a sample of the users goes through all that first. From its table and categories,
far fewer rounds are enough for everyone.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.memory import require_memory
from likemind._core.progress import steps
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.entities import Entities
from likemind.models.frequentist.counting import (
    KeyedRows,
    as_tables,
    extrapolate,
    likelihoods,
    normalised,
    scaled_to_margin,
    smoothed,
)
from likemind.models.frequentist.mixture import ContextTables, Mixture, Prior, observe
from likemind.neighbours.clustering.clusters import (
    Clusters,
    ClusterSettings,
    MethodSettings,
    Side,
    cluster,
)
from likemind.neighbours.clustering.measures import MeasureName, ViewName

_COUNTS = [8, 16, 32, 64]


class FrequentistSettings(MethodSettings):
    groups: int | None = setting(
        None,
        "The most groups of users. With none, 32, or fewer for little data.",
        ge=1,
        le=256,
        search=_COUNTS,
    )
    categories: int | None = setting(
        None, "The most categories of items, likewise.", ge=1, le=256, search=_COUNTS
    )
    user_view: ViewName | None = setting(
        None, "What users are clustered by. By default mixed, or ratings without attributes."
    )
    item_view: ViewName | None = setting(None, "What items are clustered by, likewise.")
    measure: MeasureName | None = setting(  # type: ignore[assignment]
        None, "How clustering compares. With none, euclidean for ratings and cosine for choices."
    )
    iterations: int = setting(4, "The most rounds of clustering.", ge=1)
    refine: int | None = setting(
        None,
        "Rounds of EM that fit the memberships to the table; with 0, the clusters stand. "
        "With none, 7 to 24, rising with the size of the data.",
        ge=0,
        search=Range(6, 40, log=True),
    )
    smoothing: float = setting(
        2.0,
        "The rows by which a cell leans to its group and category.",
        gt=0,
        le=1e9,
        search=Range(0.2, 20.0, log=True),
    )
    context_smoothing: float = setting(
        10.0, "The rows by which a cell in a context leans to less context.", gt=0, le=1e9
    )
    membership_smoothing: float | None = setting(
        None,
        "The rows by which a refined membership leans to what attributes suggest. "
        "By default 2.5 for ratings and 5 for choices, or less for short histories.",
        ge=0.01,
        le=1e9,
        search=Range(0.5, 15.0, log=True),
    )
    context: bool = setting(True, "Whether the data's context is used.")
    estimate: Literal["expectation", "median"] = setting(
        "expectation", "The rating drawn from the distribution. The median suits MAE."
    )
    rank_by: Literal["choice", "rating"] = setting(
        "choice", "Whether lists rank by the chance of a liked choice, or by equation 4 alone."
    )


ClassicSettings = FrequentistSettings.with_defaults(
    "ClassicSettings", groups=15, categories=30, measure="euclidean", unrated="zero",
    iterations=30, refine=0, rank_by="rating",
)  # fmt: skip


class _Defaults(NamedTuple):
    measure: MeasureName
    rounds: int
    membership_smoothing: float


_FOR_RATINGS, _FOR_CHOICES = _Defaults("euclidean", 15, 2.5), _Defaults("cosine", 11, 5.0)
# EM fits the noise of little data sooner: powers of ten of rows, and factors on the rounds.
_MORE_ROUNDS = (4, 5, 6), (0.6, 1.1, 1.6)
# Smoothing must not drown what little data there is, so it has fewer cells and pseudo-counts.
_MOST_CLUSTERS, _CLUSTER_GROWTH, _ROWS_PER_PSEUDO_COUNT = 32, 0.35, 4
_STRETCH, _MOMENTUM = 0.3, 0.75
_ROUNDS_AFTER_A_SAMPLE = 1 / 3
_CONTEXT_ROUNDS, _CALIBRATIONS = 2, 6
_COPIES_OF_CONTEXT_TABLES = 12
_SOFTENING = 0.5  # the share of a first membership that is spread over all clusters
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_ITEM, _SAMPLE_USERS = 1_500_000, 50, 5000  # at least
_LARGEST_SAMPLE = 1 / 3  # of the users


def fit_mixture(data: Dataset, settings: FrequentistSettings, levels: Floats | None) -> Mixture:
    """A mixture of the ratings or, without `levels`, of the choices."""
    fitting = _Fitting(data, settings, levels)
    rounds, clusters = fitting.rounds, None
    if not rounds:
        clusters = fitting.start_from_clusters()
    elif (sample := pilot_sample(data, fitting.rows, settings.seed)) is None:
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


class Members:
    """The users or the items during a fit: their memberships, and their prior's pseudo-counts."""

    memberships: Floats
    prior: Prior
    pseudo_counts: Floats

    def __init__(self, entities: Entities, rows: Floats, smoothing: float) -> None:
        """`rows` counts each one's rows, and `smoothing` is the prior's weight in rows."""
        self.entities, self.rows, self.smoothing = entities, rows, smoothing

    def soften(self) -> None:
        """Spread a share of each membership over all clusters, since EM cannot move a 0."""
        even = normalised(np.ones(self.memberships.shape[1]))
        self.memberships = (1 - _SOFTENING) * self.memberships + _SOFTENING * even
        self.take_prior(replace(self.prior, usual=even))

    def take_prior(self, prior: Prior) -> None:
        self.prior = prior
        self.pseudo_counts = prior.memberships(self._features) * np.float32(prior.strength)

    def learn_prior(self) -> None:
        trust = self.rows / (self.rows + np.float32(self.smoothing))
        self.take_prior(self.prior.fitted(self.memberships, trust, self._features))

    @cached_property
    def _features(self) -> Sparse:
        encoder, entities = self.prior.encoder, self.entities
        return Sparse.empty(len(entities), 0) if encoder is None else encoder.vectors_of(entities)


class _Fitting:
    table: Floats
    counts: Floats
    sizes: Floats | None

    def __init__(self, data: Dataset, settings: FrequentistSettings, levels: Floats | None) -> None:
        self.data, self.settings = data, settings
        self.rated, self.level_count = levels is not None, 1 if levels is None else len(levels)
        self.defaults = _FOR_RATINGS if self.rated else _FOR_CHOICES
        self.rows, self.row_levels, self.context = observe(data.histories, levels)
        self.users = self._members(data.users, self.rows.row_sums().astype(np.float32))
        by_item = np.bincount(self.rows.indices, self.rows.data, self.rows.width)
        self.items = self._members(data.items, by_item.astype(np.float32))
        self.total = float(self.users.rows.sum(dtype=np.float64))
        usual = round(self.defaults.rounds * float(np.interp(np.log10(self.total), *_MORE_ROUNDS)))
        self.rounds = usual if settings.refine is None else settings.refine

    def _members(self, entities: Entities, rows: Floats) -> Members:
        most = float(np.average(rows, weights=rows)) / _ROWS_PER_PSEUDO_COUNT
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
        """Start both sides from their clusters, and return the users' clusters."""
        settings = self.settings
        groups = self._cluster("users", settings.groups, settings.user_view)
        categories = self._cluster("items", settings.categories, settings.item_view)
        for side, clusters in ((self.users, groups), (self.items, categories)):
            side.memberships = clusters.memberships
            side.prior = Prior(side.smoothing, clusters.centres.shares, clusters.view.encoder)
        self._recount(self._by_level.count(*self._memberships))
        if self.rounds:
            self.users.soften()
            self.items.soften()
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
        self.users.memberships = normalised(self.users.pseudo_counts)
        self.items.memberships, self.table = pilot.items.memberships, pilot.table

    def refine(self, rounds: int) -> None:
        users, items = self.users, self.items
        starts = groups, categories, table = [*map(np.copy, self._parameters)]
        for step in steps("Refining groups and categories", rounds):
            if step in (rounds // 3, 2 * rounds // 3):
                users.learn_prior()
                items.learn_prior()
            cells, earlier = likelihoods(table, self._sizes(categories)), self._parameters
            shares = self._by_level.expected_counts(cells, groups, categories, users.pseudo_counts)
            users.memberships = shares.groups
            items.memberships = normalised(shares.categories + items.pseudo_counts)
            self._recount(shares.cells)
            for start, result, before in zip(starts, self._parameters, earlier, strict=True):
                extrapolate(start, result, before, _STRETCH, _MOMENTUM if step else 0.0)

    def _sizes(self, categories: Floats) -> Floats | None:
        """Each category's share of the choices. It comes from the memberships, not the counts:
        pseudo-counts keep up those of a dwindling category, whose lifts would then soar.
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
            cells = rows.expected_counts(likelihoods(tables, self.sizes), *self._memberships).cells
            tables = smoothed(as_tables(cells, self.sizes), priors, strength)
        return self._calibrated(tables, rows, strength)

    def _calibrated(self, tables: Floats, rows: KeyedRows, strength: float) -> Floats:
        """So that each rating is predicted as often as it occurs, which EM does not ensure."""
        if self.rated and self.rounds:
            counts = as_tables(rows.count(*self._memberships), None)
            for _ in range(_CALIBRATIONS):
                tables = scaled_to_margin(tables, counts, strength)
        return tables


def pilot_sample(data: Dataset, rows: Sparse, seed: int) -> Dataset | None:
    """A sample of the users, with all the items. None if sampling would save little."""
    lengths = rows.lengths()
    users = np.random.default_rng(seed).permutation(np.flatnonzero(lengths))
    wanted = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_ITEM * rows.width)
    count = max(int(lengths[users].cumsum().searchsorted(wanted)), _SAMPLE_USERS)
    if count > len(users) * _LARGEST_SAMPLE:
        return None
    kept = np.zeros(rows.height, np.bool_)
    kept[users[:count]] = True
    own_rows = data.rows_of(np.flatnonzero(kept).astype(np.int32))
    return Dataset.of(data, rows=own_rows, users=data.users.keep(kept))
