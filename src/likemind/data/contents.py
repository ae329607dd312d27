"""What a dataset holds. A saved model stores exactly these fields."""

from dataclasses import dataclass, field

from likemind.data.entities import Entities
from likemind.data.implicit import ImplicitRatings
from likemind.data.interactions import Interactions


@dataclass(eq=False, repr=False)
class Contents:
    rows: Interactions  # in the order of `Interactions.sorted`
    users: Entities
    items: Entities
    context: dict[str, tuple[str, ...]] = field(default_factory=dict)  # each factor's values
    event_types: tuple[str, ...] = ()
    given_weights: dict[str, float] = field(default_factory=dict)
    declared_scale: tuple[float, float] | None = None
    implicit: ImplicitRatings | None = None
    name: str = "data"
    generated: bool = False
    notes: tuple[str, ...] = ()  # how the data was read, and what was set aside
