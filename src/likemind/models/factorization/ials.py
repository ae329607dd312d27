"""Implicit alternating least squares (Hu et al. 2008, in the form of Rendle et al. 2022)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.pool import map_chunks, serial_blas
from likemind._core.progress import steps
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.models.factorization.factors import FactorModel, FactorSettings
from likemind.models.factorization.least_squares import Effort, solver
from likemind.models.selection import Selection

# From the last pass's vector, one step is mostly enough. Overshooting it, as in successive
# over-relaxation, reaches a lower loss in the same passes than exact half steps do.
_TRAINING, _FOLD_IN = Effort(3, reduction=0.1, relaxation=1.3), Effort(100)
_PASSES_PER_LINE_SEARCH = 3  # after as many first ones, in which the vectors change most
_INITIAL_LENGTH = 0.1
_PENALTY_PER_CONFIDENCE = 3
_ENTRIES_PER_CHUNK, _MOST_CHUNKS = 1 << 16, 128
_ROWS_PER_ROTATION = 4096


class IALSSettings(FactorSettings):
    iterations: int = setting(15, "Passes over the users and the items.", ge=1)
    regularization: float = setting(
        0.6,
        "The penalty on long vectors, relative to the noise in data of this shape.",
        ge=1e-6,
        le=1e12,
        search=Range(0.3, 1.2, log=True),
    )
    confidence: float = setting(
        4.0,
        "The weight of a chosen item against that of any item.",
        ge=1e-3,
        le=1e6,
        search=Range(1.5, 40.0, log=True),
    )
    normalization: float = setting(
        0.3,
        "How far users with long histories are weighed down.",
        ge=0,
        le=1,
        search=Range(0.0, 0.6),
    )


class _Side(NamedTuple):
    """The users or the items, in training."""

    confidences: Sparse
    penalties: Floats
    vectors: Floats
    step_lengths: Floats


class IALS(FactorModel):
    """Vectors for users and items, fitted by least squares to who chose what.

    s(u, i) = p(u) . q(i), where the vectors minimise

        the sum over all pairs of s(u, i)^2
        + the sum over i in H(u) of c(u, i) * (1 - s(u, i))^2
        + the sum over users and items of penalty * |vector|^2

    c(u, i) = confidence * x(u, i) * (|H(u)| / typical |H|)^-normalization

    A vector's penalty is in proportion to its number of pairs plus three times its sum of c, since
    most of the noise lies with heavy users and popular items. The average penalty is regularization
    * confidence * (sqrt(mean x per user) + sqrt(mean x per item)). The last factor is about the
    largest singular value that noise alone would give x, so that one regularization suits data of
    many shapes.

    Example:
        >>> len(lm.IALS(factors=16).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "ials"
    selection = Selection(
        lambda size: size.pairs / 2 + 5 * (size.users + size.items) + size.cells / 600, recency=True
    )
    settings: IALSSettings
    typical_length: float  # of the history that an entry is in
    user_penalty: float  # for each unit of weight

    def learn_from(self, histories: Sparse) -> None:
        settings, lengths = self.settings, histories.lengths()
        users, items = self.initial_vectors(histories, _INITIAL_LENGTH)
        self.typical_length = float(np.average(lengths, weights=lengths))
        by_user = self._confidences(histories)
        by_item = by_user.transposed()
        total = histories.row_sums().sum()
        noise = np.sqrt(total / len(users)) + np.sqrt(total / len(items))
        penalty = settings.regularization * settings.confidence * noise
        self.user_penalty = float(penalty / _weights(by_user).mean(dtype=np.float64))
        user_penalties = _weights(by_user) * self.user_penalty
        item_penalties = _weights(by_item) * float(self.user_penalty * len(items) / len(users))
        step_lengths = np.zeros(len(users) + len(items), np.float32)
        user_side = _Side(by_user, user_penalties, users, step_lengths[: len(users)])
        item_side = _Side(by_item, item_penalties, items, step_lengths[len(users) :])
        with serial_blas():
            gram = items.T @ items
            for done in steps("Training ials", settings.iterations):
                if done < _PASSES_PER_LINE_SEARCH or (done + 1) % _PASSES_PER_LINE_SEARCH == 0:
                    step_lengths[:] = 0
                gram = self._half_step(user_side, items, gram)
                gram = self._half_step(item_side, users, gram)
            self._diagonalise(items, gram)
        self.item_vectors = items

    def _confidences(self, histories: Sparse) -> Sparse:
        settings, lengths = self.settings, histories.lengths()
        relative = np.maximum(lengths, 1, dtype=np.float32) / self.typical_length
        factors = settings.confidence * relative**-settings.normalization
        return histories.with_values(histories.data * factors.repeat(lengths))

    def _half_step(self, side: _Side, others: Floats, gram: Floats) -> Floats:
        """Refit one side's vectors to `others`, whose Gram matrix is given. Returns their own."""
        confidences, penalties, vectors, step_lengths = side
        diagonals, rotation = self._diagonalise(others, gram)
        improve = solver(self.width)

        def refit(start: int, stop: int) -> Floats:
            block, own = vectors[start:stop], penalties[start:stop]
            block[:] = block @ rotation
            rows = confidences.block(start, stop)
            effort = _TRAINING._replace(lengths=step_lengths[start:stop])
            improve(rows, rows.data, others, diagonals, own, effort, block)
            return block.T @ block

        chunks = min(len(confidences.data) // _ENTRIES_PER_CHUNK + 1, _MOST_CHUNKS)
        total: Floats = np.sum(map_chunks(refit, len(vectors), -(-len(vectors) // chunks)), axis=0)
        return total

    def _diagonalise(self, vectors: Floats, gram: Floats) -> tuple[Floats, Floats]:
        """Rotate the vectors until their Gram matrix is diagonal. Gives that, and the rotation.

        Rotating both sides changes no score, and makes the sum over all pairs almost free.
        """
        factors = self.settings.factors
        spectrum, rotation = np.zeros(self.width), np.zeros_like(gram)
        values, rotation[:factors, :factors] = np.linalg.eigh(gram[:factors, :factors])
        spectrum[:factors] = values.clip(min=0)

        def rotate(start: int, stop: int) -> None:
            vectors[start:stop] = vectors[start:stop] @ rotation

        map_chunks(rotate, len(vectors), _ROWS_PER_ROTATION)
        return _for_solver(spectrum), rotation

    @cached_property
    def _diagonals(self) -> Floats:
        return _for_solver(np.square(self.item_vectors).sum(0, np.float64))

    def user_vectors(self, histories: Sparse) -> Floats:
        rows, items = self._confidences(histories), self.item_vectors
        penalties = _weights(rows) * self.user_penalty
        vectors = np.zeros((rows.height, self.width), np.float32)
        improve = solver(self.width)
        improve(rows, rows.data, items, self._diagonals, penalties, _FOLD_IN, vectors)
        return vectors

    def shares(self, history: Sparse, item: int) -> Floats:
        """p(u) is linear in the vectors of the history (Hu et al. 2008)."""
        row = self._confidences(history)
        chosen = self.item_vectors[row.indices].astype(np.float64)
        weighted = chosen * row.data[:, None]
        diagonal = self._diagonals[0] + _weights(row) * self.user_penalty
        reach = np.linalg.solve(weighted.T @ chosen + np.diag(diagonal), self.item_vectors[item])
        return np.array(weighted @ reach, np.float32)


def _for_solver(spectrum: np.ndarray) -> Floats:
    """Every factor has the same penalty."""
    return np.array([spectrum, np.ones_like(spectrum)], np.float32)


def _weights(confidences: Sparse) -> Floats:
    """What each row's penalty is in proportion to."""
    return (_PENALTY_PER_CONFIDENCE * confidences.row_sums() + confidences.width).astype(np.float32)
