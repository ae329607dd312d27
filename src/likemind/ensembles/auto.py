"""The model with no settings to choose.

1. It holds out part of the training data: the latest rows of a log, or else random ones.
2. It tries the models that the data can feed and that suit its size, for ratings and for lists.
3. It tunes the best two of each kind on the held-out rows, unless they learn their own settings.
4. It blends them as `blend` does, and fits the members that count again on all the rows.
"""

import math
import time
from collections.abc import Sequence

import numpy as np

from likemind.data.dataset import Dataset
from likemind.data.implicit import SECONDS_PER_DAY
from likemind.ensembles.blend import Lineup, Stack, usable_folds
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric
from likemind.experiments.lineup import Size, default_lineup, estimated_seconds
from likemind.experiments.self_validation import ValidationSettings
from likemind.experiments.tuning import Trial, best_trial, free_space, tune, variant
from likemind.models import registry
from likemind.models.model import Model
from likemind.support.errors import LikemindError
from likemind.support.progress import Progress
from likemind.support.settings import setting

# Each starts with a cheap model that suits any data, and goes on from the likeliest to help.
_FOR_RATINGS = (
    *("bias", "bayesian-fm", "bayesian-fm:ordinal=true", "item-knn", "mf", "user-knn"),
    *("frequentist", "content"),
)
_FOR_LISTS = (
    *("popular", "recurrent", "ease", "ials", "slim", "bpr", "rp3beta", "item-knn", "user-knn"),
    *("content", "segment"),
)
_WITH_RECENCY = ("popular", "ease", "ials")
_HALF_LIVES_IN_SPAN = 6
_SELF_TUNING = ("bayesian-fm", "mf", "recurrent")
_TUNED_MODELS, _MOST_TRIALS = 2, 16
_TUNING_SECONDS = 60  # for each model, on one core, as estimated from the data's shape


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
            models = list(map(registry.model, _candidates(kind, data, folds)))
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
        results = ", ".join(f"{trial.model.spec} {trial.value:.4f}" for trial in trials)
        self.findings.append(f"Held-out {goal.name} before tuning: {results}.")
        return trials

    def _trials_for(self, model: Model, folds: Sequence[Fold]) -> int:
        if model.name in _SELF_TUNING or not free_space(model):
            return 0
        if self.settings.trials is not None:
            return self.settings.trials
        cost = estimated_seconds(model.name, Size.of(folds[0].train)) * len(folds)
        return int(_TUNING_SECONDS / max(cost, _TUNING_SECONDS / _MOST_TRIALS))

    def _tuned(self, models: list[Model], folds: Sequence[Fold], goal: Metric) -> list[Model]:
        def measure(model: Model) -> float:
            if model.spec in known:
                return known[model.spec]
            results = [evaluate(variant(model), fold, [goal]) for fold in folds]
            return float(np.mean([result.value(goal.name) for result in results]))

        screened = self._screened(models, folds, goal)
        known = {trial.model.spec: trial.value for trial in screened}
        models = [trial.model for trial in screened]
        best_of_each: dict[str, Model] = {}
        for model in models:
            best_of_each.setdefault(model.name, model)
        for model in list(best_of_each.values())[:_TUNED_MODELS]:
            if (trials := self._trials_for(model, folds)) < 2:
                continue
            seed = self.settings.seed
            tried = tune(model, folds[0], goal, trials, seed, measure, self._out_of_time)
            best = best_trial(tried, goal)
            outcome = "kept its defaults"
            if best.model.spec != model.spec:
                models.append(best.model)
                outcome = f"{best.model.spec} reaches {goal.name} {best.value:.4f}"
            self.findings.append(f"Tuned {model.name} over {len(tried)} settings: {outcome}.")
        return models


def _candidates(kind: str, data: Dataset, folds: Sequence[Fold]) -> list[str]:
    if kind == "rating":
        return list(_FOR_RATINGS)
    specs = list(_FOR_LISTS)
    if data.rows.time is None or not folds:
        return specs
    # Runs of items in time order add rows, which pays only where users outnumber items anyway.
    if len(data.users) > np.count_nonzero(data.popularity):
        specs.append("ease:locality=0.5")
    days = (data.end_time - data.rows.time.min()) / SECONDS_PER_DAY
    if days and _looks_ahead(folds[0]):
        specs += [f"{name}:half_life={days / _HALF_LIVES_IN_SPAN:.3g}" for name in _WITH_RECENCY]
    return specs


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
    kind = "ratings" if data.has_ratings and not data.event_types else "events"
    lists = (
        "Users come back to items, so lists may repeat them"
        if repeats
        else "Lists are of new items"
    )
    return f"The data is {len(data):,} {kind}{present and f', with {present}'}. {lists}."
