"""Where `likemind recommend` gets its lists: a model file alone, or a model and a store."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.progress import notice
from likemind._core.words import counted
from likemind.data.frames.options import ReadOptions
from likemind.io.locations import attribute_tables, tables_at
from likemind.pipeline.inputs import catalogue_of
from likemind.placements.custom import RuledPlacement
from likemind.placements.definitions import Definitions
from likemind.placements.requests import is_for_nobody, list_request
from likemind.zoo import load_model


class FileLists:
    """`request` has the arguments of `Model.recommend`."""

    def __init__(
        self,
        model: Path,
        catalogue: str | None,
        histories: str | None,
        named: Sequence[str],
        definitions: Definitions | None,
        request: dict[str, Any],
    ) -> None:
        self._model, self._named, now = load_model(model, memory_map=True), named or None, None
        if catalogue is not None:
            tables = attribute_tables(catalogue, "item", ReadOptions())
            now = pl.concat([table.frame for table in tables], how="diagonal_relaxed")
        now_known = catalogue_of(self._model.data, now)
        self._request: dict[str, Any] = request | {
            "catalogue": now_known,
            "placements": definitions,
        }
        if histories:
            self._request["history"] = tables_at(histories, ReadOptions()).main.frame
        self.users, self.items = self._model.data.users.ids, self._model._pipeline(now_known).items

    def lists(self, users: pl.Series | None, similar: bool, explain: bool) -> pl.DataFrame:
        """For these users, or else for whom the command names."""
        model, request = self._model, self._request
        if similar:
            options = self._only("history", "where", "among", "catalogue", "rules", "placements")
            user = self._named and self._named[0]
            return model.similar(request["item"], request["n"] or 10, user=user, **options)
        lists = model.recommend(self._named if users is None else users, **request)
        if not explain:
            return lists
        asked = self._only("placement", "catalogue", "rules", "placements")
        ruled, why = RuledPlacement.of(model, *asked.values()), []
        who = self._only("item", "history", "attributes", "context")
        for user, item, _, score, source in lists.rows():
            query = list_request(ruled.base, [user], **who)[1]
            parts = ruled.reasons(query, self.items.code(item), score, source)
            why.append("; ".join(part.reason for part in parts[:3]))
        return lists.with_columns(why=pl.Series(why, dtype=pl.String))

    def audience(self, item: str, n: int) -> pl.DataFrame:
        options = self._only("repeats", "catalogue", "placement", "rules", "placements")
        return self._model.audience(item, n, users=self._named, **options)

    def _only(self, *names: str) -> dict[str, Any]:
        return {name: self._request[name] for name in names}


class StoreLists:
    """The same, with the lists that a service on the store would give now."""

    def __init__(
        self,
        url: str,
        model: Path | None,
        folder: Path | None,
        named: Sequence[str],
        definitions: Definitions | None,
        request: dict[str, Any],
    ) -> None:
        from likemind.service.batches import Batch, deployment_of  # these need the extra `serve`
        from likemind.store.store import EventStore

        with EventStore(url, create=False) as store:
            if (deployment := deployment_of(store, model, folder)) is None:
                raise LikemindError(
                    "The store has no live release. Name a model file, or give --model-folder."
                )
            self._batch = Batch(deployment, store, named or None)
        if definitions is not None:
            deployment.definitions = definitions
            for fault in (
                f for each in definitions.values() for f in each.faults(deployment.compiler)
            ):
                raise LikemindError(fault)
        self._named, self._request = named, request
        self.users, self.items = self._batch.users, deployment.catalogue.items
        if (left_out := len(named) - len(self.users)) > 0:
            notice(f"Left out {counted(left_out, 'deleted user')}.")

    def lists(self, users: pl.Series | None, similar: bool, _explain: bool) -> pl.DataFrame:
        asked, batch = self._page_request(similar), self._batch
        if users is None:
            base = batch.deployment.placement(asked).base
            is_for_one = asked.history or asked.attributes or is_for_nobody(base, asked.item)
            users = None if is_for_one and not self._named else self.users
        lists = batch.lists(users, asked)
        return lists.drop("user") if similar else lists

    def audience(self, item: str, n: int) -> pl.DataFrame:
        return self._batch.audience(item, n, self._page_request(False))

    def _page_request(self, similar: bool) -> Any:
        from likemind.service.paging import PageRequest

        return PageRequest(**self._request, similar=similar)
