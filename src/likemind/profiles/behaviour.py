"""Behaviour features: for each user and category, a row of what the user did there."""

from dataclasses import dataclass

import numpy as np

from likemind._core.arrays import Doubles
from likemind._core.sparse import Sparse, row_starts
from likemind.data.categories import category_names, item_categories
from likemind.data.dataset import Dataset
from likemind.data.implicit import explicit_ratings
from likemind.data.interactions import Interactions
from likemind.profiles.behaviour_kernels import behaviour_features
from likemind.profiles.rules import Column

_MOST_EVENT_TYPES = 12
_UNTYPED = ""


@dataclass(frozen=True, eq=False)
class Behaviour:
    """The features that the rules may test."""

    categories: tuple[str, ...]
    of_items: Sparse  # items x categories
    event_types: tuple[str, ...]
    rated: bool

    @staticmethod
    def of(data: Dataset, categories: tuple[str, ...]) -> "Behaviour":
        rows = data.interest
        if rows.event is None:
            # Without types, the events say more than the items only where pairs repeat.
            types: tuple[str, ...] = (_UNTYPED,) * (len(rows) > len(data.history.indices))
        else:
            counts = np.bincount(rows.event)
            commonest = np.argsort(-counts, kind="stable")[:_MOST_EVENT_TYPES]
            types = tuple(data.event_types[code] for code in sorted(commonest) if counts[code])
        rated = data.has_ratings and (
            rows.inferred is None or not np.isnan(explicit_ratings(rows)).all()
        )
        return Behaviour(categories, item_categories(data.items, categories), types, rated)

    def columns(self, category: str) -> list[Column]:
        names = [f"% of items in {category}", f"items in {category}"]
        for event_type in self.event_types:
            events = f"{event_type} events".strip()
            names += [f"% of {events} in {category}", f"{events} in {category}"]
        names += [f"rating of {category} less own mean"] * self.rated
        return [Column(name) for name in names]

    def features(self, data: Dataset, rows: Interactions, count: int) -> Doubles:
        """Categories x features x users, from sorted rows of interest of `count` users."""
        places = {name: place for place, name in enumerate(self.event_types)}
        codes = np.array(
            [places.get(name, -1) for name in data.event_types or [_UNTYPED]], np.int32
        )
        return behaviour_features(
            row_starts(rows.user, count),
            rows.item,
            codes.repeat(len(rows)) if rows.event is None else codes[rows.event],
            explicit_ratings(rows),
            self.of_items,
            len(self.event_types),
            self.rated,
        )


def categories_by_use(data: Dataset) -> list[str]:
    """The categories that anyone chose from, the most chosen first."""
    names = category_names(data.items)
    entries = item_categories(data.items, names)
    use = np.bincount(entries.indices, data.popularity[entries.entry_rows()], len(names))
    return [names[code] for code in np.argsort(-use, kind="stable") if use[code]]
