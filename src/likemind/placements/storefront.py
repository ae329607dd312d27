"""What a fitted model's placements share. Each part is built when it is first needed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from likemind.data.dataset import Dataset
from likemind.pipeline.catalogue import Catalogue
from likemind.placements.assortment import Assortment, Offer, is_shop
from likemind.placements.baskets import Baskets
from likemind.placements.complements import CartWeights, Complements


@dataclass(eq=False)
class Storefront:
    data: Dataset
    learned: CartWeights | None = None  # the only part that a model file keeps
    _latest: tuple[pl.DataFrame, Offer] | None = None  # a change of stock keeps the attributes

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Storefront, (self.data, self.learned)  # for a cluster's workers

    @cached_property
    def is_shop(self) -> bool:
        return is_shop(self.data)

    @cached_property
    def assortment(self) -> Assortment:
        return Assortment(self.data)

    @cached_property
    def complements(self) -> Complements:
        return Complements(self.data, Baskets.of(self.data))

    @property
    def cart_weights(self) -> CartWeights:
        if self.learned is None:
            self.learned = self.complements.learn()
        return self.learned

    def offer(self, catalogue: Catalogue | None) -> Offer:
        """For the model's items, and then the catalogue's new ones."""
        offer = self.assortment.offer
        if catalogue is None or not catalogue.new_codes:
            return offer
        attributes, latest = catalogue.attributes, self._latest
        if not latest or latest[0] is not attributes or len(latest[1].goods) != len(catalogue.ids):
            items, known = catalogue.items, len(self.data.items)
            new = replace(items, ids=items.ids[known:], attributes=attributes[known:])
            new = replace(new, listed=np.ones(len(new), np.bool_))
            latest = self._latest = attributes, offer.followed_by(Offer.of(new, self.is_shop))
        return latest[1]
