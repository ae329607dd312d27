"""Running a plan: every model on every fold, then the results."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from likemind.data.dataset import Dataset
from likemind.evaluation.splits import GIVEN_TEST_ROWS
from likemind.experiments.cache import Cache, versions
from likemind.experiments.plan import Plan
from likemind.experiments.results import DataSummary, Results
from likemind.experiments.samples import HISTORY_COLUMNS, sample_histories
from likemind.experiments.schedule import FoldFacts, run_tasks
from likemind.experiments.summary import summarise
from likemind.experiments.tasks import Workspace
from likemind.support.errors import LikemindError
from likemind.support.progress import notice

_AT_THRESHOLD = ("Precision", "Recall", "F1")
_NOTHING_TO_JUDGE = (
    "The test rows hold nothing to judge: no rating, and no relevant item. "
    "See --threshold, --repeats and --split."
)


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
    workspace = Workspace(data, test, plan.protocol)
    histories = sample_histories(workspace.fold(0)) if plan.has_lists else []
    record = run_tasks(plan, workspace, cache)

    errors = {label: str(outcome.error) for label, outcome in record.failures.items()}
    done = [pair for pairs in record.outcomes.values() for pair in pairs]
    if not any(outcome.measurements for _, outcome in done):
        raise LikemindError(next(iter(errors.values()), _NOTHING_TO_JUDGE))
    if reused := sum(outcome.reused for _, outcome in done):
        notice(f"Reused {reused} of {len(done)} fits from an earlier run (to redo them, --fresh).")
    # A model that nobody asked for may decline the data, and the run is still a success.
    declined = [label for label in errors if record.failures[label].refused and not plan.named]
    return Results(
        **summarise(record, plan.metrics, (data if test is None else test).users.ids),
        sample_histories=pl.DataFrame(histories, HISTORY_COLUMNS),
        data=_data_summary(data),
        metric_names=[metric.name for metric in plan.metrics],
        split="given" if plan.protocol.split is None else plan.protocol.split.spec,
        folds=plan.folds,
        repeats=plan.protocol.judging.repeats,
        skipped_users=sum(fold.skipped_users for fold in record.folds),
        protocol=list(_protocol_notes(plan, data, record.folds)),
        choices=plan.choices + list(_sampling_note(record.folds)),
        left_out=plan.left_out | {label: errors[label] for label in declined},
        failures=plan.refused | {label: errors[label] for label in errors if label not in declined},
        overviews={task.candidate.label: each.overview for task, each in done if each.overview},
        command=command,
        seed=plan.options.seed,
        versions=versions(),
        seconds=time.perf_counter() - started,
    )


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
    if plan.has_ratings and data.implicit is not None:
        yield "Ratings are inferred from events, on each side of the split from its rows alone."
    if plan.has_ratings and data.context:
        yield "Each rating is predicted in the context of its test row."
    if judging.threshold is not None and any(m.label in _AT_THRESHOLD for m in plan.metrics):
        yield f"Precision, recall and F1 ask whether ratings are above {judging.threshold:g}."
    if plan.has_lists:
        yield from plan.protocol.list_notes(data)
        yield (
            "Lists rank the whole catalogue. Users and items that training never saw still count. "
            f"{'On average, lists' if plan.folds > 1 else 'Lists'} are judged for "
            f"{typical([fold.listed_users for fold in facts])} users; another "
            f"{typical([fold.skipped_users for fold in facts])} are skipped, since they have no "
            "relevant test item."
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


def _sampling_note(facts: list[FoldFacts]) -> Iterator[str]:
    for fold in facts:
        if len(fold.users) < fold.test_users:
            yield (
                f"Judged a random sample of {len(fold.users):,} of the {fold.test_users:,} "
                "test users (--test-users)."
            )
            return
