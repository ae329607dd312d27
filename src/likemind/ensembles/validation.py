"""The held-out rows on which an ensemble judges models, and the fits that it reuses."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from likemind._core.cluster import cluster_threads, spread
from likemind.data.bots import without_bots
from likemind.data.dataset import Dataset
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric
from likemind.experiments.tuning import variant
from likemind.models.base import Model
from likemind.models.selection import DataSize

Result = TypeVar("Result")
_SECONDS_WORTH_A_DRAFT = 3  # on one core, as estimated from the data's shape


class Fits(dict[Hashable, Any]):
    """Each model is fitted once on each training set, however often it is used."""

    def shared(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self:
            self[key] = compute()
        result: Result = self[key]
        return result

    def fitted(self, model: Model, data: Dataset) -> Model:
        return self.shared((model.spec, data), lambda: variant(model).fit(data))

    def spread(self, models: Sequence[Model], datasets: Sequence[Dataset]) -> None:
        """On a cluster, make all of these fits at once. Only their states travel back."""
        jobs = {(each.spec, data): variant(each) for data in datasets for each in models}
        jobs = {key: model for key, model in jobs.items() if key not in self}
        if len(jobs) < 2 or not cluster_threads():
            return
        pairs = [(model, data) for (_, data), model in jobs.items()]

        def fit(place: int) -> dict[str, Any]:
            return variant(pairs[place][0]).fit(pairs[place][1]).get_state()

        for (model, data), state in zip(pairs, spread(fit, range(len(pairs))), strict=True):
            model._data = without_bots(data)
            model.set_state(state)
            self[model.spec, data] = model


@dataclass
class Validation:
    folds: list[Fold]
    is_sample: bool  # whether the folds hold only some of the data's users
    fits: Fits = field(default_factory=Fits)
    drafts: bool = False  # whether slow models are judged by rougher fits

    @property
    def repeats(self) -> bool:
        return any(fold.relevance.repeats for fold in self.folds)

    def usable(self, kind: str) -> list[Fold]:
        """The folds that can tell models apart, for "rating" or for "list"."""
        if kind == "rating":
            return [f for f in self.folds if f.train.has_ratings and len(f.rating_test.ratings)]
        return [fold for fold in self.folds if not fold.list_test.queries.cold_start.all()]

    def draft(self, model: Model) -> Mapping[str, Any]:
        """The settings that stand in for a slow model's own on the folds, if any."""
        selection, data = model.selection, self.folds[0].train
        if not self.drafts or selection is None or not selection.draft:
            return {}
        is_slow = selection.seconds(DataSize.of(data)) > _SECONDS_WORTH_A_DRAFT
        return selection.draft if is_slow else {}

    def fitted(self, model: Model, fold: Fold) -> Model:
        draft = self.draft(model)
        return self.fits.fitted(variant(model, **draft) if draft else model, fold.train)

    def value(self, model: Model, fold: Fold, goal: Metric) -> float:
        return self.fits.shared(
            (model.spec, fold, goal.name), lambda: value_on(self.fitted(model, fold), fold, goal)
        )


def value_on(fitted: Model, fold: Fold, goal: Metric) -> float:
    return evaluate(fitted, fold, [goal], fit=False).value(goal.name)
