"""The tasks of a plan, in order: the rounds of tuning trials, then each model on each fold."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from likemind._core.arrays import Codes
from likemind._core.cluster import spread
from likemind._core.progress import Progress, notice
from likemind.evaluation import trec
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import by_ranking
from likemind.experiments.cache import Cache
from likemind.experiments.plan import Candidate, Plan
from likemind.experiments.tasks import Outcome, Task, Workspace
from likemind.experiments.tuning import Search, best_trial, free_space, variant


class FoldFacts(NamedTuple):
    """What is kept of a fold once its tasks are done."""

    users: Codes
    activity: Codes
    training_rows: int
    test_rows: int
    test_users: int
    listed_users: int
    skipped_users: int

    @staticmethod
    def of(fold: Fold, has_lists: bool) -> "FoldFacts":
        sizes = len(fold.train), len(fold.test), len(fold.all_users)
        lists = (fold.listed_users, fold.skipped_users) if has_lists else (0, 0)
        return FoldFacts(fold.users, fold.activity, *sizes, *lists)


@dataclass
class Record:
    """Everything that the tasks gave. A model that failed on any fold has only its failure."""

    # Tuning makes two tasks of a fold, for a model that both rates and lists.
    outcomes: dict[Candidate, list[tuple[Task, Outcome]]] = field(default_factory=dict)
    failures: dict[str, Outcome] = field(default_factory=dict)
    trials: list[dict[str, Any]] = field(default_factory=list)
    folds: list[FoldFacts] = field(default_factory=list)
    lists: list[pl.DataFrame] = field(default_factory=lambda: [trec.LIST_COLUMNS.to_frame()])
    truth: list[pl.DataFrame] = field(default_factory=lambda: [trec.TRUTH_COLUMNS.to_frame()])


def run_tasks(plan: Plan, workspace: Workspace, cache: Cache) -> Record:
    record = Record({candidate: [] for candidate in plan.candidates})
    tasks = list(_tasks(plan))
    if plan.options.tune:
        tasks = _tuned(tasks, plan, workspace, cache, record)
    with Progress("Testing", len(tasks)) as progress:
        for task, outcome in _outcomes(tasks, workspace, cache, progress):
            fold, prefix = workspace.fold(task.fold), workspace.prefix(task.fold)
            if task.fold == len(record.folds):
                record.folds.append(FoldFacts.of(fold, plan.has_lists))
                if task.keeps_lists:
                    record.truth.append(trec.truth_table(fold, prefix))
            if (label := task.candidate.label) in record.failures:
                continue
            if outcome.error is None:
                record.outcomes[task.candidate].append((task, outcome))
                if outcome.lists is not None:
                    record.lists.append(trec.list_table(label, outcome.lists, fold, prefix))
            else:
                del record.outcomes[task.candidate]
                record.failures[label] = outcome
                notice(f"{label} stopped on fold {task.fold + 1}: {outcome.error}")
    return record


def _outcomes(
    tasks: Sequence[Task], workspace: Workspace, cache: Cache, progress: Progress
) -> Iterator[tuple[Task, Outcome]]:
    """From the cache, from here or from a cluster. Each is cached as it arrives."""
    paths = [cache.path(task) for task in tasks]
    known = [cache.read(path) for path in paths]
    waiting = [task for task, outcome in zip(tasks, known, strict=True) if outcome is None]
    # One large fit stays here, from where its own blocks spread over a cluster.
    mapper = spread if sum(not task.candidate.is_baseline for task in waiting) > 1 else map
    # The models travel inside the function, which may hold classes that a worker cannot import.
    performed = mapper(lambda place: workspace.perform(waiting[place]), range(len(waiting)))
    for task, path, outcome in zip(tasks, paths, known, strict=True):
        doing = "Tuning" if task.is_trial else "Testing"
        progress.advance(0, f"{doing} {task.candidate.label} on fold {task.fold + 1}")
        if outcome is None:
            outcome = next(performed)
            cache.write(path, outcome)
        progress.advance()
        yield task, outcome
    next(performed, None)  # lets a cluster clear the job away


def _tasks(plan: Plan) -> Iterator[Task]:
    """Fold by fold and family by family, so that each is built and shared once."""
    families = defaultdict(list)
    for candidate in plan.candidates:
        families[candidate.model.name].append(candidate)
    for fold in range(plan.folds):
        for family in families.values():
            for candidate in family:
                metrics = tuple(each for each in plan.metrics if candidate.lists or not each.k)
                model, draw = candidate.model, fold * plan.options.seeds // plan.folds
                if draw and (seed := getattr(model.settings, "seed", None)) is not None:
                    model = variant(model, seed=seed + draw)
                yield Task(
                    candidate, model, fold, metrics, False, len(family) > 1, plan.options.trec
                )


def _tuned(
    tasks: list[Task], plan: Plan, workspace: Workspace, cache: Cache, record: Record
) -> list[Task]:
    """The tasks with their best settings. Ratings and lists are each tuned on their own."""
    tasks = [part for task in tasks for part in _for_each_ranking(task)]
    searches = {
        place: Search(task.model, task.metrics[0], plan.options.tune, plan.options.seed)
        for place, task in enumerate(tasks)
        if free_space(task.model)
    }
    errors: Counter[tuple[str, str]] = Counter()
    with Progress("Tuning", len(searches) * plan.options.tune) as progress:
        while proposed := [(at, model) for at in searches for model in searches[at].propose()]:
            trials = [
                Task(tasks[at].candidate, model, tasks[at].fold, tasks[at].metrics[:1], True)
                for at, model in proposed
            ]
            outcomes = _outcomes(trials, workspace, cache, progress)
            for (at, _), (trial, outcome) in zip(proposed, outcomes, strict=True):
                values = [part.value for part in outcome.measurements.values()]
                searches[at].record(trial.model, values[0] if values else math.nan)
                if outcome.error is not None:
                    errors[trial.candidate.label, outcome.error] += 1
    for (label, error), count in errors.items():
        notice(f"{count} of the trials of {label} failed: {error}")

    for place, search in searches.items():
        task, best = tasks[place], best_trial(search.trials, search.metric)
        tasks[place] = task._replace(model=best.model)
        record.trials += [
            {
                "model": task.candidate.label,
                "fold": task.fold + 1,
                "trial": number,
                "spec": trial.model.spec,
                "metric": search.metric.name,
                "value": trial.value,
                "chosen": trial is best,
            }
            for number, trial in enumerate(search.trials, 1)
        ]
    return tasks


def _for_each_ranking(task: Task) -> list[Task]:
    if not free_space(task.model):
        return [task]
    return [
        task._replace(metrics=tuple(metrics))
        for kind, metrics in by_ranking(task.metrics).items()
        if kind == "list" or task.model.predicts_ratings
    ]
