"""The experiments of Degemmis et al. (2004), section 4, on any data with item categories."""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from likemind._core.arrays import Doubles, Mask
from likemind._core.errors import LikemindError
from likemind._core.progress import steps
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.evaluation.evaluate import evaluate
from likemind.evaluation.fold import Fold
from likemind.evaluation.protocol import choose_protocol
from likemind.experiments.papers.reproduction import BoxPlot, Reproduction, Table
from likemind.models.base import Model
from likemind.models.baselines import Bias
from likemind.models.hybrid.upe import UPE
from likemind.models.hybrid.upe2 import UPE2
from likemind.models.needs import CATEGORIES
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure
from likemind.profiles.analyzer import form_groups

SPLIT = "users:folds=5,users=0.1,test=0.25,strangers=false"
_METRICS = {"mae": "MAE", "ndpm": "NDPM", "recall": "Recall", "precision": "Precision", "f1": "F1"}
_COMPARED = ("MAE", "NDPM", "F1")
_THRESHOLD_ON_SCALE = 0.375  # 2.5 on a scale of 1 to 5
_FEWEST_USERS, _WARM_UP_ROWS = 10, 5000
_PAPER_UPE = {"MAE": 0.421, "NDPM": 0.066, "Recall": 0.942, "Precision": 0.905, "F1": 0.923}
_PAPER_HYBRID = {"MAE": 1.936, "NDPM": 0.099, "F1": 0.839}
_PAPER_MINUTES = {"upe": 347, "classifying": 87, "recommending": 57}
_PAPER_GROUP_SIZES, _PAPER_USERS = (74, 67, 69, 68, 35, 70, 59, 65, 70, 65, 70), 380
_CORRELATION = Measure("pearson", "common", min_overlap=3, keep_negative=True)
_MOST_CORRELATED_USERS = 2000

Figures = dict[str, float]


class _TimedUPE2(UPE2):
    _classifying = 0.0

    def extract_profiles(self, data: Dataset) -> None:
        started = time.perf_counter()
        super().extract_profiles(data)
        self._classifying = time.perf_counter() - started


def reproduce(data: Dataset, seed: int = 0, labels: Path | None = None) -> Reproduction:
    if not CATEGORIES.is_met(data):
        raise LikemindError(f"These experiments need item categories. {CATEGORIES.remedy}")
    if data.has_history.sum() < _FEWEST_USERS:
        raise LikemindError(f"These experiments need at least {_FEWEST_USERS} users.")
    data = data if data.has_ratings else data.with_implicit_ratings()
    low, high = data.scale
    threshold = low + _THRESHOLD_ON_SCALE * (high - low)
    protocol = choose_protocol(data, SPLIT, threshold=threshold, seed=seed)
    settings = {"seed": seed, "validated": False, "labels": labels and str(labels)}
    few = data.take(np.arange(min(len(data), _WARM_UP_ROWS)))
    UPE2().fit(few).predict(few.users.ids[:1], few.items.ids[:1])  # loads kernels off the clock

    runs: dict[str, list[Figures]] = defaultdict(list)
    by_category: dict[str, list[Figures]] = defaultdict(list)
    for number in steps("Running the five test sets", protocol.count(data)):
        fold, hybrid = protocol.fold(data, number), _TimedUPE2(**settings)
        for model in (Bias(), UPE(), hybrid):
            runs[model.name].append(_measured(model, fold))
        for category, members in members_by_category(hybrid).items():
            if (inside := within_group(fold, members)) is not None:
                by_category[category].append(_measured(UPE(), inside))
    means = {name: _mean(folds) for name, folds in runs.items()}
    categories = {name: _mean(folds) for name, folds in sorted(by_category.items())}

    whole = UPE2(**settings)
    whole.extract_profiles(data)
    return Reproduction(
        "degemmis-2004",
        "A Hybrid Collaborative Recommender System Based on User Profiles",
        "Degemmis, Lops, Semeraro, Costabile, Licchelli and Guida (2004). Proceedings of the Sixth "
        "International Conference on Enterprise Information Systems, pages 162-169.",
        (*_protocol_lines(data, threshold, labels), *whole.notes),
        _findings(means),
        (
            _table_1(means),
            correlation_table(data, whole, seed),
            _table_3(categories),
            _table_4(means, categories),
            _costs(means),
        ),
        (
            BoxPlot(
                "mae",
                "MAE on the five test sets",
                "MAE",
                {name: [each["MAE"] for each in folds] for name, folds in runs.items()},
                "Each box spans the five test sets. Lower is better.",
            ),
        ),
    )


def members_by_category(model: UPE2) -> dict[str, Mask]:
    members = form_groups(model.interests, model.settings).members
    return dict(zip(model.extractor.categories, members.T, strict=False))


