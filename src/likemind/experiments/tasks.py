"""The unit of work: one model on one fold. Tasks and outcomes are small, and can be pickled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from likemind.data.dataset import Dataset
from likemind.data.sharing import SharedWork
from likemind.evaluation.evaluate import Measurement, evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric, by_ranking
from likemind.evaluation.protocol import Protocol
from likemind.experiments.cache import Cache, Entry
from likemind.experiments.samples import sample_lists
from likemind.experiments.self_validation import SelfValidating
from likemind.experiments.tuning import best_trial, free_space, tune, variant
from likemind.models.model import Model
from likemind.support.errors import LikemindError


class Task(NamedTuple):
    model: Model  # not fitted
    fold: int
    metrics: tuple[Metric, ...]
    in_grid: bool  # whether the next tasks could reuse its work


@dataclass
class Outcome:
    error: str | None = None
    refused: bool = False  # whether the model gave that error on purpose
    reused: bool = True  # whether all of it came from the cache
    measurements: dict[str, Measurement] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    fitted: list[str] = field(default_factory=list)  # the specs after tuning
    trials: list[dict[str, Any]] = field(default_factory=list)
    samples: list[dict[str, Any]] = field(default_factory=list)
    overview: dict[str, Any] | None = None


@dataclass(eq=False)
class _OpenFold:
    number: int
    fold: Fold
    protocol: Protocol
    sharing_family: str | None = None

    @cached_property
    def validation(self) -> Fold:
        return self.protocol.validation_fold(self.fold.train)

    def share_for(self, family: str | None) -> None:
        if family != self.sharing_family:
            self.sharing_family = family
            self.fold.train.shared_work = SharedWork() if family else None


@dataclass(eq=False)
class Workspace:
    """What the tasks of one experiment have in common. It keeps one fold in memory."""

    data: Dataset
    test: Dataset | None
    protocol: Protocol
    trials: int
    cache: Cache
    _open: _OpenFold | None = None

    def open(self, number: int) -> _OpenFold:
        if self._open is None or self._open.number != number:
            self._open = None  # frees the last fold before the next is built
            fold = self.protocol.fold(self.data, number, self.test)
            self._open = _OpenFold(number, fold, self.protocol)
        return self._open


def map_tasks(tasks: Iterable[Task], workspace: Workspace) -> Iterator[Outcome]:
    """The one place that decides where tasks run. Outcomes come in the order of the tasks."""
    return (perform(task, workspace) for task in tasks)


def perform(task: Task, workspace: Workspace) -> Outcome:
    """A model's failure is an outcome like any other."""
    opened = workspace.open(task.fold)
    opened.share_for(task.model.name if task.in_grid else None)
    outcome = Outcome()
    try:
        for model, metrics in _settled(task, opened, workspace, outcome):
            entry = _measured(model, opened, metrics, workspace.cache, outcome)
            outcome.measurements |= entry.measurements
            outcome.costs |= entry.facts["costs"]
            outcome.fitted.append(model.spec)
            outcome.samples += entry.facts["samples"]
            outcome.overview = outcome.overview or entry.facts["overview"]
    except LikemindError as error:
        return Outcome(str(error), refused=True, reused=False)
    except Exception as error:
        return Outcome(f"{type(error).__name__}: {error}", reused=False)
    return outcome


def _settled(
    task: Task, opened: _OpenFold, workspace: Workspace, outcome: Outcome
) -> Iterator[tuple[Model, Sequence[Metric]]]:
    """The model to measure for some metrics. Ratings and lists are each tuned on their own."""
    model = task.model
    if not workspace.trials or not free_space(model):
        yield model, task.metrics
        return
    for kind, metrics in by_ranking(task.metrics).items():
        if kind == "list" or model.predicts_ratings:
            yield _tuned(model, opened, metrics[0], workspace, outcome), metrics


def _tuned(
    model: Model, opened: _OpenFold, goal: Metric, workspace: Workspace, outcome: Outcome
) -> Model:
    def measure(tried: Model) -> float:
        def compute() -> Entry:
            outcome.reused = False
            value = evaluate(_fresh(tried, opened, [goal]), fold, [goal]).value(goal.name)
            return Entry({}, {"": Measurement(value)})

        key = "trial", opened.number, goal.name
        return workspace.cache.remembered(key, tried, compute).measurements[""].value

    fold = opened.validation
    trials = tune(model, fold, goal, workspace.trials, fold.judging.seed, measure)
    best = best_trial(trials, goal)
    outcome.trials += [
        {
            "trial": number,
            "spec": trial.model.spec,
            "metric": goal.name,
            "value": trial.value,
            "chosen": trial is best,
        }
        for number, trial in enumerate(trials, 1)
    ]
    return best.model


def _fresh(model: Model, opened: _OpenFold, metrics: Sequence[Metric]) -> Model:
    fresh = variant(model)
    if isinstance(fresh, SelfValidating):
        fresh.follow(opened.protocol, metrics)
    return fresh


def _measured(
    model: Model, opened: _OpenFold, metrics: Sequence[Metric], cache: Cache, outcome: Outcome
) -> Entry:
    def compute() -> Entry:
        outcome.reused = False
        fitted = _fresh(model, opened, metrics)
        result = evaluate(fitted, opened.fold, metrics)
        facts: dict[str, Any] = {"costs": result.costs, "samples": [], "overview": None}
        if opened.number == 0:
            facts["overview"] = fitted.overview()
            if result.lists is not None:
                facts["samples"] = sample_lists(opened.fold, result.lists)
        return Entry(facts, result.measurements)

    key = "test", opened.number, [metric.name for metric in metrics]
    return cache.remembered(key, model, compute)
