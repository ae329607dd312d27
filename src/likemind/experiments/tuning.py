"""Choosing a model's settings on a validation fold, with Optuna's seeded TPE sampler."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric, parse_metric
from likemind.models.model import Model
from likemind.support.errors import LikemindError
from likemind.support.progress import steps
from likemind.support.settings import Range

_MOST_RANDOM_TRIALS = 10
_SIGNIFICANT_DIGITS = 3


class Trial(NamedTuple):
    model: Model  # not fitted
    value: float  # NaN if the model could not be fitted with these settings


def variant(model: Model, **changes: Any) -> Model:
    """An untrained model with the same named settings, but for `changes`."""
    named = model.settings.model_fields_set
    return type(model)(**({key: value for key, value in model.settings if key in named} | changes))


def free_space(model: Model) -> dict[str, Range | Sequence[Any]]:
    """The declared search space, less the settings that were named."""
    space = model.settings_class.search_space()
    return {name: space[name] for name in space if name not in model.settings.model_fields_set}


def tune(
    model: Model,
    fold: Fold,
    metric: str | Metric,
    trials: int,
    seed: int = 0,
    measure: Callable[[Model], float] | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> list[Trial]:
    """Try up to `trials` settings, of which the first is the model as it is.

    `measure` fits and scores a model in place of `evaluate`. Each proposal depends only on the seed
    and the earlier values, so a `measure` that remembers its answers resumes a search.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    goal, space = parse_metric(metric), free_space(model)
    measure = measure or (lambda tried: evaluate(tried, fold, [goal]).value(goal.name))
    random_trials = min(max(trials // 3, 2), _MOST_RANDOM_TRIALS)
    study = optuna.create_study(
        direction="maximize" if goal.higher_is_better else "minimize",
        sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=random_trials),
    )
    distributions = {name: _distribution(values) for name, values in space.items()}
    first = Trial(variant(model), measure(variant(model)))
    tried = {first.model.settings.model_dump_json(): first}
    defaults = {name: getattr(model.settings, name) for name in space}
    if math.isfinite(first.value) and all(_holds(space[name], defaults[name]) for name in space):
        known = optuna.create_trial(params=defaults, distributions=distributions, value=first.value)
        study.add_trial(known)

    def value_of(changes: Mapping[str, Any]) -> float:
        try:
            candidate = variant(model, **changes)
        except LikemindError:
            return math.nan
        if (key := candidate.settings.model_dump_json()) not in tried:
            try:
                tried[key] = Trial(candidate, measure(variant(candidate)))
            except LikemindError:  # such as too many factors for the free memory
                tried[key] = Trial(candidate, math.nan)
        return tried[key].value

    for _ in steps(f"Tuning {model.name}", trials - 1 if space else 0):
        if should_stop():
            break
        proposal = study.ask(distributions)
        value = value_of({name: _rounded(value) for name, value in proposal.params.items()})
        if math.isfinite(value):
            study.tell(proposal, value)
        else:
            study.tell(proposal, state=optuna.trial.TrialState.FAIL)
    return list(tried.values())


def best_trial(trials: Sequence[Trial], metric: str | Metric) -> Trial:
    """Of equally good trials, the earliest."""
    sign = -1 if parse_metric(metric).higher_is_better else 1
    return min(
        trials, key=lambda trial: math.inf if math.isnan(trial.value) else sign * trial.value
    )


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
