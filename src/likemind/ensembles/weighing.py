"""Learning how much each model should count, from its answers on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from likemind._core.arrays import Codes, Doubles, Floats, Mask, Positions
from likemind._core.pool import map_chunks, serial_blas
from likemind.data.dataset import Dataset
from likemind.ensembles.scaling import DEPTH, FLOOR, standard_scores
from likemind.evaluation.fold import Fold, ListTest
from likemind.models.base import Model
from likemind.pipeline import Pipeline
from likemind.pipeline.retrieval import candidates, in_order, retrievals
from likemind.pipeline.scorer import Ranking, batch_size

_JUDGED, _CONTENDERS = 10, 30
_FAR_BEHIND = np.float32(1000)
_DISCOUNTS = 1 / np.log2(np.arange(_JUDGED) + 2)
# A member with less weight, or a blend with less gain, is not worth its time to train and to serve.
_LEAST_SHARE, _LEAST_GAIN = 0.05, 0.0002


class Weights(NamedTuple):
    members: Floats
    extra: float  # the intercept for ratings, the weight of log popularity for lists
    loss: float  # on the held-out rows: RMSE, or minus nDCG@10


def log_popularity(data: Dataset) -> Floats:
    return np.log1p(data.popularity)


class RatingValidation(NamedTuple):
    predictions: Floats  # held-out rows x members
    ratings: Floats

    @staticmethod
    def gather(members: Sequence[Model], fold: Fold) -> "RatingValidation":
        test = fold.rating_test
        columns = [Pipeline(member).ratings(test.queries, test.pairs).ratings for member in members]
        return RatingValidation(np.column_stack(columns), test.ratings)

    def fit(self, used: Mask) -> Weights:
        """Least squares, with no weight below 0."""
        from scipy import optimize  # slow to import

        table = self.predictions[:, used].astype(np.float64)
        ratings = self.ratings.astype(np.float64)
        weights = np.zeros(len(used), np.float32)
        weights[used] = optimize.nnls(table - table.mean(axis=0), ratings - ratings.mean())[0]
        return self.judge(weights, float(np.mean(ratings - table @ weights[used])))

    def judge(self, weights: Floats, intercept: float = 0.0) -> Weights:
        errors = self.predictions @ weights + intercept - self.ratings
        return Weights(weights, intercept, float(np.sqrt(np.mean(errors**2, dtype=np.float64))))


class ListValidation(NamedTuple):
    """For each list, the items in the top 50 of any member, or of popularity."""

    features: Floats  # lists x candidates x (members, then log popularity)
    real: Mask  # False for padding
    gains: Floats  # a hit's share of the list's ideal DCG

    @staticmethod
    def gather(members: Sequence[Model], fold: Fold) -> "ListValidation":
        test, repeats = fold.list_test, fold.relevance.repeats
        popularity = log_popularity(fold.train)
        popular = Ranking(fold.train.popular_order, popularity)
        for member in members:
            Pipeline(member).prepare()

        def of_batch(start: int, stop: int) -> ListValidation:
            queries = test.queries.block(start, stop)
            found = retrievals(members, queries)
            tops = [each.best(DEPTH, repeats)[0] for each in found]
            items = candidates([*tops, in_order(popular, queries.item_filter(repeats), DEPTH)[0]])
            columns = [standard_scores(each, items, repeats) for each in found]
            real, gains, known = items >= 0, hit_gains(test, start, items), ~queries.cold_start
            features = np.stack([*columns, popularity[items]], axis=-1)
            return ListValidation(features[known], real[known], gains[known])

        size = min(map(batch_size, members))
        return joined(map_chunks(of_batch, len(test.queries), size, "Scoring held-out users"))

    def fit(self, used: Mask) -> Weights:
        """A first fit finds each list's best candidates, and a second puts those in order."""
        best = self._best(self._regress(used), _CONTENDERS)
        kept = np.arange(len(best))[:, None], best
        features, real, gains = self
        weights = ListValidation(features[kept], real[kept], gains[kept])._regress(used)
        return self.judge(weights[:-1], float(weights[-1]))

    def judge(self, weights: Floats, popularity: float = 0.0) -> Weights:
        best = self._best(np.append(weights, np.float32(popularity)), _JUDGED)
        gains = np.take_along_axis(self.gains, best, axis=1)
        return Weights(weights, popularity, -float((gains @ _DISCOUNTS).mean()))

    def _best(self, weights: Floats, n: int) -> Positions:
        """As in a real list, the items that no member scores come last, by popularity."""
        features, real, _ = self
        scored, scores = np.zeros(real.shape, np.bool_), features[..., -1] * weights[-1]
        for member in np.flatnonzero(weights[:-1]):
            scored |= features[..., member] > FLOOR
            scores += features[..., member] * weights[member]
        keys = np.where(real, np.where(scored, -scores, _FAR_BEHIND - features[..., -1]), np.inf)
        best = np.argpartition(keys, n - 1, axis=1)[:, :n]
        return np.take_along_axis(best, np.lexsort([best, np.take_along_axis(keys, best, 1)]), 1)

    def _regress(self, used: Mask) -> Floats:
        """Softmax regression of the hits among each list's candidates, with no member below 0."""
        from scipy import optimize, special

        columns, totals = np.append(used, True), self.gains.sum(axis=1)
        real = self.real & (totals > 0)[:, None]
        table, gains = self.features[real][:, columns], self.gains[real]
        lists, totals = np.nonzero(real[totals > 0])[0], totals[totals > 0]
        starts = np.searchsorted(lists, np.arange(len(totals)))

        def loss(weights: Doubles) -> tuple[float, Doubles]:
            scores = table @ weights.astype(np.float32)
            scores -= np.maximum.reduceat(scores, starts)[lists]
            chances = np.exp(scores)
            chances /= np.add.reduceat(chances, starts)[lists]
            value = -special.xlogy(gains, chances + 1e-30).sum(dtype=np.float64)
            slope = (chances * totals[lists] - gains) @ table
            # A unit prior keeps the weights finite on little data.
            return value + weights @ weights / 2, slope + weights

        weights = np.zeros(len(columns), np.float32)
        if len(totals):
            bounds = [*[(0, None)] * int(used.sum()), (None, None)]
            start = np.zeros(len(bounds))
            weights[columns] = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-7).x
        return weights


def hit_gains(test: ListTest, start: int, items: Codes) -> Floats:
    """Each hit's share of its list's ideal DCG, for the lists from `start`."""
    ideal = _DISCOUNTS.cumsum()[np.minimum(test.counts[start : start + len(items)], _JUDGED) - 1]
    gains: Floats = (test.hits(items, start) / ideal[:, None]).astype(np.float32)
    return gains


ValidationScores = TypeVar("ValidationScores", RatingValidation, ListValidation)


def joined(parts: Sequence[ValidationScores]) -> ValidationScores:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


def learn_weights(scores: RatingValidation | ListValidation, count: int) -> tuple[Weights, Weights]:
    """The weights of the blend, and those of its best member alone, which win if about as good."""
    with serial_blas():
        alone = min(map(scores.judge, np.eye(count, dtype=np.float32)), key=lambda each: each.loss)
        blended = scores.fit(np.ones(count, np.bool_))
        worthwhile = blended.members > _LEAST_SHARE * blended.members.sum()
        if worthwhile.any() and not worthwhile.all():
            blended = scores.fit(worthwhile)
    is_better = blended.members.any() and alone.loss - blended.loss > _LEAST_GAIN * abs(alone.loss)
    return (blended if is_better else alone), alone
