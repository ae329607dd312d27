"""Running a plan: every model on every fold, then the results."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import polars as pl

from likemind._core.errors import LikemindError
from likemind._core.progress import notice
from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Relevance
from likemind.evaluation.placements import FIGURE_COLUMNS, SAMPLE_COLUMNS
from likemind.evaluation.splits import GIVEN_TEST_ROWS
from likemind.evaluation.temporal import Rolling, date_text
from likemind.experiments.cache import Cache, versions
from likemind.experiments.folder import file_digest
from likemind.experiments.plan import Plan
from likemind.experiments.precompile import precompiling
from likemind.experiments.results import DataSummary, Results
from likemind.experiments.samples import HISTORY_COLUMNS, sample_histories
from likemind.experiments.schedule import FoldFacts, run_tasks
from likemind.experiments.summary import summarise
from likemind.experiments.tasks import Outcome, Task, Workspace
from likemind.models.baselines import Popular

_AT_THRESHOLD = ("Precision", "Recall", "F1")
_NOTHING_TO_JUDGE = (
    "The test rows hold nothing to judge: no rating, and no relevant item. "
    "See --threshold, --repeats and --split."
)


def run_plan(
    plan: Plan, command: str, source: Sequence[str], cache_folder: Path | None, fresh: bool
) -> Results:
    started = time.perf_counter()
    data, test = plan.data, plan.test
    experiment = data.fingerprint, None if test is None else test.fingerprint, plan.protocol
    written = plan.options.placements and file_digest(plan.options.placements)
    judged = plan.judge is not None, plan.options.rules, written
    cache = Cache(cache_folder, repr((experiment, judged)), fresh)
    workspace = Workspace(data, test, plan.protocol, plan.options.seeds, plan.judge)
    split = plan.protocol.split
    with precompiling((each.model for each in plan.candidates), data):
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
    sampled = [
        f"Judged a random {len(fold.users):,} of the {fold.test_users:,} test users "
        "(to choose, --test-users)."
        for fold in record.folds
        if len(fold.users) < fold.test_users
    ]
    return Results(
        **summarise(record, plan.metrics, (data if test is None else test).users.ids),
        **_placements(workspace, done),
        sample_histories=pl.DataFrame(histories, HISTORY_COLUMNS),
        data=_data_summary(plan.whole_data),
        metric_names=[metric.name for metric in plan.metrics],
        split="given" if split is None else split.spec,
        folds=plan.folds,
        repeats=plan.protocol.relevance.repeats,
        skipped_users=sum(fold.skipped_users for fold in record.folds),
        protocol=list(_protocol_notes(plan, record.folds)),
        choices=plan.choices,
        shortcuts=plan.shortcuts + sampled[:1],
        left_out=plan.left_out | {label: errors[label] for label in declined},
        failures=plan.refused | {label: errors[label] for label in errors if label not in declined},
        summaries={each.model.name: each.summary for each in record.outcomes},
        overviews={task.candidate.label: each.overview for task, each in done if each.overview},
        command=command,
        seed=plan.options.seed,
        versions=versions(),
        seconds=time.perf_counter() - started,
        seeds=plan.options.seeds,
        periods=[*map(date_text, split.starts(data))] if isinstance(split, Rolling) else [],
        test_lists=pl.concat(record.lists).filter(~pl.col("model").is_in(list(errors))),
        truth=pl.concat(record.truth),
        source=list(source),
        outcome=_outcome(data, plan.protocol.relevance),
    )


def _placements(workspace: Workspace, done: Sequence[tuple[Task, Outcome]]) -> dict[str, Any]:
    """What the tasks found for their models, and then the placements that need no model."""
    parts: list[tuple[str | None, dict[str, Any]]]
    parts = [(task.candidate.label, each.placements) for task, each in done if each.placements]
    notes = []
    if (judge := workspace.judge()) is not None:
        parts.append((None, judge.judge(Popular().fit(judge.fold.train), personal=False)))
        notes = judge.storefront.assortment.notes
    figures, samples = (
        [row | {"model": model} for model, part in parts for row in part[kind]]
        for kind in ("figures", "samples")
    )
    return {
        "placements": pl.DataFrame(figures, FIGURE_COLUMNS).fill_nan(None),
        "placement_samples": pl.DataFrame(samples, SAMPLE_COLUMNS),
        "placement_notes": notes,
    }


def _outcome(data: Dataset, relevance: Relevance) -> str:
    if data.kind == "ratings" and data.implicit is None:
        return "liked"
    types = _relevant_types(relevance, data)
    bought = types == ["purchase"] if types else data.rows.basket is not None
    return "bought" if bought else "chosen"


def _relevant_types(relevance: Relevance, data: Dataset) -> list[str]:
    weighted = zip(data.event_types, data.event_weights, strict=False)
    return list(relevance.events) or [name for name, weight in weighted if weight > 0]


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


def _protocol_notes(plan: Plan, folds: Sequence[FoldFacts]) -> Iterator[str]:
    data, split, relevance = plan.data, plan.protocol.split, plan.protocol.relevance
    yield f"Split: {GIVEN_TEST_ROWS if split is None or plan.test else split.describe(data)}."
    yield (
        f"{'On average a fold' if plan.folds > 1 else 'The fold'} trains on "
        f"{_typical(fold.training_rows for fold in folds)} rows, and tests "
        f"{_typical(fold.test_rows for fold in folds)} rows of "
        f"{_typical(fold.test_users for fold in folds)} users."
    )
    if plan.has_ratings and data.implicit is not None:
        yield "Ratings are inferred from events, on each side of the split from its rows alone."
    if plan.has_ratings and data.rows.time is not None:
        yield "Each rating is predicted at its test row's time. Without it, errors can be larger."
    if plan.has_ratings and data.context:
        yield "Each rating is predicted in the context of its test row."
    if relevance.threshold is not None and any(m.label in _AT_THRESHOLD for m in plan.metrics):
        yield f"Precision, recall and F1 ask whether ratings are above {relevance.threshold:g}."
    if plan.has_lists:
        yield from _relevance_notes(relevance, data)
        yield (
            "Lists rank the whole catalogue. Users and items that training never saw still count. "
            f"{'On average, lists' if plan.folds > 1 else 'Lists'} are judged for "
            f"{_typical(fold.listed_users for fold in folds)} users; another "
            f"{_typical(fold.skipped_users for fold in folds)} are skipped, since they have no "
            "relevant test item."
        )
    if plan.options.seeds > 1:
        yield f"Every fold ran with {plan.options.seeds} seeds, for the split and the models alike."
    if plan.options.tune:
        yield (
            f"Each model had up to {plan.options.tune} tuning trials in each fold, on a validation "
            "split inside the training rows: for ratings and for lists apart."
        )
    yield (
        "Intervals are 95%, over users. Each model is compared with the best by a paired t-test "
        "over users, at the 5% level, with Holm's correction over all pairs of models."
    )


def _relevance_notes(relevance: Relevance, data: Dataset) -> Iterator[str]:
    yield (
        'Lists are judged as "buy again": items that a user already had may be recommended, '
        "and count as hits."
        if relevance.repeats
        else 'Lists are judged as "discover": items that a user already had are left out of '
        "the lists and of the relevant items alike."
    )
    yield f"A test item is relevant if the user {_relevance_rule(relevance, data)}."
    if data.context and relevance.lists_per == "context":
        yield "A user gets one list for each context of their test rows."
    elif data.context:
        yield "A user gets one list, in the context that all their test rows share."


def _relevance_rule(relevance: Relevance, data: Dataset) -> str:
    rated = "rated it" + ("" if relevance.threshold is None else f" above {relevance.threshold:g}")
    types = _relevant_types(relevance, data)
    chosen = f"has an event with it ({', '.join(types)}; see --event)" if types else "chose it"
    if not data.has_ratings:
        return chosen
    if data.implicit is None and not types:
        return rated
    return f"{chosen} and, if they gave it a rating, {rated}"


def _typical(counts: Iterable[int]) -> str:
    return f"{round(mean(counts)):,}"
