"""Implicit alternating least squares (Hu et al. 2008, in the form of Rendle et al. 2022).

s(u, i) = p(u) . q(i), where the vectors minimise

    the sum over all pairs of s(u, i)^2
    + the sum over i in H(u) of confidence * x(u, i) * (1 - s(u, i))^2
    + the sum over users and items of penalty * |vector|^2

A penalty is regularization * (n + confidence * the sum of the row's x)^penalty_exponent, where n
is the number of items for a user, and of users for an item.
"""

from functools import cached_property

import numpy as np

from likemind.kernels.arrays import Floats
from likemind.kernels.least_squares import solver
from likemind.kernels.pool import map_chunks, serial_blas
from likemind.kernels.sparse import Sparse
from likemind.models.factors import FactorModel, FactorSettings
from likemind.support.progress import steps
from likemind.support.settings import Range, setting

_TRAINING_STEPS = 3
_MOST_FOLD_IN_STEPS = 100
_ENTRIES_PER_CHUNK = 1 << 15
_ROWS_PER_ROTATION = 4096


class IALSSettings(FactorSettings):
    iterations: int = setting(15, "Passes over the users and the items.", ge=1)
    regularization: float = setting(
        0.01, "The penalty on long vectors.", gt=0, search=Range(0.001, 0.1, log=True)
    )
    confidence: float = setting(
        3.0,
        "The weight of a chosen item against any other.",
        gt=0,
        search=Range(1.0, 100.0, log=True),
    )
    penalty_exponent: float = setting(1.0, "x", ge=0, le=1)


class IALS(FactorModel):
    """Vectors for users and items, fitted by least squares to who chose what."""

    name = "ials"
    settings: IALSSettings

    def learn_from(self, histories: Sparse) -> None:
        by_user = self._confidences(histories)
        by_item = by_user.transposed()
        users, items = self.initial_vectors(histories, 0.1)
        user_penalties, item_penalties = self._penalties(by_user), self._penalties(by_item)
        with serial_blas():
            gram = items.T @ items
            for _ in steps("Training ials", self.settings.iterations):
                gram = self._half_step(by_user, user_penalties, users, items, gram)
                gram = self._half_step(by_item, item_penalties, items, users, gram)
            self.item_vectors = items
            _rotate(items, self._axes(gram)[1])

    def _confidences(self, histories: Sparse) -> Sparse:
        return histories.with_values(histories.values * np.float32(self.settings.confidence))

    def _penalties(self, confidences: Sparse) -> Floats:
        settings = self.settings
        weights = confidences.row_sums() + confidences.width
        return (settings.regularization * weights**settings.penalty_exponent).astype(np.float32)

    def _axes(self, gram: Floats) -> tuple[Floats, Floats]:
        """A row of the eigenvalues, and the rotation that makes the Gram matrix diagonal."""
        factors = self.settings.factors
        spectrum, rotation = np.zeros((1, self.width), np.float32), np.zeros_like(gram)
        values, rotation[:factors, :factors] = np.linalg.eigh(gram[:factors, :factors])
        spectrum[0, :factors] = values.clip(min=0)
        return spectrum, rotation

    def _half_step(
        self, confidences: Sparse, penalties: Floats, vectors: Floats, others: Floats, gram: Floats
    ) -> Floats:
        """Refit `vectors` to `others`, whose Gram matrix is given. Returns their own.

        Rotating both sides changes no score, and turns the sum over all pairs into a diagonal.
        """
        spectrum, rotation = self._axes(gram)
        _rotate(others, rotation)
        improve = solver(self.width)

        def refit(start: int, stop: int) -> Floats:
            block, rows = vectors[start:stop], confidences.block(start, stop)
            block[:] = block @ rotation
            own = penalties[start:stop]
            improve(rows, rows.values, others, spectrum, own, _TRAINING_STEPS, block)
            return block.T @ block

        size = max(
            _ENTRIES_PER_CHUNK * len(vectors) // len(confidences.values), len(vectors) >> 8, 1
        )
        total: Floats = np.sum(map_chunks(refit, len(vectors), size), axis=0)
        return total

    @cached_property
    def _spectrum(self) -> Floats:
        return np.square(self.item_vectors).sum(0, np.float64, keepdims=True).astype(np.float32)

    def user_vectors(self, histories: Sparse) -> Floats:
        rows = self._confidences(histories)
        vectors = np.zeros((rows.height, self.width), np.float32)
        solver(self.width)(
            rows,
            rows.values,
            self.item_vectors,
            self._spectrum,
            self._penalties(rows),
            _MOST_FOLD_IN_STEPS,
            vectors,
        )
        return vectors

    def shares(self, history: Sparse, item: int) -> Floats:
        """p(u) is linear in the history's vectors (Hu et al. 2008, section 5)."""
        row = self._confidences(history)
        chosen = self.item_vectors[row.columns].astype(np.float64)
        weighted = chosen * row.values[:, None]
        system = weighted.T @ chosen + np.diag(self._spectrum[0] + self._penalties(row))
        return (weighted @ np.linalg.solve(system, self.item_vectors[item])).astype(np.float32)


def _rotate(vectors: Floats, rotation: Floats) -> None:
    def turn(start: int, stop: int) -> None:
        vectors[start:stop] = vectors[start:stop] @ rotation

    map_chunks(turn, len(vectors), _ROWS_PER_ROTATION)
