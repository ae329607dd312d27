"""Running a plan: every model on every fold, then the results."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from likemind.data.dataset import Dataset
from likemind.evaluation.splits import GIVEN_TEST_ROWS
from likemind.experiments.cache import Cache, versions
from likemind.experiments.plan import Candidate, Plan
from likemind.experiments.results import DataSummary, Results
from likemind.experiments.samples import HISTORY_COLUMNS, sample_histories
from likemind.experiments.summary import FoldFacts, summarise
from likemind.experiments.tasks import Outcome, Task, Workspace, map_tasks
from likemind.support.errors import LikemindError
from likemind.support.progress import Progress, notice


def run_plan(
    plan: Plan,
    data: Dataset,
    test: Dataset | None = None,
    cache_folder: Path | None = None,
    fresh: bool = False,
    command: str = "",
) -> Results:
    started = time.perf_counter()
    cache = Cache()
    if cache_folder is not None:
        described = data.fingerprint, None if test is None else test.fingerprint, plan.protocol
        cache = Cache(cache_folder, repr(described), fresh)
    workspace = Workspace(data, test, plan.protocol, plan.options.tune, cache)
    listed = any(metric.k for metric in plan.metrics)
    first = workspace.open(0).fold
    histories = pl.DataFrame(sample_histories(first) if listed else [], HISTORY_COLUMNS)
    del first

    outcomes, failures, facts = _run_tasks(plan, workspace)
    if not any(outcome.measurements for done in outcomes.values() for outcome in done):
        raise LikemindError(next((why.error for why in failures.values()), _NOTHING_TO_JUDGE))
    everything = [outcome for done in outcomes.values() for outcome in done]
    if reused := sum(outcome.reused for outcome in everything):
        notice(f"Reused {reused} of {len(everything)} fits from an earlier run (see --fresh).")
    errors = {label: str(outcome.error) for label, outcome in failures.items()}
    # A model that nobody asked for may decline the data, and the run is still a success.
    declined = {} if plan.named else {n: errors.pop(n) for n in failures if failures[n].refused}
    split = plan.protocol.split
    return Results(
        **summarise(outcomes, plan.metrics, facts, (data if test is None else test).users.ids),
        sample_histories=histories,
        data=_data_summary(data),
        metric_names=[metric.name for metric in plan.metrics],
        split="given" if split is None else split.spec,
        folds=plan.folds,
        repeats=plan.protocol.judging.repeats,
        skipped_users=sum(fold.skipped_users for fold in facts),
        protocol=list(_protocol_notes(plan, data, facts)),
        choices=plan.choices + list(_sampling_note(facts)),
        left_out=plan.left_out | declined,
        failures=plan.refused | errors,
        overviews={c.label: done[0].overview for c, done in outcomes.items() if done[0].overview},
        command=command,
        seed=plan.options.seed,
        versions=versions(),
        seconds=time.perf_counter() - started,
    )


_NOTHING_TO_JUDGE = (
    "The test rows hold nothing to judge: no rating, and no relevant item. "
    "See --threshold, --repeats and --split."
)


def _run_tasks(
    plan: Plan, workspace: Workspace
) -> tuple[dict[Candidate, list[Outcome]], dict[str, Outcome], list[FoldFacts]]:
    family_sizes = Counter(candidate.model.name for candidate in plan.candidates)
    families = list(family_sizes)
    in_order = sorted(plan.candidates, key=lambda candidate: families.index(candidate.model.name))
    outcomes: dict[Candidate, list[Outcome]] = {candidate: [] for candidate in plan.candidates}
    failures: dict[str, Outcome] = {}
    facts: list[FoldFacts] = []
    asked: list[tuple[Candidate, int]] = []

    def tasks() -> Iterator[Task]:
        for fold in range(plan.folds):
            for candidate in in_order:
                # A model that failed on one fold has no mean, so its other folds are not run.
                if candidate.label not in failures:
                    asked.append((candidate, fold))
                    progress.advance(0, f"Fold {fold + 1} of {plan.folds}: {candidate.label}")
                    metrics = tuple(m for m in plan.metrics if candidate.lists or not m.k)
                    yield Task(
                        candidate.model, fold, metrics, family_sizes[candidate.model.name] > 1
                    )

    with Progress("Comparing", plan.folds * len(in_order)) as progress:
        for number, outcome in enumerate(map_tasks(tasks(), workspace)):
            candidate, fold = asked[number]
            if fold == len(facts):
                facts.append(FoldFacts.of(workspace.open(fold).fold, plan.metrics))
            if outcome.error is None:
                outcomes[candidate].append(outcome)
            elif candidate.label not in failures:
                failures[candidate.label] = outcome
                notice(f"{candidate.label} failed on fold {fold + 1}: {outcome.error}")
            progress.advance()
    return {c: done for c, done in outcomes.items() if c.label not in failures}, failures, facts


def _data_summary(data: Dataset) -> DataSummary:
    return DataSummary(
        name=data.name,
        generated=data.generated,
        kind="ratings" if data.has_ratings and not data.event_types else "events",
        interactions=len(data),
        users=int(np.count_nonzero(np.diff(data.user_starts))),
        items=int(np.count_nonzero(np.bincount(data.rows.item))),
        scale=list(data.scale) if data.has_ratings else None,
        fingerprint=data.fingerprint,
        notes=list(data.notes),
    )


def _protocol_notes(plan: Plan, data: Dataset, facts: list[FoldFacts]) -> Iterator[str]:
    split, judging = plan.protocol.split, plan.protocol.judging
    yield f"Split: {GIVEN_TEST_ROWS if split is None else split.describe(data)}."

    def typical(counts: list[int]) -> str:
        return f"{round(np.mean(counts)):,}"

    yield (
        f"{'On average a fold' if plan.folds > 1 else 'The fold'} trains on "
        f"{typical([fold.training_rows for fold in facts])} rows, and tests "
        f"{typical([fold.test_rows for fold in facts])} rows of "
        f"{typical([fold.test_users for fold in facts])} users."
    )
    if any(not metric.k for metric in plan.metrics) and data.implicit is not None:
        yield "Ratings are inferred from events, on each side of the split from its rows alone."
    if any(not metric.k for metric in plan.metrics) and data.context:
        yield "Each rating is predicted in the context of its test row."
    if judging.threshold is not None and any(m.label in _AT_THRESHOLD for m in plan.metrics):
        yield f"Precision, recall and F1 ask whether ratings are above {judging.threshold:g}."
    if any(metric.k for metric in plan.metrics):
        yield from plan.protocol.list_notes(data)
        yield (
            "Lists rank the whole catalogue. Users and items that training never saw still count. "
            f"Skipped for having no relevant test item: "
            f"{typical([fold.skipped_users for fold in facts])} of the users"
            f"{' in each fold' if plan.folds > 1 else ''}."
        )
    if plan.options.tune:
        yield (
            f"Each model had up to {plan.options.tune} tuning trials in each fold, on a validation "
            "split inside the training rows: for ratings and for lists apart."
        )
    yield (
        "Intervals are 95%, over users. Each model is compared with the best by a paired t-test "
        "over users, with Holm's correction, at the 5% level."
    )


_AT_THRESHOLD = ("Precision", "Recall", "F1")


def _sampling_note(facts: list[FoldFacts]) -> Iterator[str]:
    for fold in facts:
        if len(fold.users) < fold.test_users:
            yield (
                f"Judged a random sample of {len(fold.users):,} of the {fold.test_users:,} "
                "test users (--test-users)."
            )
            return
