"""A shop's placements, each judged on the job that it has on its page."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Codes, Mask
from likemind.data.interactions import Interactions
from likemind.evaluation.carts import CartTest, cart_test
from likemind.evaluation.evaluate import Measurement, measure_lists
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.significance import interval, pool
from likemind.models.base import Model
from likemind.pipeline.queries import Queries
from likemind.placements import Storefront
from likemind.placements.custom import RuledPlacement
from likemind.placements.definitions import EVERYWHERE, Definitions
from likemind.placements.placement import NAMES, Anchors

Row = dict[str, Any]
PERSONAL = ("for-you", "buy-again")  # the others are the same whatever the model
FIGURE_COLUMNS = pl.Schema(
    dict.fromkeys(("placement", "model"), pl.String)
    | {"rules": pl.Boolean, "metric": pl.String, "value": pl.Float64, "margin": pl.Float64}
    | {"lists": pl.Int64}
)
SAMPLE_COLUMNS = pl.Schema(
    dict.fromkeys(("placement", "model", "subject"), pl.String) | {"titles": pl.List(pl.String)}
)

_N, _SAMPLES = 10, 3
_MOST_USERS, _MOST_CARTS, _MOST_PAGES = 2000, 2000, 200  # that are judged


@dataclass(frozen=True, eq=False)
class RebuyFold(Fold):
    """Only the items that a user had before are right answers."""

    def _relevant(self, rows: Interactions) -> Mask:
        return super()._relevant(rows) & self._in(self.queries.history)


@dataclass(frozen=True)
class _Job:
    """Lists to ask for, and how to measure them."""

    queries: Queries
    measure: Callable[[Codes], dict[str, tuple[float, float | None]]]  # each value, and its margin
    anchors: Anchors | None = None
    suffix: str = ""  # of the metrics' names


@dataclass(eq=False)
class PlacementJudge:
    """Measures placements on one fold. Where rules apply, it does so with and without them."""

    fold: Fold
    rules: Sequence[str] = ()
    definitions: Definitions | None = None

    @cached_property
    def storefront(self) -> Storefront:
        return Storefront(self.fold.train)

    def judge(self, model: Model, personal: bool) -> dict[str, list[Row]]:
        """Figures and samples, of the placements that depend on the model or of the others."""
        if model.data is self.fold.train:
            model._storefront = self.storefront
        figures, samples = [], []
        for name in dict.fromkeys([*NAMES, *(self.definitions or ())]):
            if name == EVERYWHERE:
                continue
            ruled = RuledPlacement.of(model, name, None, list(self.rules), self.definitions)
            if (ruled.base.name in PERSONAL) != personal:
                continue
            for job in filter(lambda job: len(job.queries), self._jobs(str(ruled.base.name))):
                plain = [replace(ruled, rules=())] if name in NAMES else []
                for each in [*plain, *[ruled] * bool(ruled.rules or not plain)]:
                    items = each.lists(job.queries, _N, anchors=job.anchors).items
                    shared = {"placement": name, "rules": bool(each.rules), "lists": len(items)}
                    figures += [
                        shared | {"metric": metric + job.suffix, "value": value, "margin": margin}
                        for metric, (value, margin) in job.measure(items).items()
                    ]
                if not job.suffix:
                    samples += [{"placement": name} | row for row in self._samples(job, items)]
        return {"figures": figures, "samples": samples}

    def _jobs(self, name: str) -> Iterator[_Job]:
        if name in (*PERSONAL, "trending"):
            fold = self._folds[name]
            yield _Job(fold.list_test.queries, lambda items: _list_figures(fold, items))
        elif name in ("cart", "bought-together"):
            test = self._carts
            carts = [cart[: None if name == "cart" else 1].tolist() for cart in test.carts]
            yield _Job(test.anonymous, self._cart_figures, carts)
            if name == "cart":
                yield _Job(test.queries, self._cart_figures, carts, ", with the user")
        elif name == "similar":
            yield _Job(self._nobody(len(self._pages)), self._page_figures, self._pages.tolist())
        elif name == "new":
            yield _Job(self._nobody(1), self._sold_later)

    @cached_property
    def _folds(self) -> dict[str, Fold]:
        fold = self.fold
        most = min(fold.relevance.test_users or _MOST_USERS, _MOST_USERS)

        def judged(kind: type[Fold], repeats: bool) -> Fold:
            relevance = replace(fold.relevance, repeats=repeats, test_users=most, lists_per="user")
            return kind(fold.train, fold.test, relevance, fold.fold_in, fold.timed)

        kinds = judged(Fold, False), judged(RebuyFold, True), judged(Fold, True)
        return dict(zip((*PERSONAL, "trending"), kinds, strict=True))

    @cached_property
    def _carts(self) -> CartTest:
        return cart_test(self.fold, _MOST_CARTS)

    @cached_property
    def _pages(self) -> Codes:
        """The most popular products, as a column."""
        order = self.fold.train.popular_order
        return order[self.storefront.assortment.offer.goods[order]][:_MOST_PAGES, None]

    def _nobody(self, count: int) -> Queries:
        return Queries(self.fold.train, np.full(count, -1, np.int32))

    def _cart_figures(self, items: Codes) -> dict[str, tuple[float, float | None]]:
        hits = self._carts.hits(items)
        owners = np.unique(self._carts.owners, return_inverse=True)[1]
        by_user = np.bincount(owners, hits).astype(float), np.bincount(owners).astype(float)
        return {"hit@10": _with_margin("hit@10", Measurement(float(hits.mean()), *by_user))}

    def _sold_later(self, items: Codes) -> dict[str, tuple[float, float | None]]:
        sold = self.fold.train.items.codes(self.fold.test.items.ids)[self.fold.test.interest.item]
        listed = items[items >= 0]
        return {"still sold": (float(np.isin(listed, sold).sum() / max(len(listed), 1)), None)}

    def _page_figures(self, items: Codes) -> dict[str, tuple[float, float | None]]:
        figures, known = self._sold_later(items), self.fold.train.items
        listed = items[items >= 0]
        figures["distinct"] = len(np.unique(listed)) / max(len(listed), 1), None
        if known.category_column is not None and len(listed):
            categories = known.attributes[known.category_column]
            pages = np.broadcast_to(self._pages, items.shape)[items >= 0]
            same = categories.gather(listed).eq_missing(categories.gather(pages))
            figures["same category"] = float(same.sum() / len(same)), None
        return figures

    def _samples(self, job: _Job, items: Codes) -> Iterator[Row]:
        """Evenly spread over the lists, so chosen with no look at them."""
        titles, queries = self.fold.train.items.titles, job.queries
        count = min(_SAMPLES, len(items))
        for row in ((np.arange(count) + 0.5) * len(items) / count).astype(int).tolist():
            own = queries.block(row, row + 1).sequences.items[::-1].tolist()
            latest = [*dict.fromkeys(own)][:3]
            shown = [item for item in (job.anchors[row] if job.anchors else latest) if item >= 0]
            yield {
                "subject": "; ".join(titles[item] for item in shown),
                "titles": titles.gather(items[row][items[row] >= 0]).to_list(),
            }


def _list_figures(fold: Fold, items: Codes) -> dict[str, tuple[float, float | None]]:
    measured = measure_lists(items, fold, ["ndcg@10", "hit@10"])
    return {name: _with_margin(name, each) for name, each in measured.items()}


def _with_margin(metric: str, measured: Measurement) -> tuple[float, float | None]:
    """Half of the 95% interval, over users."""
    assert measured.totals is not None
    users = np.arange(len(measured.totals), dtype=np.int32)
    estimate = interval(pool(parse_metric(metric), [(users, measured)], len(users)))
    return measured.value, estimate.high - estimate.value
