"""Bayesian personalised ranking of a matrix factorisation (Rendle et al. 2009).

s(u, i) = p(u) . q(i)

Each step takes an item i of H(u), in proportion to x(u, i), and a random item j outside H(u). It
climbs log sigmoid(s(u, i) - s(u, j)) - regularization * (|p(u)|^2 + |q(i)|^2 + |q(j)|^2) / 2.
"""

import numpy as np

from likemind.kernels.arrays import Floats
from likemind.kernels.pairwise import Descent, folder, trainer
from likemind.kernels.pool import map_chunks, serial_blas
from likemind.kernels.sparse import Sparse
from likemind.models.factors import FactorModel, FactorSettings
from likemind.support.errors import LikemindError
from likemind.support.progress import steps
from likemind.support.settings import Range, setting

_STEPS_PER_TASK, _ITEMS_PER_PART, _MOST_PARTS = 40_000, 100, 16
FOLD = [2048, 0.05, 1.0]


class BPRSettings(FactorSettings):
    iterations: int = setting(100, "Passes over the interactions.", ge=1)
    learning_rate: float = setting(
        0.1,
        "The size of the first steps. It falls to 0 over the passes.",
        gt=0,
        le=1,
        search=Range(0.02, 0.3, log=True),
    )
    regularization: float = setting(
        0.01, "The penalty on long vectors.", gt=0, le=0.5, search=Range(0.002, 0.1, log=True)
    )


class BPR(FactorModel):
    """Vectors for users and items, trained to rank what a user chose above the rest."""

    name = "bpr"
    settings: BPRSettings

    def learn_from(self, histories: Sparse) -> None:
        settings = self.settings
        visits = histories.with_values(histories.values / histories.values.mean(dtype=np.float64))
        self._users, self.item_vectors = self.initial_vectors(histories, 0.3)
        random = np.random.default_rng(settings.seed)
        with serial_blas():
            for done in steps("Training bpr", settings.iterations):
                rate = settings.learning_rate * (1 - done / settings.iterations)
                self._one_pass(visits, self._users, Descent(rate, settings.regularization), random)
        if not np.isfinite(self.item_vectors).all():
            raise LikemindError(f"{self.spec} diverged. Lower its learning_rate.")

    def _one_pass(
        self, visits: Sparse, user_vectors: Floats, descent: Descent, random: np.random.Generator
    ) -> None:
        """Users and items are dealt into parts, and threads take pairs of parts that share no
        vector (Gemulla et al. 2011). So the result is the same on any number of threads.
        """
        most = min((len(visits.values) / _STEPS_PER_TASK) ** 0.5, visits.width / _ITEMS_PER_PART)
        parts = min(1 << int(np.log2(max(most, 1))), _MOST_PARTS)
        users, items = (
            np.array_split(random.permutation(count).astype(np.int32), parts)
            for count in (visits.height, visits.width)
        )
        part_of = np.empty(visits.width, np.uint8)
        for part, members in enumerate(items):
            part_of[members] = part
        train, vectors = trainer(self.width), (user_vectors, self.item_vectors)
        for shift, seed in enumerate(random.integers(1 << 62, size=parts).tolist()):

            def task(group: int, _: int, shift: int = shift, seed: int = seed) -> None:
                part = (group + shift) % parts
                train(visits, users[group], part_of, part, items[part], seed, descent, *vectors)

            map_chunks(task, parts, 1)

    def _fold_in(self, histories: Sparse, probe: int) -> tuple[Floats, Floats]:
        descent = Descent(FOLD[1], self.settings.regularization * FOLD[2])
        return folder(self.width)(histories, self.item_vectors, descent, FOLD[0], probe)

    def user_vectors(self, histories: Sparse) -> Floats:
        return self._fold_in(histories, -1)[0]

    def shares(self, history: Sparse, item: int) -> Floats:
        return self._fold_in(history, int(item))[1]
