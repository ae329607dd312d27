"""A placement: a pipeline with a name, which makes the list for one spot on a shop's pages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from likemind._core.arrays import Codes, Floats, Mask, Positions
from likemind._core.cluster import spread_chunks
from likemind._core.errors import LikemindError, unknown_name
from likemind.data.entities import Entities
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries
from likemind.pipeline.results import MODEL_SOURCE, Lists
from likemind.placements.slots import fill_slots
from likemind.placements.storefront import Storefront
from likemind.placements.substitutes import substitutes

NAMES = ("for-you", "buy-again", "similar", "bought-together", "cart", "trending", "new", "rerank")
_ANCHORED = ("similar", "bought-together", "cart")
_SOURCES = {"similar": "similar", "bought-together": "baskets", "cart": "baskets"}
_SOURCES |= {"trending": "trending", "new": "new"}
_THIN, _MOST_PEERS = 50, 5  # with fewer users, an item borrows the baskets of others of its kind
_MOST_SUBSTITUTED = 3  # the latest anchors of `similar`
_PERSONAL_LIFT = 1.5  # for a similar item that the user has bought
_REBUY_CANDIDATES = 100
_BATCH_SIZE = 256

Anchors = Sequence[Sequence[int]]
Scored = tuple[Codes, Floats]
_NOTHING: Scored = np.empty(0, np.int32), np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class Placement:
    """Without a name, it gives the pipeline's lists as they are."""

    name: str | None
    pipeline: Pipeline
    storefront: Storefront
    repeats: bool | None = None  # for a request that does not say

    def __post_init__(self) -> None:
        if self.name is not None and self.name not in NAMES:
            raise unknown_name("placement", str(self.name), NAMES)

    @property
    def items(self) -> Entities:
        return self.pipeline.items

    @property
    def needs_anchors(self) -> bool:
        """Whether its lists are for a product or a cart."""
        return self.name in _ANCHORED

    def scorer(self, repeats: bool | None = None) -> Pipeline:
        """The pipeline whose scores and explanations are those of its lists."""
        tags, repeats = self.pipeline.model.tags, self.lists_repeats(repeats)
        if repeats == tags.repeats or tags.other_lists is None:
            return self.pipeline
        return replace(self.pipeline, model=tags.other_lists)

    def repeats_with_history(self, repeats: bool | None, has_item: bool) -> bool | None:
        """A history that a request gives never lists itself, unless that is what it asks for."""
        # As anchors, its items are barred anyway, and the user's other items may be listed.
        is_anchors = self.name == "cart" or (self.needs_anchors and not has_item)
        return self.name == "buy-again" if repeats is None and not is_anchors else repeats

    def lists(
        self,
        queries: Queries,
        n: int,
        allowed: Mask | None = None,
        repeats: bool | None = None,
        anchors: Anchors | None = None,
    ) -> Lists:
        """As `Pipeline.lists`. `anchors` has each query's product or cart, oldest first."""
        name, pipeline = self.name, self.pipeline
        repeats = self.repeats if repeats is None else repeats
        if self.needs_anchors and anchors is None:
            raise LikemindError(f"The placement {name!r} needs an item, or a cart as the history.")
        if name == "rerank":
            raise LikemindError("The placement 'rerank' needs the items to order, as `among`.")
        if name == "buy-again" and repeats is False:
            raise LikemindError("The placement 'buy-again' lists only repeats: leave them on.")
        if anchors is None and (name is None or (name == "for-you" and not self._is_shop)):
            return pipeline.lists(queries, n, allowed, repeats if name is None else bool(repeats))
        length = pipeline._length(len(queries), n)
        if not len(queries):
            return Lists.empty(0, length)
        pipeline.prepare()

        def of_batch(start: int, stop: int) -> Lists:
            carts = [()] * (stop - start) if anchors is None else anchors[start:stop]
            return self._lists(queries.block(start, stop), length, allowed, repeats, carts)

        batches = spread_chunks(of_batch, len(queries), _BATCH_SIZE, "Recommending")
        return Lists(*map(np.concatenate, zip(*batches, strict=True)))

    def similar(
        self, item: int, n: int, allowed: Mask | None = None, query: Queries | None = None
    ) -> tuple[Lists, str]:
        """As `Pipeline.similar`, which a shop's placement answers with its substitutes."""
        if not self._is_shop:
            return self.pipeline.similar(item, n, allowed, query)
        spot = replace(self, name="similar", repeats=None)
        return spot.lists(query or self._nobody, n, allowed, None, [[item]]), spot.source

    def fit(self) -> None:
        """Learn what a model file keeps for its placements. Their indexes are not saved."""
        _ = self.storefront.cart_weights

    def prepare(self) -> None:
        """Fit, index and compile now what any placement of this model would at its first list."""
        self.fit()
        data = self.storefront.data
        item = int(data.popular_order[0])
        someone = Queries(
            data, data.interest.user[:1] if len(data.interest) else self._nobody.users
        )
        for name in NAMES[:-1]:
            spot = replace(self, name=name, repeats=None)
            spot.lists(someone, 1, anchors=[[item]] if spot.needs_anchors else None)
        self.rerank(someone, np.array([item], np.int32))

    @property
    def notes(self) -> list[str]:
        """What the placements decided about the items, in sentences."""
        return self.storefront.assortment.notes

    def rerank(self, query: Queries, items: Codes) -> tuple[Positions, Lists]:
        """Every one of `items`, best first: their positions, and their list.

        Those that the model scores lead, then come its other items by their trend, unknown ones
        in their given order, and last whatever is rejected, out of stock, stopped or a fee.
        """
        pipeline, catalogue = self.scorer(), self.pipeline.catalogue
        known = (items >= 0) & (items < len(query.data.items))
        scores, trend = np.full(len(items), -np.inf, np.float32), np.zeros(len(items), np.float32)
        if known.any():
            scores[known] = pipeline.scores(query, items[known][None])[0]
            trend[known] = self.storefront.assortment.trending.scores[items[known]]
        if (new := items >= len(query.data.items)).any():
            scores[new] = pipeline._new_item_scores(query)[0, items[new] - len(query.data.items)]
        selling = pipeline._in_stock(self.storefront.offer(catalogue).selling)
        assert selling is not None
        last = (items >= 0) & (~selling[items] | np.isin(items, query.rejected.indices))
        order = np.lexsort([-trend, -scores, last])
        scored = (scores > -np.inf) & ~last
        values = np.where(scored, scores, trend)[order]
        return order, Lists(items[order][None], values[None], np.array([scored.sum()], np.int32))

    @property
    def source(self) -> str:
        """What to call the origin of the entries that no fallback gave."""
        return _SOURCES.get(self.name or "", MODEL_SOURCE)

    @property
    def _is_shop(self) -> bool:
        return self.storefront.is_shop and self.name is not None

    @property
    def _nobody(self) -> Queries:
        return Queries(self.storefront.data, np.array([-1], np.int32))

    def lists_repeats(self, asked: bool | None) -> bool:
        """Whether the user's own items may be listed."""
        usual = self.pipeline.model.tags.repeats if self.name is None else self.name != "for-you"
        return next(each for each in (asked, self.repeats, usual) if each is not None)

    def _lists(
        self, queries: Queries, n: int, allowed: Mask | None, repeats: bool | None, carts: Anchors
    ) -> Lists:
        name, pipeline, assortment = self.name, self.pipeline, self.storefront.assortment
        offer, stocked = self.storefront.offer(pipeline.catalogue), pipeline._in_stock(allowed)
        goods = offer.goods if stocked is None else offer.goods & stocked
        selling = offer.selling if stocked is None else offer.selling & stocked
        repeat = self.lists_repeats(repeats)
        if name is None:
            every = np.ones(len(goods), np.bool_) if stocked is None else stocked
            goods = selling = every
        kinds = offer.products if name == "similar" else offer.kinds
        products, depth = offer.products, n + max(map(len, carts))
        if name is None or (name == "for-you" and repeats):  # the model's own ranking
            kinds = products = _own_codes(len(kinds))
        elif assortment.has_variants or len(kinds) > len(queries.data.items):
            # Room for variants. A long list needs a smaller share of it.
            depth = max(depth, n + min(2 * n + 10, n // 2 + 27))
        fallback = assortment.newest if name == "new" else assortment.trending
        unscored = Lists.empty(len(queries), 0).items  # new items, which follow the fallback
        if name in ("for-you", None):
            items, scores, from_model = pipeline.lists(queries, depth, selling, repeat)
            filled = np.arange(items.shape[1]) >= from_model[:, None]
            unscored = np.where(filled & (items >= len(queries.data.items)), items, -1)
            items[filled] = -1
        elif name == "buy-again":
            items, scores = self._buy_again(queries, depth, goods, selling)
            fallback = fallback._replace(order=fallback.order[:0])
        elif name == "new":
            items, scores = self._arrivals(queries, goods, repeat)
        elif name == "trending":
            items, scores, _ = Lists.empty(len(queries), 0)
        else:
            items, scores = self._anchored(queries, depth, selling, carts)
        if stocked is not None and len(queries) > 1:
            fallback = fallback._replace(order=fallback.order[goods[fallback.order]])
        lists_cart = repeats and name == "cart"  # the product of a page is never listed
        barred = _padded([np.array(() if lists_cart else cart, np.int32) for cart in carts], -1)
        out = Lists.empty(len(queries), n)
        rules = goods, queries.item_filter(repeat).excluded, barred, kinds, products
        from_model = fill_slots(
            items, scores, fallback.order, fallback.scores, *rules, out.items, out.scores
        )
        for row in np.flatnonzero((out.items[:, -1] < 0) & (unscored >= 0).any(axis=1)).tolist():
            end = np.count_nonzero(out.items[row] >= 0)
            more = unscored[row][~np.isin(unscored[row], [-1, *barred[row]])][: n - end]
            out.items[row, end : end + len(more)] = more
        if name in ("trending", "new"):
            from_model[:] = (out.items >= 0).sum(axis=1)
        return out._replace(from_model=from_model)

    def _buy_again(self, queries: Queries, depth: int, goods: Mask, selling: Mask) -> Scored:
        """By how often and how lately each was bought, unless the model predicts repeats."""
        rows, strengths = self.storefront.assortment.purchases(queries.histories)
        firsts = rows.pair_starts[:-1]
        sums = np.add.reduceat(strengths, firsts).astype(np.float32)
        kept = goods[rows.item[firsts]]
        firsts, sums = firsts[kept], sums[kept]
        ends = np.searchsorted(rows.user[firsts], np.arange(1, len(queries)))
        owned = list(zip(np.split(rows.item[firsts], ends), np.split(sums, ends), strict=True))
        items, scores = _best(owned, max(depth, _REBUY_CANDIDATES))
        if (scorer := self.scorer()).model.tags.repeats and items.size:
            scores = scorer.scores(queries, items)
            scored = np.isfinite(scores)
            scores = np.where(scored, scores, scores.min(1, keepdims=True, initial=0, where=scored))
        order = np.lexsort([-scores, ~selling[items]])
        return np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)

    def _arrivals(self, queries: Queries, goods: Mask, repeat: bool) -> Scored:
        """The catalogue's items that are newer than the model, the latest first."""
        if (catalogue := self.pipeline.catalogue) is None:
            return Lists.empty(len(queries), 0)[:2]
        codes = np.arange(len(queries.data.items), len(goods), dtype=np.int32)
        items = np.where(catalogue.eligible_new_items(queries, goods, repeat), codes, np.int32(-1))
        return np.ascontiguousarray(items[:, ::-1]), np.zeros(items.shape, np.float32)

    def _anchored(self, queries: Queries, depth: int, selling: Mask, carts: Anchors) -> Scored:
        score = self._substitutes if self.name == "similar" else self._complements
        selling, users = selling[: len(queries.data.items)], queries.users.tolist()
        found = [score(cart, user, selling, depth) for cart, user in zip(carts, users, strict=True)]
        return _best(found, 2 * depth)

    def _known(self, anchors: Sequence[int]) -> Codes:
        """Distinct and in order, with the nearest known item in place of a new one."""
        catalogue, codes = self.pipeline.catalogue, []
        for code in anchors:
            if catalogue is not None and catalogue.is_new(code):
                place = code - len(catalogue.data.items)
                code = catalogue.neighbours[place, 0] if catalogue.cosines[place, 0] else -1
            codes += [code] * int(code >= 0)
        return np.array(list(dict.fromkeys(codes)), np.int32)

    def _complements(self, anchors: Sequence[int], user: int, selling: Mask, depth: int) -> Scored:
        front, cart = self.storefront, self._known(anchors)
        if not len(cart):
            return _NOTHING
        if self.name == "cart":
            return front.complements.for_cart(front.cart_weights, cart, user, selling, 2 * depth)
        if (users := front.data.popularity)[cart].sum() < _THIN:
            kinds = front.assortment.offer.kinds
            peers = np.flatnonzero(kinds == kinds[cart[-1]])
            peers = peers[np.argsort(-users[peers], kind="stable")[:_MOST_PEERS]]
            cart = np.union1d(cart, peers).astype(np.int32)
        return front.complements.bought_together(front.cart_weights, cart, user, selling, 2 * depth)

    def _substitutes(self, anchors: Sequence[int], user: int, selling: Mask, depth: int) -> Scored:
        data, catalogue, found = self.storefront.data, self.pipeline.catalogue, [_NOTHING]
        for code in [code for code in anchors if code >= 0][-_MOST_SUBSTITUTED:]:
            if catalogue is not None and catalogue.is_new(code):
                items, cosines = catalogue.nearest_known(code, 2 * depth)
                found.append((items[selling[items]], cosines[selling[items]]))
            else:
                found.append(substitutes(self.storefront.assortment, code, selling, self._is_shop))
        items, scores = map(np.concatenate, zip(*found, strict=True))
        if user >= 0:
            scores[np.isin(items, data.history.row(user)[0])] *= _PERSONAL_LIFT
        return items, scores


@lru_cache(maxsize=2)
def _own_codes(count: int) -> Codes:
    return np.arange(count, dtype=np.int32)


def _best(found: Sequence[Scored], count: int) -> Scored:
    """Tables of each row's best items and their scores."""
    rows = []
    for items, scores in found:
        least = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
        top = np.flatnonzero(scores >= least)
        top = top[np.lexsort([items[top], -scores[top]])[:count]]
        rows.append((items[top], scores[top]))
    return _padded([items for items, _ in rows], -1), _padded([scores for _, scores in rows], 0)


def _padded(rows: Sequence[np.ndarray], filler: int) -> np.ndarray:
    table = np.full((len(rows), max(map(len, rows))), filler, rows[0].dtype)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table
