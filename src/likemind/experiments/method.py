"""How an experiment was run, in sentences for the report."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import mean

from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Relevance
from likemind.evaluation.splits import GIVEN_TEST_ROWS
from likemind.experiments.plan import Plan
from likemind.experiments.schedule import FoldFacts

_AT_THRESHOLD = ("Precision", "Recall", "F1")


def protocol_notes(plan: Plan, folds: Sequence[FoldFacts]) -> Iterator[str]:
    data, split, judging = plan.data, plan.protocol.split, plan.protocol.judging
    yield f"Split: {GIVEN_TEST_ROWS if split is None else split.describe(data)}."
    yield (
        f"{'On average a fold' if plan.folds > 1 else 'The fold'} trains on "
        f"{_typical(fold.training_rows for fold in folds)} rows, and tests "
        f"{_typical(fold.test_rows for fold in folds)} rows of "
        f"{_typical(fold.test_users for fold in folds)} users."
    )
    if plan.has_ratings and data.implicit is not None:
        yield "Ratings are inferred from events, on each side of the split from its rows alone."
    if plan.has_ratings and data.context:
        yield "Each rating is predicted in the context of its test row."
    if judging.threshold is not None and any(m.label in _AT_THRESHOLD for m in plan.metrics):
        yield f"Precision, recall and F1 ask whether ratings are above {judging.threshold:g}."
    if plan.has_lists:
        yield from _judging_notes(judging, data)
        yield (
            "Lists rank the whole catalogue. Users and items that training never saw still count. "
            f"{'On average, lists' if plan.folds > 1 else 'Lists'} are judged for "
            f"{_typical(fold.listed_users for fold in folds)} users; another "
            f"{_typical(fold.skipped_users for fold in folds)} are skipped, since they have no "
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


def judged_sample_notes(folds: Sequence[FoldFacts]) -> list[str]:
    return [
        f"Judged a random {len(fold.users):,} of the {fold.test_users:,} test users "
        "(to choose, --test-users)."
        for fold in folds
        if len(fold.users) < fold.test_users
    ][:1]


def _judging_notes(judging: Relevance, data: Dataset) -> Iterator[str]:
    yield (
        'Lists are judged as "buy again": items that a user already had may be recommended, '
        "and count as hits."
        if judging.repeats
        else 'Lists are judged as "discover": items that a user already had are left out of '
        "the lists and of the relevant items alike."
    )
    yield f"A test item is relevant if the user {_relevance(judging, data)}."
    if data.context and judging.lists_per == "context":
        yield "A user gets one list for each context of their test rows."
    elif data.context:
        yield "A user gets one list, in the context that all their test rows share."


def _relevance(judging: Relevance, data: Dataset) -> str:
    rated = "rated it" + ("" if judging.threshold is None else f" above {judging.threshold:g}")
    weighted = zip(data.event_types, data.event_weights, strict=False)
    types = judging.events or [name for name, weight in weighted if weight > 0]
    chosen = f"has an event with it ({', '.join(types)}; see --event)" if types else "chose it"
    if not data.has_ratings:
        return chosen
    if data.implicit is None and not types:
        return rated
    return f"{chosen} and, if they gave it a rating, {rated}"


def _typical(counts: Iterable[int]) -> str:
    return f"{round(mean(counts)):,}"
