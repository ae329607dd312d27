"""The model with no settings to choose.

1. It holds out part of the training data: the latest rows of a log, or else random ones.
2. It tries the models that the data can feed and that suit its size, for ratings and for lists.
3. It tunes the best two of each kind on the held-out rows, unless they learn their own settings.
4. It blends them as `blend` does, and fits the members that count again on all the rows.

On more than 3 million rows it compares models on a sample of the users, and by default tunes none.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from likemind._core.errors import LikemindError
from likemind._core.progress import Progress
from likemind._core.settings import setting
from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.ensembles.stack import Candidates, Stack
from likemind.ensembles.validation import Validation
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric
from likemind.experiments.lineup import TOO_SLOW, auto_candidates, default_lineup
from likemind.experiments.self_validation import ValidationSettings
from likemind.experiments.tuning import Trial, best_trial, free_space, tune, variant
from likemind.models import registry
from likemind.models.base import Model
from likemind.models.selection import DataSize

_HALF_LIVES_IN_SPAN = 6
_TUNED_MODELS, _MOST_TRIALS = 2, 16
_LARGE_CATALOGUE = 5000  # items
_FARTHEST_BEHIND = 0.25  # as a share of the best value: tuning makes up no more
_TUNING_SECONDS = 32  # for each model, on one core, as estimated from the data's shape


class AutoSettings(ValidationSettings):
    trials: int | None = setting(
        None,
        f"The budget: the settings tried for each tuned model. By default {_MOST_TRIALS}, and "
        "fewer on large data.",
        ge=0,
    )
    seconds: float | None = setting(
        None,
        "Stop trying models and settings after this long, and finish. The result then depends "
        "on the machine's speed.",
        gt=0,
    )


class Auto(Stack):
    """Looks at the data, then picks, tunes and blends the models that suit it.

    Example:
        >>> model = lm.Auto(goal="lists", seconds=0.01).fit(lm.load("demo:rows=2000"))
        >>> len(model.recommend(["u1"], n=3))
        3
    """

    name = "auto"
    settings: AutoSettings

    def _candidates(self, data: Dataset, validation: Validation) -> Candidates:
        deadline = time.monotonic() + (self.settings.seconds or math.inf)
        goals = self.goals(data)
        self.findings.insert(0, _data_in_words(data, self.for_repeats))
        _, left_out = default_lineup(data, list(goals.values()), 1, self.for_repeats)
        if validation.is_sample:
            left_out["user-knn"] = TOO_SLOW  # to serve, since each answer searches all users
        half_life = _half_life(data, validation.folds)
        specs = {kind: auto_candidates(kind, data, half_life) for kind in goals}
        named = {spec for each in specs.values() for spec in each}
        if slow := [name for name, why in left_out.items() if why == TOO_SLOW and name in named]:
            self.findings.append(f"Left out as slow on this data: {', '.join(slow)}.")
        chosen = {}
        for kind, goal in goals.items():
            candidates = map(registry.model, specs[kind])
            models = [model for model in candidates if model.name not in left_out]
            if folds := validation.usable(kind):
                search = _ModelSearch(
                    validation, folds, goal, deadline, self.settings, self.findings
                )
                models = search.run(models)
            chosen[kind] = models
        return chosen


@dataclass
class _ModelSearch:
    """The search for the best models by one metric."""

    validation: Validation
    folds: list[Fold]
    goal: Metric
    deadline: float
    settings: AutoSettings
    findings: list[str]

    def run(self, models: list[Model]) -> list[Model]:
        """The models that could be fitted, best first, and then any tuned ones that did better."""
        screened = self._screened(models)
        best_of_each: dict[str, Trial] = {}
        for trial in screened:
            best_of_each.setdefault(trial.model.name, trial)
        leaders, best = list(best_of_each.values())[:_TUNED_MODELS], screened[0].value
        tuned = [
            self._tuned(each)
            for each in leaders
            if abs(each.value - best) <= _FARTHEST_BEHIND * best
        ]
        return [*(trial.model for trial in screened), *filter(None, tuned)]

    def _out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def _screened(self, models: list[Model]) -> list[Trial]:
        goal, trials = self.goal, list[Trial]()
        with Progress("Trying models", len(models)) as progress:
            for model in models:
                if trials and self._out_of_time():
                    self.findings.append(f"Time ran out before {model.name} was tried.")
                    break
                progress.advance(0, f"Trying {model.name}")
                try:
                    value = _measured(model, self.folds, goal, self.validation.fitted)
                    trials.append(Trial(model, value))
                except LikemindError as error:
                    self.findings.append(f"Left out {model.name}: {error}")
                progress.advance()
        trials.sort(key=lambda trial: trial.loss(goal))
        results = ", ".join(f"{trial.model.spec} {trial.value:.4f}" for trial in trials)
        self.findings.append(f"Held-out {goal.name} before tuning: {results}.")
        return trials

    def _tuned(self, start: Trial) -> Model | None:
        model, folds, goal = _bounded(start.model, self.folds[0].train), self.folds, self.goal

        # A cluster gets this function, so it holds neither `self` nor the fitted models.
        def measure(proposed: Model) -> float:
            return start.value if proposed.spec == model.spec else _measured(proposed, folds, goal)

        if (budget := self._budget(model)) < 2 or self._out_of_time():
            return None
        trials = tune(model, goal, budget, measure, self.settings.seed, self._out_of_time)
        best = best_trial(trials, goal)
        improved = best.model.spec != model.spec
        reached = f"{best.model.spec} reaches {goal.name} {best.value:.4f}"
        outcome = reached if improved else "kept its defaults"
        self.findings.append(f"Tuned {model.name} over {len(trials)} settings: {outcome}.")
        return best.model if improved else None

    def _budget(self, model: Model) -> int:
        if model.selection is None or not model.selection.tune or not free_space(model):
            return 0
        if self.settings.trials is not None:
            return self.settings.trials
        if self.validation.is_sample:
            return 0  # the best penalties for a sample are not the best for all the data
        cost = model.selection.seconds(DataSize.of(self.folds[0].train)) * len(self.folds)
        return int(_TUNING_SECONDS / max(cost, _TUNING_SECONDS / _MOST_TRIALS))


def _bounded(model: Model, data: Dataset) -> Model:
    """Few users keep ease quick on a large catalogue, unless `locality` cuts them into many."""
    items = np.count_nonzero(data.popularity)
    if "locality" in free_space(model) and items > max(len(data.users), _LARGE_CATALOGUE):
        return variant(model, locality=0)
    return model


def _fitted_anew(model: Model, fold: Fold) -> Model:
    return variant(model).fit(fold.train)


def _measured(
    model: Model,
    folds: Sequence[Fold],
    goal: Metric,
    fit: Callable[[Model, Fold], Model] = _fitted_anew,
) -> float:
    results = [evaluate(fit(model, fold), fold, [goal], fit=False) for fold in folds]
    return float(np.mean([result.value(goal.name) for result in results]))


def _half_life(data: Dataset, folds: Sequence[Fold]) -> float | None:
    """The one to try, in days, where validation looks ahead in time."""
    if data.rows.time is None or not folds or not _looks_ahead(folds[0]):
        return None
    return (data.end_time - data.start_time) / SECONDS_PER_DAY / _HALF_LIVES_IN_SPAN or None


def _looks_ahead(fold: Fold) -> bool:
    times = fold.test.rows.time
    return fold.timed or (times is not None and times.min() >= fold.train.end_time)


def _data_in_words(data: Dataset, repeats: bool) -> str:
    extras = {
        "time": data.rows.time is not None,
        "context": data.context,
        "user attributes": data.users.attributes.width,
        "item attributes": data.items.attributes.width,
    }
    present = ", ".join(name for name, has in extras.items() if has)
    lists = (
        "Users come back to items, so lists may repeat them"
        if repeats
        else "Lists are of new items"
    )
    return f"The data is {len(data):,} {data.kind}{present and f', with {present}'}. {lists}."
