"""The memberships to expect from attributes alone, by ridge regression on those of the others."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from likemind.data.features import AttributeEncoder
from likemind.kernels.arrays import Floats
from likemind.kernels.clusters import times_table
from likemind.kernels.sparse import Sparse
from likemind.models.frequencies.counting import normalised

_PENALTY, _STEPS = 3.0, 12
_LEAST_OF_USUAL = 0.1  # attributes never rule a cluster out


@dataclass(frozen=True, eq=False)
class Prior:
    strength: float  # the number of rows that it counts as
    usual: Floats  # the memberships of someone of whom nothing is known
    encoder: AttributeEncoder | None = None
    effects: Floats | None = None  # features x clusters

    def fitted(self, memberships: Floats, trust: Floats, features: Sparse) -> "Prior":
        """`trust` is each one's weight, which is 0 for those without a history."""
        usual = normalised(np.einsum("r,rk->k", trust, memberships))
        if self.encoder is None:
            return replace(self, usual=usual)
        trusted = np.flatnonzero((trust > 0) & (features.lengths() > 0)).astype(np.int32)
        root, rows = np.sqrt(trust[trusted]), features.take(trusted)
        rows = rows.with_values(rows.values * root.repeat(rows.lengths()))
        effects = _ridge(rows, (memberships[trusted] - usual) * root[:, None])
        return replace(self, usual=usual, effects=effects)

    def features(self, attributes: pl.DataFrame, count: int) -> Sparse:
        return Sparse.empty(count, 0) if self.encoder is None else self.encoder.encode(attributes)

    def memberships(self, features: Sparse) -> Floats:
        if self.effects is None:
            return np.tile(self.usual, (features.height, 1))
        expected = times_table(features, self.effects) + self.usual
        return normalised(np.maximum(expected, _LEAST_OF_USUAL * self.usual))


def _ridge(rows: Sparse, targets: Floats) -> Floats:
    """Conjugate gradients with a diagonal preconditioner, for all targets at once."""
    columns = rows.transposed()
    diagonal = columns.with_values(columns.values**2).row_sums() + _PENALTY
    scales = (1 / diagonal).astype(np.float32)[:, None]
    residual = times_table(columns, targets)
    effects, direction, size = np.zeros_like(residual), np.zeros_like(residual), np.float32(1)
    for _ in range(_STEPS):
        scaled = residual * scales
        before, size = size, np.einsum("fk,fk->k", residual, scaled) + np.float32(1e-20)
        direction = scaled + size / before * direction
        image = times_table(columns, times_table(rows, direction)) + _PENALTY * direction
        step = size / (np.einsum("fk,fk->k", direction, image) + np.float32(1e-20))
        effects += step * direction
        residual -= step * image
    return effects
