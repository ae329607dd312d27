"""How well titles place items that training never saw: TF-IDF, a pretrained model, and both.

    python benchmarks/cold_items.py DATA [--format sequences] [--model HUB_ID_OR_FOLDER]

A tenth of the items are taken out, with all their events. They come back by their titles alone,
and are ranked among themselves for the users who had any. The figure is nDCG@10, by two routes:
`catalogue` serves them as new arrivals of a fitted item-knn, and `cosine` sums their squared
cosines to the user's history. `--model` needs the package sentence-transformers.
"""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl

import likemind as lm
from likemind.neighbours.content import content_index

USERS, SHARE, K = 4000, 0.1, 10


def ndcg(lists: np.ndarray, truth: np.ndarray) -> np.ndarray:
    discounts = 1 / np.log2(np.arange(K) + 2)
    ideal = discounts.cumsum()[truth.sum(axis=1).clip(max=K) - 1]
    return np.take_along_axis(truth, lists, axis=1) @ discounts / ideal


def measure(data: lm.Dataset, described: pl.DataFrame, seed: int) -> dict[str, np.ndarray]:
    """Each user's nDCG by each route. `described` has a row for each of the data's items."""
    random = np.random.default_rng(seed)
    is_cold = (random.random(len(data.items)) < SHARE) & (data.popularity > 0)
    had = data.history.ones().to_scipy()
    cold, warm = had[:, is_cold], had[:, ~is_cold]
    users = np.flatnonzero((cold.sum(axis=1) > 0) & (warm.sum(axis=1) > 0))
    users = np.sort(random.permutation(users)[:USERS])
    truth = cold[users].toarray() > 0

    items = described.with_columns(item=np.arange(len(described)))
    rows = pl.DataFrame(dict(zip(("user", "item"), had.nonzero(), strict=True)))
    rows = rows.filter(~is_cold[rows["item"].to_numpy()])
    model = lm.ItemKNN().fit(lm.Dataset(rows, items=items.filter(~is_cold)))
    arrivals = items.filter(is_cold)
    lists = model.recommend(users, K, catalogue=arrivals, among=arrivals["item"])
    places = np.searchsorted(arrivals["item"], lists["item"]).reshape(-1, K)

    index = content_index(lm.Dataset(rows, items=items).items)
    cosines = index.to_items(np.flatnonzero(is_cold))[:, ~is_cold].clip(min=0)
    by_cosine = np.argsort(-(warm[users] @ np.square(cosines.T)), axis=1, kind="stable")[:, :K]
    by_chance = random.random(truth.shape).argsort(axis=1)[:, :K]
    routes = {"catalogue": places, "cosine": by_cosine, "chance": by_chance}
    return {name: ndcg(found, truth) for name, found in routes.items()}


def compare(data: lm.Dataset, seed: int) -> None:
    table = data.items.attributes
    described = pl.DataFrame({"title": table[data.items.title_column]})
    variants = {"TF-IDF": described}
    if "embedding" in table:
        variants["embedding"] = table.select("embedding")
        variants["both"] = described.with_columns(table["embedding"])
    results = {name: measure(data, each, seed) for name, each in variants.items()}
    for name, routes in results.items():
        for route, values in routes.items():
            gains = values - results["TF-IDF"][route]
            margin = 1.96 * gains.std() / len(gains) ** 0.5
            print(f"{name:10}{route:10}{values.mean():.4f}  {gains.mean():+.4f} ± {margin:.4f}")


def with_embeddings(data: lm.Dataset, model: str) -> lm.Dataset:
    from sentence_transformers import SentenceTransformer

    table = data.items.attributes
    titles = table[data.items.title_column].fill_null("").to_list()
    table = table.with_columns(embedding=SentenceTransformer(model).encode(titles))
    return lm.Dataset.of(data, items=replace(data.items, attributes=table))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--format")
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    loaded = lm.load(given.data, format=given.format)
    compare(with_embeddings(loaded, given.model) if given.model else loaded, given.seed)
