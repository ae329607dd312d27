"""The unit of work: one model, fitted and measured on one fold."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from likemind._core.arrays import Codes
from likemind._core.errors import LikemindError
from likemind.data.dataset import Dataset
from likemind.data.sharing import SharedWork
from likemind.evaluation.evaluate import Evaluation, Measurement, evaluate, measure_lists
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import Metric, by_ranking
from likemind.evaluation.placements import PlacementJudge
from likemind.evaluation.protocol import Protocol
from likemind.evaluation.trec import run_items
from likemind.experiments.plan import Candidate, RunFile
from likemind.experiments.samples import sample_lists
from likemind.experiments.self_validation import SelfValidating
from likemind.experiments.tuning import variant
from likemind.models.base import Model
from likemind.pipeline.results import Lists


class Task(NamedTuple):
    candidate: Candidate
    model: Model  # not fitted: the candidate's, or a variant that tuning proposed
    fold: int
    metrics: tuple[Metric, ...]
    is_trial: bool = False  # whether it runs on the validation split inside the fold
    in_grid: bool = False  # whether the next tasks could reuse its work
    keeps_lists: bool = False


@dataclass(frozen=True)
class Outcome:
    measurements: dict[str, Measurement] = field(default_factory=dict)
    costs: dict[str, float] = field(default_factory=dict)
    samples: list[dict[str, Any]] = field(default_factory=list)
    overview: dict[str, Any] | None = None
    lists: Codes | None = None  # the test lists' items, if the task keeps them
    placements: dict[str, Any] | None = None  # as `PlacementJudge.judge` gives
    error: str | None = None
    refused: bool = False  # whether the model gave that error on purpose
    reused: bool = False  # whether it came from the cache


class Workspace:
    """What the tasks of one experiment have in common. It keeps one fold in memory."""

    def __init__(
        self,
        data: Dataset,
        test: Dataset | None,
        protocol: Protocol,
        seeds: int,
        make_judge: Callable[[Fold], PlacementJudge] | None = None,
    ) -> None:
        self.make_judge = make_judge
        self._judge: PlacementJudge | None = None
        self.data, self.test, self.protocol, self.seeds = data, test, protocol, seeds
        self._count = protocol.count(data)
        self._folds: dict[tuple[int, bool], Fold] = {}
        self._grid: tuple[Fold, str] | None = None  # the family that is sharing its work
        self._failed: dict[str, Outcome] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A cluster's worker builds its own folds.
        return Workspace, (self.data, self.test, self.protocol, self.seeds, self.make_judge)

    def prefix(self, number: int) -> str:
        """What sets a fold's TREC queries apart from the other folds'."""
        return f"{number + 1}:" if self._count * self.seeds > 1 else ""

    def fold(self, number: int, validation: bool = False) -> Fold:
        if (number, False) not in self._folds:
            # Frees the last fold before the next is built.
            self._folds, self._grid, self._judge = {}, None, None
            (draw, inner), split = divmod(number, self._count), self.protocol.split
            if draw and split is not None:
                split = split.reseeded((getattr(split, "seed", 0) or 0) + draw)
            protocol = replace(self.protocol, split=split)
            self._folds[number, False] = protocol.fold(self.data, inner, self.test)
        if (number, validation) not in self._folds:
            fold = self.fold(number)
            self._folds[number, True] = fold.validation or self.protocol.validation_fold(fold.train)
        return self._folds[number, validation]

    def judge(self) -> PlacementJudge | None:
        """Of the first fold's placements, if the experiment judges them."""
        if self._judge is None and self.make_judge is not None:
            self._judge = self.make_judge(self.fold(0))
        return self._judge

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
            is_placed = self.make_judge is not None and task.fold == 0 and not task.is_trial
            model.follow(self.protocol, task.metrics, fold.validation, both_kinds=is_placed)
        if isinstance(model, RunFile):
            result = self._scored(model, task, fold)
        else:
            result = evaluate(model, fold, task.metrics)
        if task.is_trial:
            return Outcome({name: Measurement(result.value(name)) for name in result.measurements})
        if result.lists is not None:
            top = result.lists.items[:, : by_ranking(task.metrics)["list"][0].k]
            result.costs["hits_per_list"] = float(fold.list_test.hits(top).sum(axis=1).mean())
        kept = result.lists.items if task.keeps_lists and result.lists is not None else None
        if task.fold > 0:
            return Outcome(result.measurements, result.costs, lists=kept)
        samples = [] if result.lists is None else sample_lists(fold, result.lists)
        outcome = Outcome(result.measurements, result.costs, samples, model.overview(), kept)
        is_served = result.lists is not None and not isinstance(model, RunFile)
        if (
            is_served
            and model.name not in ("random", "bias")
            and (judge := self.judge()) is not None
        ):
            return replace(outcome, placements=judge.judge(model, personal=True))
        return outcome

    def _scored(self, run: RunFile, task: Task, fold: Fold) -> Evaluation:
        length = max(metric.k for metric in task.metrics)
        items = run_items(run.settings.path, fold, length, self.prefix(task.fold))
        lists = Lists(
            items, np.zeros(items.shape, np.float32), np.full(len(items), length, np.int32)
        )
        return Evaluation(measure_lists(items, fold, task.metrics), lists=lists)
