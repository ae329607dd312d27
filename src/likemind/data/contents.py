"""What a dataset holds and a model file stores, and the scale and span that follow from it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from likemind._core.arrays import Doubles, Floats
from likemind.data.entities import Entities
from likemind.data.feedback import low_rating_limit, weights_of
from likemind.data.frames.outliers import LEAST_ROWS, bounds, time_span
from likemind.data.implicit import DEFAULT_SCALE, ImplicitRatings, explicit_ratings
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
    ordered: bool = False  # whether the input was sequences, whose order tells what came next
    # The input's ids behind the codes of `basket` and `session`. Only an import needs them.
    labels: dict[str, pl.Series] = field(default_factory=dict, metadata={"saved": False})

    @staticmethod
    def migrate(fields: dict[str, Any]) -> None:
        """In format 1, a like weighed 1 as any unknown type did."""
        if "like" in fields["event_types"]:
            fields["given_weights"].setdefault("like", 1.0)

    @cached_property
    def has_ratings(self) -> bool:
        return self.rows.rating is not None and not np.isnan(self.rows.rating).all()

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest rating: as declared, or else as found."""
        if self.declared_scale is not None:
            return self.declared_scale
        if self.rows.rating is None:
            return DEFAULT_SCALE
        inferred = self.rows.inferred is not None
        low, high = bounds(explicit_ratings(self.rows) if inferred else self.rows.rating)
        if np.isnan(low):
            return DEFAULT_SCALE
        if low == high and self.implicit is not None:
            # On a scale of one value, every event would imply the same rating.
            return min(low, DEFAULT_SCALE[0]), max(high, DEFAULT_SCALE[1])
        return low, high

    @cached_property
    def is_rating_table(self) -> bool:
        """Whether the rows are explicit ratings, and no log of events."""
        only_inferred = self.implicit is not None and np.isnan(explicit_ratings(self.rows)).all()
        return self.has_ratings and not self.event_types and not only_inferred

    @cached_property
    def low_rating(self) -> float:
        """The rating below which one rejects its item."""
        if self.declared_scale is not None:
            return low_rating_limit(*self.declared_scale)
        low, high = self.scale
        # The few ratings of a log, or only the good ones of a table, may not span five stars.
        few = not self.is_rating_table and low >= 1
        limit = low_rating_limit(min(low, 1), max(high, 5) if few else high)
        if self.rows.rating is None or high <= 1 > low:
            return limit
        # Numbers that are mostly "low" are counts, such as of plays, and reject nothing.
        ratings = explicit_ratings(self.rows)
        low_ones, others = np.count_nonzero(ratings <= limit), np.count_nonzero(ratings > limit)
        too_few = "rating" in self.event_types and low_ones < LEAST_ROWS
        return -np.inf if low_ones > others and not too_few else limit

    @property
    def has_order(self) -> bool:
        """Whether the order of a user's events means something: by time, or as a sequence."""
        return self.ordered or self.rows.time is not None

    @property
    def start_time(self) -> float:
        """When the data begins, stray dates aside, in seconds since 1970. 0 without times."""
        return self._time_span[0]

    @property
    def end_time(self) -> float:
        """When the data ends, stray dates aside. Ages are counted from here."""
        return self._time_span[1]

    def clipped_times(self, times: Doubles) -> Doubles:
        """These times, with any outside the span of the data moved to its nearer end."""
        return times.clip(*self._time_span)

    @cached_property
    def _time_span(self) -> tuple[float, float]:
        times = self.rows.time
        return (0.0, 0.0) if times is None or not len(times) else time_span(times)

    @cached_property
    def event_weights(self) -> Floats:
        return weights_of(self.event_types, self.given_weights)
