"""The model with no settings to choose.

1. It holds out part of the training data: the latest rows of a log, or else random ones.
2. It tries the models that the data can feed and that suit its size, for ratings and for lists.
3. It tunes the best two of each kind on the held-out rows.
4. It blends them as `blend` does, and fits the members that count again on all the rows.
"""

import math
import time
from collections.abc import Sequence

import numpy as np

from likemind.data.dataset import Dataset
from likemind.ensembles.blend import Lineup, Stack, usable_folds
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric
from likemind.experiments.lineup import default_lineup
from likemind.experiments.self_validation import ValidationSettings
from likemind.experiments.tuning import Trial, best_trial, free_space, tune, variant
from likemind.models import registry
from likemind.models.model import Model
from likemind.support.errors import LikemindError
from likemind.support.progress import Progress
from likemind.support.settings import setting

# Each starts with a cheap model that suits any data, and goes on from the likeliest to help.
_CANDIDATES = {
    "rating": ("bias", "bayesian-fm", "item-knn", "mf", "user-knn", "frequentist", "content"),
    "list": (
        *("popular", "recurrent", "ease", "ials", "slim", "bpr"),
        *("rp3beta", "item-knn", "user-knn", "content", "segment"),
    ),
}
_SELF_TUNING = ("bayesian-fm", "mf", "recurrent")
_TUNED_MODELS = 2
_MOST_TRIALS, _ROWS_FOR_ALL_TRIALS = 16, 10_000_000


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
    """Looks at the data, then picks, tunes and blends the models that suit it."""

    name = "auto"
    settings: AutoSettings

    def learn(self, data: Dataset) -> None:
        self._deadline = time.monotonic() + (self.settings.seconds or math.inf)
        # The models tried with their default settings, by fold and spec, for the blend to reuse.
        self._tried: dict[tuple[Fold, str], Model] = {}
        try:
            super().learn(data)
        finally:
            del self._tried

    def fitted_on(self, fold: Fold, models: Sequence[Model]) -> list[Model]:
        for model in models:
            if (fold, model.spec) not in self._tried:
                self._tried[fold, model.spec] = variant(model).fit(fold.train)
        return [self._tried[fold, model.spec] for model in models]

    def lineup(self, data: Dataset, folds: Sequence[Fold]) -> Lineup:
        goals = self.goals(data)
        self.findings.append(_data_in_words(data, self.for_repeats))
        too_costly = default_lineup(data, list(goals.values()), folds=1)[1]
        lineup = {}
        for kind, goal in goals.items():
            models = [registry.model(name) for name in _CANDIDATES[kind]]
            models = [
                model
                for model in models
                if model.name not in too_costly
                and not model.unmet_needs(data)
                and (self.for_repeats or not model.recommends_repeats)
            ]
            usable = usable_folds(kind, folds)
            lineup[kind] = self._tuned(models, usable, goal) if usable else models[:1]
        return lineup

    def _out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def _screened(self, models: list[Model], folds: Sequence[Fold], goal: Metric) -> list[Trial]:
        """Each model's result with its default settings, best first."""
        trials: list[Trial] = []
        with Progress("Trying models", len(models)) as progress:
            for model in models:
                if trials and self._out_of_time():
                    self.findings.append(f"Time ran out before {model.name} was tried.")
                    break
                progress.advance(0, f"Trying {model.name}")
                try:
                    fitted = [(self.fitted_on(fold, [model])[0], fold) for fold in folds]
                    values = [
                        evaluate(*each, [goal], fit=False).value(goal.name) for each in fitted
                    ]
                    trials.append(Trial(model, float(np.mean(values))))
                except LikemindError as error:
                    self.findings.append(f"Left out {model.name}: {error}")
                progress.advance()
        trials.sort(key=lambda trial: -trial.value if goal.higher_is_better else trial.value)
        results = ", ".join(f"{trial.model.name} {trial.value:.4f}" for trial in trials)
        self.findings.append(f"Held-out {goal.name} with default settings: {results}.")
        return trials

    def _tuned(self, models: list[Model], folds: Sequence[Fold], goal: Metric) -> list[Model]:
        def measure(model: Model) -> float:
            if model.spec in known:
                return known[model.spec]
            results = [evaluate(variant(model), fold, [goal]) for fold in folds]
            return float(np.mean([result.value(goal.name) for result in results]))

        screened = self._screened(models, folds, goal)
        known = {trial.model.spec: trial.value for trial in screened}
        models = [trial.model for trial in screened]
        trials = self.settings.trials
        if trials is None:
            trials = min(_ROWS_FOR_ALL_TRIALS // len(self.data), _MOST_TRIALS)
        tunable = [each for each in models if each.name not in _SELF_TUNING and free_space(each)]
        for model in tunable[: _TUNED_MODELS if trials > 1 else 0]:
            seed = self.settings.seed
            tried = tune(model, folds[0], goal, trials, seed, measure, self._out_of_time)
            best = best_trial(tried, goal)
            outcome = "kept its defaults"
            if best.model.spec != model.spec:
                models.append(best.model)
                outcome = f"{best.model.spec} reaches {goal.name} {best.value:.4f}"
            self.findings.append(f"Tuned {model.name} over {len(tried)} settings: {outcome}.")
        return models


def _data_in_words(data: Dataset, repeats: bool) -> str:
    extras = {
        "time": data.rows.time is not None,
        "context": data.context,
        "user attributes": data.users.attributes.width,
        "item attributes": data.items.attributes.width,
    }
    present = ", ".join(name for name, has in extras.items() if has)
    kind = "ratings" if data.has_ratings and not data.event_types else "events"
    lists = (
        "Users come back to items, so lists may repeat them"
        if repeats
        else "Lists are of new items"
    )
    return f"The data is {len(data):,} {kind}{present and f', with {present}'}. {lists}."
