"""The Gibbs sampler: one sweep over every unknown, and the means of the draws that are kept."""

from typing import NamedTuple

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Floats
from likemind._core.keys import pair_keys
from likemind._core.pool import map_chunks
from likemind._core.progress import Progress
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.data.interactions import Interactions
from likemind.models.bayesian_fm.averaging import Factorisation, ProductMean
from likemind.models.bayesian_fm.effects import RandomEffect, context_levels, effect_samplers
from likemind.models.bayesian_fm.fields import Features, Field
from likemind.models.bayesian_fm.kernels import Observations
from likemind.models.bayesian_fm.noise import (
    NoiseSampler,
    OrdinalSampler,
    OrdinalScale,
    Uncertainty,
    vector_errors,
)
from likemind.models.factorization.biased_kernels import pair_predictions

_BURN_IN, _SWEEPS_PER_BATCH = 0.15, 5
# How much wider than a draw the mean of the draws is kept.
_RANK_RATIO = 2
_COMBINATIONS_PER_CHUNK = 8192


class Posterior(NamedTuple):
    """What a prediction needs besides the users' and the items' vectors."""

    user_features: Features
    loadings: Floats  # of those features
    variances: Floats  # of a user's vector around the sum of its loadings, in each column
    contexts: list[Floats]  # for each factor, what its levels add to a user's vector
    effects: list[RandomEffect]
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
        self._combinations, self._members = _combinations([self._users, *self._contexts])
        described = features[1].table(data.history_by_item, data.items.attributes)
        self._items = field(rows.item, self._combinations, described)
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
                self._sweep(keep=False)
                progress.advance()
            for _ in range(batches):
                self._keep_batch(batch)
                progress.advance(batch)

    def _sweep(self, keep: bool) -> None:
        """The contexts' vectors, the users', the items', and then everything else."""
        users, items, weights = self._users, self._items, self._noise.weights
        targets = self._fits + self._residuals
        if self._contexts:
            self._draw_in_context()
            user_vectors = self._combined_vectors()
        else:
            users.draw_vectors(Observations(items.vectors, targets, weights))
            user_vectors = users.vectors
        items.draw_vectors(Observations(user_vectors, targets, weights))
        self._fits = pair_predictions(user_vectors, self._combinations, items.vectors, items.codes)
        self._residuals = targets - self._fits
        # Given the vectors these are independent, and each has its own random numbers.
        tasks = [self._draw_for_ratings, *(each.draw_prior for each in self._fields)]
        map_chunks(lambda place, _: tasks[place](keep), len(tasks), 1)

    def _draw_in_context(self) -> None:
        """Draw each context's vectors and then the users'. Overwrites the residuals."""
        items, residuals = self._items, self._residuals
        for field in (*self._contexts, self._users):
            pairs = field.vectors, field.codes, items.vectors, items.codes
            residuals += pair_predictions(*pairs)
            field.draw_vectors(Observations(items.vectors, residuals, self._noise.weights))
            if field is not self._users:
                residuals -= pair_predictions(*pairs)

    def _combined_vectors(self) -> Floats:
        """For each combination of a user and context values, the sum of their vectors."""
        users, *levels = self._members
        sums = np.empty((len(users), self._users.vectors.shape[1]), np.float32)

        def add_up(start: int, stop: int) -> None:
            sums[start:stop] = self._users.vectors.take(users[start:stop], axis=0)
            for context, codes in zip(self._contexts, levels, strict=True):
                sums[start:stop] += context.vectors.take(codes[start:stop], axis=0)

        map_chunks(add_up, len(sums), _COMBINATIONS_PER_CHUNK)
        return sums

    def _draw_for_ratings(self, keep: bool) -> None:
        for effect in self._effects:
            effect.draw(self._random, self._noise.weights, self._residuals)
            if keep:
                effect.keep()
        self._noise.draw(self._random, self._residuals)
        if self._ordinal is not None:
            predictions = self._latent - self._residuals
            self._latent = self._ordinal.draw(self._random, predictions, self._noise.weights)
            self._residuals = self._latent - predictions

    def _keep_batch(self, sweeps: int) -> None:
        """Average a few sweeps, over which the factors hardly rotate, as one draw."""
        for _ in range(sweeps):
            self._sweep(keep=True)
        (users, loadings), (items, _), *contexts = (each.take_means() for each in self._fields)
        left = np.concatenate([users, *(vectors for vectors, _ in contexts), loadings])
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

    def _mean_summaries(self) -> tuple[list[RandomEffect], Uncertainty, OrdinalScale | None]:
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


def _combinations(fields: list[Field]) -> tuple[Codes, list[Codes]]:
    """Each rating's combination of the fields' codes, and each combination's code in each field."""
    codes, examples = fields[0].codes, np.empty(0, np.intp)
    for field in fields[1:]:
        keys = pair_keys(codes, field.codes)
        _, examples, inverse = np.unique(keys, return_index=True, return_inverse=True)
        codes = inverse.astype(np.int32)
    return codes, [field.codes[examples] for field in fields]
