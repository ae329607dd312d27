"""The held-out rows on which an ensemble judges models."""

from dataclasses import dataclass, field

from likemind.evaluation.fold import Fold
from likemind.experiments.tuning import variant
from likemind.models.base import Model


@dataclass
class Validation:
    folds: list[Fold]
    is_sample: bool  # whether the folds hold only some of the data's users
    _fitted: dict[tuple[str, Fold], Model] = field(default_factory=dict)

    def usable(self, kind: str) -> list[Fold]:
        """The folds that can tell models apart, for "rating" or for "list"."""
        if kind == "rating":
            return [f for f in self.folds if f.train.has_ratings and len(f.rating_test.ratings)]
        return [fold for fold in self.folds if not fold.list_test.queries.cold_start.all()]

    def fitted(self, model: Model, fold: Fold) -> Model:
        """Each model is fitted once on each fold, however often it is judged."""
        if (model.spec, fold) not in self._fitted:
            self._fitted[model.spec, fold] = variant(model).fit(fold.train)
        return self._fitted[model.spec, fold]
