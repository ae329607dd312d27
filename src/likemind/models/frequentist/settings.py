"""The frequentist model's settings."""

from typing import Literal, Self

from pydantic import model_validator

from likemind._core.settings import Range, setting
from likemind.neighbours.clustering.clusters import MethodSettings
from likemind.neighbours.clustering.measures import MeasureName
from likemind.neighbours.clustering.views import ViewName

_PLAIN = {
    "groups": 15,
    "categories": 30,
    "measure": "euclidean",
    "unrated": "zero",
    "iterations": 30,
    "refine": 0,
    "rank_by": "rating",
}
_COUNTS = [8, 16, 32, 64]


class FrequentistSettings(MethodSettings):
    groups: int | None = setting(
        None,
        "The most groups of users. By default 32, or fewer for little data.",
        ge=1,
        le=256,
        search=_COUNTS,
    )
    categories: int | None = setting(
        None, "The most categories of items, with the same default.", ge=1, le=256, search=_COUNTS
    )
    user_view: ViewName | None = setting(
        None, "What users are clustered by. By default mixed, or ratings without attributes."
    )
    item_view: ViewName | None = setting(None, "What items are clustered by, likewise.")
    measure: MeasureName | None = setting(  # type: ignore[assignment]
        None, "How clustering compares. By default, euclidean for ratings and cosine for choices."
    )
    iterations: int = setting(4, "The most rounds of clustering.", ge=1)
    refine: int | None = setting(
        None,
        "Rounds of EM that fit the memberships to the table; with 0, the clusters stand. "
        "By default 7 to 24, rising with the size of the data.",
        ge=0,
        search=Range(6, 40, log=True),
    )
    smoothing: float = setting(
        2.0,
        "The rows by which a cell leans to its group and category.",
        gt=0,
        le=1e9,
        search=Range(0.2, 20.0, log=True),
    )
    context_smoothing: float = setting(
        10.0, "The rows by which a cell in a context leans to less context.", gt=0, le=1e9
    )
    membership_smoothing: float | None = setting(
        None,
        "The rows by which a refined membership leans to what attributes suggest. "
        "By default 2.5 for ratings and 5 for choices, or less for short histories.",
        ge=0.01,
        le=1e9,
        search=Range(0.5, 15.0, log=True),
    )
    context: bool = setting(True, "Whether the data's context is used.")
    estimate: Literal["expectation", "median"] = setting(
        "expectation", "The rating drawn from the distribution. The median suits MAE."
    )
    rank_by: Literal["choice", "rating"] = setting(
        "choice", "Whether lists rank by the chance of a liked choice, or by equation 4 alone."
    )
    plain: bool = setting(
        False,
        f"Defaults as in the paper: {', '.join(f'{key}={each}' for key, each in _PLAIN.items())}.",
    )

    @model_validator(mode="after")
    def _plain_changes_the_defaults(self) -> Self:
        if self.plain:
            vars(self).update({key: _PLAIN[key] for key in _PLAIN.keys() - self.model_fields_set})
        return self
