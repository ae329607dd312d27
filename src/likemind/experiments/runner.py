"""Running a plan: every model on every fold, then the results."""

import time
from pathlib import Path

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.progress import notice
from likemind.data.dataset import Dataset
from likemind.experiments.cache import Cache, versions
from likemind.experiments.method import judged_sample_notes, protocol_notes
from likemind.experiments.plan import Plan
from likemind.experiments.results import DataSummary, Results
from likemind.experiments.samples import HISTORY_COLUMNS, sample_histories
from likemind.experiments.schedule import run_tasks
from likemind.experiments.summary import summarise
from likemind.experiments.tasks import Workspace

_NOTHING_TO_JUDGE = (
    "The test rows hold nothing to judge: no rating, and no relevant item. "
    "See --threshold, --repeats and --split."
)


def run_plan(plan: Plan, command: str, cache_folder: Path | None, fresh: bool) -> Results:
    started = time.perf_counter()
    data, test = plan.data, plan.test
    experiment = data.fingerprint, None if test is None else test.fingerprint, plan.protocol
    cache = Cache(cache_folder, repr(experiment), fresh)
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
        data=_data_summary(plan.whole_data),
        metric_names=[metric.name for metric in plan.metrics],
        split="given" if plan.protocol.split is None else plan.protocol.split.spec,
        folds=plan.folds,
        repeats=plan.protocol.judging.repeats,
        skipped_users=sum(fold.skipped_users for fold in record.folds),
        protocol=list(protocol_notes(plan, record.folds)),
        choices=plan.choices,
        shortcuts=plan.shortcuts + judged_sample_notes(record.folds),
        left_out=plan.left_out | {label: errors[label] for label in declined},
        failures=plan.refused | {label: errors[label] for label in errors if label not in declined},
        summaries={each.model.name: each.summary for each in record.outcomes},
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
        kind=data.kind,
        interactions=len(data),
        users=int(np.count_nonzero(np.diff(data.user_starts))),
        items=int(np.count_nonzero(np.bincount(data.rows.item))),
        scale=list(data.scale) if data.has_ratings else None,
        fingerprint=data.fingerprint,
        notes=list(data.notes),
    )
