"""The base class. A model learns and scores; the engine does everything else."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from likemind._core.arrays import Floats, Mask
from likemind._core.errors import LikemindError
from likemind._core.files import PathLike
from likemind.data.dataset import Dataset
from likemind.kernels.lists.scores import Scores
from likemind.models.needs import Need
from likemind.models.state import SUBCLASSES, Stateful, save_model, stored
from likemind.pipeline import inference, inputs
from likemind.pipeline.batches import write_parts
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import MODEL_SOURCE, Contribution, Estimates, Explanation, Lists

__all__ = ["SUBCLASSES", "Model", "stored"]


class Model(Stateful):
    """Subclass it with a `name`, and write `learn` and at least one of `score` and `rate`.

    Annotate `settings` with the model's `Settings` class. Annotate what `learn` sets as well:
    those attributes, and `stored` properties, are what `save` keeps.
    """

    needs: ClassVar[tuple[Need, ...]] = ()

    # What a model provides.

    def learn(self, data: Dataset) -> None:
        """Set the model's state from the training data."""

    def score(self, queries: Queries) -> Scores:
        """A table of queries x items: higher is better. NaN or -inf means no opinion.

        Batches arrive on several threads at once. By default, items rank by predicted rating.
        """
        return inference.rate_every_item(self, queries)

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        """A rating for each pair, or NaN where the model has no opinion. Every item is known."""
        return np.full(len(pairs), np.nan, np.float32)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        """The parts of one query's score for an item."""
        return []

    def related(self, item: int) -> Floats | None:
        """How alike each item is to this one. By default, how often they share users."""
        return None

    def overview(self) -> dict[str, Any] | None:
        """Findings for the report, as plain JSON values."""
        return None

    def fallback_ratings(self, queries: Queries, pairs: Pairs) -> Floats:
        """The ratings for pairs on which the model has no opinion. Unknown items are -1."""
        return self.data.biases.estimate(queries.ratings, pairs.query, pairs.item)

    @property
    def fallback_name(self) -> str:
        return "bias"

    @property
    def same_for_everyone(self) -> bool:
        """Whether scores ignore the query, so that one ranking serves all, strangers too."""
        return False

    @property
    def recommends_repeats(self) -> bool:
        """Whether lists include the user's own items, unless the caller says otherwise."""
        return False

    @property
    def notes(self) -> Sequence[str]:
        """What the model decided for itself in training, in sentences."""
        return ()

    @property
    def batch_size(self) -> int:
        """How many queries `score` gets at once. The default keeps the table in the CPU's cache."""
        return min(max((1 << 18) // len(self.data.items), 32), 512)

    # What every model gets.

    @property
    def predicts_ratings(self) -> bool:
        return self.has_rate()

    @classmethod
    def has_rate(cls) -> bool:
        return cls.rate is not Model.rate

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.spec}>"

    def unmet_needs(self, data: Dataset) -> list[Need]:
        return [need for need in self.needs if not need.is_met(data)]

    def fit(self, data: Any) -> Self:
        """Train on a `Dataset`, or on a table that `Dataset` takes."""
        data = data if isinstance(data, Dataset) else Dataset(data)
        if not len(data):
            raise LikemindError("There are no interactions to train on.")
        for need in self.unmet_needs(data):
            raise LikemindError(
                f"{self.name} needs {need.name}, and the data has none. {need.remedy}"
            )
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)
        self._data = data
        try:
            self.learn(data)
        except BaseException:
            self._data = None
            raise
        return self

    def predict(
        self, users: Any, items: Any, context: inputs.Context | None = None, time: Any = None
    ) -> Floats:
        """A rating for each pair, always finite and inside the scale."""
        return self.estimates(*inputs.ask_for_ratings(self.data, users, items, context, time))[0]

    def predict_frame(
        self, users: Any, items: Any, context: inputs.Context | None = None, time: Any = None
    ) -> pl.DataFrame:
        """The ratings of `predict` in the column `prediction`, with their `source`."""
        asked = inputs.ask_for_ratings(self.data, users, items, context, time)
        ratings, from_model = self.estimates(*asked)
        sources = pl.Series([self.fallback_name, MODEL_SOURCE]).gather(from_model.view(np.uint8))
        return pl.DataFrame({"prediction": ratings, "source": sources})

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        history: Any = None,
        attributes: Mapping[str, Any] | None = None,
        where: Mapping[str, Any] | None = None,
        among: Any = None,
        context: inputs.Context | None = None,
        time: Any = None,
        repeats: bool | None = None,
    ) -> pl.DataFrame:
        """Top-`n` lists as a frame of user, item, rank, score and source; by default for everyone.

        `history` (ids, ids with ratings, or a table) and `attributes` describe a stranger, or add
        to one named user. `where` filters by item attributes, and `among` lists the allowed ids.
        """
        ids, queries = inputs.ask_for_lists(self.data, users, history, attributes, context, time)
        lists = self.lists(queries, n, inputs.allowed_items(self.data, where, among), repeats)
        return lists.to_frame(ids, self.data.items)

    def recommend_to_folder(self, folder: PathLike, n: int = 10, **options: Any) -> int:
        """Everyone's lists as Parquet parts in a new folder. Gives the number of rows."""
        self.prepare()
        return write_parts(
            lambda ids: self.recommend(ids, n, **options), self.data.users.ids, folder
        )

    def similar(
        self, item: Any, n: int = 10, *, where: Mapping[str, Any] | None = None, among: Any = None
    ) -> pl.DataFrame:
        """The `n` items most like this one, as a frame of item, rank, score and source."""
        allowed = inputs.allowed_items(self.data, where, among)
        return inference.similar_items(self, self.data.items.code(item), n, allowed)

    def explain(
        self,
        user: Any,
        item: Any,
        *,
        history: Any = None,
        attributes: Mapping[str, Any] | None = None,
        context: inputs.Context | None = None,
        time: Any = None,
    ) -> Explanation:
        """Why `item` has its score in the user's list. For a stranger, `user` is None."""
        if (code := self.data.items.code(item)) < 0:
            raise LikemindError(f"The model knows no item {item!r}.")
        _, query = inputs.ask_for_lists(self.data, [user], history, attributes, context, time)
        return Explanation(user, item, *inference.explain_score(self, query, code))

    def save(self, path: PathLike) -> None:
        self.prepare()
        save_model(self, path)

    # The same in codes, which evaluation, the service and other models call.

    def lists(
        self, queries: Queries, n: int, allowed: Mask | None = None, repeats: bool | None = None
    ) -> Lists:
        repeats = self.recommends_repeats if repeats is None else repeats
        return inference.top_lists(self, queries, n, allowed, repeats)

    def estimates(self, queries: Queries, pairs: Pairs) -> Estimates:
        return inference.estimate_ratings(self, queries, pairs)

    def prepare(self) -> None:
        """Compute now, on all cores, what would otherwise be computed for the first list."""
        _ = self._prepared

    @cached_property
    def _prepared(self) -> bool:
        _ = self.data.popularity_rank
        for name, _ in inspect.getmembers(type(self), lambda member: isinstance(member, stored)):
            getattr(self, name)
        for value in list(vars(self).values()):
            for inner in value if isinstance(value, list | tuple) else [value]:
                if isinstance(inner, Model):
                    inner.prepare()
        return True

    @cached_property
    def _common_ranking(self) -> inference.Ranking:
        return inference.common_ranking(self)
