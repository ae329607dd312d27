"""How a model joins the default line-up of `bench` and the search of `auto`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from likemind.data.bots import without_bots
from likemind.data.dataset import Dataset

Task = Literal["rating", "list"]
MOST_TEST_USERS = 20_000  # whom a default benchmark evaluates


class DataSize(NamedTuple):
    """What training and evaluation costs grow with. Every count is in millions."""

    rows: float
    pairs: float  # distinct user-item pairs
    ratings: float
    users: float
    items: float
    dense: float  # the smaller side of the matrix, without items of one or two users
    item_meetings: float  # pairs of items within one user's history
    user_meetings: float  # pairs of one item's users
    judged_meetings: float  # those of them whose first user is evaluated
    cells: float  # evaluated users x items

    @staticmethod
    def of(data: Dataset) -> "DataSize":
        data = without_bots(data)
        users, items = data.shape
        judged = min(users, MOST_TEST_USERS)
        user_meetings = np.square(data.popularity, dtype=np.float64).sum()
        counts = (
            *(len(data), len(data.history.data), len(data.ratings.data), users, items),
            min(users, int(np.count_nonzero(data.popularity > 2))),
            np.square(data.history.lengths(), dtype=np.float64).sum(),
            *(user_meetings, user_meetings * judged / users, judged * items),
        )
        return DataSize(*(float(count) / 1e6 for count in counts))


class Selection(NamedTuple):
    """Set a model class's `selection` to this, and `bench` and `auto` try it unasked.

    A subclass does not inherit it. Without one, a model runs only when it is named.

    Attributes:
        seconds: Rough CPU-seconds to fit and evaluate one fold, from the data's size alone, so
            that the line-up is the same on every machine. A model that is too slow is left out.
        tasks: What `auto` tries it for. "rating" counts only if the model predicts ratings.
        variants: More settings for `auto` to try on this data, such as `["k=200"]`.
        recency: Whether `auto` also tries the model's `half_life` when it forecasts.
        tune: Whether `auto` may tune it. False suits a model that learns its own settings.
        repeats_only: Whether it is of use only where lists may repeat a user's items.
        baseline: Whether it is a baseline, which `bench` adds itself and `auto` tries first.
        draft: Settings for a quicker, rougher fit. Where the model is slow, `auto` compares it
            by that, and keeps only its best variant.

    Example:
        >>> selection = Selection(lambda size: 2 * size.pairs, tasks=("list",))
        >>> selection.seconds(DataSize.of(lm.load("demo:rows=2000"))) < 1
        True
    """

    seconds: Callable[[DataSize], float]
    tasks: tuple[Task, ...] = ("rating", "list")
    variants: Callable[[Dataset], Sequence[str]] = lambda _: ()
    recency: bool = False
    tune: bool = True
    repeats_only: bool = False
    baseline: bool = False
    draft: Mapping[str, Any] = {}
