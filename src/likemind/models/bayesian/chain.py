"""The Gibbs sampler: one sweep over every unknown, and the means of the draws that are kept."""

from typing import NamedTuple

import numpy as np
import polars as pl

from likemind.data.dataset import Dataset
from likemind.data.interactions import Interactions
from likemind.kernels.arrays import Codes, Floats
from likemind.kernels.biased import pair_predictions
from likemind.kernels.pool import map_chunks
from likemind.kernels.sparse import Sparse
from likemind.models.bayesian.averaging import Factorisation, ProductMean
from likemind.models.bayesian.effects import Effect, context_levels, effect_samplers
from likemind.models.bayesian.fields import Features, Field
from likemind.models.bayesian.noise import NoiseSampler, Uncertainty, vector_errors
from likemind.models.bayesian.ordinal import OrdinalSampler, OrdinalScale

# How much wider than a draw the mean of the draws is kept.
_RANK_RATIO = 2


class Posterior(NamedTuple):
    """What a prediction needs besides the users' and the items' vectors."""

    user_features: Features
    loadings: Floats  # of those features
    variances: Floats  # of a user's vector around the sum of its loadings, in each lane
    contexts: list[Floats]  # for each factor, what its levels add to a user's vector
    effects: list[Effect]
    uncertainty: Uncertainty
    scale: OrdinalScale | None