def within_group(fold: Fold, members: Mask) -> Fold | None:
    """The fold as one group sees it: its own matrix, and its own test users."""
    train, test = fold.train, fold.test
    is_member = np.append(members, False)[train.users.codes(test.users.ids)]
    tested = Dataset.of(test, rows=test.rows.take(is_member[test.rows.user]))
    if not tested.has_ratings:
        return None
    matrix = train.take(members[train.rows.user])
    return Fold(Dataset.of(matrix, declared_scale=train.scale), tested, fold.relevance)


def user_correlations(ratings: Sparse, members: Mask, seed: int) -> tuple[Doubles, float]:
    """Each member's mean correlation with the others, or NaN, and the mean over all pairs."""
    vectors = ratings.take(np.flatnonzero(members).astype(np.int32))
    sample = np.random.default_rng(seed).permutation(vectors.height)[:_MOST_CORRELATED_USERS]
    targets = Targets(vectors.take(own := np.sort(sample).astype(np.int32)), own)
    blocks = SimilarityIndex.build(vectors, _CORRELATION).map_rows(
        targets, lambda rows, *_: np.stack([rows.row_sums(), rows.lengths()])
    )
    sums, counts = np.concatenate(blocks, axis=1)
    with np.errstate(invalid="ignore"):
        return sums / counts, float(sums.sum() / counts.sum())


def correlation_table(data: Dataset, model: UPE2, seed: int) -> Table:
    rows: list[dict[str, object]] = []
    for name, members in [
        *members_by_category(model).items(),
        ("Entire dataset", data.has_history[:-1]),
    ]:
        if members.any():
            each, mean = user_correlations(data.ratings, members, seed)
            bands = {
                "Below 0.3": each < 0.3,
                "0.3 to 0.6": (each >= 0.3) & (each <= 0.6),
                "Above 0.6": each > 0.6,
                "Undefined": np.isnan(each),
            }
            counts = {key: f"{band.sum():,} ({band.mean():.0%})" for key, band in bands.items()}
            rows.append({"Group": name, "Users": int(members.sum()), **counts, "Mean": mean})
    notes = (
        "The paper does not say how it sums up a user's correlation. Here it is the mean of their "
        "signed Pearson correlations with the group's other members, over the items that both "
        f"rated, for the pairs that share {_CORRELATION.min_overlap} or more and whose correlation "
        "is not 0. The last column is the mean over those pairs. Of a larger group, "
        f"{_MOST_CORRELATED_USERS:,} members are sampled.",
        "The paper's groups had 35 to 74 of its 380 users, and means of 0.42 to 0.52 against 0.65 "
        "for its entire dataset.",
    )
    return Table.of("table-2", "Table 2: users' correlations in each group", rows, notes)


def _measured(model: Model, fold: Fold) -> Figures:
    result = evaluate(model, fold, list(_METRICS))
    figures = {title: result.value(name) for name, title in _METRICS.items()}
    figures["seconds"] = result.costs["fit_seconds"] + result.costs.get("predict_seconds", 0)
    figures["classifying"] = getattr(model, "_classifying", 0.0)
    figures["pairs"] = getattr(model, "pairs_compared", 0)
    return figures


def _mean(runs: list[Figures]) -> Figures:
    """Over the runs in which each figure is defined."""
    known = {name: [run[name] for run in runs if not np.isnan(run[name])] for name in runs[0]}
    return {name: float(np.mean(values)) if values else np.nan for name, values in known.items()}


def _table_1(means: dict[str, Figures]) -> Table:
    rows = {"UPE, the paper": _PAPER_UPE, "upe": means["upe"], "bias": means["bias"]}
    lines = [{"Model": name} | {key: row[key] for key in _PAPER_UPE} for name, row in rows.items()]
    note = (
        "upe is our UPE: user-based filtering with Pearson correlation. bias uses no neighbours, "
        "and shows how much they add. NDPM is the share of a user's unequally rated pairs of items "
        "that the predictions put in the wrong order: 0 is perfect, and 0.5 is chance."
    )
    return Table.of("table-1", "Table 1: results of UPE", lines, (note,))


def _table_3(categories: dict[str, Figures]) -> Table:
    lines = [
        {"Group": name} | {key: row[key] for key in _COMPARED} for name, row in categories.items()
    ]
    note = (
        "As in the paper, UPE runs on each group's own matrix and is judged on its members. The "
        "paper's MAE ran from 0.872 to 8.078, its NDPM from 0.040 to 0.195, and its F1 from 0.629 "
        "to 0.971. The groups may differ from Table 2's, which come from rules learned on all the "
        "data. These are learned anew on each training set, and listed if they had a test user."
    )
    return Table.of("table-3", "Table 3: results of U(PE)² in each group", lines, (note,))


