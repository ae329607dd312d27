"""What memberships lean to: those that attributes suggest, by ridge regression on the others."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.sparse import Sparse
from likemind.data.entities import Entities
from likemind.data.features import AttributeEncoder
from likemind.models.frequentist.counting import normalised
from likemind.neighbours.clustering.kernels import times_table

_PENALTY, _STEPS = 3.0, 12
_OPENNESS = 0.5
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
        rows = rows.with_values(rows.data * root.repeat(rows.lengths()))
        effects = _ridge(rows, (memberships[trusted] - usual) * root[:, None])
        return replace(self, usual=usual, effects=effects)

    def memberships(self, features: Sparse) -> Floats:
        if self.effects is None:
            return np.tile(self.usual, (features.height, 1))
        expected = times_table(features, self.effects) + self.usual
        return normalised(np.maximum(expected, _LEAST_OF_USUAL * self.usual))


class Members:
    """The users or the items during a fit: their memberships, and the rows imagined for them."""

    memberships: Floats
    prior: Prior
    imagined_rows: Floats

    def __init__(self, entities: Entities, rows: Floats, smoothing: float) -> None:
        """`rows` has the number of each one's, and `smoothing` that of their imagined rows."""
        self.entities, self.rows, self.smoothing = entities, rows, smoothing

    def open(self) -> None:
        """Spread a share of each membership over all clusters, since EM cannot move a 0."""
        even = normalised(np.ones(self.memberships.shape[1]))
        self.memberships = (1 - _OPENNESS) * self.memberships + _OPENNESS * even
        self.take_prior(replace(self.prior, usual=even))

    def take_prior(self, prior: Prior) -> None:
        self.prior = prior
        self.imagined_rows = prior.memberships(self._features) * np.float32(prior.strength)

    def learn_prior(self) -> None:
        trust = self.rows / (self.rows + np.float32(self.smoothing))
        self.take_prior(self.prior.fitted(self.memberships, trust, self._features))

    @cached_property
    def _features(self) -> Sparse:
        encoder, entities = self.prior.encoder, self.entities
        return Sparse.empty(len(entities), 0) if encoder is None else encoder.vectors_of(entities)


def _ridge(rows: Sparse, targets: Floats) -> Floats:
    """Conjugate gradients with a diagonal preconditioner, for all targets at once."""
    columns = rows.transposed()
    diagonal = columns.with_values(columns.data**2).row_sums() + _PENALTY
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
