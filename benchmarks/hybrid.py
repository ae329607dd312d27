"""upe2 against upe, and an update against a refit.

    python -m benchmarks.hybrid [DATA] [--only hybrid|update]

The hybrid's clock covers fitting, with the profile extraction, and predicting a random fifth of
the ratings. The update takes in the latest 1% of the rows, or a random 1% of data without time.
Both it and the fit start from a table. Below 2 million rows, each time is the median of five.
"""

import argparse
import time
from functools import partial

import numpy as np

import likemind as lm
from benchmarks.environments import public_set
from likemind.data.demo import planted_interests
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.protocol import choose_protocol


def median_of_runs(measure, data):
    return np.median([measure() for _ in range(5 if len(data) < 2_000_000 else 1)], axis=0)


def compare(data, source):
    fold = choose_protocol(data, "holdout:test=0.2").fold(data)

    def fit_and_predict(model):
        result = evaluate(model, fold, ["mae"])
        return result.costs["fit_seconds"] + result.costs["predict_seconds"], result.value("mae")

    seconds = {}
    for model in (lm.Bias(), lm.UPE(), hybrid := lm.UPE2()):
        seconds[model.name], mae = median_of_runs(partial(fit_and_predict, model), data)
        print(
            f"{model.name:5}{seconds[model.name]:7.2f} s  MAE {mae:.4f}  "
            f"{getattr(model, 'pairs_compared', 0):,} pairs"
        )
    print(f"upe2 is {seconds['upe'] / seconds['upe2']:.2f} times as fast as upe")
    if data.generated:
        planted, found = planted_interests(source), hybrid.interests.interested
        places = [hybrid.extractor.categories.index(name) for name in planted["category"]]
        hits = found[fold.train.users.codes(planted["user"]), places].sum()
        print(f"Interests: precision {hits / found.sum():.3f}, recall {hits / len(planted):.3f}")


def time_update(data):
    """The seconds of a fit and of an update."""
    times = data.rows.time
    order = np.random.default_rng(0).permutation(len(data)) if times is None else np.argsort(times)
    old, new = np.split(order, [len(data) * 99 // 100])
    before, events = (data.take(rows).to_frame() for rows in (old, new))
    started = time.perf_counter()
    model = lm.UPE().fit(lm.Dataset(before, context=list(data.context)))
    fitted = time.perf_counter()
    model.update(events)
    return fitted - started, time.perf_counter() - fitted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="demo:users=100000")
    parser.add_argument("--only", choices=["hybrid", "update"])
    options = parser.parse_args()
    data = lm.load(public_set(options.data))
    time_update(small := lm.load("demo:users=3000"))  # loads the kernels
    lm.UPE2().fit(small).predict("u1", "sku-1")
    print(data)
    if options.only != "update":
        compare(data if data.has_ratings else data.with_implicit_ratings(), options.data)
    if options.only != "hybrid":
        fit, update = median_of_runs(partial(time_update, data), data)
        print(f"Fit {fit:.2f} s, update {update:.3f} s: {update / fit:.1%} of a fit")
