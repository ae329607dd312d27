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
from likemind.support.progress import Progress

_BURN_IN, _SWEEPS_PER_BATCH = 0.15, 5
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
        features: list[Features],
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

    def run(self, sweeps: int) -> None:
        batch = min(_SWEEPS_PER_BATCH, sweeps)
        batches = max(int(sweeps * (1 - _BURN_IN)) // batch, 1)
        with Progress("Training bayesian-fm", sweeps) as progress:
            for _ in range(sweeps - batches * batch):
                self._sweep()
                progress.advance()
            for _ in range(batches):
                self._keep_batch(batch)
                progress.advance(batch)

    def _sweep(self) -> None:
        """The contexts' vectors, the users', the items', and then everything else."""
        users, items, weights = self._users, self._items, self._noise.weights
        targets = self._fits + self._residuals
        if self._contexts:
            tastes = self._draw_in_context()
        else:
            users.draw_vectors(items.vectors, targets, weights)
            tastes = users.vectors
        items.draw_vectors(tastes, targets, weights)
        self._fits = pair_predictions(tastes, self._situations, items.vectors, items.codes)
        self._residuals = targets - self._fits
        # Given the vectors these are independent, and each has its own random numbers.
        tasks = [self._draw_for_ratings, *(each.draw_prior for each in self._fields)]
        map_chunks(lambda place, _: tasks[place](), len(tasks), 1)

    def _draw_in_context(self) -> Floats:
        """Draw the contexts' and the users' vectors. Returns their sum in each situation."""
        items, fields = self._items, (*self._contexts, self._users)
        for field in fields:
            pairs = field.vectors, field.codes, items.vectors, items.codes
            self._residuals += pair_predictions(*pairs)
            field.draw_vectors(items.vectors, self._residuals, self._noise.weights)
            self._residuals -= pair_predictions(*pairs)
        tastes = np.zeros((len(self._examples), items.vectors.shape[1]), np.float32)
        for field in fields:
            tastes += field.vectors.take(field.codes[self._examples], axis=0)
        return tastes

    def _draw_for_ratings(self) -> None:
        for effect in self._effects:
            effect.draw(self._random, self._noise.weights, self._residuals)
        self._noise.draw(self._random, self._residuals)
        if self._ordinal is not None:
            predictions = self._latent - self._residuals
            self._latent = self._ordinal.draw(self._random, predictions, self._noise.weights)
            self._residuals = self._latent - predictions

    def _keep_batch(self, sweeps: int) -> None:
        """Factors hardly turn in a few sweeps, so their means stand in for their product's."""
        tables = [table for each in self._fields for table in (each.vectors, each.loadings)]
        means = [np.zeros_like(table) for table in tables]
        for _ in range(sweeps):
            self._sweep()
            for mean, table in zip(means, tables, strict=True):
                mean += table
            for effect in self._effects:
                effect.keep()
        for mean in means:
            mean /= sweeps
        users, items, *contexts = map(Field.completed, self._fields, means[::2], means[1::2])
        left = np.concatenate([users, *contexts, means[1]])
        self._product.add(Factorisation(left, items, np.reciprocal(self._users.precisions)))
        self._kept += 1
        for name, value in self._summaries().items():
            self._sums[name] = self._sums.get(name, 0) + value

    def _summaries(self) -> dict[str, np.ndarray]:
        users, items = self._users, self._items
        user_noise, item_noise = self._noise.variances()
        summaries = {
            "user noise": user_noise,
            "item noise": item_noise,
            "user prior": items.input_squares() / users.precisions,
            "item prior": users.input_squares() / items.precisions,
        }
        if self._ordinal is not None:
            summaries["cuts"] = self._ordinal.cuts
            summaries["centres"] = self._ordinal.level_means(self._latent)
        return summaries

    def result(self) -> tuple[Floats, Floats, Posterior]:
        """The users' vectors, the items' vectors, and the rest."""
        left, items, variances = self._product.result()
        ends = np.cumsum([len(each.vectors) for each in (self._users, *self._contexts)])
        users, *contexts, loadings = np.split(left, ends)
        # What the typical user in the typical context adds moves into the items' biases, where
        # explanations expect it.
        typical = self._users.typical(users)
        users -= typical
        loadings[0] -= typical  # of the constant feature
        for table, field in zip(contexts, self._contexts, strict=True):
            usual = field.typical(table)
            table[field.counts == 0] = usual
            table -= usual
            typical += usual
        items[:, 0] += typical[0] + items[:, 1:] @ typical[1:]
        rest = Posterior(
            self._user_features, loadings, variances, contexts, *self._mean_summaries()
        )
        return users, items, rest

    def _mean_summaries(self) -> tuple[list[Effect], Uncertainty, OrdinalScale | None]:
        rows, mean = self._rows, {name: total / self._kept for name, total in self._sums.items()}
        user_noise, item_noise = mean["user noise"], mean["item noise"]
        weights = 1 / (user_noise[rows.user] * item_noise[rows.item])
        item_weights = np.bincount(rows.item, weights, len(item_noise))
        item_errors = vector_errors(item_weights, mean["item prior"])
        uncertainty = Uncertainty(user_noise, item_noise, item_errors, mean["user prior"])
        scale = None
        if (ordinal := self._ordinal) is not None:
            scale = OrdinalScale(ordinal.levels, ordinal.squares, mean["cuts"], mean["centres"])
        return [effect.posterior(weights) for effect in self._effects], uncertainty, scale


def _constant(count: int) -> tuple[Sparse, Codes]:
    return Features(False, None).table(Sparse.empty(count, 0), pl.DataFrame())


def _situations(users: Field, contexts: list[Field]) -> tuple[Codes, np.ndarray]:
    """Each rating's combination of user and context, and one rating of each combination."""
    codes, examples = users.codes, np.empty(0, np.intp)
    for context in contexts:
        keys = codes.astype(np.int64) * len(context.vectors) + context.codes
        _, examples, inverse = np.unique(keys, return_index=True, return_inverse=True)
        codes = inverse.astype(np.int32)
    return codes, examples
