"""The line-up's estimate of each model's cost, beside the CPU seconds that a fold really takes.

python -m benchmarks.lineup [SHAPE or DATA...]

Use it to correct a model's `selection` after its speed changes.
"""

import os
import sys
import time

import likemind as lm
from benchmarks.breadth import SHAPES, load_shape
from likemind.evaluation.evaluate import evaluate
from likemind.experiments.plan import Options, make_plan
from likemind.models.selection import DataSize


def measured_seconds(data):
    plan = make_plan(data, [], Options(split="holdout", repeats=bool(data.event_types)))
    fold = plan.protocol.fold(plan.data)
    for candidate in plan.candidates:
        started = time.process_time()
        evaluate(candidate.model, fold, plan.metrics)
        yield candidate.model, time.process_time() - started


if __name__ == "__main__":
    os.environ["LIKEMIND_QUIET"] = "1"
    list(measured_seconds(load_shape("small")))
    for name in sys.argv[1:] or SHAPES:
        data = load_shape(name) if name in SHAPES else lm.load(name)
        print(f"{name}: {data}, estimated and measured seconds")
        size = DataSize.of(data)
        for model, seconds in measured_seconds(data):
            print(
                f"{model.spec:15} {model.selection.seconds(size):6.1f} {seconds:6.1f}", flush=True
            )
