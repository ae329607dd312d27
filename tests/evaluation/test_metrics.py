import itertools

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st

import likemind as lm
from likemind.evaluation.evaluate import evaluate, measure_lists, measure_ratings
from likemind.evaluation.fold import Fold, Relevance
from likemind.evaluation.metrics import parse_metric


def dataset(rows, columns=("user", "item"), **options):
    return lm.Dataset(pl.DataFrame(rows, columns, orient="row"), **options)


def judged(relevant, lists, metrics, catalogue="abcdef", items=None):
    """The metrics of given lists, with items as letters."""
    train = dataset([("other", item) for item in catalogue], items=items)
    fold = Fold(train, dataset([(user, item) for user in relevant for item in relevant[user]]))
    table = np.full((len(relevant), max(map(len, lists.values()))), -1, np.int32)
    for row, user in enumerate(fold.test.users.ids):
        table[row, : len(lists[user])] = train.items.codes(list(lists[user]))
    return [part.value for part in measure_lists(table, fold, metrics).values()]


def rated(rows, metrics, threshold=None):
    """The metrics of rows of user, rating and prediction."""
    test = dataset([(u, i, r) for i, (u, r, _) in enumerate(rows)], ("user", "item", "rating"))
    predicted = np.array([row[2] for row in rows], np.float32)[test.rows.item]
    parts = measure_ratings(predicted, Fold(test, test, Relevance(threshold)), metrics)
    return [part.value for part in parts.values()]


def test_precision_divides_by_k_and_recall_by_the_relevant():
    assert judged({"u": "a"}, {"u": "ab"}, ["precision@2", "recall@2"]) == [0.5, 1]
    assert judged({"u": "a"}, {"u": "a"}, ["precision@5"]) == [0.2]


def test_a_perfect_list_has_ndcg_of_exactly_one():
    assert judged({"u": "abc"}, {"u": "abc"}, ["ndcg@2", "ndcg@3", "ndcg@50"]) == [1, 1, 1]


def test_a_user_without_a_list_scores_zero():
    assert judged({"u": "a", "v": "a"}, {"u": "a", "v": ""}, ["hit@10"]) == [0.5]


def test_capped_forms_divide_by_at_most_k():
    metrics = ["recall@2", "capped-recall@2", "map@2", "capped-map@2"]
    assert judged({"u": "abcd"}, {"u": "ea"}, metrics) == [1 / 4, 1 / 2, 1 / 8, 1 / 4]


def test_each_relevant_item_that_training_never_saw_still_counts():
    assert judged({"u": "axyz"}, {"u": "ab"}, ["recall@2"]) == [0.25]


def test_coverage_and_gini():
    relevant, metrics = {"u": "a", "v": "a"}, ["coverage@2", "gini@2"]
    assert judged(relevant, {"u": "ab", "v": "cd"}, metrics, "abcd") == [1, 0]
    assert judged(relevant, {"u": "a", "v": "a"}, metrics, "abcd") == [0.25, 0.75]


def test_diversity_by_categories():
    items = pl.DataFrame({"item": list("abc"), "category": [["x"], ["x", "y"], ["z"]]})
    (diversity,) = judged({"u": "a"}, {"u": "abc"}, ["diversity@3"], "abc", items)
    assert diversity == pytest.approx(1 - 0.5**0.5 / 3)


@pytest.fixture(scope="module")
def random_fold():
    random = np.random.default_rng(0)
    pairs = np.unique([random.integers(0, 60, 1500), random.zipf(1.3, 1500) % 90], axis=1).T
    tested = random.random(len(pairs)) < 0.35
    strangers = [[100, 1], [100, 500], [101, 501]]
    return Fold(dataset(pairs[~tested].tolist()), dataset(pairs[tested].tolist() + strangers))


def test_novelty_and_diversity_follow_their_definitions(random_fold):
    result = evaluate(lm.ItemKNN(), random_fold, ["novelty@5", "diversity@5"])
    had = random_fold.train.history.to_scipy().toarray() > 0
    unit = had / np.sqrt(had.sum(axis=0))
    cosines = [
        unit[:, a] @ unit[:, b]
        for row in result.lists.items
        for a, b in itertools.combinations(row, 2)
    ]
    assert result.value("diversity@5") == pytest.approx(1 - np.mean(cosines))
    shares = had.mean(axis=0)[result.lists.items]
    assert result.value("novelty@5") == pytest.approx(np.mean(-np.log2(shares)))


@pytest.mark.parametrize("spec", ["item-knn", "popular", "random"])
@pytest.mark.parametrize("k", [1, 5, 10])
def test_lists_agree_with_trec_eval_for_every_user(random_fold, spec, k):
    names = {"ndcg": f"ndcg_cut_{k}", "precision": f"P_{k}", "recall": f"recall_{k}"}
    names |= {"map": f"map_cut_{k}", "hit": f"success_{k}", "mrr": "recip_rank"}
    model = lm.model(spec)
    result = evaluate(model, random_fold, [f"{name}@{k}" for name in names])

    users = random_fold.test.users.ids.to_list()
    truth, run = ({str(user): {} for user in users} for _ in range(2))
    for user, item in random_fold.test.to_frame().iter_rows():
        truth[str(user)][str(item)] = 1
    for user, item, rank in model.recommend(users, n=k).select("user", "item", "rank").iter_rows():
        run[str(user)][str(item)] = float(-rank)
    theirs = pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(run)
    for ours, their_name in names.items():
        expected = [theirs[str(user)][their_name] for user in users]
        assert result.measurements[f"{ours}@{k}"].totals == pytest.approx(expected)
        assert result.value(f"{ours}@{k}") == pytest.approx(np.mean(expected))


def test_errors_are_pooled_over_rows_and_not_over_users():
    rows = [("u", 1, 1), ("u", 2, 2), ("u", 3, 3), ("v", 5, 1)]
    assert rated(rows, ["rmse", "mae"]) == [2, 1]


def test_the_threshold_applies_to_rating_and_prediction_alike():
    rows = [("u", 4, 3), ("u", 3, 2.5), ("u", 5, 1), ("v", 2.5, 4), ("v", 1, 1)]
    assert rated(rows, ["precision", "recall", "f1"], 2.5) == pytest.approx([1 / 2, 1 / 3, 2 / 5])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 5), st.integers(1, 4)), min_size=1))
def test_ndpm_counts_every_pair(rows):
    per_user = []
    for user in range(4):
        own = [row for row in rows if row[0] == user]
        pairs = [(a, b) for a, b in itertools.permutations(own, 2) if a[1] > b[1]]
        if pairs:
            contradicted = sum(a[2] < b[2] for a, b in pairs)
            tied = sum(a[2] == b[2] for a, b in pairs)
            per_user.append((2 * contradicted + tied) / (2 * len(pairs)))
    expected = np.mean(per_user) if per_user else np.nan
    assert rated(rows, ["ndpm"]) == pytest.approx([expected], nan_ok=True)


def test_names_are_forgiving_and_kept_as_written():
    metric = parse_metric("Hit_Rate@5")
    assert (metric.name, metric.label, metric.k) == ("Hit_Rate@5", "Hit rate@5", 5)
    assert parse_metric("ndcg").k == 10


@pytest.mark.parametrize(
    ("name", "message"),
    [("ndgc@10", "Did you mean 'ndcg@10'"), ("ndcg@0", "whole number"), ("rmse@5", "'rmse'")],
)
def test_bad_names_are_refused(name, message):
    with pytest.raises(lm.LikemindError, match=message):
        parse_metric(name)