def _table_4(means: dict[str, Figures], categories: dict[str, Figures]) -> Table:
    pairs = {"The paper": (_PAPER_UPE, _PAPER_HYBRID)}
    if categories:
        pairs["Mean over the groups"] = means["upe"], _mean(list(categories.values()))
    pairs["upe2, all test users"] = means["upe"], means["upe2"]
    lines = [
        {"Measure": key, "Result": name, "UPE": plain[key], "U(PE)²": hybrid[key]}
        | {"Difference": hybrid[key] - plain[key]}
        for key in _COMPARED
        for name, (plain, hybrid) in pairs.items()
    ]
    note = (
        "The mean over the groups is the paper's way, and judges the two on different users. upe2 "
        "answers for every test user, with neighbours from their groups."
    )
    return Table.of("table-4", "Table 4: UPE against U(PE)²", lines, (note,))


def _costs(means: dict[str, Figures]) -> Table:
    plain, hybrid = means["upe"], means["upe2"]
    paper = {name: 60.0 * minutes for name, minutes in _PAPER_MINUTES.items()}
    in_groups = sum(size * (size - 1) for size in _PAPER_GROUP_SIZES)
    rows = {
        "UPE, the paper": (0.0, paper["upe"], _PAPER_USERS * (_PAPER_USERS - 1)),
        "U(PE)², the paper": (paper["classifying"], paper["recommending"], in_groups),
        "upe": (0.0, plain["seconds"], plain["pairs"]),
        "upe2": (hybrid["classifying"], hybrid["seconds"] - hybrid["classifying"], hybrid["pairs"]),
    }
    lines = [
        {"Model": name, "Classifying, s": classifying, "Recommending, s": recommending}
        | {"In all, s": classifying + recommending, "Pairs compared": round(pairs)}
        for name, (classifying, recommending, pairs) in rows.items()
    ]
    note = (
        "For one test set. Classifying includes learning the rules. Recommending is finding "
        "everyone's neighbours and predicting the withheld ratings. A pair counts once in each "
        "direction and in each group; the paper's pairs follow from its group sizes."
    )
    return Table.of("costs", "Time and pairs compared", lines, (note,))


def _findings(means: dict[str, Figures]) -> tuple[str, ...]:
    plain, hybrid, bias = means["upe"], means["upe2"], means["bias"]
    gain = plain["seconds"] / max(hybrid["seconds"], 1e-9)
    change = hybrid["MAE"] / plain["MAE"] - 1 if plain["MAE"] else 0.0
    speed = (
        f"With its profile extraction, upe2 is {gain:.1f} times as fast as upe"
        if gain >= 1
        else f"The hybrid does not pay here: with its profile extraction, upe2 takes "
        f"{1 / gain:.1f} times as long as upe"
    )
    return (
        "upe2 is our U(PE)²: it sorts users into groups by their interests, and runs upe in each. "
        f"It has an MAE of {hybrid['MAE']:.4f} against {plain['MAE']:.4f} for upe "
        f"({change:+.1%}), and bias has {bias['MAE']:.4f}. The paper's hybrid had 4.6 times the "
        "MAE of its UPE.",
        f"upe2 compares {hybrid['pairs'] / max(plain['pairs'], 1):.0%} as many pairs of users. "
        "The paper's groups make that a third.",
        f"{speed}. The paper's was 2.4 times as fast.",
    )


def _protocol_lines(data: Dataset, threshold: float, labels: Path | None) -> tuple[str, ...]:
    inferred = " Ratings are inferred from the events, after each split." if data.implicit else ""
    taught = (
        f"the labels in {labels.name}"
        if labels
        else "labels that the later part of each training history gives, and features from the "
        "earlier part; the paper had an expert's labels"
    )
    return (
        "The paper's data (380 users, 154 products, 11 categories) is private. These are the same "
        f"experiments on other data, {data.name}, so only the directions of the figures compare.",
        f"The data has {len(data):,} rows, {data.has_history.sum():,} users and "
        f"{np.count_nonzero(data.popularity):,} items.{inferred}",
        "There are five disjoint test sets of 10% of the users, and 25% of each test user's items "
        "are withheld. Figures are means over the five.",
        f"An item is relevant above {threshold:g}, for the rating and the prediction alike. MAE is "
        "the mean absolute error, though the paper's text says squared.",
        f"The rules learn from {taught}. As in the paper, they assign interests even where they "
        "do no better than a constant guess (validated=false).",
        "Other settings are the defaults. Weights are divided by their sum and "
        "predictions are clipped to the scale, so no error can reach the paper's 8.078.",
    )
