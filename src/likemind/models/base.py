"""The base class. A model learns and scores; the pipeline does everything else."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from likemind._core.arrays import Floats
from likemind._core.errors import LikemindError
from likemind._core.files import PathLike
from likemind.data.bots import without_bots
from likemind.data.dataset import Dataset
from likemind.io.locations import as_dataset
from likemind.kernels.lists.scores import Scores
from likemind.models.needs import Need
from likemind.models.selection import Selection
from likemind.models.state import SUBCLASSES, Stateful, save_model, stored
from likemind.pipeline import Pipeline, inputs
from likemind.pipeline.batches import write_parts
from likemind.pipeline.context import Context
from likemind.pipeline.queries import Pairs, Queries
from likemind.pipeline.results import MODEL_SOURCE, Contribution, Explanation
from likemind.pipeline.retrieval import common_ranking
from likemind.pipeline.scorer import Ranking, Tags
from likemind.placements import Placement, Storefront
from likemind.placements.complements import CartWeights
from likemind.placements.custom import RuledPlacement
from likemind.placements.definitions import read_definitions
from likemind.placements.requests import audience_frame, check_rerank, list_request, reranked_frame

__all__ = ["SUBCLASSES", "Model", "stored"]


class Model(Stateful):
    """The base class of every model.

    Subclass it with a `name`, and write `learn` and at least one of `score` and `rate`. These see
    codes, never ids. Annotate `settings` with the model's `Settings` class, and annotate what
    `learn` sets: those attributes are what `save` keeps.

    Attributes:
        needs: What the data must have, from `likemind.models.needs`.
        selection: The model's cost estimate. With one, `bench` and `auto` try it by default.

    Example:
        >>> class Rare(lm.Model):
        ...     def score(self, queries):
        ...         return [-self.data.popularity] * len(queries)
        >>> Rare.name = "rare"
        >>> len(Rare().fit(lm.load("demo:rows=2000")).recommend(["u1"], n=3))
        3
    """

    needs: ClassVar[tuple[Need, ...]] = ()
    selection: ClassVar[Selection | None] = None

    _cart_weights: CartWeights | None = None  # as saved; `_storefront` may have learned them since

    # What a model provides.

    def learn(self, data: Dataset) -> None:
        """Set the model's state. `fit` calls it.

        Args:
            data: The training data, which meets the model's needs.
        """

    def score(self, queries: Queries) -> Scores:
        """Score items for a batch of users. It runs on several threads, so must change nothing.

        Args:
            queries: The users, with their histories, attributes, context and time.

        Returns:
            Queries x items, dense, sparse or deferred. Higher is better, and NaN or -inf means
            no opinion. By default, the predicted ratings.
        """
        return self.rate(queries, queries.all_pairs()).reshape(len(queries), len(self.data.items))

    def rate(self, queries: Queries, pairs: Pairs) -> Floats:
        """Predict ratings. Optional.

        Args:
            queries: The users.
            pairs: A query's position and a known item for each rating.

        Returns:
            A rating for each pair, or NaN where the model has no opinion.
        """
        return np.full(len(pairs), np.nan, np.float32)

    def contributions(self, query: Queries, item: int) -> list[Contribution]:
        """Break a score down for `explain`. Optional.

        Args:
            query: One user.
            item: The item's code.

        Returns:
            Reasons and amounts that add up to the score.
        """
        return []

    def related(self, item: int) -> Floats | None:
        """Score items for `similar`. Optional.

        Args:
            item: An item's code.

        Returns:
            Each item's similarity to it, or None to go by how often they share users.
        """
        return None

    def unmet_needs(self, data: Dataset) -> list[Need]:
        """What the model, with its settings, needs and `data` lacks."""
        return [need for need in self.needs if not need.is_met(data)]

    def overview(self) -> dict[str, Any] | None:
        """Findings for the report, as plain JSON values."""
        return None

    @property
    def tags(self) -> Tags:
        """How the pipeline treats the fitted model: its batch size, fallback and stages."""
        return Tags()

    @property
    def predicts_ratings(self) -> bool:
        """Whether `predict` gives the model's own ratings, and not only the fallback's."""
        return type(self).rate is not Model.rate

    @property
    def notes(self) -> Sequence[str]:
        """What the model decided for itself in training, in sentences."""
        return ()

    # What every model gets.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.spec}>"

    def fit(self, data: Any) -> Self:
        """Train the model, leaving out the rows of bots.

        Args:
            data: A `Dataset`, or a table that `Dataset` takes.

        Returns:
            The model itself.

        Example:
            >>> lm.Popular().fit({"user": ["a", "b"], "item": ["x", "x"]})
            <Popular popular>
        """
        data = as_dataset(data)
        if not len(data):
            raise LikemindError("There are no interactions to train on.")
        data = without_bots(data)
        for need in self.unmet_needs(data):
            raise LikemindError(f"{self.name} needs {need.name}. {need.remedy}")
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)
        self._data, self._cart_weights = data, None
        try:
            self.learn(data)
        except BaseException:
            self._data = None
            raise
        return self

    def predict(
        self, users: Any, items: Any, context: Context | None = None, time: Any = None
    ) -> Floats:
        """Predict ratings.

        Args:
            users: An id for each pair, or one for all.
            items: An id for each pair, or one for all.
            context: A value for each factor, or one for each pair, as in `{"companion": "alone"}`.
            time: A datetime, or one for each pair.

        Returns:
            A rating for each pair, always finite and inside the scale.

        Example:
            >>> rows = {"user": ["a", "b"], "item": ["x", "y"], "rating": [2, 4]}
            >>> lm.Mean().fit(rows).predict("a", ["x", "y"]).tolist()
            [3.0, 3.0]
        """
        asked = inputs.rating_queries(self.data, users, items, context, time)
        return Pipeline(self).ratings(*asked).ratings

    def predict_frame(
        self, users: Any, items: Any, context: Context | None = None, time: Any = None
    ) -> pl.DataFrame:
        """Predict ratings, and say which came from a fallback.

        Args:
            users: An id for each pair, or one for all.
            items: An id for each pair, or one for all.
            context: As in `predict`.
            time: As in `predict`.

        Returns:
            The columns `prediction` and `source`.

        Example:
            >>> rows = {"user": ["a", "b"], "item": ["x", "y"], "rating": [2, 4]}
            >>> lm.Mean().fit(rows).predict_frame("a", ["y", "unknown"]).rows()
            [(3.0, 'model'), (3.0, 'mean')]
        """
        asked = inputs.rating_queries(self.data, users, items, context, time)
        ratings, from_model = Pipeline(self).ratings(*asked)
        names = pl.Series([self.tags.fallback_name, MODEL_SOURCE])
        return pl.DataFrame({"prediction": ratings, "source": names[from_model.view(np.uint8)]})

    def recommend(
        self,
        users: Any = None,
        n: int | None = None,
        *,
        placement: str | None = None,
        item: Any = None,
        history: Any = None,
        attributes: Mapping[str, Any] | None = None,
        where: Mapping[str, Any] | None = None,
        among: Any = None,
        context: Context | None = None,
        time: Any = None,
        repeats: bool | None = None,
        catalogue: Any = None,
        rules: str | Sequence[str] | None = None,
        placements: PathLike | Mapping[str, Any] | None = None,
    ) -> pl.DataFrame:
        """Make top-N lists. No list holds an item that its user rejected or returned.

        Args:
            users: One id or many. By default every user, or those of `history`.
            n: The length of each list. By default 10, and for "rerank" all of `among`.
            placement: "for-you", "buy-again", "similar", "bought-together", "cart", "trending",
                "new" or "rerank". By default "for-you" from `auto`, and from any other model its
                own ranking. Or one of `placements`.
            item: The product whose page the list is for. It is not listed.
            history: Item ids, oldest first; a mapping of ids to ratings; or a table of events,
                which gives a list for each user in its user column. It is the whole history,
                unless `users` names whose training rows it follows. For "cart" it is the cart.
            attributes: What is known of one user, such as `{"age": 30}`.
            where: For each item attribute, a value, a list of values or `{"min":, "max":}`.
            among: The only item ids allowed, or for "rerank" the ones to order.
            context: A value for each factor, or one for each user.
            time: When the lists are for. By default, the end of the data.
            repeats: Whether the user's own items may appear. By default a `history` never lists
                itself, and otherwise the placement or the model decides.
            catalogue: A table of items as they are now: `item`, and any of `in_stock` and
                attributes. Items that the model does not know are scored by their attributes.
            rules: Business rules, such as "cap 2 per brand" or "exclude price < 5".
            placements: Your own placements, and rules for built-in ones: a TOML file, or a mapping
                such as `{"home": {"base": "for-you", "rules": ["pin sku-1"]}}`.

        Returns:
            The columns `user`, `item`, `rank`, `score` and `source`.

        Example:
            >>> model = lm.ItemKNN().fit({"user": [1, 1, 2], "item": ["tea", "pot", "cup"]})
            >>> model.recommend(history=["tea"], n=2).select("item", "source").rows()
            [('pot', 'model'), ('cup', 'popular')]
        """
        ruled = RuledPlacement.of(self, placement, catalogue, rules, read_definitions(placements))
        spot = ruled.base
        ids, queries, anchors = list_request(spot, users, item, history, attributes, context, time)
        if spot.name == "rerank":
            check_rerank(among, where)
            return reranked_frame(ruled, ids, queries, anchors, among, n)
        if history is not None:
            repeats = spot.repeats_with_history(repeats, item is not None)
        allowed = inputs.allowed_items(spot.items, where, among)
        listing = ruled.lists(queries, 10 if n is None else n, allowed, repeats, anchors)
        return listing.to_frame(ids, spot.items.ids, ruled.source)

    def audience(
        self,
        item: Any,
        n: int = 100,
        *,
        users: Any = None,
        placement: str | None = None,
        repeats: bool | None = None,
        catalogue: Any = None,
        rules: str | Sequence[str] | None = None,
        placements: PathLike | Mapping[str, Any] | None = None,
    ) -> pl.DataFrame:
        """List the users most likely to want an item. Nobody who rejected it is listed.

        Args:
            item: Its id.
            n: The number of users.
            users: The ids to choose from. By default, everyone.
            placement: Whose rules hold. An item that they exclude is refused.
            repeats: Whether those who have had the item may be listed. By default they are not.
            catalogue: As in `recommend`, for a new item. One out of stock is refused.
            rules: As in `recommend`.
            placements: As in `recommend`.

        Returns:
            The columns `user`, `rank` and `score`.

        Example:
            >>> rows = {"user": [1, 1, 2, 3], "item": ["tea", "pot", "tea", "cup"]}
            >>> lm.ItemKNN().fit(rows).audience("pot", n=1)["user"].to_list()
            [2]
        """
        ruled = RuledPlacement.of(self, placement, catalogue, rules, read_definitions(placements))
        ids, queries = inputs.list_queries(self.data, users)
        return audience_frame(ruled, item, n, ids, [queries], repeats)

    def placement(self, name: str | None = None, catalogue: Any = None) -> Placement:
        """The pipeline behind `recommend`, which works in codes.

        Args:
            name: As `placement` in `recommend`.
            catalogue: As in `recommend`.

        Returns:
            The placement. Its `prepare()` fits and compiles what every placement needs, which
            the first request for each would otherwise do. `save` keeps what was fitted.

        Example:
            >>> lm.Popular().fit({"user": [1], "item": ["tea"]}).placement("cart").prepare()
        """
        name, repeats = self._default_placement if name is None else (name, None)
        return Placement(name, self._pipeline(catalogue), self._storefront, repeats)

    def recommend_to_folder(self, folder: PathLike, n: int = 10, **options: Any) -> int:
        """Write every user's list as Parquet parts, without holding them all in memory.

        Args:
            folder: A new or empty folder, which appears whole or not at all.
            n: The length of each list.
            **options: As in `recommend`.

        Returns:
            The number of rows written.

        Example:
            >>> import tempfile
            >>> model = lm.Popular().fit({"user": [1, 2], "item": ["tea", "pot"]})
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     model.recommend_to_folder(f"{folder}/lists")
            2
        """
        self._prepare()
        options["catalogue"] = self._pipeline(options.get("catalogue")).catalogue
        users = self.data.users.ids
        return write_parts(lambda ids: self.recommend(ids, n, **options), users, folder)

    def similar(
        self,
        item: Any,
        n: int = 10,
        *,
        user: Any = None,
        history: Any = None,
        where: Mapping[str, Any] | None = None,
        among: Any = None,
        catalogue: Any = None,
        rules: str | Sequence[str] | None = None,
        placements: PathLike | Mapping[str, Any] | None = None,
    ) -> pl.DataFrame:
        """List the items most like one item: by the model, or from `auto` a shop's "similar".

        Args:
            item: Its id. An unknown item gets the popular ones.
            n: The length of the list.
            user: Who will see the list. What they rejected or returned is left out.
            history: Their events, as in `recommend`.
            where: As in `recommend`.
            among: As in `recommend`.
            catalogue: As in `recommend`.
            rules: As in `recommend`.
            placements: As in `recommend`. The rules of "similar" hold.

        Returns:
            The columns `item`, `rank`, `score` and `source`.

        Example:
            >>> model = lm.ItemKNN().fit({"user": [1, 1, 2], "item": ["tea", "pot", "cup"]})
            >>> model.similar("tea", n=1)["item"].to_list()
            ['pot']
        """
        ruled = RuledPlacement.of(self, None, catalogue, rules, read_definitions(placements), True)
        spot = ruled.base
        ids, query = inputs.list_queries(self.data, [user], history)
        allowed = inputs.allowed_items(spot.items, where, among)
        listing = ruled.lists(query, n, allowed, None, [[spot.items.code(item)]])
        return pl.DataFrame(listing.to_frame(ids, spot.items.ids, ruled.source).get_columns()[1:])

    def explain(
        self,
        user: Any,
        item: Any,
        *,
        history: Any = None,
        attributes: Mapping[str, Any] | None = None,
        context: Context | None = None,
        time: Any = None,
        catalogue: Any = None,
    ) -> Explanation:
        """Say why an item has its score in a user's list.

        Args:
            user: The user's id, or None for someone known only by `history` or `attributes`.
            item: The item's id.
            history: As in `recommend`.
            attributes: As in `recommend`.
            context: As in `recommend`.
            time: As in `recommend`.
            catalogue: As in `recommend`.

        Returns:
            The score, its source, and the parts that add up to it.

        Example:
            >>> model = lm.ItemKNN().fit({"user": [1, 1, 2], "item": ["tea", "pot", "cup"]})
            >>> model.explain(None, "cup", history=["tea"]).source
            'popular'
        """
        pipeline = self.placement(None, catalogue).scorer()
        if (code := pipeline.items.code(item)) < 0:
            raise LikemindError(f"The model knows no item {item!r}.")
        _, query = inputs.list_queries(self.data, [user], history, attributes, context, time)
        return Explanation(user, item, *pipeline.explain(query, code))

    def save(self, path: PathLike) -> None:
        """Write the model, with its training data, to a file that `load_model` opens.

        Args:
            path: The file, which is replaced whole or not at all.

        Example:
            >>> import tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     lm.Popular().fit({"user": [1], "item": ["tea"]}).save(f"{folder}/shop.model")
            ...     lm.load_model(f"{folder}/shop.model")
            <Popular popular>
        """
        self._prepare()
        self._cart_weights = self._storefront.learned
        save_model(self, path)

    def _pipeline(self, catalogue: Any) -> Pipeline:
        return Pipeline(self, inputs.catalogue_of(self.data, catalogue))

    @property
    def _default_placement(self) -> tuple[str | None, bool | None]:
        """The placement of a request that names none, and its `repeats`."""
        return None, None

    @cached_property
    def _storefront(self) -> Storefront:
        return Storefront(self.data, self._cart_weights)

    def _prepare(self) -> None:
        _ = self._prepared

    @cached_property
    def _prepared(self) -> bool:
        _ = self.data.popularity_rank
        for name, _ in inspect.getmembers(type(self), lambda member: isinstance(member, stored)):
            getattr(self, name)
        for value in list(vars(self).values()):
            for inner in value if isinstance(value, list | tuple) else [value]:
                if isinstance(inner, Model):
                    inner._prepare()
        return True

    @cached_property
    def _common_ranking(self) -> Ranking:
        return common_ranking(self)
