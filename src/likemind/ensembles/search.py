"""The search for the best single models by one metric: trying each, then tuning the leaders."""

import time
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from likemind._core.errors import LikemindError
from likemind._core.progress import Progress
from likemind._core.specs import format_spec
from likemind.data.dataset import Dataset
from likemind.ensembles.validation import Validation, value_on
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric
from likemind.experiments.tuning import Trial, best_trial, free_space, tune, variant
from likemind.models.base import Model
from likemind.models.selection import DataSize

_TUNED_MODELS, MOST_TRIALS = 2, 16
_LARGE_CATALOGUE = 5000  # items
_FARTHEST_BEHIND = 0.25  # as a share of the best value: other settings make up no more
_TUNING_SECONDS = 32  # for each model, on one core, as estimated from the data's shape


@dataclass
class ModelSearch:
    """The search for the best models by one metric."""

    validation: Validation
    folds: list[Fold]
    goal: Metric
    deadline: float
    trials: int | None  # for each tuned model; None for as many as its cost allows
    most_trials: int  # where `trials` is None
    seed: int
    findings: list[str]

    def run(self, models: list[Model]) -> list[Model]:
        """The models that could be fitted, best first, and then any tuned ones that did better."""
        screened = self._screened(models)
        best_of_each: dict[str, Trial] = {}
        for trial in screened:
            best_of_each.setdefault(trial.model.name, trial)
        leaders = list(best_of_each.values())[:_TUNED_MODELS]
        tuned = [self._tuned(each) for each in leaders if self._can_win(each, screened)]
        kept = []
        for trial in screened:
            is_best = trial is best_of_each[trial.model.name]
            if (draft := self.validation.draft(trial.model)) and is_best:
                self.findings.append(
                    f"Compared {format_spec(trial.model.name, draft)}, to save time."
                )
            if is_best or not draft:
                kept.append(trial.model)
        return [*kept, *filter(None, tuned)]

    def _can_win(self, trial: Trial, trials: list[Trial]) -> bool:
        best = best_trial(trials, self.goal).value
        return abs(trial.value - best) <= _FARTHEST_BEHIND * best

    def _out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def _screened(self, models: list[Model]) -> list[Trial]:
        goal, trials = self.goal, list[Trial]()
        with Progress("Trying models", len(models)) as progress:
            for model in models:
                if trials and self._out_of_time():
                    self.findings.append(f"Time ran out before {model.name} was tried.")
                    break
                kin = [trial for trial in trials if trial.model.name == model.name]
                is_baseline = model.selection is not None and model.selection.baseline
                if kin and not is_baseline and not self._can_win(kin[0], trials):
                    progress.advance()
                    continue
                progress.advance(0, f"Trying {model.name}")
                try:
                    value = fmean(self.validation.value(model, fold, goal) for fold in self.folds)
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
            if proposed.spec == model.spec:
                return start.value
            return fmean(value_on(variant(proposed).fit(each.train), each, goal) for each in folds)

        if (budget := self._budget(model)) < 2 or self._out_of_time():
            return None
        trials = tune(model, goal, budget, measure, self.seed, self._out_of_time)
        best = best_trial(trials, goal)
        improved = best.model.spec != model.spec
        reached = f"{best.model.spec} reaches {goal.name} {best.value:.4f}"
        outcome = reached if improved else "kept its defaults"
        self.findings.append(f"Tuned {model.name} over {len(trials)} settings: {outcome}.")
        return best.model if improved else None

    def _budget(self, model: Model) -> int:
        if model.selection is None or not model.selection.tune or not free_space(model):
            return 0
        if self.trials is not None:
            return self.trials
        if self.validation.is_sample:
            return 0  # the best penalties for a sample are not the best for all the data
        cost = model.selection.seconds(DataSize.of(self.folds[0].train)) * len(self.folds)
        affordable = int(_TUNING_SECONDS / max(cost, _TUNING_SECONDS / MOST_TRIALS))
        return affordable * self.most_trials // MOST_TRIALS


def _bounded(model: Model, data: Dataset) -> Model:
    """Few users keep ease quick on a large catalogue, unless `locality` cuts them into many."""
    items = np.count_nonzero(data.popularity)
    if "locality" in free_space(model) and items > max(len(data.users), _LARGE_CATALOGUE):
        return variant(model, locality=0)
    return model
