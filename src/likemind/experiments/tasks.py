"""The unit of work: one model, fitted and measured on one fold, here or on a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from likemind.data.dataset import Dataset
from likemind.data.sharing import SharedWork
from likemind.evaluation.evaluate import Measurement, evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric
from likemind.evaluation.protocol import Protocol
from likemind.experiments.cache import Cache, Entry, read_entry, write_entry
from likemind.experiments.plan import Candidate
from likemind.experiments.samples import sample_lists
from likemind.experiments.self_validation import SelfValidating
from likemind.experiments.tuning import variant
from likemind.kernels.cluster import spread
from likemind.models.model import Model
from likemind.support.errors import LikemindError
from likemind.support.progress import Progress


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


class Workspace:
    """What the tasks of one experiment have in common. It keeps one fold in memory."""

    def __init__(self, data: Dataset, test: Dataset | None, protocol: Protocol) -> None:
        self.data, self.test, self.protocol = data, test, protocol
        self._open: _OpenFold | None = None
        self._failed: dict[str, Outcome] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker builds its own folds.
        return Workspace, (self.data, self.test, self.protocol)

    def fold(self, number: int) -> Fold:
        return self._opened(number).fold

    def perform(self, task: Task) -> Outcome:
        """A failure is an outcome like any other. It spares the model its later folds."""
        if task.candidate.label in self._failed:
            return self._failed[task.candidate.label]
        opened = self._opened(task.fold)
        opened.share_for(task.model.name if task.in_grid else None)
        try:
            return self._measured(task, opened.validation if task.is_trial else opened.fold)
        except LikemindError as error:
            failure = Outcome(error=str(error), refused=True)
        except Exception as error:
            failure = Outcome(error=f"{type(error).__name__}: {error}")
        if not task.is_trial:
            self._failed[task.candidate.label] = failure
        return failure

    def _opened(self, number: int) -> _OpenFold:
        if self._open is None or self._open.number != number:
            self._open = None  # frees the last fold before the next is built
            fold = self.protocol.fold(self.data, number, self.test)
            self._open = _OpenFold(number, fold, self.protocol)
        return self._open

    def _measured(self, task: Task, fold: Fold) -> Outcome:
        model = variant(task.model)
        if isinstance(model, SelfValidating):
            model.follow(self.protocol, task.metrics)
        result = evaluate(model, fold, task.metrics)
        if task.is_trial:
            return Outcome({name: Measurement(result.value(name)) for name in result.measurements})
        if task.fold > 0:
            return Outcome(result.measurements, result.costs)
        samples = [] if result.lists is None else sample_lists(fold, result.lists)
        return Outcome(result.measurements, result.costs, samples, model.overview())


def map_tasks(
    tasks: Sequence[Task], workspace: Workspace, cache: Cache, progress: Progress
) -> Iterator[tuple[Task, Outcome]]:
    """The one place that decides where tasks run. Each outcome is cached as it arrives."""
    paths = [
        cache.path((task.fold, task.is_trial, [each.name for each in task.metrics]), task.model)
        for task in tasks
    ]
    known = [None if cache.fresh else read_entry(path) for path in paths]
    waiting = [task for task, entry in zip(tasks, known, strict=True) if entry is None]
    # One large fit stays here, from where its own blocks spread over a cluster.
    mapper = spread if sum(not task.candidate.is_baseline for task in waiting) > 1 else map
    # The models travel inside the function, which may hold classes that a worker cannot import.
    performed = mapper(lambda place: workspace.perform(waiting[place]), range(len(waiting)))
    for task, path, entry in zip(tasks, paths, known, strict=True):
        doing = "Tuning" if task.is_trial else "Testing"
        progress.advance(0, f"{doing} {task.candidate.label} on fold {task.fold + 1}")
        if entry is not None:
            outcome = Outcome(entry.measurements, **entry.facts, reused=True)
        elif (outcome := next(performed)).error is None and path is not None:
            facts = {name: getattr(outcome, name) for name in ("costs", "samples", "overview")}
            write_entry(path, Entry(facts, outcome.measurements))
        progress.advance()
        yield task, outcome
    next(performed, None)  # lets a cluster clear the job away