class Chain:
    def __init__(
        self,
        data: Dataset,
        rows: Interactions,
        ratings: Floats,
        features: tuple[Features, Features],
        factors: int,
        ordinal: bool,
        seed: int,
    ) -> None:
        """`rows` are the data's rated rows, with the columns to use, and `ratings` are in units."""
        self._rows, self._user_features = rows, features[0]
        self._random = np.random.default_rng(seed)

        def field(codes: Codes, partners: Codes, table: tuple[Sparse, Codes]) -> Field:
            return Field(codes, partners, table, factors, self._random.spawn(1)[0])

        self._users = field(
            rows.user, rows.item, features[0].table(data.history, data.users.attributes)
        )
        self._contexts = [
            field(context_levels(rows, factor), rows.item, _constant(len(values) + 1))
            for factor, values in enumerate(() if rows.context is None else data.context.values())
        ]
        self._situations, self._examples = _situations(self._users, self._contexts)
        described = features[1].table(data.history_by_item, data.items.attributes)
        self._items = field(rows.item, self._situations, described)
        self._fields = [self._users, self._items, *self._contexts]
        self._effects = list(effect_samplers(rows))
        self._noise = NoiseSampler(rows, data.shape)
        self._ordinal = OrdinalSampler(ratings) if ordinal and np.ptp(ratings) else None
        # latent = fits + the effects' offsets + residuals
        self._latent, self._fits, self._residuals = ratings, np.zeros_like(ratings), ratings.copy()

        users, items = self._users, self._items
        counts = [each.counts + 1.0 for each in (users, *self._contexts)]
        weights = np.concatenate([*counts, np.zeros(len(users.loadings))])
        self._product = ProductMean(
            _RANK_RATIO * users.vectors.shape[1] - 1, weights, items.counts + 1.0
        )
        self._sums: dict[str, np.ndarray] = {}
        self._kept = 0

    def sweep(self) -> None:
        users, items, weights = self._users, self._items, self._noise.weights
        targets = left_over = self._fits + self._residuals
        if self._contexts:
            left_over = self._residuals
            for context in self._contexts:
                left_over = left_over + self._fit(context)
                context.draw_vectors(items.vectors, left_over, weights)
                left_over -= self._fit(context)
            left_over += self._fit(users)
        users.draw_vectors(items.vectors, left_over, weights)
        tastes = users.vectors
        if self._contexts:
            tastes = sum(
                each.vectors[each.codes[self._examples]] for each in (users, *self._contexts)
            )
        items.draw_vectors(tastes, targets, weights)
        self._fits = pair_predictions(tastes, self._situations, items.vectors, items.codes)
        self._residuals = targets - self._fits
        # Given the vectors these are independent, and each has its own random numbers.
        tasks = [self._draw_for_ratings, *(each.draw_prior for each in self._fields)]
        map_chunks(lambda place, _: tasks[place](), len(tasks), 1)

    def _fit(self, field: Field) -> Floats:
        return pair_predictions(field.vectors, field.codes, self._items.vectors, self._items.codes)

    def _draw_for_ratings(self) -> None:
        for effect in self._effects:
            effect.draw(self._random, self._noise.weights, self._residuals)
        self._noise.draw(self._random, self._residuals)
        if self._ordinal is not None:
            predictions = self._latent - self._residuals
            self._latent = self._ordinal.draw(self._random, predictions, self._noise.weights)
            self._residuals = self._latent - predictions

    def run(self, sweeps: int) -> None:
        """Sweep, and add the mean of these draws to the posterior.

        Factors hardly turn in a few sweeps, so their means can stand in for that of their product.
        """
        tables = [table for each in self._fields for table in (each.vectors, each.loadings)]
        means = [np.zeros_like(table) for table in tables]
        for _ in range(sweeps):
            self.sweep()
            for mean, table in zip(means, tables, strict=True):
                mean += table
            for effect in self._effects:
                effect.keep()
        for mean in means:
            mean /= sweeps
        users, items, *contexts = map(Field.completed, self._fields, means[::2], means[1::2])
        left = np.concatenate([users, *contexts, means[1]])
        self._product.add(Factorisation(left, items, 1 / self._users.precisions))
        self._kept += 1
        for name, value in self._summaries().items():
            self._sums[name] = self._sums.get(name, 0) + value

    def _summaries(self) -> dict[str, np.ndarray]:
        users, items, noise = self._users, self._items, self._noise
        summaries = {
            "user noise": noise.users.variances() / np.float32(noise.precision),
            "item noise": noise.items.variances(),
            "user prior": _lane_squares(items) / users.precisions,
            "item prior": _lane_squares(users) / items.precisions,
        }
        if self._ordinal is not None:
            summaries["cuts"] = self._ordinal.cuts
            summaries["centres"] = self._ordinal.level_means(self._latent)
        return summaries

    def result(self) -> tuple[Floats, Floats, Posterior]:
        """The users' vectors, the items' vectors, and the rest."""
        rows, mean = self._rows, {name: total / self._kept for name, total in self._sums.items()}
        left, items, variances = self._product.result()
        ends = np.cumsum([len(each.vectors) for each in (self._users, *self._contexts)])
        users, *contexts, loadings = np.split(left, ends)
        for table, field in zip(contexts, self._contexts, strict=True):
            usual = (field.counts @ table / len(rows)).astype(np.float32)
            table[field.counts == 0] = usual
            table -= usual
            users += usual
            loadings[0] += usual
        # What the typical user's vector predicts is the item's bias.
        typical = (self._users.counts @ users / len(rows)).astype(np.float32)
        users -= typical
        loadings[0] -= typical
        items[:, 0] += typical[0] + items[:, 1:] @ typical[1:]

        weights = 1 / (mean["user noise"][rows.user] * mean["item noise"][rows.item])
        item_weights = np.bincount(rows.item, weights, len(items) + 1)
        item_errors = vector_errors(item_weights, mean["item prior"])
        uncertainty = Uncertainty(
            mean["user noise"], mean["item noise"], item_errors, mean["user prior"]
        )
        effects = [effect.posterior(weights) for effect in self._effects]
        scale = None
        if self._ordinal is not None:
            scale = OrdinalScale(self._ordinal.levels, mean["cuts"], mean["centres"])
        rest = Posterior(
            self._user_features, loadings, variances, contexts, effects, uncertainty, scale
        )
        return users, items, rest


def _constant(count: int) -> tuple[Sparse, Codes]:
    return Features(False, None).table(Sparse.empty(count, 0), pl.DataFrame())


def _situations(users: Field, contexts: list[Field]) -> tuple[Codes, np.ndarray]:
    """Each rating's combination of user and context, and one rating of each combination."""
    codes, examples = users.codes, np.empty(0, np.intp)
    for context in contexts:
        keys = codes.astype(np.int64) * len(context.vectors) + context.codes
        _, examples, codes = np.unique(keys, return_index=True, return_inverse=True)
    return codes.astype(np.int32, copy=False), examples


def _lane_squares(field: Field) -> Floats:
    """The mean square, over the ratings, of what multiplies each lane of the other side."""
    squares = field.counts.astype(np.float32) @ np.square(field.vectors) / len(field.codes)
    squares[0] = 1
    return squares[: len(field.precisions)]
