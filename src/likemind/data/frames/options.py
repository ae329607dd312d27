"""What a user can say about data where it does not speak for itself."""

import codecs
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from likemind._core.errors import LikemindError, unknown_name

DATE_ORDERS = ("dmy", "mdy", "ymd")
DECIMAL_MARKS = ("point", "comma")


@dataclass(frozen=True)
class ReadOptions:
    """`likemind.load` describes each of these. None leaves the choice to the data."""

    columns: Mapping[str, str | None] = field(default_factory=dict)
    context: Sequence[str] | None = None
    scale: tuple[float, float] | None = None
    weights: Mapping[str, float] = field(default_factory=dict)
    date_order: str | None = None
    decimal: str | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    format: str | None = None
    guest: str | int | None = None
    emails: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.context, str):
            object.__setattr__(self, "context", [self.context])
        for option in ("columns", "weights"):
            if not isinstance(given := getattr(self, option), Mapping):
                raise LikemindError(f"{option} should be a dict, not {given!r}.")
        if self.scale is not None and not _is_scale(self.scale):
            raise LikemindError(
                f"A scale is the lowest rating and then the highest: {self.scale} is not."
            )
        for name, weight in self.weights.items():
            if not _is_finite(weight):
                raise LikemindError(f"The weight of {name!r} should be a number, not {weight!r}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise unknown_name("date order", self.date_order, DATE_ORDERS)
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise unknown_name("decimal mark", self.decimal, DECIMAL_MARKS)
        if self.emails not in (None, "hash", "keep"):
            raise unknown_name("choice for emails", self.emails, ("hash", "keep"))
        if self.separator == "" or set(self.separator or "") & set('"\r\n'):
            raise LikemindError(f"{self.separator!r} cannot be a separator.")
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
            except LookupError:
                raise LikemindError(
                    f"Unknown encoding {self.encoding!r}. Examples: utf-8, cp1250, shift-jis."
                ) from None


def _is_scale(scale: Any) -> bool:
    is_pair = isinstance(scale, Collection) and len(scale) == 2
    return is_pair and all(map(_is_finite, scale)) and bool(scale[0] < scale[1])


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)
