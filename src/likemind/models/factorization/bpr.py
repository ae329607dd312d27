"""Bayesian personalised ranking of a matrix factorisation (Rendle et al. 2009)."""

from functools import partial

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.errors import LikemindError
from likemind._core.pool import map_chunks, serial_blas
from likemind._core.progress import steps
from likemind._core.settings import Range, setting
from likemind._core.sparse import Sparse
from likemind.models.factorization.bpr_kernels import Descent, fold_in_kernel, training_kernel
from likemind.models.factorization.factors import FactorModel, FactorSettings
from likemind.models.selection import Selection

_STEPS_PER_TASK, _ITEMS_PER_PART, _MOST_PARTS = 40_000, 100, 16
_INITIAL_LENGTH = 0.3
_FOLD_IN_STEPS, _FOLD_IN_RATE = 1536, 0.08
_MOST_SHRINKING = 0.02  # in one step, or the product over all steps would underflow


class BPRSettings(FactorSettings):
    iterations: int = setting(100, "Passes over the interactions.", ge=1)
    learning_rate: float = setting(
        0.2,
        "The size of the first steps. It falls to 0 over the passes.",
        gt=0,
        le=1,
        search=Range(0.05, 0.4, log=True),
    )
    regularization: float = setting(
        0.015, "The penalty on long vectors.", gt=0, le=1e12, search=Range(0.004, 0.05, log=True)
    )


class BPR(FactorModel):
    """Vectors for users and items, trained to rank what a user chose above the rest.

    s(u, i) = p(u) . q(i)

    Each step takes an item i of H(u), in proportion to x(u, i), and a random item j outside H(u).
    It climbs log sigmoid(s(u, i) - s(u, j)) - regularization * (|p(u)|^2 + |q(i)|^2 + |q(j)|^2) /
    2. For a list, p(u) comes from such steps on H(u) with the items fixed.

    Example:
        >>> len(lm.BPR(iterations=10).fit(lm.load("demo:rows=2000")).recommend("u1", n=3))
        3
    """

    name = "bpr"
    selection = Selection(lambda size: 4 * size.pairs + size.cells / 600)
    settings: BPRSettings

    def learn_from(self, histories: Sparse) -> None:
        settings = self.settings
        visits = histories.with_values(histories.data / histories.data.mean(dtype=np.float64))
        users, self.item_vectors = self.initial_vectors(histories, _INITIAL_LENGTH)
        random = np.random.default_rng(settings.seed)
        with serial_blas():
            for done in steps("Training bpr", settings.iterations):
                rate = settings.learning_rate * (1 - done / settings.iterations)
                self._one_pass(visits, users, Descent(rate, settings.regularization), random)
        if not np.isfinite(self.item_vectors).all():
            raise LikemindError(f"{self.spec} diverged. Lower its learning_rate.")

    def _one_pass(
        self, visits: Sparse, user_vectors: Floats, descent: Descent, random: np.random.Generator
    ) -> None:
        """Users and items are split into parts, and threads take pairs of parts that share no
        vector (Gemulla et al. 2011). So the result is the same on any number of threads.
        """
        entries = len(visits.data)
        # Each part reads every history, so short histories are not cut finely.
        most = min(
            (entries / _STEPS_PER_TASK) ** 0.5,
            visits.width / _ITEMS_PER_PART,
            entries / visits.height,
        )
        parts = min(1 << int(np.log2(max(most, 1))), _MOST_PARTS)
        users, items = (
            np.array_split(random.permutation(count).astype(np.int32), parts)
            for count in (visits.height, visits.width)
        )
        for group in users:
            group.sort()  # to read memory in order
        part_of = np.empty(visits.width, np.uint8)
        for part, members in enumerate(items):
            part_of[members] = part
        train, vectors = training_kernel(self.width), (user_vectors, self.item_vectors)

        def task(shift: int, seed: int, group: int, _: int) -> None:
            part = (group + shift) % parts
            train(visits, users[group], part_of, part, items[part], seed, descent, *vectors)

        for shift in range(parts):
            map_chunks(partial(task, shift, int(random.integers(1 << 62))), parts, 1)

    def _fold_in(self, histories: Sparse, probe: int) -> tuple[Floats, Floats]:
        penalty = self.settings.regularization
        descent = Descent(min(_FOLD_IN_RATE, _MOST_SHRINKING / penalty), penalty)
        fold_in = fold_in_kernel(self.width)
        return fold_in(histories, self.item_vectors, descent, _FOLD_IN_STEPS, probe)

    def user_vectors(self, histories: Sparse) -> Floats:
        return self._fold_in(histories, -1)[0]

    def shares(self, history: Sparse, item: int) -> Floats:
        return self._fold_in(history, int(item))[1]
