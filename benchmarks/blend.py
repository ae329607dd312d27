"""CPU time for each user's list from a blend and from its members, on a million items.

python -m benchmarks.blend [ITEMS]
"""

import sys
import time

import numpy as np

import likemind as lm
from likemind.pipeline import Pipeline
from likemind.pipeline.queries import Queries

USERS = 5000


def milliseconds_a_user(model: lm.Model) -> float:
    queries = Queries(model.data, np.flatnonzero(model.data.has_history)[:USERS].astype(np.int32))
    Pipeline(model).lists(queries.block(0, 64), 10)
    started = time.process_time()
    Pipeline(model).lists(queries, 10)
    return (time.process_time() - started) * 1e3 / len(queries)


if __name__ == "__main__":
    items = sys.argv[1] if len(sys.argv) > 1 else "1000k"
    data = lm.load(f"demo:kind=ratings,rows=2000k,users=100k,items={items}")
    # Validation might keep only one member, so the blend is given both with equal weights.
    blend = lm.Blend(models=("popular",), goal="lists", repeats=False).fit(data)
    blend.members = [lm.model(spec).fit(data) for spec in ("item-knn", "ials")]
    blend.list_weights, blend.popularity_weight = np.ones(2, np.float32), 0.1
    print(f"| Model | CPU time a user, {len(data.items):,} items |\n|---|--:|")
    for model in (*blend.members, blend):
        print(f"| `{model.name}` | {milliseconds_a_user(model):.3f} ms |", flush=True)
