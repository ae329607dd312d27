"""Accuracy in time order: `auto` with only the protocol named, beside the published results.

python -m benchmarks.time_order [--model SPEC] [JOB...]

The sets are folders under LIKEMIND_TEST_DATA. Every figure ranks the whole catalogue.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import likemind as lm
from benchmarks.environments import public_set
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.metrics import parse_metric
from likemind.evaluation.protocol import Protocol, choose_protocol
from likemind.experiments.self_validation import SelfValidating


def next_item(name: str, titles: bool = True, times: bool = True) -> tuple[Protocol, Fold]:
    data = lm.load(public_set(name), format="sequences")
    if not titles:
        items = replace(data.items, attributes=data.items.attributes.select(), title_column=None)
        data = lm.Dataset.of(data, items=items)
    if not times:
        data = lm.Dataset.of(data, rows=replace(data.rows, time=None))
    protocol = choose_protocol(data, "last:validation=true")
    return protocol, protocol.fold(data)


def sessions(name: str) -> tuple[Protocol, Fold]:
    data = lm.load(public_set(name), format="sessions")
    protocol = choose_protocol(data, "sessions")
    return protocol, protocol.fold(data)


def period(name: str, cut: str, repeats: bool) -> tuple[Protocol, Fold]:
    data = lm.load(public_set(name))
    protocol = choose_protocol(data, f"time:cut={cut}", repeats=repeats)
    return protocol, protocol.fold(data)


class Job(NamedTuple):
    fold: Callable[[], tuple[Protocol, Fold]]
    metrics: tuple[str, str]  # the first is the one that the model aims at
    published: str = ""


NEXT, SESSION = ("ndcg@10", "hit@10"), ("mrr@20", "hit@20")
JOBS = {
    "beauty": Job(lambda: next_item("beauty"), NEXT),
    "beauty-no-titles": Job(lambda: next_item("beauty", False), NEXT),
    "beauty-order-only": Job(lambda: next_item("beauty", False, False), NEXT, "BSARec .061 / .101"),
    "sports": Job(lambda: next_item("sports"), NEXT),
    "sports-order-only": Job(lambda: next_item("sports", False, False), NEXT, "BSARec .035 / .060"),
    "ml-1m-ordered": Job(lambda: next_item("ml-1m-ordered"), NEXT, "SASRec .190 / .318"),
    "diginetica": Job(lambda: sessions("diginetica"), SESSION, "GCE-GNN .190 / .542"),
    "yoochoose-1-64": Job(lambda: sessions("yoochoose-1-64"), SESSION, "SR-GNN .309 / .706"),
    "online-retail-new": Job(lambda: period("online-retail", "2011-11-25", False), NEXT),
    "online-retail-repeats": Job(lambda: period("online-retail", "2011-11-25", True), NEXT),
    "completejourney": Job(lambda: period("completejourney", "2017-12-04", True), NEXT),
}


def same_day(fold: Fold) -> np.ndarray | None:
    """For each user, whether their target falls on the day of the item before it."""
    queries = fold.list_test.queries
    if fold.validation is None or queries.time is None:
        return None
    indptr, _, times, _ = queries.sequences
    same = np.zeros(len(fold.users), np.bool_)
    same[fold.list_test.owners] = queries.time // 86_400 == times[indptr[1:] - 1] // 86_400
    return same


def run(name: str, spec: str, verbose: bool) -> None:
    job, model = JOBS[name], lm.model(spec)
    protocol, fold = job.fold()
    if isinstance(model, SelfValidating):
        model.follow(protocol, [parse_metric(job.metrics[0])], fold.validation)
    started = time.process_time()
    model.fit(fold.train)
    fitted = time.process_time()
    result = evaluate(model, fold, job.metrics, fit=False)
    seconds = f"{fitted - started:.0f} | {time.process_time() - fitted:.0f}"
    values = " / ".join(f"{result.value(metric):.4f}" for metric in job.metrics)
    print(f"| {name} | {' / '.join(job.metrics)} | {values} | {job.published} | {seconds} |")
    if (same := same_day(fold)) is not None:
        for label, users in (("same day", same), ("later", ~same)):
            parts = (result.measurements[metric] for metric in job.metrics)
            means = (part.totals[users].sum() / part.weights[users].sum() for part in parts)
            values = " / ".join(f"{mean:.4f}" for mean in means)
            print(f"| {name}, {label} ({users.mean():.0%}) | | {values} | | | |")
    print(*(f"  {note}\n" for note in model.notes if verbose), sep="", end="", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--model", default="auto")
    parser.add_argument("--notes", action="store_true", help="Print what the model chose.")
    arguments = parser.parse_args()
    print("| Data | Metrics | Result | Published | CPU-seconds to fit | To list |")
    print("|---|---|--:|---|--:|--:|")
    for each in arguments.jobs or JOBS:
        run(each, arguments.model, arguments.notes)
