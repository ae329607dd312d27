"""A Bayesian factorisation machine, by Gibbs sampling (Freudenthaler et al. 2011).

r(u, i) = mean + unit * (b(u) + b(c) + b(i) + (p(u) + p(c)) . q(i) + offsets + noise)

p(c) and b(c) are sums over the row's context values. A user's (b(u), p(u)) is a vector of its own,
plus the loadings of each item in H(u) divided by sqrt |H(u)|, plus those of the user's attributes.
Items mirror that. These sums are kept once for each user and item, not for each rating (the block
structure of Rendle 2013). Offsets are shared by the ratings of a user in one window of time, of a
user or an item in one context, and of a pair that is rated more than once. The noise has a
variance for each user times one for each item.

Every prior's precision is drawn too, so there is no penalty to tune. The prediction is the mean
over the draws. With `ordinal`, the sum is a latent value that thresholds turn into a rating.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats, Mask
from likemind._core.memory import require_memory
from likemind._core.pool import serial_blas
from likemind._core.settings import Settings, setting
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.interactions import Interactions
from likemind.kernels.lists.dots import BATCH_SIZE
from likemind.kernels.lists.scores import Scores, dense_scores
from likemind.models.bayesian_fm.chain import Chain, Posterior
from likemind.models.bayesian_fm.effects import context_levels
from likemind.models.bayesian_fm.fields import Features
from likemind.models.factorization.biased_kernels import biased_width, pair_predictions
from likemind.models.factorization.rating_factors import RatingFactorModel, RidgeProblem
from likemind.models.selection import Selection
from likemind.models.state import SavedModel
from likemind.pipeline import Pipeline, inputs
from likemind.pipeline.context import Context
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Tags


class BayesianFMSettings(Settings):
    factors: int = setting(15, "The length of each vector.", ge=1, le=255, search=[7, 15, 31])
    iterations: int = setting(200, "Sweeps of the sampler. More never overfit.", ge=1)
    ordinal: bool | None = setting(
        None,
        "Treat ratings as ordered levels, not numbers. By default, if half of them are one value.",
        search=[False, True],
    )
    implicit: bool = setting(
        True,
        "Learn from which items a user has, and which users an item has.",
        search=[True, False],
    )
    attributes: bool = setting(True, "Learn from the users' and the items' attributes.")
    time: bool = setting(True, "Learn how a user's ratings shift over days and minutes.")
    context: bool = setting(True, "Learn how the context changes ratings.")
    seed: int = setting(0, "Seeds the sampler.", ge=0, lt=2**63)


class _Predictive(NamedTuple):
    """The predictive distribution of each standardised rating, or of its latent value."""

    means: Floats
    errors: Floats  # the variance of the mean
    noise: Floats  # the variance around it


class BayesianFM(RatingFactorModel):
    """Ratings from ids, histories, attributes, time and context, with their uncertainty.

    Example:
        >>> model = lm.BayesianFM(iterations=20).fit(lm.load("demo:rows=2000"))
        >>> model.uncertainty("u1", "sku-1").columns
        ['prediction', 'standard_error', 'spread']
    """

    name = "bayesian-fm"
    selection = Selection(
        lambda size: 6 * size.ratings + 50 * (size.users + size.items),
        tasks=("rating",),
        variants=lambda data: [] if _has_majority_value(data.ratings.data) else ["ordinal=true"],
        tune=False,
        draft={"iterations": 50},
    )
    settings: BayesianFMSettings
    posterior: Posterior
    state_version = 2

    @classmethod
    def migrate(cls, saved: SavedModel) -> None:
        for effect in saved.state["posterior"]["effects"]:
            effect["grouping"] = effect.pop("crossing")

    def learn(self, data: Dataset) -> None:
        settings = self.settings
        require_memory(self._bytes_needed(data), self.spec, "Use fewer factors, or implicit=false.")
        rows, ratings = _rated(data.rows)
        rows = replace(
            rows,
            time=rows.time if settings.time else None,
            context=rows.context if settings.context else None,
        )
        self.set_units(ratings)
        targets = self.in_units(ratings)
        features = [
            Features.choose(entities, settings.implicit, settings.attributes)
            for entities in (data.users, data.items)
        ]
        # Normal noise around a number is a poor account of ratings that pile up on one value.
        ordinal = _has_majority_value(ratings) if settings.ordinal is None else settings.ordinal
        with serial_blas():
            chain = Chain(data, rows, targets, features, settings.factors, ordinal, settings.seed)
            chain.run(settings.iterations)
            self.user_vectors, self.item_vectors, self.posterior = chain.result()

    @property
    def notes(self) -> Sequence[str]:
        if self.settings.ordinal is None and self.posterior.scale is not None:
            return ["Half of the ratings or more are one value, so they are treated as ordinal."]
        return []

    def _bytes_needed(self, data: Dataset) -> int:
        settings = self.settings
        levels = [len(values) + 1 for values in data.context.values()] if settings.context else []
        combinations = min(len(data), len(data.users) * math.prod(levels))
        vectors = 16 * (1 + settings.implicit) * sum(data.shape) + 2 * combinations
        effects = 2 * len(levels) + 4 * (settings.time and data.rows.time is not None)
        each_row = 40 + 20 * settings.implicit + 20 * effects
        return 4 * biased_width(settings.factors) * vectors + each_row * len(data)

    def fitted(self, queries: Queries) -> Mask:
        described = self.posterior.user_features.encoder is not None
        return queries.fitted & (queries.own_attributes is None or not described)

    def ridge_problem(self, queries: Queries) -> tuple[Floats, RidgeProblem]:
        posterior = self.posterior
        encoded = self._encoded_attributes(queries)
        priors = posterior.user_features.priors(queries.history, encoded, posterior.loadings)
        rows, ratings = _rated(queries.rows)
        targets = self.in_units(ratings)
        if posterior.scale is not None:
            targets = posterior.scale.latent(targets)
        pairs = Pairs(rows.user, rows.item, rows.context, rows.time)
        predictions, errors, noise = self._predictive(priors, queries.users, pairs)
        errors += noise
        shape = len(queries), len(self.item_vectors)
        weights = Sparse.from_sorted(rows.user, rows.item, np.reciprocal(errors), shape)
        diagonals = np.stack([1 / posterior.variances, np.zeros_like(posterior.variances)])
        variances = np.zeros(len(queries), np.float32)
        return priors, RidgeProblem(weights, (targets - predictions) / errors, diagonals, variances)

    def _encoded_attributes(self, queries: Queries) -> Sparse | None:
        if queries.own_attributes is not None:
            return self.posterior.user_features.encode(queries.own_attributes)
        return None if self._encoded_users is None else self._encoded_users.take(queries.users)

    @cached_property
    def _encoded_users(self) -> Sparse | None:
        """Encoding a single user takes longer than making the list."""
        return self.posterior.user_features.encode(self.data.users.attributes)

    def _predictive(self, vectors: Floats, users: Codes, pairs: Pairs) -> _Predictive:
        """Given the users' vectors. For an unknown item, only the variances are valid."""
        items, posterior, known = self.item_vectors, self.posterior, pairs.item.clip(min=0)
        rows = Interactions(users[pairs.query], pairs.item, time=pairs.time, context=pairs.context)
        means = pair_predictions(vectors, pairs.query, items, known)
        for factor, table in enumerate(posterior.contexts):
            means += pair_predictions(table, context_levels(rows, factor), items, known)
            means -= items[known, 0]
        errors = posterior.uncertainty.item_errors[pairs.item]
        noise = posterior.uncertainty.noise(rows.user, pairs.item)
        for effect in posterior.effects:
            offsets, variances = effect.at(rows)
            means += offsets
            # More data cannot reduce the variance of a future time window.
            counted = errors if effect.grouping.seconds is None else noise
            counted += variances
        return _Predictive(means, errors, noise)

    def _full_predictive(self, queries: Queries, pairs: Pairs) -> _Predictive:
        means, errors, noise = self._predictive(self.query_vectors(queries), queries.users, pairs)
        of_users = self.posterior.uncertainty.user_errors(queries.users, queries.ratings)
        return _Predictive(means, errors + of_users[pairs.query], noise)

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        if (scale := self.posterior.scale) is None:
            return self.on_scale(
                self._predictive(self.query_vectors(queries), queries.users, pairs).means
            )
        means, errors, noise = self._full_predictive(queries, pairs)
        return self.on_scale(scale.moments(means, errors + noise)[0])

    def uncertainty(
        self, users: Any, items: Any, context: Context | None = None, time: Any = None
    ) -> pl.DataFrame:
        """Predict ratings with their uncertainty. The arguments are those of `predict`.

        Returns:
            A row for each pair: the `prediction`; its `standard_error`, which more data would
            shrink; and the `spread`, the standard deviation of the rating around it.
        """
        queries, pairs = inputs.rating_queries(self.data, users, items, context, time)
        predictions, from_model = Pipeline(self).ratings(queries, pairs)
        latent, errors, noise = self._full_predictive(queries, pairs)
        standard_errors, variances = np.sqrt(errors), errors + noise
        if (scale := self.posterior.scale) is not None:
            latent = np.where(from_model, latent, scale.latent(self.in_units(predictions)))
            above, _ = scale.moments(latent + standard_errors, noise)
            below, _ = scale.moments(latent - standard_errors, noise)
            standard_errors, variances = (above - below) / 2, scale.moments(latent, variances)[1]
        return pl.DataFrame(
            {
                "prediction": predictions,
                "standard_error": standard_errors * np.float32(self.unit),
                "spread": np.sqrt(variances) * np.float32(self.unit),
            }
        )

    def score(self, queries: Queries) -> Scores:
        """The expectation before clipping, or with `ordinal` before the thresholds."""
        vectors, rows = self.query_vectors(queries), _as_rows(queries, 0)
        effects = self.posterior.effects
        for factor, table in enumerate(self.posterior.contexts):
            vectors += table[context_levels(rows, factor)]
        for effect in effects:
            if not effect.grouping.varies_by_item:
                vectors[:, 0] += effect.at(rows)[0]
        scores = self.score_vectors(vectors)
        for effect in effects:
            if effect.grouping.varies_by_item:
                scores = dense_scores(scores)
                effect.add_to(scores, rows, self.unit)
        return scores

    @property
    def tags(self) -> Tags:
        """Offsets that vary by item need whole tables of scores."""
        whole = any(effect.grouping.varies_by_item for effect in self.posterior.effects)
        return Tags(batch_size=None if whole else BATCH_SIZE)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        row, factors = _as_rows(query, item), list(self.data.context)
        amounts: dict[str, float] = defaultdict(float)
        for factor, table in enumerate(self.posterior.contexts):
            shift = table[context_levels(row, factor)[0]]
            amounts[f"what suits this {factors[factor]}"] = shift @ self._regressors[item]
        for effect in self.posterior.effects:
            amounts[effect.grouping.describe(factors)] += effect.at(row)[0][0]
        parts = [
            Contribution(reason, float(each * self.unit))
            for reason, each in amounts.items()
            if each
        ]
        return super().contributions(query, item) + parts


def _rated(rows: Interactions) -> tuple[Interactions, Floats]:
    assert rows.rating is not None
    rated = ~np.isnan(rows.rating)
    return (rows, rows.rating) if rated.all() else (rows.take(rated), rows.rating[rated])


def _has_majority_value(ratings: Floats) -> bool:
    return bool(np.unique_counts(ratings).counts.max(initial=0) >= len(ratings) / 2)


def _as_rows(queries: Queries, item: int) -> Interactions:
    items = np.full(len(queries), item, np.int32)
    return Interactions(queries.users, items, time=queries.time, context=queries.context)
