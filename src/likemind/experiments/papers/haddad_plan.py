"""What Haddad et al. (2015) report, and the specs that stand for each of their settings."""

from itertools import product
from typing import NamedTuple

from likemind._core.specs import format_spec

TITLE = "Towards a Generic Architecture for Recommenders Benchmarking"
CITATION = (
    "M. R. Haddad, H. Baazaoui, D. Ziou and H. Ben Ghezala. ICAART 2015, pages 435-442. "
    "DOI 10.5220/0005216904350442."
)
MOVIELENS_100K = 100_000, 943, 1682  # ratings, users and items
READING = (
    "UC-CF and IC-CF are user-based and item-based collaborative filtering, CBF is content-based "
    "and DF demographic filtering, and FM is the frequentist model.",
    "The paper names no split, no fallback, and no way to turn a distance into a similarity. "
    "Here the user's mean answers where no neighbour can, and a distance d becomes 1 / (1 + d).",
    "As in its text, neighbours are the k nearest of all, whether or not they have a rating to "
    "offer, and ratings are compared where both sides have one.",
    "CBF, DF and the mixed views use all attributes other than ids, even a title's words.",
    "The frequentist model clusters with k-means, and counts an unrated item as 0.",
)
WHY_ROWS_DIFFER: dict[str, tuple[str, ...]] = {
    "table-3": (
        "Three of the paper's rows have a lower MAE and a higher RMSE than ours, which is the mark "
        "of whole-number predictions. They were probably rounded: see estimate=median below.",
    ),
    "table-4": (
        "The paper's code was not available, so these causes are likely ones. UC-CF: its plain "
        "mean does worse than the mean of all ratings, which points to a fault, and it does not "
        "say what its adjusted cosine adjusts by. IC-CF and CBF: its rows print nearly the user's "
        "mean, as happens when neighbours are taken among the items that the user rated. DF: "
        "hundreds of films tie on their genres, so the nearest depend on how ties are broken.",
    ),
}
BASELINES = {
    "The mean of all ratings": "mean",
    "The user's mean": "mean:of=user",
    "The item's mean": "mean:of=item",
    "The mean plus both biases": "bias",
}
TRIVIAL = ("The user's mean", "The item's mean")
FUZZY_METHODS = ("k-means", "c-means", "em")
FUZZY_READINGS = {"Unrated as 0": "zero", "Unrated as the row's mean": "mean"}

_MODELS = {"UC-CF": "user-knn", "IC-CF": "item-knn", "CBF": "content", "DF": "demographic"}
_MEASURES = ("euclidean", "cosine", "adjusted-cosine", "mae", "rmse", "manhattan")
_ESTIMATORS = ("mean", "weighted-mean")
_VIEWS = ("ratings", "mixed")


class Row(NamedTuple):
    family: str
    name: str
    mae: float
    rmse: float
    spec: str
    other_readings: dict[str, str]  # a change, and the spec with it


def _neighbourhood(family: str, sizes: tuple[int, ...], **settings: object) -> str:
    values: dict[str, object] = {"k": sizes[0], "neighbours": "global", "fallback": "user-mean"}
    if family == "DF":
        values |= {"item_k": sizes[1], "own_item": False}
    elif family != "CBF":
        values["overlap"] = "common"
    return format_spec(_MODELS[family] + "-classic" * family.endswith("CF"), values | settings)


def _frequentist(groups: int, categories: int, seed: int, **settings: object) -> str:
    sizes = {"groups": groups, "categories": categories, "seed": seed}
    return format_spec("frequentist-classic", sizes | settings)


def _row_of_table_4(
    family: str, sizes: tuple[int, ...], similarity: str, estimator: str, mae: float, rmse: float
) -> Row:
    settings = {"similarity": similarity, "estimator": estimator}
    changes: dict[str, dict[str, object]] = {"neighbours=raters": {"neighbours": "raters"}}
    if family == "DF":
        changes["own_item=true"] = {"own_item": True}
    elif family != "CBF":
        changes["overlap=all"] = {"overlap": "all"}
    size = f"{sizes[0]} users, {sizes[1]} items" if family == "DF" else sizes[0]
    return Row(
        family,
        f"{family}, {size}, {similarity}, {estimator}",
        mae,
        rmse,
        _neighbourhood(family, sizes, **settings),
        {name: _neighbourhood(family, sizes, **settings, **each) for name, each in changes.items()},
    )


TABLE_4 = (
    _row_of_table_4("UC-CF", (150,), "adjusted-cosine", "mean", 0.9445, 1.1842),
    _row_of_table_4("UC-CF", (150,), "cosine", "mean", 0.9264, 1.1712),
    _row_of_table_4("UC-CF", (150,), "adjusted-cosine", "weighted-mean", 0.8784, 1.1075),
    _row_of_table_4("UC-CF", (150,), "cosine", "weighted-mean", 0.8674, 1.0981),
    _row_of_table_4("IC-CF", (300,), "euclidean", "mean", 0.8325, 1.0432),
    _row_of_table_4("IC-CF", (300,), "adjusted-cosine", "mean", 0.8330, 1.0434),
    _row_of_table_4("CBF", (300,), "euclidean", "mean", 0.8325, 1.0432),
    _row_of_table_4("CBF", (300,), "euclidean", "weighted-mean", 0.8318, 1.0446),
    _row_of_table_4("DF", (150, 10), "cosine", "weighted-mean", 0.8862, 1.1594),
    _row_of_table_4("DF", (150, 10), "adjusted-cosine", "weighted-mean", 0.8939, 1.1486),
    _row_of_table_4("DF", (300, 5), "manhattan", "weighted-mean", 0.9235, 1.1225),
)
_TABLE_3 = (
    (15, 30, "mixed", "ratings", 0.8145, 1.0856),
    (15, 35, "mixed", "ratings", 0.8452, 1.0539),
    (15, 48, "mixed", "mixed", 0.8195, 1.0908),
    (30, 25, "ratings", "ratings", 0.8171, 1.0930),
)


def table_3(seed: int) -> list[Row]:
    rows = []
    for groups, categories, users, items, mae, rmse in _TABLE_3:
        spec = _frequentist(groups, categories, seed, user_view=users, item_view=items)
        name = f"FM, {groups} groups ({users}), {categories} categories ({items})"
        others = {change: f"{spec},{change}" for change in ("estimate=median", "unrated=mean")}
        rows.append(Row("FM", name, mae, rmse, spec, others))
    return rows


def figure_2(seed: int) -> dict[str, list[str]]:
    """The paper does not list its settings: these cross its measures, estimators and sizes."""
    grid = {
        family: [
            _neighbourhood(family, sizes, similarity=measure, estimator=estimator)
            for measure, sizes, estimator in product(_MEASURES, ((150, 10), (300, 5)), _ESTIMATORS)
        ]
        for family in _MODELS
    }
    grid["FM"] = [
        _frequentist(15, 30, seed, user_view=users, item_view=items, measure=measure)
        for measure, users, items in product(_MEASURES, _VIEWS, _VIEWS)
    ]
    return grid


def fuzzy_trial(reading: str, method: str, seed: int) -> str:
    """The first row of Table 3, with users in the mixed view wherever they have attributes."""
    unrated = FUZZY_READINGS[reading]
    return _frequentist(15, 30, seed, item_view="ratings", unrated=unrated, method=method)


def defaults(seed: int) -> dict[str, str]:
    return {"FM": f"frequentist:seed={seed}", **_MODELS}
