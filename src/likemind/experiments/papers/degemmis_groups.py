"""The groups of U(PE)² one by one: their members, their own folds, and Table 2."""

import numpy as np
import polars as pl

from likemind._core.arrays import Doubles, Mask
from likemind._core.sparse import Sparse
from likemind.data.dataset import Dataset
from likemind.evaluation.fold import Fold
from likemind.experiments.papers.reproduction import Table
from likemind.models.hybrid.upe2 import UPE2
from likemind.neighbours.index import SimilarityIndex, Targets
from likemind.neighbours.measures import Measure
from likemind.profiles.analyzer import form_groups

_CORRELATION = Measure("pearson", "common", min_overlap=3, keep_negative=True)
_MOST_CORRELATED_USERS = 2000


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
    frame = pl.DataFrame(rows).fill_nan(None)
    return Table("table-2", "Table 2: users' correlations in each group", frame, notes)
