"""The next item from a fading history, by one ridge regression."""

from functools import partial

import numpy as np

from likemind._core.arrays import Floats
from likemind._core.errors import LikemindError
from likemind._core.memory import require_memory
from likemind._core.pool import map_chunks
from likemind._core.settings import Range, Settings, setting
from likemind._core.sparse import Sparse, row_starts
from likemind.data.dataset import Dataset
from likemind.kernels.lists.products import SparseProduct
from likemind.kernels.lists.scores import Scores, dense_scores, scores_at
from likemind.models.base import Model
from likemind.models.history_model import history_contributions
from likemind.models.needs import ORDER
from likemind.models.selection import DataSize, Selection
from likemind.models.sequential.pairs import LONGEST_WINDOW, Chains, count_pairs
from likemind.models.sequential.ridge import Ridge
from likemind.models.sequential.steps import Steps
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import Contribution
from likemind.pipeline.scorer import Tags

_ROWS_PER_CHUNK = 1 << 17
_WINDOW_IN_DECAYS, _WIDEST_WINDOW = 3, 20  # at which a weight has fallen to 5%


class NextItemSettings(Settings):
    decay: float = setting(
        3.0,
        "The steps back after which an item's weight has fallen by a factor of e.",
        ge=0.01,
        le=1e6,
        search=Range(0.7, 10.0, log=True),
    )
    window: int | None = setting(
        None,
        f"Steps that count. By default 1 + {_WINDOW_IN_DECAYS} * decay, up to {_WIDEST_WINDOW}.",
        ge=1,
        le=LONGEST_WINDOW,
    )
    gaps: float = setting(
        0.3,
        "How much a pause lengthens a step. 0 ignores time.",
        ge=0,
        le=100,
        search=Range(0, 1.0),
    )
    backward: bool = setting(False, "Learn what came before, in place of what came next.")
    symmetry: float = setting(
        0.3, "How far a then b also counts as b then a.", ge=0, le=1, search=Range(0.0, 0.7)
    )
    regularization: float = setting(
        100.0, "The penalty on squared weights.", gt=0, le=1e12, search=Range(10.0, 1e3, log=True)
    )
    discount: float = setting(
        0.0, "How far the scores of popular items are held back.", ge=0, le=2, search=Range(0, 0.4)
    )
    k: int = setting(200, "The most weights that are kept from each item.", ge=1)
    max_size: int = setting(
        4000, "The most items that are solved exactly. More get a sparse approximation.", ge=0
    )


def _seconds(size: DataSize) -> float:
    return size.rows + 30 * size.items


class NextItem(Model):
    """What comes next, from the last few items and the pauses between them.

    s(u, i) = the sum over j in u's last steps of exp(-age(j) / decay) * B(j, i)
    B = (S'S + regularization * I)^-1 (S'T + symmetry * offdiag(T'S) + regularization * r * I)

    A step is one event, or one basket, whose n items weigh n^-0.5 each. Each step in training
    gives a row of T, and the faded steps before it a row of S. Ages are in steps: one that follows
    a pause of h hours is 1 + gaps * log(1 + h) long, scaled so that the mean is 1. A new session
    follows a pause of an hour or more. r is the repeat rate of all items together, the regression
    of T on S, from which an item's own rate B(i, i) departs as far as its data shows.

    Example:
        >>> model = lm.NextItem().fit({"user": [1, 1, 1], "item": [*"abc"], "time": [1, 2, 3]})
        >>> model.recommend(history=["b"], n=1)["item"].to_list()
        ['c']
    """

    name = "next-item"
    needs = (ORDER,)
    selection = Selection(_seconds, tasks=("list",))
    settings: NextItemSettings
    weights: Sparse  # B
    mean_pause: float

    def learn(self, data: Dataset) -> None:
        settings, count = self.settings, len(data.items)
        chains = self._chains(data)
        if not chains.reach.any():
            self.weights = Sparse.empty(count, count)
            return
        users = data.popularity.clip(min=1)
        discounts = (users / users.mean()) ** -settings.discount
        partners = (2 * self._window + 1) * int(chains.items.lengths().max())
        pairs = partial(count_pairs, chains, settings.symmetry, partners)
        ridge = Ridge(pairs, settings.regularization, discounts, settings.k)
        if count > settings.max_size:
            self.weights = ridge.sparse()
            return
        require_memory(8 * count**2, self.spec, "Lower max_size.")
        try:
            self.weights = ridge.exact()
        except np.linalg.LinAlgError:
            raise LikemindError(
                f"The regularization of {self.name} is too small for this data. Raise it."
            ) from None

    def _chains(self, data: Dataset) -> Chains:
        """Made from a block of users at a time, since the working arrays are large."""

        def of_users(start: int, stop: int) -> tuple[Sparse, Floats, np.ndarray]:
            steps = Steps.of(data.histories.block(start, stop), self.settings.backward)
            return steps.items, steps.pauses.astype(np.float32), steps.reach(self._window)

        size = _ROWS_PER_CHUNK * len(data.users) // len(data) + 1
        parts = zip(*map_chunks(of_users, len(data.users), size, "Reading steps"), strict=True)
        items, pauses, reach = Sparse.stack(next(parts)), *map(np.concatenate, parts)
        del parts
        self.mean_pause = float(pauses.sum(dtype=np.float64) / max(np.count_nonzero(reach), 1))
        return Chains(items, items.transposed(), np.exp(-self._lengths(pauses)), reach)

    @property
    def _window(self) -> int:
        usual = min(int(_WINDOW_IN_DECAYS * self.settings.decay) + 1, _WIDEST_WINDOW)
        return self.settings.window or usual

    def _lengths(self, pauses: np.ndarray) -> np.ndarray:
        """Of the steps that follow these pauses, in units of the decay."""
        decay, gaps = self.settings.decay, self.settings.gaps
        return np.asarray((1 + gaps * pauses) / (1 + gaps * self.mean_pause) / decay)

    def inputs(self, queries: Queries) -> Sparse:
        """Queries x items: the faded weights of their last steps. Items may recur in a row."""
        steps = Steps.of(queries.histories)
        lasts = steps.lasts()
        # Sums of these multiples are exact, so no user's weights depend on who else is asked.
        clock = (np.rint(self._lengths(steps.pauses) * 2**16) / 2**16).cumsum()
        rows = steps.faded(lasts, clock, self._window)
        return rows._replace(indptr=rows.indptr[row_starts(steps.users[lasts], len(queries))])

    def score(self, queries: Queries) -> Scores:
        return SparseProduct(self.inputs(queries), self.weights)

    @property
    def tags(self) -> Tags:
        return Tags(batch_size=512)  # scores are sparse, so no table has to fit the cache

    def related(self, item: int) -> Floats:
        row = dense_scores(self.weights.block(item, item + 1))[0]
        return np.where(row > 0, row, np.float32(-np.inf))

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        history = _summed(self.inputs(query))
        rows = self.weights.take(history.indices.view(np.int32))
        weights = scores_at(rows, np.full((rows.height, 1), item, np.int32))[:, 0]
        amounts = history.data * np.nan_to_num(weights, neginf=0)
        return history_contributions(history.indices, amounts, self.data.items)


def _summed(rows: Sparse) -> Sparse:
    """With one entry for each item of a row, in order."""
    matrix = rows.to_scipy().copy()
    matrix.sum_duplicates()
    return Sparse.from_scipy(matrix)
