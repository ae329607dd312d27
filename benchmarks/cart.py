"""Cart completion: the `cart` placement against EASE fitted on baskets.

    python benchmarks/cart.py DATA [--period validation]

Both learn from the rows before a cut in time. Each later basket shows up to three random items
and hides another, which a list of ten should hold. The test period is the last 20% of the rows.
The validation period, on which designs are chosen, is the last 20% of the rows before it.
"""

import argparse

import numpy as np
import scipy.linalg
import scipy.sparse

import likemind as lm
from likemind.evaluation.carts import cart_test
from likemind.evaluation.protocol import choose_protocol
from likemind.placements.baskets import Baskets

PENALTY, HALF_LIFE_DAYS, N = 50, 60, 10
DRAWS = 3  # from each basket, so that the figures depend less on which items were drawn
MOST_ITEMS_FOR_EASE = 10_000


def ease_on_baskets(data: lm.Dataset, carts: list[np.ndarray]) -> np.ndarray:
    baskets = Baskets.of(data)
    scales = np.sqrt(baskets.decay(HALF_LIFE_DAYS))[baskets.line_baskets()]
    shape = len(baskets.users), len(data.items)
    matrix = scipy.sparse.csr_array((scales, baskets.items, baskets.starts), shape)
    inverse = scipy.linalg.inv(
        (matrix.T @ matrix).toarray() + PENALTY * np.eye(shape[1], dtype="f")
    )
    weights = -inverse / np.diag(inverse)
    lists = np.empty((len(carts), N), np.int32)
    for row, cart in enumerate(carts):
        scores = weights[cart[cart >= 0]].sum(axis=0)
        scores[cart[cart >= 0]] = -np.inf
        lists[row] = np.argpartition(-scores, N)[:N]
    return lists


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--period", choices=["test", "validation"], default="test")
    arguments = parser.parse_args()
    data = lm.load(arguments.data)
    for _ in range(1 if arguments.period == "test" else 2):
        fold = choose_protocol(data, "time:test=0.2").fold(data)
        data = fold.train
    test = cart_test(fold, draws=DRAWS)
    cart = lm.Popular().fit(data).placement("cart")  # no other model's differs
    lists = {
        "cart": cart.lists(test.anonymous, N, anchors=test.carts).items,
        "cart, with the user": cart.lists(test.queries, N, anchors=test.carts).items,
    }
    if len(data.items) <= MOST_ITEMS_FOR_EASE:
        lists = {"EASE on baskets": ease_on_baskets(data, test.carts)} | lists
    print(f"{len(test.carts):,} carts of the {arguments.period} period")
    first = test.hits(next(iter(lists.values()))).mean()
    for name, items in lists.items():
        hits = test.hits(items)
        error = hits.std() / np.sqrt(len(hits) / DRAWS)
        print(f"{name:22} hit@{N} {hits.mean():.4f} ± {error:.4f}  {hits.mean() / first:.2f}x")


if __name__ == "__main__":
    main()
