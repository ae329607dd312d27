"""Learning how much each model should count, from its answers on held-out rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Fold, ListTest
from likemind.kernels.arrays import Codes, Doubles, Floats, Mask
from likemind.kernels.pool import map_chunks, serial_blas
from likemind.kernels.standardise import standardised
from likemind.models.engine import best_of, score_table
from likemind.models.model import Model
from likemind.models.queries import Queries

_DEPTH, _HEAD, _JUDGED = 50, 20, 10
_MOST_LISTS = 8000
_LEAST_SHARE = 0.04  # a member that counts for less is not worth its time to train and to serve


class Weights(NamedTuple):
    members: Floats
    extra: float  # the intercept for ratings, the weight of log popularity for lists
    loss: float  # on the held-out rows: RMSE, or minus nDCG@10


def standard_scores(model: Model, queries: Queries, repeats: bool) -> tuple[Floats, Codes]:
    """Scores on a scale where the top 20 average 1 and the 50th is 0, and those 50 items."""
    table = score_table(model, queries)
    items, top = best_of(table, queries, _DEPTH, repeats)
    listed = items >= 0
    zeros = np.where(listed[:, 0], top[np.arange(len(top)), listed.sum(axis=1) - 1], np.float32(0))
    heights = np.where(listed, top - zeros[:, None], np.float32(0))[:, :_HEAD]
    units = heights.sum(axis=1) / np.maximum(listed[:, :_HEAD].sum(axis=1), 1).astype(np.float32)
    return standardised(table, zeros, np.where(units > 0, units, np.float32(1))), items


def log_popularity(data: Dataset) -> Floats:
    return np.log1p(data.popularity)


class RatingEvidence(NamedTuple):
    predictions: Floats  # held-out rows x members
    ratings: Floats

    @staticmethod
    def gather(members: Sequence[Model], fold: Fold) -> "RatingEvidence":
        test = fold.rating_test
        columns = [member.estimates(test.queries, test.pairs).ratings for member in members]
        return RatingEvidence(np.column_stack(columns), test.ratings)

    def fit(self, used: Mask) -> Weights:
        """Least squares, with no weight below 0."""
        table, ratings = (
            self.predictions[:, used].astype(np.float64),
            self.ratings.astype(np.float64),
        )
        weights = np.zeros(len(used), np.float32)
        weights[used] = optimize.nnls(table - table.mean(axis=0), ratings - ratings.mean())[0]
        return self.judge(weights, float(np.mean(ratings - table @ weights[used])))

    def judge(self, weights: Floats, intercept: float = 0.0) -> Weights:
        errors = self.predictions @ weights + intercept - self.ratings
        return Weights(weights, intercept, float(np.sqrt(np.mean(errors**2, dtype=np.float64))))


class ListEvidence(NamedTuple):
    """For each list, the items that are in any member's top 50. Padding is not `real`."""

    features: Floats  # lists x candidates x (members, then log popularity)
    real: Mask
    gains: Floats  # a hit's share of the list's ideal DCG

    @staticmethod
    def gather(members: Sequence[Model], fold: Fold) -> "ListEvidence":
        test, popularity = fold.list_test, log_popularity(fold.train)
        for member in members:
            member.prepare()
        size = min(member.batch_size for member in members)
        # Whole batches are skipped, evenly, where there are more lists than the weights need.
        stride = len(test.queries) // _MOST_LISTS + 1

        def of_batch(start: int, stop: int) -> ListEvidence | None:
            if start // size % stride:
                return None
            queries = test.queries.block(start, stop)
            scored = [standard_scores(each, queries, fold.judging.repeats) for each in members]
            items = np.sort(np.hstack([items for _, items in scored]), axis=1)
            real = np.diff(items, axis=1, prepend=-1) > 0
            columns = [np.take_along_axis(table, items, axis=1) for table, _ in scored]
            gains = _gains(test, start, np.where(real, items, -1))
            return ListEvidence(np.stack([*columns, popularity[items]], axis=-1), real, gains)

        batches = map_chunks(of_batch, len(test.queries), size, "Scoring held-out users")
        return ListEvidence(*map(np.concatenate, zip(*filter(None, batches), strict=True)))

    def fit(self, used: Mask) -> Weights:
        """Softmax regression of the hits among each list's candidates, with no member below 0."""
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
        return self.judge(weights[:-1], float(weights[-1]))

    def judge(self, weights: Floats, popularity: float = 0.0) -> Weights:
        scores = self.features @ np.append(weights, np.float32(popularity))
        order = np.argsort(np.where(self.real, -scores, np.inf), axis=1, kind="stable")
        gains = np.take_along_axis(self.gains, order[:, :_JUDGED], axis=1)
        return Weights(weights, popularity, -float((gains @ _DISCOUNTS).mean()))


_DISCOUNTS = 1 / np.log2(np.arange(_JUDGED) + 2)


def _gains(test: ListTest, start: int, items: Codes) -> Floats:
    ideal = _DISCOUNTS.cumsum()[np.minimum(test.counts[start : start + len(items)], _JUDGED) - 1]
    among = test._replace(relevant=test.relevant - (start << 32))
    gains: Floats = (among.hits(items) / ideal[:, None]).astype(np.float32)
    return gains


def learn_weights(evidence: RatingEvidence | ListEvidence, count: int) -> tuple[Weights, Weights]:
    """The weights of the blend, and those of its best member alone, which win if no worse."""
    with serial_blas():
        alone = min(
            map(evidence.judge, np.eye(count, dtype=np.float32)), key=lambda each: each.loss
        )
        blended = evidence.fit(np.ones(count, np.bool_))
        worthwhile = blended.members > _LEAST_SHARE * blended.members.sum()
        if worthwhile.any() and not worthwhile.all():
            blended = evidence.fit(worthwhile)
    return (blended if blended.members.any() and blended.loss < alone.loss else alone), alone
