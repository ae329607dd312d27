"""The held-out rows on which an ensemble judges models, and the fits that it reuses."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Fold
from likemind.experiments.tuning import variant
from likemind.models.base import Model

Result = TypeVar("Result")


class Fits(dict[Hashable, Any]):
    """Each model is fitted once on each training set, however often it is used."""

    def shared(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self:
            self[key] = compute()
        result: Result = self[key]
        return result

    def fitted(self, model: Model, data: Dataset) -> Model:
        return self.shared((model.spec, data), lambda: variant(model).fit(data))


@dataclass
class Validation:
    folds: list[Fold]
    is_sample: bool  # whether the folds hold only some of the data's users
    fits: Fits = field(default_factory=Fits)

    @property
    def repeats(self) -> bool:
        return any(fold.relevance.repeats for fold in self.folds)

    def usable(self, kind: str) -> list[Fold]:
        """The folds that can tell models apart, for "rating" or for "list"."""
        if kind == "rating":
            return [f for f in self.folds if f.train.has_ratings and len(f.rating_test.ratings)]
        return [fold for fold in self.folds if not fold.list_test.queries.cold_start.all()]

    def fitted(self, model: Model, fold: Fold) -> Model:
        return self.fits.fitted(model, fold.train)
