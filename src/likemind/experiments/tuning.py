"""Choosing a model's settings on a validation fold, with Optuna's seeded TPE sampler."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from likemind._core.cluster import spread
from likemind._core.errors import LikemindError
from likemind._core.progress import Progress
from likemind._core.settings import Range
from likemind.evaluation.metrics import Metric
from likemind.models.base import Model

_ROUND, _MOST_RANDOM_TRIALS = 4, 10
_SIGNIFICANT_DIGITS = 3


class Trial(NamedTuple):
    model: Model  # not fitted
    value: float  # NaN if the model could not be fitted with these settings

    def loss(self, metric: Metric) -> float:
        """The lower the better."""
        if math.isnan(self.value):
            return math.inf
        return -self.value if metric.higher_is_better else self.value


def variant(model: Model, **changes: Any) -> Model:
    """An untrained model with the same named settings, but for `changes`."""
    named = model.settings.model_fields_set
    return type(model)(**({key: value for key, value in model.settings if key in named} | changes))


def free_space(model: Model) -> dict[str, Range | Sequence[Any]]:
    """The declared search space, less the settings that were named."""
    space = model.settings_class.search_space()
    return {name: space[name] for name in space if name not in model.settings.model_fields_set}


class Search:
    """Up to `budget` settings to try, of which the first is the model as it is.

    They come in rounds, which can run side by side. A round depends only on the seed and the
    earlier rounds' values, so a search is the same on any machine, and resumes by replaying.
    """

    def __init__(self, model: Model, metric: Metric, budget: int, seed: int = 0) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.metric, self._model, self._space = metric, model, free_space(model)
        self._left = budget - 1 if self._space else 0
        random_trials = min(max(budget // 3, _ROUND - 1), _MOST_RANDOM_TRIALS)
        self._study = optuna.create_study(
            direction="maximize" if self.metric.higher_is_better else "minimize",
            sampler=optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=random_trials, constant_liar=True
            ),
        )
        self._tried: dict[str, Trial] = {}
        self._asked: list[tuple[Any, str]] = []  # Optuna's open trials, and their settings

    @property
    def trials(self) -> list[Trial]:
        return list(self._tried.values())

    def propose(self) -> list[Model]:
        """The next round, or nothing at the end. Give each to `record` before asking again."""
        fresh: dict[str, Model] = {}
        if not self._tried:
            fresh[_identity(self._model)] = variant(self._model)
            defaults = {name: getattr(self._model.settings, name) for name in self._space}
            if all(_holds(self._space[name], value) for name, value in defaults.items()):
                self._study.enqueue_trial(defaults)
                self._asked.append((self._ask(), _identity(self._model)))
        else:
            self._close_round()
        while len(fresh) < _ROUND and self._left > 0:
            self._left -= 1
            asked, identity = self._ask(), ""
            with suppress(LikemindError):  # such as two settings that contradict each other
                model = variant(self._model, **{k: _rounded(v) for k, v in asked.params.items()})
                if (identity := _identity(model)) not in self._tried:
                    fresh.setdefault(identity, model)
            self._asked.append((asked, identity))
        return list(fresh.values())

    def record(self, model: Model, value: float) -> None:
        self._tried[_identity(model)] = Trial(model, value)

    def _ask(self) -> Any:
        return self._study.ask({name: _distribution(each) for name, each in self._space.items()})

    def _close_round(self) -> None:
        from optuna.trial import TrialState

        for asked, identity in self._asked:
            if identity in self._tried and math.isfinite(value := self._tried[identity].value):
                self._study.tell(asked, value)
            else:
                self._study.tell(asked, state=TrialState.FAIL)
        self._asked.clear()


def tune(
    model: Model,
    metric: Metric,
    trials: int,
    measure: Callable[[Model], float],
    seed: int = 0,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Trial]:
    """Run a `Search` to its end. `measure` gives the value of a model's settings."""
    search = Search(model, metric, trials, seed)

    def value_of(proposed: Model) -> float:
        try:
            return measure(proposed)
        except LikemindError:  # such as too many factors for the free memory
            return math.nan

    with Progress(f"Tuning {model.name}", trials) as progress:
        while models := search.propose():
            for proposed, value in zip(models, spread(value_of, models), strict=True):
                search.record(proposed, value)
                progress.advance()
                if should_stop():
                    return search.trials
    return search.trials


def best_trial(trials: Sequence[Trial], metric: Metric) -> Trial:
    """Of equally good trials, the earliest."""
    return min(trials, key=lambda trial: trial.loss(metric))


def _identity(model: Model) -> str:
    return model.settings.model_dump_json()


def _distribution(values: Range | Sequence[Any]) -> Any:
    from optuna import distributions

    if not isinstance(values, Range):
        return distributions.CategoricalDistribution(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return distributions.IntDistribution(values.low, values.high, log=values.log)
    return distributions.FloatDistribution(values.low, values.high, log=values.log)


def _holds(values: Range | Sequence[Any], value: Any) -> bool:
    if isinstance(values, Range):
        return isinstance(value, int | float) and values.low <= value <= values.high
    return value in values


def _rounded(value: Any) -> Any:
    """So that the spec of a trial is short, and is exactly what ran."""
    return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") if isinstance(value, float) else value
