"""What content-based and demographic filtering share: neighbours found from attributes."""

from functools import cached_property

import numpy as np

from likemind.data.dataset import Dataset
from likemind.data.features import AttributeEncoder, encoder_of
from likemind.kernels.arrays import Floats
from likemind.kernels.sparse import Sparse
from likemind.models.needs import ITEM_ATTRIBUTES, USER_ATTRIBUTES, Need
from likemind.models.neighbourhood import NeighbourhoodModel, NeighbourhoodSettings
from likemind.support.settings import Range, setting


class AttributeSettings(NeighbourhoodSettings):
    damping: float = setting(
        2.0,
        "Pulls a centered or baseline rating from weak neighbours towards its base.",
        ge=0,
        search=Range(0.2, 20.0, log=True),
    )
    min_overlap: int = setting(0, "The fewest shared features that make a neighbour.", ge=0)


class AttributeModel(NeighbourhoodModel):
    item_encoder: AttributeEncoder

    def unmet_needs(self, data: Dataset) -> list[Need]:
        if missing := super().unmet_needs(data):
            return missing
        entities, need = (
            (data.users, USER_ATTRIBUTES) if self.side == "user" else (data.items, ITEM_ATTRIBUTES)
        )
        if encoder_of(entities).width:
            return []
        return [need._replace(name=f"{need.name} other than ids and constants")]

    def learn(self, data: Dataset) -> None:
        self.item_encoder = encoder_of(data.items)

    @cached_property
    def item_vectors(self) -> Sparse:
        attributes = self.data.items.attributes
        return self.data.shared("item features", lambda: self.item_encoder.encode(attributes))

    @cached_property
    def item_offsets(self) -> Floats:
        """Each item's own part of the base, which an unrated item must get from its neighbours."""
        if self.settings.estimator == "baseline":
            return self.data.biases.items
        if self.settings.estimator == "centered" and self.side == "item":
            return self.data.item_means - np.float32(self.data.mean_rating)
        return np.zeros(len(self.data.items), np.float32)
