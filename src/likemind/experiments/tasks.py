"""The unit of work: one model, fitted and measured on one fold."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from likemind._core.errors import LikemindError
from likemind.data.dataset import Dataset
from likemind.data.sharing import SharedWork
from likemind.evaluation.evaluate import Measurement, evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric, by_ranking
from likemind.evaluation.protocol import Protocol
from likemind.experiments.plan import Candidate
from likemind.experiments.samples import sample_lists
from likemind.experiments.self_validation import SelfValidating
from likemind.experiments.tuning import variant
from likemind.models.base import Model


class Task(NamedTuple):
    candidate: Candidate
    model: Model  # not fitted: the candidate's, or a variant that tuning proposed
    fold: int
    metrics: tuple[Metric, ...]
    is_trial: bool = False  # whether it runs on the validation split inside the fold
    in_grid: bool = False  # whether the next tasks could reuse its work


@dataclass(frozen=True)
class Outcome:
    measurements: dict[str, Measurement] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)
    overview: dict[str, Any] | None = None
    error: str | None = None
    refused: bool = False  # whether the model gave that error on purpose
    reused: bool = False  # whether it came from the cache


class Workspace:
    """What the tasks of one experiment have in common. It keeps one fold in memory."""

    def __init__(self, data: Dataset, test: Dataset | None, protocol: Protocol) -> None:
        self.data, self.test, self.protocol = data, test, protocol
        self._folds: dict[tuple[int, bool], Fold] = {}
        self._grid: tuple[Fold, str] | None = None  # the family that is sharing its work
        self._failed: dict[str, Outcome] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A cluster's worker builds its own folds.
        return Workspace, (self.data, self.test, self.protocol)

    def fold(self, number: int, validation: bool = False) -> Fold:
        if (number, False) not in self._folds:
            self._folds, self._grid = {}, None  # frees the last fold before the next is built
            self._folds[number, False] = self.protocol.fold(self.data, number, self.test)
        if (number, validation) not in self._folds:
            fold = self.fold(number)
            self._folds[number, True] = fold.validation or self.protocol.validation_fold(fold.train)
        return self._folds[number, validation]

    def perform(self, task: Task) -> Outcome:
        """A failure is an outcome like any other. It spares the model its later folds."""
        if task.candidate.label in self._failed:
            return self._failed[task.candidate.label]
        self._share_work(self.fold(task.fold), task)
        try:
            return self._measured(task)
        except LikemindError as error:
            failure = Outcome(error=str(error), refused=True)
        except Exception as error:
            failure = Outcome(error=f"{type(error).__name__}: {error}")
        if not task.is_trial:
            self._failed[task.candidate.label] = failure
        return failure

    def _share_work(self, fold: Fold, task: Task) -> None:
        grid = (fold, task.model.name) if task.in_grid else None
        if grid != self._grid:
            self._grid, fold.train.shared_work = grid, SharedWork() if grid else None

    def _measured(self, task: Task) -> Outcome:
        model, fold = variant(task.model), self.fold(task.fold, task.is_trial)
        if isinstance(model, SelfValidating):
            model.follow(self.protocol, task.metrics, fold.validation)
        result = evaluate(model, fold, task.metrics)
        if task.is_trial:
            return Outcome({name: Measurement(result.value(name)) for name in result.measurements})
        if result.lists is not None:
            top = result.lists.items[:, : by_ranking(task.metrics)["list"][0].k]
            result.costs["hits_per_list"] = float(fold.list_test.hits(top).sum(axis=1).mean())
        if task.fold > 0:
            return Outcome(result.measurements, result.costs)
        samples = [] if result.lists is None else sample_lists(fold, result.lists)
        return Outcome(result.measurements, result.costs, samples, model.overview())
