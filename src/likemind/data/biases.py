"""The baseline estimate of a rating: the mean, plus a user's bias, plus an item's."""

from dataclasses import dataclass

import numpy as np

from likemind._core.arrays import Codes, Floats
from likemind._core.sparse import Sparse
from likemind.data.kernels import bias_sweep

USER_DAMPING, ITEM_DAMPING, SWEEPS = 15.0, 10.0, 10


@dataclass(frozen=True, eq=False)
class Biases:
    mean: float
    items: Floats
    user_damping: float

    @staticmethod
    def fit(
        ratings: Sparse,
        user_damping: float = USER_DAMPING,
        item_damping: float = ITEM_DAMPING,
        sweeps: int = SWEEPS,
    ) -> "Biases":
        """Alternate between damped item means and damped user means of the residuals."""
        mean = float(ratings.data.mean(dtype=np.float64))
        counts = ratings.column_counts()
        divisors = np.where(counts > 0, counts + item_damping, 1.0)
        items = np.zeros(ratings.width, np.float32)
        for sweep in range(sweeps):
            # Infinite damping holds the users at zero, so that the items go first.
            _, residuals = bias_sweep(ratings, mean, items, user_damping if sweep else np.inf)
            items = (residuals / divisors).astype(np.float32)
        return Biases(mean, items, user_damping)

    def users(self, ratings: Sparse) -> Floats:
        """The bias of each row's user, who need not have been in the training data."""
        return bias_sweep(ratings, self.mean, self.items, self.user_damping)[0]

    def residuals(self, ratings: Sparse) -> Sparse:
        return ratings.shifted(self.users(ratings) + np.float32(self.mean), self.items)

    def estimate(self, ratings: Sparse, rows: Codes, items: Codes) -> Floats:
        """The baseline of pairs of a row of `ratings` and an item, or -1 for an unknown one."""
        item_biases = np.where(items >= 0, self.items[items], np.float32(0))
        return self.users(ratings)[rows] + item_biases + np.float32(self.mean)
